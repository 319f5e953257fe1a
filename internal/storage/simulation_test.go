package storage_test

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/winnow/winnow/internal/batch"
	"github.com/winnow/winnow/internal/storage"
	"github.com/winnow/winnow/internal/vfs/memfs"
)

var moreSeeds = flag.Int("more-seeds", 1, "multiply the number of random histories by this")

// forSeeds names each subtest after its seed, so that -run repeats a failure.
func forSeeds(t *testing.T, seeds int, test func(h *history)) {
	t.Parallel()
	for seed := range uint64(seeds * *moreSeeds) {
		passed := t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			withLog(t, func(f *fixture) { test(newHistory(f, seed)) })
		})
		if !passed {
			return
		}
	}
}

func (h *history) take(s step) {
	h.Helper()
	h.T.Log(s.name)
	must(h.T, s.run())
	synctest.Wait()
}

// survivor returns the twin of a log that crashed while it went from before to
// after: a prefix of either that holds all that was durable. A sweep may have
// come part of the way, oldest first.
func (f *fixture) survivor(before, after twin) twin {
	f.Helper()
	offsets, got := f.Offsets(), f.stored()
	candidates := []twin{after.clone(), before.clone()}
	if before.start == after.start && before.end == after.end {
		for _, b := range before.stored {
			mixed := before.clone()
			mixed.stored = slices.Concat(after.between(0, b.NextOffset()), before.between(b.NextOffset(), before.end))
			candidates = append(candidates, mixed)
		}
	}
	for _, m := range candidates {
		if offsets.Start < m.start || offsets.Start > max(before.start, after.start) ||
			offsets.End > m.end || offsets.End < min(before.durable, after.durable) {
			continue
		}
		m.cut(offsets.End)
		if m.advance(offsets.Start); sameBatches(got, m.stored) {
			return m
		}
	}
	f.Fatalf("recovered %+v: %s\nbefore, from %d and durable to %d: %s\nafter, from %d and durable to %d: %s", offsets, describe(got),
		before.start, before.durable, describe(before.stored), after.start, after.durable, describe(after.stored))
	return twin{}
}

// recovers checks an image of the disk, and that what it shows is then durable.
func (h *history) recovers(image *memfs.FS, before, after twin, rng *rand.Rand) {
	h.Helper()
	f := &fixture{T: h.T, settings: h.settings}
	f.open(image)
	defer func() { f.abandon() }()
	m := f.survivor(before, after)
	f.agreesAfterCrash(&m, rng)
	for name := range image.Contents() {
		if strings.HasPrefix(name, logDir) && (strings.HasSuffix(name, ".cleaned") || strings.HasSuffix(name, ".swap") || strings.HasSuffix(name, ".tmp")) {
			h.Fatalf("recovery left %s", name)
		}
	}
	f.restartOn(image.Crash(nil))
	if got := f.stored(); !sameBatches(got, m.stored) {
		h.Fatalf("a second power loss turned %s into %s", describe(m.stored), describe(got))
	}
}

// agreesAfterCrash allows an emptied log to have forgotten its producers.
func (f *fixture) agreesAfterCrash(m *twin, rng *rand.Rand) {
	f.Helper()
	if m.start == m.end {
		m.written = nil
	}
	f.agrees(m, rng)
}

func TestLogAgreesWithItsTwin(t *testing.T) {
	forSeeds(t, 15, func(h *history) {
		for range 150 {
			h.take(h.next())
			switch h.rng.IntN(25) {
			case 0:
				h.restart()
				if read := h.store.Stats().RecoveredBytes; read > 0 {
					h.Fatalf("read %d bytes of segments after a clean stop", read)
				}
			case 1:
				h.restartOn(h.killed())
			case 2:
				h.restartOn(h.disk.Crash(h.rng))
				h.twin = h.survivor(h.twin, h.twin)
			case 3:
				h.reconfigure()
			}
			if h.agrees(&h.twin, h.rng); h.LostData() {
				h.Fatal("the log reports a loss that never was")
			}
		}
	})
}

// imagesAtEveryCall returns the disk as a crash would leave it before each call
// of action that follows a change.
func imagesAtEveryCall(disk *memfs.FS, rng *rand.Rand, action func()) []*memfs.FS {
	var mu sync.Mutex
	var images []*memfs.FS
	changed := true
	disk.Intercept(func(call memfs.Call) error {
		mu.Lock()
		defer mu.Unlock()
		if changed {
			images = append(images, disk.Crash(rng), pick(rng, []func() *memfs.FS{disk.Kill, func() *memfs.FS { return disk.Crash(rng) }})())
		}
		changed = !slices.Contains([]memfs.Op{memfs.OpRead, memfs.OpOpen, memfs.OpStat, memfs.OpList}, call.Op)
		return nil
	})
	action()
	disk.Intercept(nil)
	mu.Lock() // a call of the log's own goroutines may still be in the hook
	defer mu.Unlock()
	return slices.Clone(images)
}

func TestPowerLossAtEveryCall(t *testing.T) {
	forSeeds(t, 4, func(h *history) {
		rng := rand.New(rand.NewPCG(h.rng.Uint64(), 1))
		for range 50 {
			before := h.twin.clone()
			s := h.next()
			for _, image := range imagesAtEveryCall(h.disk, rng, func() { h.take(s) }) {
				h.recovers(image, before, h.twin, rng)
			}
			h.recovers(h.disk.Crash(nil), h.twin, h.twin, rng)
		}
	})
}

func TestPowerLossAndErrorsAtEveryCallOfRecovery(t *testing.T) {
	forSeeds(t, 3, func(h *history) {
		rng := rand.New(rand.NewPCG(h.rng.Uint64(), 1))
		for i := range 40 {
			before := h.twin.clone()
			s := h.next()
			images := imagesAtEveryCall(h.disk, rng, func() { h.take(s) })
			if len(images) == 0 || (i%4 > 0 && len(images) < 20) {
				continue
			}
			image := pick(rng, images)
			for n := 1; ; n++ {
				failing := image.Kill()
				if !failsAt(failing, n, func() { openAndClose(failing, h.settings) }) {
					break
				}
				if n%3 == i%3 {
					h.recovers(failing, before, h.twin, rng)
				}
			}
			for _, again := range imagesAtEveryCall(image, rng, func() { openAndClose(image, h.settings) }) {
				h.recovers(again, before, h.twin, rng)
			}
		}
	})
}

// openAndClose reports whether all of that worked.
func openAndClose(disk *memfs.FS, settings storage.Settings) bool {
	store, err := storage.Open(storage.Options{Dirs: []string{dataDir}, FS: disk})
	if err != nil {
		return false
	}
	_, err = store.OpenLog(orders, ordersID, settings)
	synctest.Wait()
	return store.Close(0) == nil && err == nil
}

// failsAt fails the nth call of action, and reports whether there was one.
func failsAt(disk *memfs.FS, n int, action func()) bool {
	var failed atomic.Bool
	fail := memfs.FailNth(n, syscall.EIO)
	disk.Intercept(func(call memfs.Call) error {
		err := fail(call)
		failed.CompareAndSwap(false, err != nil)
		return err
	})
	action()
	disk.Intercept(nil)
	return failed.Load()
}

// insist takes a step until it succeeds, as the log's callers do.
func (h *history) insist(s step) {
	h.Helper()
	h.T.Log(s.name)
	for attempt := 1; ; attempt++ {
		err := s.run()
		if synctest.Wait(); err == nil {
			return
		}
		if h.T.Log("  failed:", err); attempt == 200 {
			h.Fatal("the log did not recover")
		}
	}
}

func TestErrorAtEveryCall(t *testing.T) {
	t.Parallel()
	for seed := range uint64(*moreSeeds) {
		for n, reached := 1, true; reached && !t.Failed(); n++ {
			t.Run(fmt.Sprintf("seed=%d/call=%d", seed, n), func(t *testing.T) {
				withLog(t, func(f *fixture) {
					h := newHistory(f, seed)
					steps := []func() step{h.replicateStep, h.appendStep, h.sealStep, h.replicateStep, h.sealStep, h.sweepStep, h.replicateStep, h.truncateStep}
					reached = failsAt(f.disk, n, func() {
						for _, draw := range append(steps, h.next, h.next, h.next, h.next, h.next, h.next) {
							h.insist(draw())
						}
					})
					h.agrees(&h.twin, h.rng)
					h.recovers(f.disk.Crash(nil), h.twin, h.twin, h.rng)
				})
			})
		}
	}
}

func TestFrequentErrorsLoseNothing(t *testing.T) {
	forSeeds(t, 10, func(h *history) {
		var mu sync.Mutex
		rng := rand.New(rand.NewPCG(h.rng.Uint64(), 1))
		for range 80 {
			h.disk.Intercept(func(memfs.Call) error {
				mu.Lock()
				defer mu.Unlock()
				if rng.IntN(30) == 0 {
					return pick(rng, []error{syscall.EIO, syscall.ENOSPC})
				}
				return nil
			})
			h.insist(h.next())
			h.disk.Intercept(nil)
			if h.rng.IntN(2) == 0 {
				time.Sleep(time.Minute)
			}
			h.agrees(&h.twin, h.rng)
			h.recovers(h.disk.Crash(h.rng), h.twin, h.twin, h.rng)
		}
	})
}

func TestReadsWritesAndSweepsAtOnce(t *testing.T) {
	withLog(t, func(f *fixture) {
		f.configure(func(s *storage.Settings) { s.SegmentBytes = 1000 })
		const total = 2000
		var workers sync.WaitGroup
		for range 2 {
			workers.Go(func() {
				for range total / 2 {
					appended, err := f.try(build(nil, 1000, "k=v"))
					if err == nil {
						err = f.Sync(appended.Last + 1)
					}
					if err != nil || f.Offsets().Durable <= appended.Last {
						t.Errorf("offset %d is not durable: %v", appended.Last, err)
					}
					time.Sleep(time.Millisecond)
				}
			})
		}
		even := func(offset batch.Offset) bool { return offset%2 == 0 }
		workers.Go(func() {
			for ; f.Offsets().End < total; time.Sleep(5 * time.Millisecond) {
				if segments := f.Segments(); len(segments) > 1 {
					must(t, filter(f.Log, even, never, segments[len(segments)-2:]...))
				}
			}
		})
		for ; f.Offsets().End < total; time.Sleep(50 * time.Millisecond) {
			evens := slices.DeleteFunc(f.consume(), func(offset batch.Offset) bool { return !even(offset) })
			if n := len(evens); n > 0 && evens[n-1] != batch.Offset(2*(n-1)) {
				t.Errorf("a consumer got %d even offsets up to %d", n, evens[n-1])
			}
		}
		workers.Wait()
	})
}
