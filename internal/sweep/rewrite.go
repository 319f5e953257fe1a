package sweep

import (
	"context"
	"errors"
	"slices"

	"github.com/winnow/winnow/internal/batch"
	"github.com/winnow/winnow/internal/storage"
	"github.com/winnow/winnow/internal/vfs"
)

// rewriter writes the replacement of one group of segments.
type rewriter struct {
	*sweep
	out     *storage.Rewrite
	written batch.Stats

	batches []batch.Batch
	encoded []byte
}

func (s *sweep) rewrite(ctx context.Context) error {
	groups := s.groups()
	skippedBytes := s.surveyedBytes
	for _, seg := range slices.Concat(groups...) {
		skippedBytes -= seg.Bytes
	}
	s.advance(skippedBytes)
	w := &rewriter{sweep: s}
	var full error
	for _, group := range groups {
		start := s.log.Offsets().Start
		group = slices.DeleteFunc(group, func(seg *segment) bool { return seg.end <= start })
		if len(group) == 0 || full != nil && (s.Erase != nil || purges(group)) {
			continue
		}
		// On a full disk a later group may free the room that this one needs, and
		// may go out of turn if it loses nothing that shadows older records.
		if err := w.replace(ctx, group); vfs.IsFull(err) {
			full = err
		} else if err != nil {
			return err
		}
	}
	return full
}

func purges(group []*segment) bool {
	return slices.ContainsFunc(group, func(seg *segment) bool { return seg.purges })
}

func (w *rewriter) replace(ctx context.Context, group []*segment) (err error) {
	files := make([]*storage.Segment, len(group))
	for i, seg := range group {
		files[i] = seg.file
	}
	if w.out, err = w.log.Rewrite(files...); err != nil {
		return err
	}
	defer w.out.Abort()
	w.written = batch.Stats{}
	w.out.DropDamage(w.belowStart)
	if w.Settings.Compact {
		w.out.Stamps(w.NowMs)
	}
	for _, seg := range group {
		if err := w.copySegment(ctx, seg); err != nil {
			return err
		}
	}
	// A group that is all dead has read nothing, so Pace has had no say in it.
	if err := w.pace(ctx, 0); err != nil {
		return err
	}
	size := w.out.Size()
	w.result.Purged = w.result.Purged || purges(group)
	if err := w.out.Commit(); err != nil {
		return err
	}
	w.result.BytesWritten += size
	w.result.BytesAfter += size
	w.result.RecordsAfter += w.written.Records
	for _, seg := range group {
		w.result.BytesAfter -= seg.Bytes
		w.result.RecordsAfter -= seg.Records
		w.result.RecordsErased += seg.erased
	}
	w.result.RecordsRemoved = w.result.RecordsBefore - w.result.RecordsAfter
	w.result.SegmentsRewritten += len(group)
	return nil
}

func (w *rewriter) copySegment(ctx context.Context, seg *segment) error {
	doneBytes := w.doneBytes
	spans := slices.DeleteFunc(seg.spans, func(sp span) bool {
		return w.dead.count(sp.first, sp.next) == sp.next-sp.first && !w.mustStay(sp.base, sp.nextOffset)
	})
	for len(spans) > 0 {
		size := w.out.Size()
		count, err := w.copySpans(ctx, seg, spans)
		if err == nil {
			err = w.pace(ctx, int(w.out.Size()-size))
		}
		if err != nil {
			return err
		}
		w.advance(doneBytes + spans[count-1].position - w.doneBytes)
		spans = spans[count:]
	}
	w.advance(doneBytes + seg.Bytes - w.doneBytes)
	return nil
}

// copySpans copies some of the first spans, with one read at most, and returns how many.
func (w *rewriter) copySpans(ctx context.Context, seg *segment, spans []span) (count int, err error) {
	if w.stash.whole(&spans[0]) {
		survivors := w.stash.batches[spans[0].first]
		return 1, w.append(survivors.batch, survivors.stats)
	}
	count = adjacent(len(spans), func(i int) *span { return &spans[i] })
	for w.stash.whole(&spans[count-1]) {
		count--
	}
	if w.buffer, err = seg.readSpans(w.buffer, spans[:count]); err == nil {
		err = w.paid(ctx, len(w.buffer))
	}
	for i := 0; i < count && err == nil; i++ {
		err = w.copySpan(seg, &spans[i], spans[i].within(w.buffer, spans))
	}
	return count, err
}

func (w *rewriter) copySpan(seg *segment, sp *span, data []byte) (err error) {
	if w.batches, err = split(w.batches[:0], seg, sp, data); err != nil {
		return err
	}
	// An untouched span's counts are known, and go with its first batch.
	untouched, stats := seg.marked && !w.touched(sp.first, sp.next), sp.stats
	first := sp.first
	for _, b := range w.batches {
		switch {
		case w.sheds(b):
		case untouched:
			err, stats = w.append(b, stats), batch.Stats{}
		default:
			err = w.copyBatch(seg, b, first)
		}
		if errors.Is(err, batch.ErrCorrupt) {
			return &badBatch{seg, sp.position, err}
		} else if err != nil {
			return err
		}
		first += ordinal(b.Count())
	}
	return nil
}

func (w *rewriter) copyBatch(seg *segment, b batch.Batch, first ordinal) (err error) {
	next := first + ordinal(b.Count())
	var stats batch.Stats
	if w.dead.count(first, next) == next-first {
		if !w.mustStay(b.BaseOffset(), b.NextOffset()) {
			return nil
		}
		w.encoded = batch.AppendEmpty(w.encoded[:0], b)
		return w.append(w.encoded, stats)
	}
	if survivors, ok := w.stash.batches[first]; ok {
		return w.append(survivors.batch, survivors.stats)
	}
	if w.touched(first, next) {
		w.reader.Reset(b)
		w.encoded, stats, err = w.reader.Filter(w.encoded[:0], w.horizonFor(seg, b, first), func(index int) bool {
			return !w.dead.has(first + ordinal(index))
		})
		b = w.encoded
	} else {
		stats, err = batch.Scan(b)
	}
	if err != nil {
		return err
	}
	return w.append(b, stats)
}

func (w *rewriter) append(b batch.Batch, stats batch.Stats) error {
	w.written.Add(stats)
	return w.out.Append(b, stats)
}
