package sim

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/winnow/winnow/internal/batch"
	"github.com/winnow/winnow/internal/config"
)

const (
	defaultSeeds = 8
	chaosLength  = 40 * time.Second
	// restLength is enough for every deadline of the simulated topics to pass.
	restLength = 10 * time.Second
)

func TestSimulation(t *testing.T) {
	first, count := numberFromEnv(t, "SEED", 1), numberFromEnv(t, "SEEDS", defaultSeeds)
	alone := os.Getenv("SEED") != "" && os.Getenv("SEEDS") == ""
	if alone {
		count = 1
	}
	for seed := first; seed < first+count; seed++ {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			c := simulate(t, seed, nothing)
			if c.failed() {
				t.Errorf("SEED=%d: %s\n%s", seed, c.failures[0], c.story())
			} else if alone {
				t.Log(c.story())
			}
		})
	}
}

func TestSimulationFindsDivergenceWithoutEpochTruncation(t *testing.T) {
	mustFind(t, epochTruncation, "diverged", "lost")
}

func TestSimulationFindsResurrectionWithoutThePurgedOffsetRule(t *testing.T) {
	mustFind(t, purgedOffsetRule, "returned")
}

func mustFind(t *testing.T, without safeguard, kinds ...string) {
	const seeds = 50
	for seed := uint64(1); seed <= seeds; seed++ {
		for _, failure := range simulate(t, seed, without).failures {
			if kind, _, _ := strings.Cut(failure, ":"); slices.Contains(kinds, kind) {
				t.Logf("seed %d: %s", seed, failure)
				return
			}
		}
	}
	t.Errorf("%d seeds found nothing %v", seeds, kinds)
}

func numberFromEnv(t *testing.T, name string, fallback uint64) uint64 {
	text := os.Getenv(name)
	if text == "" {
		return fallback
	}
	n, err := strconv.ParseUint(text, 10, 64)
	if err != nil {
		t.Fatalf("%s: %v", name, err)
	}
	return n
}

// simulate returns the cluster, closed, after one run.
func simulate(t *testing.T, seed uint64, without safeguard) (c *cluster) {
	synctest.Test(t, func(*testing.T) {
		plan := newDice(seed, 1)
		settings := config.Values{
			"log.flush.before.ack":            pick(plan, "auto", "auto", "always"),
			"min.insync.replicas":             pick(plan, "1", "2"),
			"replica.lag.time.max.ms":         pick(plan, "1000", "3000"),
			"replica.fetch.max.bytes":         pick(plan, "1", "500", "1048576"),
			"replica.socket.timeout.ms":       "3000",
			"log.retention.check.interval.ms": "1000",
		}
		c = startCluster(seed, pick[int32](plan, 3, 3, 4), without, settings)
		defer c.close()
		c.notef("%d brokers with %v", len(c.nodes), settings)
		ledgers := createTopics(c, plan)
		faults := &chaos{cluster: c, dice: newDice(seed, 2), alwaysFlushed: settings["log.flush.before.ack"] == "always"}
		for _, l := range ledgers {
			faults.partitions = append(faults.partitions, l.partition)
		}

		finish := startClients(c, seed, ledgers)
		faults.run(chaosLength)
		c.notef("end all faults")
		for _, n := range c.nodes {
			if p := n.running(); p != nil {
				p.disk.Intercept(nil)
			}
		}
		c.restore()
		finish()
		if c.failed() || !c.eventually("every replica is in sync", faults.allWhole) {
			return
		}
		time.Sleep(restLength)
		for _, l := range ledgers {
			l.auditReplicas()
		}
	})
	return c
}

func createTopics(c *cluster, plan *dice) []*ledger {
	return []*ledger{
		newLedger(c, "table", []int32{1, 2, 3}, config.Values{
			"cleanup.policy":         "compact",
			"internal.segment.bytes": pick(plan, "1000", "1000000"),
			"min.compaction.lag.ms":  pick(plan, "0", "500"),
			"max.compaction.lag.ms":  "1000",
			"delete.retention.ms":    pick(plan, "0", "1000", "2000"),
			"erasure.deadline.ms":    pick(plan, "-1", "-1", "2000"),
		}),
		newLedger(c, "events", []int32{2, 3, 1}, config.Values{
			"internal.segment.bytes": "2000",
			"segment.ms":             "3000",
			"retention.ms":           pick(plan, "-1", "8000"),
			"erasure.deadline.ms":    pick(plan, "-1", "-1", "2000"),
		}),
	}
}

// startClients returns a function that lets each finish what it is doing.
func startClients(c *cluster, seed uint64, ledgers []*ledger) (finish func()) {
	working, stop := context.WithCancel(context.Background())
	retrying, giveUp := context.WithCancel(context.Background())
	var clients sync.WaitGroup
	var id int64
	start := func(l *ledger, pace time.Duration, step func(*client, context.Context)) {
		id++
		d := newDice(seed, uint64(100+id))
		p := &client{cluster: c, ledger: l, dice: d, id: id, codec: pick(d, batch.None, batch.Snappy)}
		clients.Go(func() {
			for pause(working, d.between(0, 2*pace)) {
				step(p, retrying)
			}
		})
	}
	for _, l := range ledgers {
		start(l, 100*time.Millisecond, (*client).writePlainly)
		start(l, 300*time.Millisecond, (*client).scribble)
		start(l, time.Second, func(c *client, _ context.Context) { c.ledger.auditLeader() })
		start(l, 50*time.Millisecond, (*client).tail)
		if l.compacted {
			start(l, 300*time.Millisecond, (*client).transact)
		} else {
			start(l, 200*time.Millisecond, (*client).deleteRecords)
		}
	}
	return func() {
		stop()
		timeout := time.AfterFunc(patience, func() {
			c.failf("stuck: a write was never acknowledged")
			giveUp()
		})
		clients.Wait()
		timeout.Stop()
		giveUp()
	}
}
