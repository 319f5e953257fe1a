package cleaner_test

import (
	"fmt"
	"strings"
	"testing"
)

const mib = 1 << 20

func (p *partition) putBytes(bytes, batchBytes int) {
	for range bytes / batchBytes {
		p.put("k=" + strings.Repeat("x", batchBytes))
	}
}

func (p *partition) wantSize(least, most int64) {
	p.Helper()
	if size := p.log.Size(); size < least || size > most {
		p.Fatalf("the log has %d bytes, want %d to %d\n%s", size, least, most, p.describe())
	}
}

func TestRetentionBytesOvershootsByAnEighth(t *testing.T) {
	for limit, overshoot := range map[int64]int64{mib: mib, 16 * mib: 2 * mib} {
		for _, setLater := range []bool{false, true} {
			withBroker(t, func(b *broker) {
				p, setting := b.add(), fmt.Sprint("retention.bytes=", limit)
				if !setLater {
					p.set(setting)
				}
				p.putBytes(int(limit)+9*mib, 100<<10)
				p.set(setting)
				b.sleep(1000)
				p.wantSize(limit, limit+overshoot)
				if rewrote := b.cleaner.Stats().BytesWritten > 0; rewrote != setLater {
					t.Errorf("with the limit set later: %t, a segment was rewritten: %t", setLater, rewrote)
				}
			})
		}
	}
}

func TestABatchLargerThanTheOvershootIsKeptWithoutADuty(t *testing.T) {
	withBroker(t, func(b *broker) {
		p := b.add("retention.bytes=1000")
		p.putBytes(6*mib, 3*mib)
		b.sleep(2000)
		p.wantSize(3*mib, 4*mib)
		if status := p.Status(); len(status.Duties) > 0 {
			t.Fatalf("it has a duty that it cannot do: %s", p.describe())
		}
	})
}

func TestMergedSegmentsKeepWithinTheOvershoot(t *testing.T) {
	withBroker(t, func(b *broker) {
		p := b.add("cleanup.policy=compact,delete", "retention.bytes=4194304", "max.compaction.lag.ms=1000")
		for i := range 120 {
			p.put("hot=1", "hot=2", fmt.Sprint(i, "=", strings.Repeat("x", 60<<10)))
			b.sleep(300)
		}
		b.sleep(2000)
		p.wantSize(4*mib-1024, 5*mib)
	})
}

func TestRetentionTimeOvershootsByAnEighth(t *testing.T) {
	const retentionMs, stepMs, checkMs = 80_000, 1000, 500
	for _, setLater := range []bool{false, true} {
		withBroker(t, func(b *broker) {
			p, setting := b.add(), fmt.Sprint("retention.ms=", retentionMs)
			for i := range 200 {
				if !setLater || i == 70 {
					p.set(setting)
				}
				p.put(fmt.Sprintf("k=<%d>", i))
				b.sleep(stepMs)
				if young := i + 1 - retentionMs/stepMs; young >= 0 && !b.holds(fmt.Sprintf("<%d>", young)) {
					t.Fatalf("record %d went early", young)
				}
				if old := i - (retentionMs+retentionMs/8+checkMs)/stepMs; old >= 0 && b.holds(fmt.Sprintf("<%d>", old)) {
					t.Fatalf("record %d is still there after %d more\n%s", old, i-old, p.describe())
				}
			}
			if rewrote := b.cleaner.Stats().BytesWritten > 0; rewrote != setLater {
				t.Errorf("with the limit set later: %t, a segment was rewritten: %t", setLater, rewrote)
			}
		})
	}
}

func TestDeletedRecordsLeaveTheDiskWithinACheckInterval(t *testing.T) {
	for missed, withinMs := range map[bool]int64{false: 60_000, true: 100} {
		withBroker(t, func(b *broker) {
			p := b.add()
			p.put("a=<deleted>")
			p.put("b=kept")
			must(t, p.log.AdvanceStart(1))
			p.DeletedBelow(1, missed)
			if b.sleep(withinMs); b.holds("<deleted>") || p.Status().OverdueMs > 0 {
				t.Fatalf("after %d ms: %s", withinMs, p.describe())
			}
			p.want("1:b=kept")
		}, "log.retention.check.interval.ms=60000")
	}
}
