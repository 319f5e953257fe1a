package sim

import (
	"context"
	"fmt"
	"log/slog"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/winnow/winnow/internal/batch"
	"github.com/winnow/winnow/internal/config"
	"github.com/winnow/winnow/internal/erase"
	"github.com/winnow/winnow/internal/group"
	"github.com/winnow/winnow/internal/journal"
	"github.com/winnow/winnow/internal/meta"
	"github.com/winnow/winnow/internal/replica"
	"github.com/winnow/winnow/internal/txn"
)

// coordinators lie idle unless a test gives them work.
type coordinators struct {
	gate         erase.Gate
	erasures     *erase.Coordinator
	groups       *group.Coordinator
	transactions *txn.Coordinator
}

func (p *process) startCoordinators() (stop func()) {
	broker := journal.Broker{
		Logger: slog.New(&processLog{process: p}), Clock: p.node.cluster.clock,
		Controller: p.controller, Replicas: p.replicas, Peers: p.peers,
	}
	p.transactions = txn.New(broker)
	p.groups = group.Start(broker, p.transactions.Verify)
	p.transactions.Start(p.groups.WriteMarker)
	p.erasures = erase.Start(erase.Options{Broker: broker, Cleaner: p.cleaner, Store: p.store})
	return func() {
		p.erasures.Close()
		p.transactions.Close()
		p.groups.Close()
	}
}

// underChaos repeats the work that prepare returns while faults strike, ends
// them, and then runs its audit. The topics are "table" (compacted) and "events".
func underChaos(t *testing.T, prepare func(c *cluster, topics []meta.TopicPartition) (work, audit func())) {
	first, count := numberFromEnv(t, "SEED", 1), numberFromEnv(t, "SEEDS", 2)
	for seed := first; seed < first+count; seed++ {
		synctest.Test(t, func(t *testing.T) {
			c := startCluster(seed, 4, nothing, config.Values{
				"replica.lag.time.max.ms": "2000", "replica.socket.timeout.ms": "3000",
				"offsets.topic.num.partitions": "1", "transaction.state.log.num.partitions": "1",
			})
			defer func() {
				if c.close(); c.failed() {
					t.Errorf("SEED=%d: %s\n%s", seed, c.failures[0], c.story())
				}
			}()
			topics := []meta.TopicPartition{
				c.createTopic("table", []int32{1, 2, 3}, config.Values{"cleanup.policy": "compact"}),
				c.createTopic("events", []int32{2, 3, 4}, nil),
			}
			work, audit := prepare(c, topics)
			faults := &chaos{cluster: c, dice: newDice(seed, 2), alwaysFlushed: true}
			for _, topic := range c.truth.Image().Topics() {
				faults.partitions = append(faults.partitions, meta.TopicPartition{Topic: topic.Name})
			}

			working, stop := context.WithCancel(t.Context())
			var worker sync.WaitGroup
			worker.Go(func() {
				for pause(working, c.dice.between(0, 300*time.Millisecond)) && !c.failed() {
					work()
				}
			})
			faults.run(chaosLength)
			c.notef("end all faults")
			for _, n := range c.nodes {
				if p := n.running(); p != nil {
					p.disk.Intercept(nil)
				}
			}
			c.restore()
			stop()
			worker.Wait()
			if !c.failed() && c.eventually("every replica is in sync", faults.allWhole) {
				audit()
			}
		})
	}
}

// via makes a request of the broker that believes it leads a partition. An
// answer counts only if that broker is still alive to send it.
func (c *cluster) via(tp meta.TopicPartition, request func(context.Context, *copyOf) error) error {
	claimants := c.claimants(tp)
	if len(claimants) == 0 {
		return kerr.LeaderNotAvailable
	}
	to := pick(c.dice, claimants...)
	ctx, cancel := context.WithTimeout(to.process.alive, 20*time.Second)
	defer cancel()
	err := request(ctx, to)
	if to.process.dead() {
		return kerr.NetworkException
	}
	return err
}

// committedValues lists the values in a partition's leader, once nothing is open there.
func (c *cluster) committedValues(tp meta.TopicPartition) (values []string) {
	c.eventually(fmt.Sprint(tp, " has no open transaction"), func() bool {
		return c.via(tp, func(ctx context.Context, leader *copyOf) error {
			values = nil
			end, err := leader.ScanRecords(ctx, 0, replica.ReadCommitted, func(r batch.Record) error {
				values = append(values, string(r.Value))
				return nil
			})
			if end < leader.Offsets().End {
				return kerr.UnstableOffsetCommit
			}
			return err
		}) == nil
	})
	return values
}
