//go:build interop

package interop

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/winnow/winnow/test/harness"
)

// promptRecovery lets a killed application's session and transaction end soon.
var promptRecovery = append([]string{
	"group.min.session.timeout.ms=1000", "transaction.abort.timed.out.transaction.cleanup.interval.ms=500",
}, promptCleanup...)

func TestStreamsCountsExactlyAfterLosingItsStateAndTheBroker(t *testing.T) {
	t.Parallel()
	node := harness.Subject().Start(t, promptRecovery...)
	count := newWordCount(t, node.Endpoint, 1)

	app := count.startApp()
	count.write(3)
	count.awaitExactCounts()
	count.write(10)
	count.awaitOpenTransaction()
	node.Kill()
	app.Kill()

	node.Start()
	count.awaitCompactedChangelog()
	app = count.startApp()
	count.write(3)
	count.awaitExactCounts()

	restored := 0
	for _, match := range regexp.MustCompile(`restored (\d+) records`).FindAllStringSubmatch(app.Log(), -1) {
		records, err := strconv.Atoi(match[1])
		harness.Check(t, err)
		restored += records
	}
	if restored < distinctWords {
		t.Fatalf("restored %d records for %d words", restored, distinctWords)
	}
}

func TestStreamsCountsExactlyWhileANodeOfThreeIsKilled(t *testing.T) {
	t.Parallel()
	cluster := harness.Subject().StartCluster(t, 3, append([]string{"min.insync.replicas=2"}, promptRecovery...)...)
	count := newWordCount(t, cluster.Endpoint, 3)

	app := count.startApp()
	count.write(3)
	count.awaitExactCounts()
	count.write(10)
	count.awaitOpenTransaction()
	cluster.Leader(changelogTopic, 0).Kill()
	count.write(3)
	count.awaitExactCounts()

	// The two nodes that are left must also be able to give the state back.
	app.Kill()
	count.startApp()
	count.write(1)
	count.awaitExactCounts()
}

const (
	distinctWords   = 50
	wordPartitions  = 3
	repeatsPerRound = 20
	changelogTopic  = "count-tally-changelog"
)

// A wordCount is the StreamsCount application with its input and the right answer.
type wordCount struct {
	t        *testing.T
	brokers  *harness.Endpoint
	replicas int16
	written  int // times that each word has been written
}

func newWordCount(t *testing.T, brokers *harness.Endpoint, replicas int16) *wordCount {
	brokers.CreateTopic("words", wordPartitions, replicas)
	brokers.CreateTopic("counts", wordPartitions, replicas)
	return &wordCount{t: t, brokers: brokers, replicas: replicas}
}

// startApp starts the application with no local state.
func (w *wordCount) startApp() *harness.Process {
	return javaProgram("StreamsCount")(w.t,
		"bootstrap.servers="+w.brokers.Bootstrap(), "application.id=count", "state.dir="+w.t.TempDir(),
		"processing.guarantee=exactly_once_v2", fmt.Sprint("replication.factor=", w.replicas),
		// Without a cache every count is sent on, so a repeated or lost one shows.
		"statestore.cache.max.bytes=0", "commit.interval.ms=2000", "producer.linger.ms=5",
		"session.timeout.ms=6000", "heartbeat.interval.ms=500",
		"topic.max.compaction.lag.ms=1000", "topic.min.cleanable.dirty.ratio=0",
	).Start()
}

func (w *wordCount) write(rounds int) {
	for range rounds {
		var records []*kgo.Record
		for i := range distinctWords * repeatsPerRound {
			word := i % distinctWords
			records = append(records, &kgo.Record{Partition: int32(word % wordPartitions), Key: fmt.Append(nil, "word", word), Value: []byte("1")})
		}
		w.brokers.Produce("words", records...)
		w.written += repeatsPerRound
	}
}

// awaitExactCounts waits until the output is 1, 2, 3 and so on for each word, up to its true count.
func (w *wordCount) awaitExactCounts() {
	w.t.Helper()
	harness.Within(w.t, 2*harness.Patience, func() error {
		counts := map[string]int{}
		records := w.brokers.ReadTopic("counts")
		for _, r := range records {
			word := string(r.Key)
			counts[word]++
			if string(r.Value) != strconv.Itoa(counts[word]) || counts[word] > w.written {
				w.t.Fatalf("count %d of %s is %s, at offset %d; it was written %d times", counts[word], word, r.Value, r.Offset, w.written)
			}
		}
		return difference(distinctWords*w.written, len(records))
	})
}

// awaitOpenTransaction feeds the application until it has output that is not yet committed.
func (w *wordCount) awaitOpenTransaction() {
	w.t.Helper()
	harness.Eventually(w.t, func() error {
		ends, endsErr := w.brokers.Admin().ListEndOffsets(w.t.Context(), changelogTopic)
		stable, stableErr := w.brokers.Admin().ListCommittedOffsets(w.t.Context(), changelogTopic)
		if err := errors.Join(endsErr, ends.Error(), stableErr, stable.Error()); err != nil {
			return err
		}
		if stable[changelogTopic][0].Offset < ends[changelogTopic][0].Offset {
			return nil
		}
		w.write(1)
		return errors.New("no transaction is open")
	})
}

func (w *wordCount) awaitCompactedChangelog() {
	w.t.Helper()
	harness.Eventually(w.t, func() error {
		if first := w.brokers.Read(changelogTopic, 0)[0]; first.Offset == 0 {
			return errors.New("the changelog still holds its first count")
		}
		return nil
	})
}
