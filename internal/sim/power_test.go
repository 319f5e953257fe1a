package sim

import (
	"context"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/winnow/winnow/internal/config"
	"github.com/winnow/winnow/internal/meta"
)

// No setting that bears on durability is given, for the brokers or for a topic.
func TestPowerLossOnEveryNodeLosesNothingByDefault(t *testing.T) {
	first, count := numberFromEnv(t, "SEED", 1), numberFromEnv(t, "SEEDS", 3)
	for seed := first; seed < first+count; seed++ {
		synctest.Test(t, func(t *testing.T) {
			c := startCluster(seed, 3, nothing, config.Values{"offsets.topic.num.partitions": "1", "transaction.state.log.num.partitions": "1"})
			defer func() {
				if c.close(); c.failed() {
					t.Errorf("SEED=%d: %s\n%s", seed, c.failures[0], c.story())
				}
			}()
			blackouts(t.Context(), c, seed)
		})
	}
}

func blackouts(ctx context.Context, c *cluster, seed uint64) {
	const rounds = 6
	ledgers := []*ledger{
		newLedger(c, "table", []int32{1, 2, 3}, config.Values{"cleanup.policy": "compact"}),
		newLedger(c, "events", []int32{2, 3, 1}, nil),
	}
	tl := newTeller(c, []meta.TopicPartition{
		c.createTopic("debits", []int32{3, 1, 2}, nil), c.createTopic("credits", []int32{1, 3, 2}, nil),
	})
	finishWrites := startClients(c, seed, ledgers)
	working, stop := context.WithCancel(ctx)
	var transactions sync.WaitGroup
	transactions.Go(func() {
		for pause(working, c.dice.between(0, 100*time.Millisecond)) {
			tl.work()
		}
	})

	plan := newDice(seed, 1)
	for range rounds {
		// Some strike before the cluster has recovered from the last.
		time.Sleep(plan.between(0, 8*time.Second))
		c.notef("cut the power of every node")
		for _, n := range c.nodes {
			n.damage(powerLoss(uint64(plan.below(1000))))
		}
		c.restore()
	}
	stop()
	transactions.Wait()
	finishWrites()

	faults := &chaos{cluster: c}
	for _, topic := range c.truth.Image().Topics() {
		faults.partitions = append(faults.partitions, meta.TopicPartition{Topic: topic.Name})
	}
	if c.failed() || !c.eventually("every replica is in sync", faults.allWhole) {
		return
	}
	tl.audit()
	time.Sleep(restLength)
	for _, l := range ledgers {
		l.auditLeader()
	}
}
