package storage_test

import (
	"bytes"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/winnow/winnow/internal/batch"
	"github.com/winnow/winnow/internal/storage"
)

const (
	keyCount       = 8
	maxTimestampMs = 10_000
)

// history draws random steps and takes them on both a log and its twin.
type history struct {
	*fixture
	twin twin
	rng  *rand.Rand
}

// step is one change. After run has failed it may be called again.
type step struct {
	name string
	run  func() error
}

func newHistory(f *fixture, seed uint64) *history {
	h := &history{fixture: f, rng: rand.New(rand.NewPCG(seed, 0))}
	h.reconfigure()
	return h
}

func (h *history) reconfigure() {
	h.configure(func(s *storage.Settings) {
		s.SegmentBytes = pick(h.rng, []int64{4000, 8000, 30_000})
		s.IndexIntervalBytes = pick(h.rng, []int64{0, 300, 4096})
	})
}

// next draws a step, and applies it to the twin.
func (h *history) next() step {
	switch n := h.rng.IntN(100); {
	case n < 45:
		return h.appendStep()
	case n < 55:
		return h.replicateStep()
	case n < 65:
		h.twin.durable = h.twin.end
		h.commit()
		return step{"sync", func() error { return h.Sync(h.twin.end) }}
	case n < 73:
		return h.sealStep()
	case n < 86:
		return h.sweepStep()
	case n < 92:
		offset := h.twin.start + batch.Offset(h.rng.Int64N(int64(max(0, h.twin.committed-h.twin.start))+1))
		h.twin.advance(offset)
		return step{fmt.Sprint("advance to ", offset), func() error { return h.AdvanceStart(offset) }}
	case n < 98:
		return h.truncateStep()
	default:
		offset := batch.Offset(h.rng.IntN(int(h.twin.end) + 10))
		h.twin = twin{start: offset, end: offset, durable: offset, committed: offset}
		return step{fmt.Sprint("reset to ", offset), func() error { return h.ResetTo(offset) }}
	}
}

func (h *history) sealStep() step {
	h.twin.durable = h.twin.end
	h.commit()
	return step{"roll", func() error { return h.Roll() }}
}

// commit moves the twin's committed offset up to a point that no transaction spans.
func (h *history) commit() {
	if _, open := h.twin.transactions(); len(open) == 0 && h.rng.IntN(3) > 0 {
		h.twin.committed = h.twin.end
	}
}

func (h *history) randomBatch(base batch.Offset) batch.Batch {
	if h.rng.IntN(8) == 0 {
		h.epoch++
	}
	_, open := h.twin.transactions()
	var b batch.Batch
	if len(open) > 0 && h.rng.IntN(2) == 0 {
		id := pick(h.rng, slices.Sorted(maps.Keys(open)))
		b = batch.NewMarker(id, 0, batch.Marker{Commit: h.rng.IntN(2) == 0}, h.rng.Int64N(maxTimestampMs))
	} else {
		b = h.randomData()
	}
	b.SetBaseOffset(base)
	b.SetLeaderEpoch(h.epoch)
	return b
}

// randomData uses the producers 0 and 1 for transactions, and 2 and 3 without.
func (h *history) randomData() batch.Batch {
	builder := batch.Builder{Codec: pick(h.rng, []batch.Codec{batch.None, batch.None, batch.Snappy})}
	if id := h.rng.Int64N(7); id < 4 {
		builder.Producer = &batch.Producer{ID: id, Transactional: id < 2}
		for _, b := range h.twin.written {
			if b.ProducerID() == id && !b.Control() {
				builder.Producer.BaseSequence = b.LastSequence() + 1
			}
		}
	}
	for range 1 + h.rng.IntN(4) {
		var value []byte
		if h.rng.IntN(5) > 0 {
			value = fmt.Append(nil, h.rng.Uint32(), strings.Repeat("x", h.rng.IntN(700)))
		}
		builder.Add(h.rng.Int64N(maxTimestampMs), fmt.Append(nil, "k", h.rng.IntN(keyCount)), value)
	}
	return builder.Build()
}

func (h *history) appendStep() step {
	b := h.randomBatch(h.twin.end)
	h.twin.add(b)
	return step{"append " + describe([]batch.Batch{b}), func() error {
		_, err := h.Append(slices.Clone(b), statsOf(h.T, b), h.epoch, storage.FromCoordinator)
		return err
	}}
}

func (h *history) replicateStep() step {
	var batches []batch.Batch
	for range 1 + h.rng.IntN(4) {
		b := h.randomBatch(h.twin.end + pick(h.rng, []batch.Offset{0, 0, 0, 5}))
		batches = append(batches, b)
		h.twin.add(b)
	}
	arrivedAfterMs := pick(h.rng, []int64{0, 5000})
	return step{"replicate " + describe(batches), func() error {
		var data bytes.Buffer
		for _, b := range batches {
			if b.BaseOffset() >= h.Offsets().End {
				data.Write(b)
			}
		}
		return h.Replicate(data.Bytes(), arrivedAfterMs)
	}}
}

func (h *history) truncateStep() step {
	floor := max(h.twin.committed, h.twin.start)
	offset := floor + batch.Offset(h.rng.Int64N(int64(h.twin.end-floor)+1))
	if offset < h.twin.end {
		end := floor
		for _, b := range h.twin.between(floor, offset) {
			end = b.NextOffset()
		}
		h.twin.cut(end)
		if end == h.twin.start {
			h.twin.written = nil
		}
	}
	return step{fmt.Sprint("truncate to ", offset), func() error { return h.TruncateTo(offset) }}
}

// sweepStep drops random records, or all, from some segments, and keeps markers.
func (h *history) sweepStep() step {
	inputs := slices.DeleteFunc(h.Segments(), func(s *storage.Segment) bool { return s.Summary().NextOffset > h.twin.committed })
	if len(inputs) == 0 {
		return h.appendStep()
	}
	inputs = inputs[h.rng.IntN(len(inputs)):]
	inputs = inputs[:1+h.rng.IntN(min(3, len(inputs)))]
	first, next := inputs[0].Summary().BaseOffset, inputs[len(inputs)-1].Summary().NextOffset

	kept, share := map[batch.Offset]bool{}, h.rng.IntN(4)
	for _, b := range h.twin.written {
		for offset := b.BaseOffset(); offset <= b.LastOffset(); offset++ {
			kept[offset] = b.Control() || h.rng.IntN(3) < share
		}
	}
	keep := func(offset batch.Offset) bool { return kept[offset] }
	h.SetHighWatermark(h.twin.committed)
	pinned := h.Pinned()
	keepHeader := func(b batch.Batch) bool {
		return slices.ContainsFunc(pinned, func(o batch.Offset) bool { return b.BaseOffset() <= o && o <= b.LastOffset() })
	}

	var stored []batch.Batch
	for _, b := range h.twin.stored {
		if b.BaseOffset() >= first && b.BaseOffset() < next {
			out, _, err := filtered(b, keep)
			if must(h.T, err); out.Count() == 0 && !keepHeader(b) {
				continue
			}
			b = out
		}
		stored = append(stored, b)
	}
	h.twin.stored = stored
	return step{fmt.Sprintf("sweep %d-%d", first, next-1), func() error {
		if !slices.Contains(h.Segments(), inputs[0]) {
			return h.Settle()
		}
		return filter(h.Log, keep, keepHeader, inputs...)
	}}
}
