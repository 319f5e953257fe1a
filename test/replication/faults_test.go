package replication

import (
	"errors"
	"maps"
	"math/rand/v2"
	"os"
	"strconv"
	"testing"
	"time"

	"github.com/winnow/winnow/test/harness"
	"github.com/winnow/winnow/test/load"
)

func numberFromEnv(t *testing.T, name string, fallback uint64) uint64 {
	text := os.Getenv(name)
	if text == "" {
		return fallback
	}
	n, err := strconv.ParseUint(text, 10, 64)
	harness.Check(t, err)
	return n
}

func TestFaultsUnderLoadLoseRepeatAndReorderNothing(t *testing.T) {
	t.Parallel()
	const partitions = 3
	seed := numberFromEnv(t, "SEED", 1)
	t.Logf("SEED=%d", seed)
	dice := rand.New(rand.NewPCG(seed, 0))

	cluster := harness.Winnow.NewCluster(t, 3, "min.insync.replicas=2", "replica.lag.time.max.ms=1500")
	links := proxyLinks(t, cluster)
	cluster.Start()
	cluster.CreateTopic("sequence", partitions, 3)
	cluster.CreateTopic("table", partitions, 3, quick...)
	sequence := load.StartSequence(t, cluster.Endpoint, "sequence", partitions, 5*time.Millisecond)
	table := load.StartTable(t, cluster.Endpoint, "table", partitions, 20*time.Millisecond)
	awaitProgress := func() {
		records, commits := sequence.Acknowledged(), table.Committed()
		harness.Eventually(t, func() error {
			if sequence.Acknowledged() == records || table.Committed() < commits+2 {
				return errors.New("the producers are not getting through")
			}
			return nil
		})
	}

	// By turns, an outage outlasts a session and is too short for anyone to notice.
	shortest := []time.Duration{3 * time.Second, 0}
	faults := []struct {
		name       string
		start, end func(*harness.Node)
	}{
		{"kill -9", (*harness.Node).Kill, (*harness.Node).Start},
		{"SIGSTOP", (*harness.Node).Pause, (*harness.Node).Resume},
		{"cut links", func(n *harness.Node) { links.sever(n.ID) }, func(*harness.Node) { links.sever(0) }},
	}
	for round := range numberFromEnv(t, "CHAOS_ROUNDS", 2) {
		for _, i := range dice.Perm(len(faults)) {
			awaitProgress()
			victim := cluster.Leader("sequence", dice.Int32N(partitions))
			t.Logf("%s: broker %d", faults[i].name, victim.ID)
			faults[i].start(victim)
			time.Sleep(shortest[round%2] + time.Duration(dice.IntN(1500))*time.Millisecond)
			faults[i].end(victim)
		}
	}
	awaitProgress()
	for _, node := range cluster.Nodes {
		node.Kill()
	}
	cluster.Start()

	sequence.Finish(t)
	table.Finish(t, cluster.Endpoint)
	t.Logf("%d records and %d transactions were acknowledged", sequence.Acknowledged(), table.Committed())
	var first map[string]string
	for _, node := range cluster.Nodes {
		handTo(t, cluster, node.ID, partitions, "sequence", "table")
		sequence.Check(t, cluster.Endpoint)
		if state := table.Check(t, cluster.Endpoint); first == nil {
			first = state
		} else if !maps.Equal(state, first) {
			t.Errorf("broker %d replays to %v, and broker 1 to %v", node.ID, state, first)
		}
	}
}
