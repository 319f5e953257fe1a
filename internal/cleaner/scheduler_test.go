package cleaner_test

import (
	"context"
	"errors"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/winnow/winnow/internal/batch"
	"github.com/winnow/winnow/internal/policy"
	"github.com/winnow/winnow/internal/vfs/memfs"
)

const slowDisk = "log.cleaner.io.max.bytes.per.second=100000"

// addLongRewrite adds a partition whose sweep takes some 25 s on slowDisk.
func (b *broker) addLongRewrite(settings ...string) *partition {
	p := b.add(append([]string{"cleanup.policy=compact"}, settings...)...)
	p.fill(10_000, 5000)
	p.roll()
	return p
}

func TestThrottleHoldsAndSmallDutiesPassALongRewrite(t *testing.T) {
	withBroker(t, func(b *broker) {
		long, waiting := b.addLongRewrite(), b.addLongRewrite()
		small, expiring := b.add(quick...), b.add("retention.ms=1000")
		b.sleep(1000)
		if long.Status().Running == nil {
			long, waiting = waiting, long
		}
		small.put("k=secret", "k=public")
		expiring.put("k=old")
		b.sleep(2000)
		small.want("1:k=public")
		expiring.want("")

		b.sleep(5000)
		progress := long.Status().Running
		if progress == nil || progress.DoneBytes == 0 || progress.DoneBytes >= progress.TotalBytes || waiting.Status().Running != nil {
			b.Fatalf("one thread should be part of the way through one sweep: %+v", progress)
		}
		b.sleep(60_000)
		cleaning := long.Status().History[0]
		perSecond := (cleaning.BytesRead + cleaning.BytesWritten) * 1000 / (cleaning.FinishedMs - cleaning.StartedMs)
		if perSecond < 90_000 || perSecond > 103_000 || len(waiting.Status().History) != 1 {
			b.Fatalf("%d bytes a second: %+v", perSecond, cleaning)
		}
	}, slowDisk)
}

func TestLongSweepStartsEarlyEnough(t *testing.T) {
	withBroker(t, func(b *broker) {
		p := b.addLongRewrite("max.compaction.lag.ms=100000", "min.cleanable.dirty.ratio=1")
		b.sleep(20_000)
		if status := p.Status(); status.Running != nil || len(status.History) > 0 {
			b.Fatal("it started needlessly early")
		}
		b.sleep(80_000)
		if p.Status().State.Totals().Records != 5000 {
			b.Fatal(p.describe())
		}
	}, slowDisk)
}

func TestNewThrottleAppliesToARunningSweep(t *testing.T) {
	withBroker(t, func(b *broker) {
		p := b.addLongRewrite()
		b.sleep(1000)
		b.settings = values()
		b.cleaner.Reconfigure()
		b.sleep(300)
		if len(p.Status().History) != 1 {
			b.Fatal("it is still throttled")
		}
	}, slowDisk)
}

func TestRetentionGoesOnDuringTheSamePartitionsSweep(t *testing.T) {
	withBroker(t, func(b *broker) {
		p := b.add("retention.ms=8000", "cleanup.policy=compact,delete", "min.cleanable.dirty.ratio=1")
		p.put("k=expiring")
		p.roll()
		b.sleep(7000)
		p.append(build(batch.Builder{}, b.clock.NowMs()+600_000, "later=1"))
		p.fill(10_000, 5000)
		cleaning := p.compact()
		history := p.Status().History
		if len(history) != 2 || history[1].Action != policy.Delete || history[1].FinishedMs != cleaning.StartedMs+1001 {
			b.Fatalf("%+v", history)
		}
	}, slowDisk)
}

func TestFailedSweepIsRetriedAndShownWhileRetentionGoesOn(t *testing.T) {
	withBroker(t, func(b *broker) {
		p := b.add(append(quick, "cleanup.policy=compact,delete", "retention.ms=30000")...)
		other := b.add(quick...)
		var broken atomic.Bool
		broken.Store(true)
		b.disk.Intercept(func(call memfs.Call) error {
			if broken.Load() && call.Op == memfs.OpWrite && strings.Contains(call.Name, "t-0/") && strings.HasSuffix(call.Name, ".cleaned") {
				return syscall.EIO
			}
			return nil
		})
		p.put("a=1", "a=2")
		other.put("a=1", "a=2")
		b.sleep(20_000)
		p.put("b=1", "b=2")
		other.want("1:a=2")
		status, stats := p.Status(), b.cleaner.Stats()
		if status.Cause != policy.Failure || status.OverdueMs != 18_000 || !strings.Contains(status.Failure, "input/output") ||
			stats.OverdueMs != 18_000 || stats.Failing != 1 || stats.Failures < 4 || stats.Failures > 8 {
			b.Fatalf("%+v\n%+v", status, stats)
		}
		b.sleep(10_001)
		p.want("2:b=1 3:b=2")

		broken.Store(false)
		b.sleep(15_000)
		p.want("3:b=2")
		log := b.output.String()
		if stats := b.cleaner.Stats(); stats.OverdueMs != 0 || stats.Failing != 0 ||
			strings.Count(log, "cleanup is overdue") != 1 || !strings.Contains(log, "on time again") {
			b.Fatalf("%+v\n%s", stats, log)
		}
	})
}

func TestFailureEndsWhenItsWorkIsDoneAnotherWay(t *testing.T) {
	withBroker(t, func(b *broker) {
		p := b.add(quick...)
		b.disk.Intercept(func(call memfs.Call) error {
			if strings.HasSuffix(call.Name, ".cleaned") && call.Op == memfs.OpWrite {
				return syscall.EIO
			}
			return nil
		})
		p.put("a=1", "a=2")
		b.sleep(60_000)
		b.disk.Intercept(nil)
		p.compact()
		b.sleep(1)
		if status := p.Status(); status.Failure != "" || b.cleaner.Stats().Failing != 0 {
			b.Fatalf("%+v", status)
		}
	})
}

func TestFailureLastsAsLongAsTheFileThatCannotBeRemoved(t *testing.T) {
	withBroker(t, func(b *broker) {
		p := b.add("retention.ms=1000")
		p.put("a=expired")
		p.roll()
		synctest.Wait()
		b.disk.Intercept(func(call memfs.Call) error {
			if strings.HasSuffix(call.Name, ".log") && call.Op == memfs.OpRemove {
				return syscall.EIO
			}
			return nil
		})
		b.sleep(60_000)
		if !b.holds("expired") || b.cleaner.Stats().Failing != 1 || p.Status().Cause != policy.Failure {
			b.Fatalf("%+v", p.Status())
		}
		b.disk.Intercept(nil)
		b.sleep(1000)
		if b.holds("expired") || b.cleaner.Stats().Failing != 0 || p.Status().OverdueMs != 0 {
			b.Fatalf("%+v", p.Status())
		}
	})
}

func TestAStreamOfErasuresDoesNotStarveCompaction(t *testing.T) {
	withBroker(t, func(b *broker) {
		p := b.add(quick...)
		p.fill(100, 50)
		ctx, cancel := context.WithCancel(b.Context())
		var callers sync.WaitGroup
		for range 3 {
			callers.Go(func() {
				for ctx.Err() == nil {
					_, _ = p.Erase(ctx, 100, is("nobody"))
				}
			})
		}
		b.sleep(3000)
		if records := p.Status().State.Totals().Records; records != 50 {
			b.Errorf("%d records are left", records)
		}
		cancel()
		callers.Wait()
	}, slowDisk)
}

func TestTakingBackASettingStopsItsSweep(t *testing.T) {
	for _, setting := range []string{"cleanup.policy=delete", "min.compaction.lag.ms=3600000"} {
		withBroker(t, func(b *broker) {
			p := b.addLongRewrite()
			b.sleep(5000)
			p.set(setting)
			b.sleep(60_000)
			if p.Status().State.Totals().Records != 10_000 || b.cleaner.Stats().Failures != 0 {
				b.Fatal(p.describe())
			}
		}, slowDisk)
	}
}

func TestEachThreadTakesALongRewrite(t *testing.T) {
	withBroker(t, func(b *broker) {
		for range 4 {
			b.addLongRewrite()
		}
		b.sleep(1000)
		if running := b.cleaner.Stats().Running; running != 3 {
			b.Fatalf("%d sweeps are running", running)
		}
	}, slowDisk, "log.cleaner.threads=3")
}

func TestLatenessNamesItsCause(t *testing.T) {
	withBroker(t, func(b *broker) {
		inTransaction, unreplicated := b.add(quick...), b.add(quick...)
		inTransaction.putInTransaction(7, "a=1")
		unreplicated.lagging = true
		unreplicated.put("a=1")
		b.sleep(3000)
		if stats := b.cleaner.Stats(); stats.OverdueMs != 0 {
			b.Fatalf("within the grace: %+v", stats)
		}
		b.sleep(1)
		if inTransaction.Status().Cause != policy.OpenTransaction || unreplicated.Status().Cause != policy.HighWatermark ||
			b.cleaner.Stats().OverduePartitions != 2 {
			b.Fatal(b.output.String())
		}

		b.add(quick...).put("a=1")
		b.stop()
		b.sleep(60_000)
		b.start(b.disk)
		synctest.Wait()
		if log := b.output.String(); !strings.Contains(log, "partition=2 cause=stopped") {
			b.Fatal(log)
		}
	})
}

// Until its checkpoint, a sweep leaves old records in or before what counts as dirty.
func TestSweepThatIsOnTimeNeverLooksLate(t *testing.T) {
	for name, records := range map[string][]string{"merged": {"busy=1", "quiet=1"}, "dropped": {"busy=1"}} {
		withBroker(t, func(b *broker) {
			p := b.add(append(quick, "min.cleanable.dirty.ratio=1")...)
			p.put("old=1", "quiet=0")
			b.sleep(60_000)
			b.disk.Intercept(func(call memfs.Call) error {
				if call.Op == memfs.OpSyncDir && p.Status().OverdueMs > 0 {
					b.Errorf("with a segment %s: %s", name, p.describe())
				}
				return nil
			})
			for range 2 {
				p.put(records...)
				p.roll()
			}
			p.put(records...)
			b.sleep(2000)
		})
	}
}

func TestClockSteps(t *testing.T) {
	withBroker(t, func(b *broker) {
		expiring := b.add("retention.ms=3600000")
		compacted := b.add(append(quick, "delete.retention.ms=60000")...)
		expiring.put("a=1")
		compacted.put("a=1", "a")
		b.sleep(100)

		// Back: compaction keeps its lag, and nothing goes early.
		b.clock.Advance(-24 * time.Hour)
		b.sleep(2000)
		compacted.want("1:a")
		b.sleep(59_000)
		compacted.want("")
		b.sleep(3_600_000)
		expiring.want("0:a=1")

		// Forward: what is due by the new time goes at once, and was never late.
		b.clock.Advance(24 * time.Hour)
		synctest.Wait()
		expiring.want("")
		if log := b.output.String(); strings.Contains(log, "overdue") {
			b.Fatal(log)
		}
	})
}

func TestSettleLetsTimePassDutyByDuty(t *testing.T) {
	withBroker(t, func(b *broker) {
		p := b.add("cleanup.policy=compact", "max.compaction.lag.ms=86400000")
		p.put("a=1", "a")
		var steps int
		for ; ; steps++ {
			nextMs, err := b.cleaner.Settle(b.Context())
			must(b.T, err)
			if nextMs == policy.Never {
				break
			}
			b.clock.Advance(time.Duration(nextMs-b.clock.NowMs()) * time.Millisecond)
		}
		p.want("")
		if steps != 2 {
			b.Fatalf("%d steps, want one to compact and one to the horizon", steps)
		}
	})
}

func TestSettleWaitsAWhileForTheReplicas(t *testing.T) {
	withBroker(t, func(b *broker) {
		p := b.add(quick...)
		p.purged.Store(0)
		p.put("a")
		b.sleep(4000)
		_, err := b.cleaner.Settle(b.Context())
		must(b.T, err)
		p.want("0:a")
		time.AfterFunc(time.Second, func() { p.purged.Store(1) })
		_, err = b.cleaner.Settle(b.Context())
		must(b.T, err)
		p.want("")
	})
}

func TestRequestsEndWithTheirCallerOrTheirPartition(t *testing.T) {
	withBroker(t, func(b *broker) {
		if _, err := b.add().Compact(b.Context()); !errors.Is(err, kerr.InvalidRequest) {
			b.Fatalf("without the policy: %v", err)
		}
		p := b.addLongRewrite("min.cleanable.dirty.ratio=1")
		ctx, cancel := context.WithTimeout(b.Context(), 20*time.Second)
		defer cancel()
		if _, err := p.Compact(ctx); !errors.Is(err, context.DeadlineExceeded) {
			b.Fatalf("past the caller's deadline: %v", err)
		}
		time.AfterFunc(time.Second, p.Remove)
		for range 2 {
			if _, err := p.Compact(b.Context()); !errors.Is(err, kerr.NotLeaderForPartition) {
				b.Fatalf("once removed: %v", err)
			}
		}
		for name := range b.disk.Contents() {
			if strings.HasSuffix(name, ".cleaned") {
				b.Fatalf("%s was left behind", name)
			}
		}
	}, slowDisk)
}

// Checkpointing such a sweep would call the new copy clean, and revive its keys.
func TestSweepDoesNotVouchForALogThatWasResetUnderIt(t *testing.T) {
	withBroker(t, func(b *broker) {
		p := b.addLongRewrite()
		b.sleep(5000)
		must(b.T, p.log.ResetTo(0))
		p.fill(10_000, 10)
		p.roll()
		b.sleep(60_000)
		if p.Status().State.Totals().Records != 10 || b.cleaner.Stats().Failures != 0 {
			b.Fatal(p.describe())
		}
	}, slowDisk)
}
