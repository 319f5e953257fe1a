package sweep

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/winnow/winnow/internal/batch"
	"github.com/winnow/winnow/internal/policy"
	"github.com/winnow/winnow/internal/storage"
)

const (
	// readBytes is the size of one read: small enough to stay in the processor's cache.
	readBytes = 256 << 10
	// Below smallBatchBytes, reading whole batches is cheaper than a read for each header.
	smallBatchBytes = 2 << 10
	// aheadBytes is how far the disk is asked to read ahead of a walk, whose
	// scattered reads the system does not take for a sequence.
	aheadBytes = 4 << 20
	// maxSpans bounds the survey's memory, to about 20 MiB.
	maxSpans = 1 << 17
)

// segment is a closed segment, and what the sweep has learned of it.
type segment struct {
	file *storage.Segment
	policy.Summary
	end batch.Offset // the next segment's base

	// spared is set if no key of it is written again in what the sweep compacts.
	spared bool
	// Only a surveyed segment has spans, and ordinals for its records. Only a
	// marked one has its records read, and counts in its spans.
	surveyed, marked        bool
	spans                   []span
	first, firstDirty, next ordinal
	// cold is set if most of it was out of the page cache until the sweep read it.
	cold bool
	// litter is set if it is worth rewriting for the empty headers that it can shed.
	litter bool
	// purges is set if it loses a record that needed Job.PurgeBelow.
	purges bool
	erased int64
}

func (seg *segment) surveyedBytes() int64 {
	if !seg.surveyed {
		return 0
	}
	return seg.Bytes
}

// span is a run of whole batches. The rewrite skips one that is all dead
// without reading it, and copies one that is all alive without decoding it.
type span struct {
	position, size   int64
	first, next      ordinal
	base, nextOffset batch.Offset
	stats            batch.Stats
}

// badBatch is damage that storage did not know of.
type badBatch struct {
	seg      *segment
	position int64
	cause    error
}

func (e *badBatch) Error() string {
	return fmt.Sprintf("segment %d, byte %d: %v", e.seg.BaseOffset, e.position, e.cause)
}

func (e *badBatch) Unwrap() error { return e.cause }

// record has storage look for the damage, and reports whether it found any more,
// which another attempt can then step over.
func (e *badBatch) record() bool {
	known := e.seg.file.Damage()
	err := e.seg.file.Scan(func(int64, batch.Batch) error { return nil })
	return err == nil && !slices.Equal(known, e.seg.file.Damage())
}

// read reads into the storage of buffer.
func (seg *segment) read(buffer []byte, position, size int64) ([]byte, error) {
	buffer = slices.Grow(buffer[:0], int(size))[:size]
	_, err := seg.file.ReadAt(buffer, position)
	return buffer, err
}

// expired reports whether err only says that retention has deleted seg
// meanwhile. The sweep goes on without it, or a long one might never end.
func (s *sweep) expired(seg *segment, err error) bool {
	return errors.Is(err, storage.ErrStale) && seg.end <= s.log.Offsets().Start
}

// walk visits the headers of seg, stepping over known damage, while visit
// returns true. Their checksums have not been verified.
func (s *sweep) walk(ctx context.Context, seg *segment, visit func(position int64, header batch.Batch) bool) error {
	damage := seg.file.Damage()
	var window []byte // the bytes from position on that have been read
	size, nextOffset, asked := int64(smallBatchBytes), seg.BaseOffset, int64(0)
	for position := int64(0); position < seg.Bytes; position += size {
		for ; asked < min(position+aheadBytes, seg.Bytes); asked += readBytes {
			seg.file.Prefetch(asked, readBytes)
		}
		if len(damage) > 0 && damage[0].Position <= position {
			size, window, damage = max(damage[0].Position+damage[0].Bytes-position, 0), nil, damage[1:]
			continue
		}
		if len(window) < batch.HeaderSize {
			want := int64(batch.HeaderSize)
			if size < smallBatchBytes {
				want = 16 * smallBatchBytes
			}
			var err error
			if s.buffer, err = seg.read(s.buffer, position, min(want, seg.Bytes-position)); err == nil {
				window, err = s.buffer, s.paid(ctx, len(s.buffer))
			}
			if s.expired(seg, err) {
				return nil
			} else if err != nil {
				return err
			}
		}
		header, err := batch.ParseHeader(window)
		if err != nil {
			return &badBatch{seg, position, err}
		}
		size = int64(header.Size())
		if size > seg.Bytes-position || header.BaseOffset() < nextOffset || header.NextOffset() > seg.end {
			return &badBatch{seg, position, fmt.Errorf("%w: it does not fit its place", batch.ErrCorrupt)}
		}
		nextOffset = header.NextOffset()
		if !visit(position, header) {
			break
		}
		window = window[min(size, int64(len(window))):]
	}
	return nil
}

// adjacent returns how many of the first spans, as given by at, lie side by side
// in the file and fill one read.
func adjacent(count int, at func(i int) *span) int {
	from, to := at(0).position, at(0).position+at(0).size
	for i := 1; i < count; i++ {
		sp := at(i)
		if to-from+sp.size > readBytes || sp.position != to && sp.position+sp.size != from {
			return i
		}
		from, to = min(from, sp.position), max(to, sp.position+sp.size)
	}
	return count
}

// runsBackward cuts the spans into runs of one read each, newest first.
func (seg *segment) runsBackward() (runs [][]span) {
	for spans := seg.spans; len(spans) > 0; {
		from := len(spans) - adjacent(len(spans), func(i int) *span { return &spans[len(spans)-1-i] })
		runs, spans = append(runs, spans[from:]), spans[:from]
	}
	return runs
}

// readSpans reads spans that lie side by side.
func (seg *segment) readSpans(buffer []byte, spans []span) ([]byte, error) {
	from, last := spans[0].position, spans[len(spans)-1]
	return seg.read(buffer, from, last.position+last.size-from)
}

// within returns the bytes of sp, given those that were read for run.
func (sp *span) within(data []byte, run []span) []byte {
	return data[sp.position-run[0].position:][:sp.size]
}

// split appends the batches of a span's bytes to batches, verified, and checks
// that they are the ones that the survey saw.
func split(batches []batch.Batch, seg *segment, sp *span, data []byte) ([]batch.Batch, error) {
	next := sp.first
	for rest := data; len(rest) > 0; {
		b, err := batch.Parse(rest)
		if err == nil {
			err = b.Verify()
		}
		if err != nil {
			return nil, &badBatch{seg, sp.position + sp.size - int64(len(rest)), err}
		}
		batches, rest, next = append(batches, b), rest[len(b):], next+ordinal(b.Count())
	}
	if next != sp.next {
		return nil, &badBatch{seg, sp.position, fmt.Errorf("%w: it changed between two reads", batch.ErrCorrupt)}
	}
	return batches, nil
}
