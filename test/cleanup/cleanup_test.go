package cleanup

import (
	"crypto/md5"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/winnow/winnow/test/harness"
)

var quick = []string{"cleanup.policy=compact", "max.compaction.lag.ms=2000", "delete.retention.ms=2000"}

// slack is the second of grace, and room for a machine that is busy with other
// tests. The cleaner's own tests check the times to the millisecond.
const slack = 10 * time.Second

// topic is a new topic on a broker that the tests share.
type topic struct {
	*testing.T
	*harness.Endpoint
	node *harness.Node
	name string
}

func (p topic) create(settings ...string) { p.CreateTopic(p.name, 1, 1, settings...) }

// text returns bytes to search for that no other test writes.
func (p topic) text(what string) string { return "<" + what + " of " + p.name + ">" }

func (p topic) records() []string { return harness.Describe(p.Read(p.name, 0)) }

func (p topic) wantGone(text string, by time.Time) {
	p.Helper()
	harness.Within(p.T, time.Until(by)+slack, func() error {
		if files := p.node.Find(text); len(files) > 0 {
			return fmt.Errorf("%s is still in %v", text, files)
		}
		return nil
	})
}

func (p topic) wantRecords(want ...string) {
	p.Helper()
	harness.Eventually(p.T, func() error {
		if got := p.records(); !slices.Equal(got, want) {
			return fmt.Errorf("the topic holds %q, want %q", got, want)
		}
		return nil
	})
}

func dated(r *kgo.Record, offset time.Duration) *kgo.Record {
	r.Timestamp = time.Now().Add(offset)
	return r
}

const year = 365 * 24 * time.Hour

func TestForgetting(t *testing.T) {
	t.Parallel()
	node := harness.Start(t, "log.retention.check.interval.ms=500")
	for name, test := range map[string]func(topic){
		"quiet-partition":      quietPartitionForgets,
		"future-dated-record":  futureRecordDelaysNothing,
		"colliding-keys":       collidingKeysBothSurvive,
		"fetch-in-a-gap":       fetchInAGapReachesTheNextRecord,
		"old-tombstone":        oldTombstoneGetsItsFullTime,
		"merged-segments":      mergingDelaysNoExpiry,
		"deadline-in-a-batch":  deadlineTakesOneRecordOutOfItsBatch,
		"deadline-turned-on":   deadlineAppliesToWhatIsAlreadyThere,
		"retention-by-size":    retentionBytesKeepsTheNewest,
		"minimum-lag-is-first": minimumLagComesFirst,
		"transactions":         onlyCommittedRecordsOverwrite,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(topic{T: t, Endpoint: node.With(t), node: node, name: name})
		})
	}
}

func quietPartitionForgets(p topic) {
	p.create(quick...)
	key, secret := p.text("key"), p.text("secret")
	p.ProduceWith([]kgo.Opt{kgo.ProducerBatchCompression(kgo.ZstdCompression())}, p.name,
		harness.Record(key, strings.Repeat(secret, 20)), harness.Record("other", "stays"))
	if len(p.node.Find(secret)) == 0 {
		p.Fatal("the search does not find what was just written")
	}
	p.Produce(p.name, harness.Tombstone(key))
	written := time.Now()
	p.wantGone(secret, written.Add(2*time.Second))
	p.wantGone(key, written.Add(4*time.Second))
	p.wantRecords("1:other=stays")
}

func futureRecordDelaysNothing(p topic) {
	p.create(append(quick, "message.timestamp.after.max.ms=9223372036854775807")...)
	key, secret := p.text("key"), p.text("secret")
	p.Produce(p.name, dated(harness.Record("ahead", "stays"), 10*year))
	p.Produce(p.name, harness.Record(key, secret), harness.Tombstone(key))
	harness.Within(p.T, 4*time.Second+slack, func() error {
		p.Produce(p.name, harness.Record("traffic", "more"))
		if files := append(p.node.Find(secret), p.node.Find(key)...); len(files) > 0 {
			return fmt.Errorf("the key or its value is still in %v", files)
		}
		return nil
	})
	if got := p.records()[0]; got != "0:ahead=stays" {
		p.Fatalf("the first record is %s", got)
	}
}

func collidingKeysBothSurvive(p topic) {
	// Marc Stevens published this collision.
	const first = "TEXTCOLLBYfGiJUETHQ4hAcKSMd5zYpgqf1YRDhkmxHkhPWptrkoyz28wnI9V0aHeAuaKnak"
	const second = "TEXTCOLLBYfGiJUETHQ4hEcKSMd5zYpgqf1YRDhkmxHkhPWptrkoyz28wnI9V0aHeAuaKnak"
	if md5.Sum([]byte(first)) != md5.Sum([]byte(second)) {
		p.Fatal("the keys do not collide")
	}
	p.create(quick...)
	p.Produce(p.name, harness.Record(first, "1"), harness.Record(second, "2"), harness.Record("k", "old"), harness.Record("k", "new"))
	p.wantRecords("0:"+first+"=1", "1:"+second+"=2", "3:k=new")
}

func fetchInAGapReachesTheNextRecord(p topic) {
	p.create(quick...)
	p.Produce(p.name, harness.Record("a", "1"), harness.Record("b", "1"), harness.Record("c", "1"), harness.Record("d", "1"))
	p.Produce(p.name, harness.Record("c", "2"), harness.Record("d", "2"))
	p.wantRecords("0:a=1", "1:b=1", "4:c=2", "5:d=2")
	for _, offset := range []int64{2, 3} {
		records, _ := p.fetch(offset)
		if got := harness.Describe(records); !slices.Equal(got, []string{"4:c=2", "5:d=2"}) {
			p.Errorf("one fetch from %d, with room for one batch, gives %q", offset, got)
		}
	}
}

func oldTombstoneGetsItsFullTime(p topic) {
	const keptFor = 4 * time.Second
	p.create(append(quick, fmt.Sprint("delete.retention.ms=", keptFor.Milliseconds()))...)
	key, before := p.text("key"), time.Now()
	p.Produce(p.name, dated(harness.Record(key, "v"), -year), dated(harness.Tombstone(key), -year))
	p.wantRecords()
	if took := time.Since(before); took < keptFor {
		p.Fatalf("the tombstone went within %v", took)
	}
	p.wantGone(key, time.Now())
}

func mergingDelaysNoExpiry(p topic) {
	const retention = 5 * time.Second
	p.create("cleanup.policy=compact,delete", "max.compaction.lag.ms=300", fmt.Sprint("retention.ms=", retention.Milliseconds()))
	old, before := p.text("old value"), time.Now()
	p.Produce(p.name, harness.Record("old", old), harness.Record("busy", "0"))
	var writes int
	harness.Within(p.T, retention+slack, func() error {
		writes++
		p.Produce(p.name, harness.Record("busy", "again"), harness.Record(fmt.Sprint(writes), "stays a while"))
		if files := p.node.Find(old); len(files) > 0 {
			return fmt.Errorf("the old record is still in %v", files)
		}
		return nil
	})
	if took := time.Since(before); took < retention {
		p.Fatalf("the old record went within %v", took)
	}
}

func deadlineTakesOneRecordOutOfItsBatch(p topic) {
	p.create("erasure.deadline.ms=2000", "retention.ms=3600000")
	expiring := dated(harness.Record("a", p.text("expiring")), time.Second-time.Hour)
	p.Produce(p.name, expiring, harness.Record("b", "young"), dated(harness.Record("c", "future"), 50*time.Minute))
	p.wantGone(p.text("expiring"), expiring.Timestamp.Add(time.Hour+2*time.Second))
	p.wantRecords("1:b=young", "2:c=future")
}

func deadlineAppliesToWhatIsAlreadyThere(p topic) {
	p.create("retention.ms=-1")
	p.Produce(p.name, harness.Record("a", p.text("deleted")), harness.Record("b", "kept"))
	p.deleteBelow(1)
	p.begin(harness.Record("c", p.text("aborted")))(kgo.TryAbort)
	if len(p.node.Find(p.text("deleted"))) == 0 || len(p.node.Find(p.text("aborted"))) == 0 {
		p.Fatal("without a deadline both records should still be in their segment")
	}
	p.AlterTopic(p.name, "erasure.deadline.ms=2000")
	by := time.Now().Add(2 * time.Second)
	p.wantGone(p.text("deleted"), by)
	p.wantGone(p.text("aborted"), by)
	p.wantRecords("1:b=kept")
}

func retentionBytesKeepsTheNewest(p topic) {
	p.create("retention.bytes=1000000", "segment.bytes=1048576")
	for i := range 4 {
		p.Produce(p.name, harness.Record(p.text(fmt.Sprint("key ", i)), strings.Repeat("x", 600_000)))
	}
	p.wantGone(p.text("key 1"), time.Now())
	if start, end := p.Offsets(p.name, 0); start != 2 || end != 4 {
		p.Fatalf("the log runs from %d to %d, want 2 to 4", start, end)
	}
}

func minimumLagComesFirst(p topic) {
	p.create("cleanup.policy=compact", "min.compaction.lag.ms=3000", "max.compaction.lag.ms=3000", "segment.ms=100")
	before := time.Now()
	p.Produce(p.name, harness.Record("k", "old"), harness.Record("k", "new"))
	p.wantRecords("1:k=new")
	if took := time.Since(before); took < 3*time.Second-time.Millisecond {
		p.Fatalf("compacted within %v", took)
	}
}

func onlyCommittedRecordsOverwrite(p topic) {
	p.create(quick...)
	p.Produce(p.name, harness.Record("a", "kept"), harness.Record("b", p.text("second")),
		harness.Record("c", p.text("first")), harness.Record("c", "new"))
	p.begin(harness.Record("a", p.text("aborted")))(kgo.TryAbort)
	end := p.begin(harness.Record("b", "committed"))
	p.wantGone(p.text("first"), time.Now().Add(2*time.Second))
	p.wantGone(p.text("aborted"), time.Now().Add(2*time.Second))
	if len(p.node.Find(p.text("second"))) == 0 {
		p.Fatal("an open transaction has overwritten a value")
	}
	end(kgo.TryCommit)
	p.wantGone(p.text("second"), time.Now().Add(2*time.Second))
	p.wantRecords("0:a=kept", "3:c=new", "6:b=committed")
}

func TestEndOffsetOutlivesAFinalTombstone(t *testing.T) {
	t.Parallel()
	node := harness.Start(t)
	p := topic{T: t, Endpoint: node.Endpoint, node: node, name: "table"}
	p.create(quick...)
	p.ProduceWith([]kgo.Opt{kgo.DisableIdempotentWrite()}, p.name, harness.Record("a", "1"), harness.Record("b", "1"))
	p.ProduceWith([]kgo.Opt{kgo.DisableIdempotentWrite()}, p.name, harness.Tombstone("b"))
	p.wantRecords("0:a=1")
	for _, restart := range []func(){func() {}, node.Restart, func() { node.Kill(); node.Start() }} {
		restart()
		start, end := p.Offsets(p.name, 0)
		if _, position := p.fetch(2); start != 0 || end != 3 || position != 3 {
			t.Fatalf("the log runs from %d to %d, and a reader gets to %d", start, end, position)
		}
	}
	p.Produce(p.name, harness.Record("c", "1"))
	p.wantRecords("0:a=1", "3:c=1")
}

func TestFailedCleaningIsShownAndRetried(t *testing.T) {
	t.Parallel()
	node := harness.Start(t, "log.retention.check.interval.ms=200")
	p := topic{T: t, Endpoint: node.Endpoint, node: node, name: "table"}
	p.create("cleanup.policy=compact,delete", "retention.ms=3600000", "segment.ms=3600000", "min.cleanable.dirty.ratio=1")
	p.Produce(p.name, dated(harness.Record("k", p.text("expiring")), -50*time.Minute))
	p.Produce(p.name, dated(harness.Record("k", p.text("secret")), 20*time.Minute), harness.Record("k", "public"))

	// A folder with something in it, where each rewrite must go, fails as a bad disk would.
	var obstacles []string
	for base := range 2 {
		obstacles = append(obstacles, filepath.Join(node.PartitionDir(p.name, 0), fmt.Sprintf("%020d.log.cleaned", base)))
		harness.Check(t, os.MkdirAll(filepath.Join(obstacles[base], "obstacle"), 0o700))
	}
	p.AlterTopic(p.name, "max.compaction.lag.ms=500")
	harness.Eventually(t, func() error {
		if log := node.Log(); !strings.Contains(log, "cleaning failed") || !strings.Contains(log, "cause=failure") {
			return fmt.Errorf("the failure is not in the log:\n%s", log)
		}
		return nil
	})
	p.AlterTopic(p.name, "retention.ms=60000")
	p.wantGone(p.text("expiring"), time.Now())

	for _, obstacle := range obstacles {
		harness.Check(t, os.RemoveAll(obstacle))
	}
	p.wantGone(p.text("secret"), time.Now().Add(15*time.Second))
	p.wantRecords("2:k=public")
}
