package cleaner_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"reflect"
	"slices"
	"strconv"
	"testing"
	"testing/synctest"

	"github.com/winnow/winnow/internal/batch"
	"github.com/winnow/winnow/internal/policy"
)

// Batches with no producer are never compressed here, so their values can be searched for.
const plainProducer = batch.NoProducer

// history does random things to a partition and to its model.
type history struct {
	*partition
	model
	random *rand.Rand
	// expiredByRecord is set once records may have expired with no regard to their keys.
	expiredByRecord bool
}

func pick[T any](h *history, choices ...T) T { return choices[h.random.IntN(len(choices))] }

func newHistory(b *broker, seed uint64, settings ...string) *history {
	h := &history{partition: b.add(settings...), random: rand.New(rand.NewPCG(seed, 1))}
	h.checkedMs, h.calmMs = b.clock.NowMs(), b.clock.NowMs()
	return h
}

// forSeeds runs the seeds from SEED on, 1 by default, and SEEDS of them if that is set.
func forSeeds(t *testing.T, count uint64, test func(t *testing.T, seed uint64)) {
	first, err := strconv.ParseUint(os.Getenv("SEED"), 10, 64)
	if err != nil {
		first = 1
	}
	if wanted, err := strconv.ParseUint(os.Getenv("SEEDS"), 10, 64); err == nil {
		count = wanted
	}
	for seed := first; seed < first+count && !t.Failed(); seed++ {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) { test(t, seed) })
	}
}

func TestRandomHistoriesKeepEveryPromise(t *testing.T) {
	forSeeds(t, 60, func(t *testing.T, seed uint64) {
		withBroker(t, func(b *broker) {
			h := newHistory(b, seed)
			h.reconfigure()
			for range 150 {
				h.step()
				h.verify()
			}
			h.calmDown()
			h.wait(12_000)
			h.checkDisk(h.partition)
			if status := h.Status(); status.OverdueMs > 0 || h.cleaner.Stats().Failures > 0 {
				b.Fatalf("overdue or failing: %+v\n%s", h.describe(), &b.output)
			}
			h.wantRest()
		})
	})
}

func (h *history) step() {
	switch n := h.random.IntN(100); {
	case n < 45:
		h.write(pick[int64](h, plainProducer, plainProducer, plainProducer, 1, 1, 7, 8))
	case n < 55:
		h.endTransaction(pick[int64](h, 7, 8))
	case n < 72:
		h.wait(pick[int64](h, 1, 30, 300, 1000, 4000))
	case n < 78:
		h.roll()
	case n < 84:
		h.calmDown()
		h.wantPredictionKept()
	case n < 87:
		h.reconfigure()
	case n < 90:
		h.restart()
	case n < 92 && h.Settings().Compact:
		h.compact()
	case n < 94:
		h.erase()
	case n < 95:
		h.deleteRecords()
	case n < 97:
		h.log.ExpireProducers(math.MaxInt64)
	case n < 98:
		h.lagging = true
	default:
		h.purged.Store(int64(len(h.records)))
	}
}

func (h *history) verify() {
	h.Helper()
	synctest.Wait()
	s := h.Settings()
	h.expiredByRecord = h.expiredByRecord || !s.Compact && s.Delete && s.ErasureDeadlineMs >= 0
	h.check(h.partition)
	h.checkNothingReturns(h.partition, !h.expiredByRecord)
}

func (h *history) wait(ms int64) {
	for ; ms > 0; ms -= 250 {
		h.sleep(min(ms, 250))
		h.verify()
	}
}

func (h *history) reconfigure() {
	h.set("cleanup.policy="+pick(h, "compact", "compact", "compact,delete", "compact,delete", "delete"),
		"retention.ms="+pick(h, "-1", "3000", "9000"), "retention.bytes="+pick(h, "-1", "-1", "-1", "-1", "3000"),
		"segment.ms="+pick(h, "300", "2500", "600000"), "internal.segment.bytes="+pick(h, "900", "5000", "1000000"),
		"min.compaction.lag.ms="+pick(h, "0", "0", "900", "2000"), "delete.retention.ms="+pick(h, "0", "1500", "5000"),
		"max.compaction.lag.ms="+pick(h, "2000", "5000", fmt.Sprint(int64(math.MaxInt64))),
		"min.cleanable.dirty.ratio="+pick(h, "0", "0.5", "1"), "erasure.deadline.ms="+pick(h, "-1", "-1", "2000", "6000"))
	h.calmMs = h.clock.NowMs()
}

// write uses transactions for producers 7 and up.
func (h *history) write(producer int64) {
	var w batch.Builder
	template := record{producer: producer, arrivalMs: h.clock.NowMs(), endedMs: h.clock.NowMs()}
	if producer != plainProducer {
		w.Codec = pick(h, batch.None, batch.Snappy, batch.LZ4, batch.Zstd)
		w.Producer = &batch.Producer{ID: producer, Transactional: producer >= 7}
	}
	if producer >= 7 {
		template.outcome = open
	}
	for range 1 + h.random.IntN(6) {
		r := template
		r.key, r.value = fmt.Append(nil, "key", h.random.IntN(12)), valueAt(len(h.records))
		r.timestampMs = r.arrivalMs
		switch n := h.random.IntN(100); {
		case n < 6:
			r.timestampMs -= pick[int64](h, 500, 2500, 60_000)
		case n < 9:
			r.timestampMs += pick[int64](h, 300, 4000)
		case n < 10:
			r.timestampMs = batch.NoTimestamp
		case n < 13 && !h.Settings().Compact:
			r.key = nil
		}
		if h.random.IntN(5) == 0 {
			r.value = nil
		}
		w.Add(r.timestampMs, r.key, r.value)
		h.records = append(h.records, r)
	}
	h.append(w.Build())
}

func (h *history) endTransaction(producer int64) {
	result, nowMs, begun := pick(h, committed, aborted), h.clock.NowMs(), false
	for i := range h.records {
		if r := &h.records[i]; r.outcome == open && r.producer == producer {
			r.outcome, r.endedMs, r.markerOffset, begun = result, nowMs, len(h.records), true
		}
	}
	if begun {
		h.records = append(h.records, record{marker: true, producer: producer, timestampMs: nowMs, arrivalMs: nowMs})
		h.end(producer, result == committed)
	}
}

// calmDown ends all that may hold cleaning back.
func (h *history) calmDown() {
	h.endTransaction(7)
	h.endTransaction(8)
	h.lagging = false
	h.purged.Store(math.MaxInt64)
	h.replicate()
}

func (h *history) restart() {
	must(h.T, h.log.Sync(math.MaxInt64))
	synctest.Wait()
	h.cleaner.Close()
	h.verify()
	image := pick(h, h.disk, h.disk.Kill(), h.disk.Crash(h.random))
	h.stop()
	h.sleep(pick[int64](h, 0, 3000))
	h.calmMs = h.clock.NowMs()
	h.start(image)
}

func (h *history) erase() {
	key, fence := fmt.Sprint("key", h.random.IntN(12)), h.log.Offsets().LastStable
	for i := range h.records[:fence] {
		if r := &h.records[i]; string(r.key) == key {
			r.releasedMs = h.clock.NowMs()
		}
	}
	_, err := h.Erase(h.Context(), fence, func(k []byte) bool { return string(k) == key })
	must(h.T, err)
	h.verify()
	for offset, r := range h.records[:fence] {
		if string(r.key) == key && (!r.gone || r.producer == plainProducer && h.holds(string(valueAt(offset)))) {
			h.Fatalf("offset %d survived its erasure", offset)
		}
	}
}

func (h *history) deleteRecords() {
	start := h.random.IntN(int(h.log.Offsets().HighWatermark) + 1)
	for i := range h.records[:start] {
		if r := &h.records[i]; r.releasedMs == 0 {
			r.releasedMs = h.clock.NowMs()
		}
	}
	must(h.T, h.log.AdvanceStart(batch.Offset(start)))
	h.Touch()
}

// wantPredictionKept checks that nothing happens before the first duty that Status
// announces, and that something happens at its time.
func (h *history) wantPredictionKept() {
	const restMs = 200 // the cleaner's longest pause between two runs
	h.wait(2 * restMs)
	before := h.Status()
	i := slices.IndexFunc(before.Duties, func(d policy.Duty) bool { return d.Hold == "" || d.Hold == policy.MinLag })
	if i < 0 {
		return
	}
	untilMs := before.Duties[i].StartMs - h.clock.NowMs()
	if untilMs < 1 || untilMs > 10_000 {
		return
	}
	h.wait(untilMs - 1)
	if now := h.Status(); !reflect.DeepEqual(now.State, before.State) {
		h.Fatalf("something happened before %+v:\n%+v\n%+v", before.Duties[i], before.State, h.describe())
	}
	h.wait(1 + restMs)
	if now := h.Status(); reflect.DeepEqual(now.State, before.State) {
		h.Fatalf("nothing happened for %+v:\n%+v", before.Duties[i], h.describe())
	}
}

// wantRest checks that a partition that nobody writes to ends with no duty at all.
func (h *history) wantRest() {
	h.sleep(700_000)
	h.verify()
	if status := h.Status(); len(status.Duties) > 0 {
		h.Fatalf("still has duties: %v", h.describe())
	}
}
