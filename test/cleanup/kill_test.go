package cleanup

import (
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/winnow/winnow/test/harness"
)

func TestKillWhileWritingAndCleaningLosesAndRevivesNothing(t *testing.T) {
	t.Parallel()
	random := rand.New(rand.NewPCG(harness.NumberFromEnv(t, "SEED"), 0))

	// The throttle stretches each sweep, so that most kills land inside one.
	node := harness.Start(t, "log.cleaner.io.max.bytes.per.second=4000000")
	node.CreateTopic("table", 1, 1, "cleanup.policy=compact", "max.compaction.lag.ms=1", "delete.retention.ms=100",
		"internal.segment.bytes=50000")
	var history []*kgo.Record
	for range 8 {
		lifetime := time.Duration(200+random.IntN(800)) * time.Millisecond
		var acknowledged int
		history, acknowledged = writeUntilKilled(t, node, history, random, lifetime)
		node.Start()
		_, end := node.Offsets("table", 0)
		if end < int64(acknowledged) || end > int64(len(history)) {
			t.Fatalf("the log ends at %d; %d records were acknowledged, of %d", end, acknowledged, len(history))
		}
		history = history[:end]
		checkAgainst(t, node.Read("table", 0), history)
	}
	harness.Eventually(t, func() error {
		records := node.Read("table", 0)
		checkAgainst(t, records, history)
		if keys := len(harness.Replay(history)); len(records) != keys {
			return fmt.Errorf("%d records are left for %d keys", len(records), keys)
		}
		return nil
	})
}

// writeUntilKilled returns all that was sent, and how much of it was acknowledged.
func writeUntilKilled(t *testing.T, node *harness.Node, history []*kgo.Record, random *rand.Rand, lifetime time.Duration) ([]*kgo.Record, int) {
	client := node.Client(kgo.DefaultProduceTopic("table"), kgo.ProducerLinger(0), kgo.ProducerBatchCompression(kgo.NoCompression()))
	acknowledged, done := len(history), make(chan struct{})
	ctx, cancel := context.WithCancel(t.Context())
	go func() {
		defer close(done)
		for ctx.Err() == nil {
			for range 100 {
				record := harness.Record(fmt.Sprint(random.IntN(2000)), fmt.Sprint(len(history), strings.Repeat(".", 50)))
				if random.IntN(4) == 0 {
					record.Value = nil
				}
				history = append(history, record)
			}
			if client.ProduceSync(ctx, history[acknowledged:]...).FirstErr() != nil {
				return
			}
			acknowledged = len(history)
			time.Sleep(5 * time.Millisecond)
		}
	}()
	time.Sleep(lifetime)
	node.Kill()
	cancel()
	client.Close()
	<-done
	return history, acknowledged
}

func checkAgainst(t *testing.T, records, history []*kgo.Record) {
	t.Helper()
	for _, r := range records {
		if want := history[r.Offset]; !slices.Equal(r.Key, want.Key) || !slices.Equal(r.Value, want.Value) {
			t.Fatalf("offset %d holds %s=%s, want %s=%s", r.Offset, r.Key, r.Value, want.Key, want.Value)
		}
	}
	if got, want := harness.Replay(records), harness.Replay(history); !maps.Equal(got, want) {
		t.Fatalf("the log replays to %d keys, and not as its history does, to %d", len(got), len(want))
	}
}
