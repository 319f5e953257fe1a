package sweep

import (
	"context"

	"github.com/winnow/winnow/internal/batch"
)

// choose settles which segments the sweep reads.
func (s *sweep) choose(context.Context) error {
	for _, seg := range s.segments {
		seg.marked = s.concerns(seg) || s.compacts(seg) && !seg.spared
		// A marker's horizon depends on the batches before it, whatever their keys.
		seg.surveyed = seg.marked || s.compacts(seg) && seg.Markers > 0
		s.surveyedBytes += seg.surveyedBytes()
	}
	s.totalBytes = 2 * s.surveyedBytes // once to mark, once to rewrite
	s.advance(0)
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
		s.Settings.PastHorizon(&seg.Summary, seg.HorizonMs, s.NowMs) && seg.BaseOffset < s.purgeBelow,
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

// survey reads the headers of seg, cuts it into spans, and numbers its records
// below all numbered so far. It comes just before seg is marked, so that a log
// that is larger than the page cache is read from the disk once.
func (s *sweep) survey(ctx context.Context, seg *segment) error {
	spanBytes := max(s.surveyedBytes/maxSpans, smallBatchBytes)
	var count, clean ordinal
	var lowered []ordinal
	err := s.walk(ctx, seg, func(position int64, header batch.Batch) bool {
		last := len(seg.spans) - 1
		if last < 0 || seg.spans[last].size >= spanBytes || seg.spans[last].position+seg.spans[last].size != position {
			seg.spans = append(seg.spans, span{position: position, first: count, base: header.BaseOffset()})
			last++
		}
		if s.lowersHorizon(seg, header) {
			lowered = append(lowered, count)
		}
		count += ordinal(header.Count())
		sp := &seg.spans[last]
		sp.size, sp.next, sp.nextOffset = sp.size+int64(header.Size()), count, header.NextOffset()
		if header.NextOffset() <= max(s.before.CleanOffset, s.start) {
			clean = count
		}
		// A transactional header keeps its marker, so it goes whatever that costs.
		if s.sheds(header) && (header.Transactional() || header.NextOffset() <= s.start || seg.Bytes <= 4*readBytes) {
			seg.litter = true
		}
		return true
	})
	seg.first, seg.next, s.oldest = s.oldest-count, s.oldest, s.oldest-count
	for i := range seg.spans {
		seg.spans[i].first += seg.first
		seg.spans[i].next += seg.first
	}
	seg.firstDirty = seg.first + clean
	s.dead.cover(s.oldest)
	s.restamp.cover(s.oldest)
	for _, i := range lowered {
		s.restamp.set(seg.first + i)
	}
	return err
}

// sheds reports whether header is of an empty batch that need not stay.
func (s *sweep) sheds(header batch.Batch) bool {
	return header.Count() == 0 && !s.mustStay(header.BaseOffset(), header.NextOffset())
}

// mustStay reports whether a batch in [from, to) must leave a header when it is emptied.
func (s *sweep) mustStay(from, to batch.Offset) bool {
	return to > max(s.stable, s.start) || s.isPinned(from, to)
}
