package cleaner_test

import (
	"bytes"
	"math"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/winnow/winnow/internal/policy"
	"github.com/winnow/winnow/internal/vfs"
	"github.com/winnow/winnow/internal/vfs/memfs"
)

// ripen writes a history, then stops cleaning it until the next sweep has all
// kinds of work: values and aborted records to drop, horizons to give, tombstones
// and markers past theirs, segments to merge.
func ripen(b *broker, seed uint64) *history {
	h := newHistory(b, seed, append(onRequest, "internal.segment.bytes=700")...)
	for round := range 2 {
		for range 12 {
			h.write(pick[int64](h, plainProducer, plainProducer, 1, 7))
			if h.random.IntN(3) == 0 {
				h.endTransaction(7)
			}
		}
		h.calmDown()
		h.log.ExpireProducers(math.MaxInt64)
		if round == 0 {
			h.compact()
		}
		h.verify()
	}
	must(b.T, h.log.Sync(math.MaxInt64))
	h.purged.Store(0)
	h.wait(2500)
	h.Remove()
	h.purged.Store(math.MaxInt64)
	return h
}

// sweepAndErase does the work that faults interrupt, and reports whether all of it succeeded.
func (h *history) sweepAndErase() bool {
	h.Handle = h.cleaner.Add(h.tp, h.partition)
	_, compactErr := h.Compact(h.Context())
	_, eraseErr := h.Erase(h.Context(), h.log.Offsets().End, is("key1"))
	for offset := range h.records {
		r := &h.records[offset]
		if string(r.key) != "key1" {
			continue
		}
		r.releasedMs = h.clock.NowMs()
		if eraseErr == nil && r.producer == plainProducer && h.holds(string(valueAt(offset))) {
			h.Fatalf("the erasure was confirmed, but offset %d is on the disk", offset)
		}
	}
	return compactErr == nil && eraseErr == nil
}

// recover checks the log as the fault left it, and then that the work can be finished.
func (h *history) recover() {
	h.calmMs = h.clock.NowMs()
	h.verify()
	if !h.sweepAgain() {
		h.Fatalf("the work fails after the fault is gone:\n%s", &h.output)
	}
	h.wait(3500)
	h.checkDisk(h.partition)
	for offset, r := range h.records {
		if !r.gone && !r.marker && (r.value == nil || r.outcome == aborted || h.overwriter(offset, len(h.records)) != nil) {
			h.Fatalf("offset %d is left over: %+v\n%s", offset, r, h.describe())
		}
	}
}

func (h *history) sweepAgain() bool {
	h.Remove()
	return h.sweepAndErase()
}

func TestPowerLossAtEveryCallOfASweep(t *testing.T) {
	forSeeds(t, 2, func(t *testing.T, seed uint64) {
		withBroker(t, func(b *broker) {
			h := ripen(b, seed)
			var mu sync.Mutex
			var images []*memfs.FS
			disk := b.disk
			disk.Intercept(func(call memfs.Call) error {
				if call.Op != memfs.OpRead && call.Op != memfs.OpOpen {
					mu.Lock()
					defer mu.Unlock()
					images = append(images, disk.Kill(), disk.Crash(nil), disk.Crash(h.random))
				}
				return nil
			})
			if !h.sweepAndErase() {
				b.Fatal(&b.output)
			}
			synctest.Wait()
			before, nowMs := h.model, b.clock.NowMs()
			for _, image := range images {
				b.stop()
				b.clock.Advance(time.Duration(nowMs-b.clock.NowMs()) * time.Millisecond)
				h.model, h.records = before, slices.Clone(before.records)
				// The cleaner must not mend anything before the log has been checked.
				h.paused = true
				b.start(image)
				h.paused = false
				h.recover()
			}
			b.Logf("%d images", len(images))
		})
	})
}

func TestIOErrorAtEveryCallOfASweep(t *testing.T) {
	forSeeds(t, 1, func(t *testing.T, seed uint64) {
		for n, reached := 1, true; reached && !t.Failed(); n++ {
			withBroker(t, func(b *broker) {
				h := ripen(b, seed)
				var mu sync.Mutex
				calls := 0
				b.disk.Intercept(func(memfs.Call) error {
					mu.Lock()
					defer mu.Unlock()
					if calls++; calls == n {
						return syscall.EIO
					}
					return nil
				})
				h.sweepAndErase()
				synctest.Wait()
				b.disk.Intercept(nil)
				reached = calls >= n
				h.recover()
			})
		}
	})
}

func TestFullDiskIsFreedByWhateverSegmentNeedsLeastRoom(t *testing.T) {
	withBroker(t, func(b *broker) {
		p := b.add(append(onRequest, "internal.segment.bytes=1000000")...)
		p.fill(8000, 8000)
		for range 3 {
			p.roll()
			p.fill(8000, 100)
		}
		p.roll()
		synctest.Wait()
		var usedBytes int64
		for _, content := range b.disk.Contents() {
			usedBytes += int64(len(content))
		}
		b.disk.SetCapacity(usedBytes + 100_000)
		p.set("min.cleanable.dirty.ratio=0.1", "internal.segment.bytes=800000")
		b.sleep(2000)
		if stats := b.cleaner.Stats(); p.Status().State.Totals().Records != 8000 || stats.Failures != 1 || stats.Failing != 0 {
			b.Fatalf("%+v\n%s", stats, p.describe())
		}
	})
}

// damage flips a bit of text wherever a segment holds it.
func (b *broker) damage(text string) {
	b.Helper()
	b.stop()
	for name, content := range b.disk.Contents() {
		if at := bytes.Index(content, []byte(text)); at >= 0 {
			content[at] ^= 1
			must(b.T, vfs.WriteFile(b.disk, name, content))
		}
	}
	b.start(b.disk)
}

func TestDamageCostsNoOtherBatchAndShowsAsOverdue(t *testing.T) {
	withBroker(t, func(b *broker) {
		p := b.add(quick...)
		p.put("a=1")
		p.put("b=to be damaged")
		p.put("a=2", "c=3")
		p.roll()
		b.damage("to be damaged")
		b.sleep(5000)
		p.want("2:a=2 3:c=3")
		if status := p.Status(); status.Cause != policy.Damage || status.OverdueMs != 3000 || b.cleaner.Stats().Sweeps != 1 {
			b.Fatalf("%+v", status)
		}
		if _, err := p.Erase(b.Context(), 4, is("b")); err == nil || !strings.Contains(err.Error(), "damaged") {
			b.Fatalf("an erasure that cannot be sure: %v", err)
		}

		// Moving the log start past the damage is the way to be rid of it.
		must(b.T, p.log.AdvanceStart(2))
		if _, err := p.Erase(b.Context(), 4, is("b")); err != nil || b.holds("o be damaged") || p.Status().OverdueMs != 0 {
			b.Fatalf("%v: %s", err, p.describe())
		}
	})
}
