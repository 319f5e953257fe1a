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
	surveyed, marked bool
	spans            []span
	first, next      ordinal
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

// read returns bytes of seg that are valid until the next read.
func (s *sweep) read(ctx context.Context, seg *segment, position, size int64) ([]byte, error) {
	s.buffer = slices.Grow(s.buffer[:0], int(size))[:size]
	if _, err := seg.file.ReadAt(s.buffer, position); err != nil {
		return nil, err
	}
	s.result.BytesRead += size
	return s.buffer, s.pace(ctx, int(size))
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
	size, nextOffset := int64(smallBatchBytes), seg.BaseOffset
	for position := int64(0); position < seg.Bytes; position += size {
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
			if window, err = s.read(ctx, seg, position, min(want, seg.Bytes-position)); s.expired(seg, err) {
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

// compacts reports whether seg lies in the part of the log whose keys are compared.
func (s *sweep) compacts(seg *segment) bool {
	return s.Compact && seg.end > s.start && seg.BaseOffset < s.after.CleanOffset
}

// concerns reports whether any mark that compares no keys can apply to seg.
func (s *sweep) concerns(seg *segment) bool {
	switch {
	case seg.end <= s.start:
		return false // retention's to delete
	case seg.BaseOffset < s.start && s.before.TrimmedOffset < s.start,
		s.Settings.HasExpired(&seg.Summary, s.NowMs) && seg.BaseOffset < s.expireBelow(),
		s.Settings.PastHorizon(seg.HorizonMs, s.NowMs) && seg.BaseOffset < s.purgeBelow,
		seg.end > s.before.AbortedOffset && s.aborted.overlaps(seg.BaseOffset, seg.end):
		return true
	}
	return s.Erase != nil && (seg.BaseOffset < s.Erase.Fence || s.Settings.Compact && seg.Tombstones > 0)
}

// expireBelow is how far single records may expire. On a compacted topic a
// record shadows its key's older ones, so it is treated as a tombstone is.
func (s *sweep) expireBelow() batch.Offset {
	if s.Settings.Compact {
		return s.purgeBelow
	}
	return s.stable
}

func (s *sweep) survey(ctx context.Context) error {
	for _, seg := range s.segments {
		seg.marked = s.concerns(seg) || s.compacts(seg) && !seg.spared
		// A marker's horizon depends on the batches before it, whatever their keys.
		seg.surveyed = seg.marked || s.compacts(seg) && seg.Markers > 0
		s.surveyedBytes += seg.surveyedBytes()
	}
	s.totalBytes = 2 * s.surveyedBytes // once to mark, once to rewrite
	s.advance(0)
	for _, seg := range s.segments {
		seg.first = s.records
		if seg.surveyed {
			if err := s.surveySegment(ctx, seg, max(s.surveyedBytes/maxSpans, smallBatchBytes)); err != nil {
				return err
			}
		}
		seg.next = s.records
	}
	s.dead, s.restamp = newBitmap(s.records), newBitmap(s.records)
	return nil
}

func (s *sweep) surveySegment(ctx context.Context, seg *segment, spanBytes int64) error {
	return s.walk(ctx, seg, func(position int64, header batch.Batch) bool {
		last := len(seg.spans) - 1
		if last < 0 || seg.spans[last].size >= spanBytes || seg.spans[last].position+seg.spans[last].size != position {
			seg.spans = append(seg.spans, span{position: position, first: s.records, base: header.BaseOffset()})
			last++
		}
		s.records += ordinal(header.Count())
		sp := &seg.spans[last]
		sp.size, sp.next, sp.nextOffset = sp.size+int64(header.Size()), s.records, header.NextOffset()
		if header.NextOffset() <= max(s.before.CleanOffset, s.start) {
			s.firstDirty = s.records
		}
		// A transactional header keeps its marker, so it goes whatever that costs.
		if s.sheds(header) && (header.Transactional() || header.NextOffset() <= s.start || seg.Bytes <= 4*readBytes) {
			seg.litter = true
		}
		return true
	})
}

// sheds reports whether header is of an empty batch that need not stay.
func (s *sweep) sheds(header batch.Batch) bool {
	return header.Count() == 0 && !s.mustStay(header.BaseOffset(), header.NextOffset())
}

// mustStay reports whether a batch in [from, to) must leave a header when it is emptied.
func (s *sweep) mustStay(from, to batch.Offset) bool {
	return to > max(s.stable, s.start) || s.isPinned(from, to)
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

// readSpans reads spans that lie side by side, and returns each one's bytes.
func (s *sweep) readSpans(ctx context.Context, seg *segment, spans []span) (func(sp *span) []byte, error) {
	from, last := spans[0].position, spans[len(spans)-1]
	data, err := s.read(ctx, seg, from, last.position+last.size-from)
	return func(sp *span) []byte { return data[sp.position-from:][:sp.size] }, err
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
