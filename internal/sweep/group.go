package sweep

import (
	"math"
	"slices"

	"github.com/winnow/winnow/internal/batch"
	"github.com/winnow/winnow/internal/storage"
)

const (
	// mergedBytes bounds a merged segment, and so what one dead record costs later.
	mergedBytes = 64 << 20
	// expiringMergedBytes is lower, because retention trims such a segment again and again.
	expiringMergedBytes = 8 << 20
	// crowd is how many small segments make it worth rewriting them only to merge.
	crowd = 8
)

// candidate is a segment as grouping sees it.
type candidate struct {
	*segment
	liveBytes int64
	rewrite   bool
	mergeable bool
}

func (s *sweep) mergeLimitBytes() int64 {
	segmentBytes := s.Settings.SegmentLimitBytes()
	if s.Settings.ExpiresByTime() {
		return min(segmentBytes, expiringMergedBytes)
	}
	return min(segmentBytes, mergedBytes)
}

// mergeBelow is how far segments may be merged. Each erasure closes a segment, so
// it also merges where no compaction will.
func (s *sweep) mergeBelow() batch.Offset {
	switch {
	case s.Compact:
		return s.after.CleanOffset
	case s.Erase != nil && !s.Settings.Compact:
		return s.stable
	}
	return 0
}

// groups returns the runs of segments that each become one, oldest first.
func (s *sweep) groups() [][]*segment {
	limitBytes := min(s.mergeLimitBytes(), s.log.MergeRoomBytes())
	candidates := make([]candidate, len(s.segments))
	for i, seg := range s.segments {
		candidates[i] = candidate{
			segment: seg, liveBytes: s.liveBytes(seg), rewrite: s.changes(seg),
			mergeable: seg.surveyed && seg.end <= s.mergeBelow() && seg.DamagedBytes == 0 && s.Settings.MayMerge(&seg.Summary),
		}
	}
	gatherCrowds(candidates, limitBytes)

	var groups [][]*segment
	var groupBytes int64
	open := false // the last group can take the next segment
	for _, c := range candidates {
		last := len(groups) - 1
		switch {
		case !c.rewrite:
		case open && c.mergeable && groupBytes+c.liveBytes <= limitBytes && c.end-groups[last][0].BaseOffset <= math.MaxInt32:
			groups[last], groupBytes = append(groups[last], c.segment), groupBytes+c.liveBytes
		default:
			groups, groupBytes = append(groups, []*segment{c.segment}), c.liveBytes
		}
		open = c.rewrite && c.mergeable
	}
	return groups
}

// gatherCrowds has runs of small segments rewritten although nothing in them is
// dead, or a short maximum lag would leave files without end. A run takes in an
// older segment only if that is not much larger, so that a byte is copied a
// logarithmic number of times.
func gatherCrowds(candidates []candidate, limitBytes int64) {
	var run []*candidate
	var runBytes int64
	closeRun := func() {
		if len(run) >= crowd {
			for _, c := range run {
				c.rewrite = true
			}
		}
		run, runBytes = run[:0], 0
	}
	for i := range slices.Backward(candidates) {
		c := &candidates[i]
		small := c.mergeable && c.liveBytes <= limitBytes/crowd
		if !small || c.liveBytes > 2*runBytes+readBytes/4 {
			closeRun()
		}
		if small {
			runBytes += c.liveBytes
			if !c.rewrite {
				run = append(run, c)
			}
		}
	}
	closeRun()
}

func (s *sweep) changes(seg *segment) bool {
	return seg.litter || s.touched(seg.first, seg.next) || seg.surveyed && s.shedsDamage(seg)
}

func (s *sweep) touched(first, next ordinal) bool {
	return s.dead.count(first, next)+s.restamp.count(first, next) > 0
}

func (s *sweep) shedsDamage(seg *segment) bool {
	return slices.ContainsFunc(seg.file.Damage(), s.belowStart)
}

func (s *sweep) belowStart(d storage.Damage) bool { return d.Next <= s.start }

// liveBytes estimates the size of seg once it is rewritten.
func (s *sweep) liveBytes(seg *segment) int64 {
	bytes := seg.Bytes
	for i := range seg.spans {
		if sp := &seg.spans[i]; sp.next > sp.first {
			bytes -= sp.size * int64(s.dead.count(sp.first, sp.next)) / int64(sp.next-sp.first)
		}
	}
	return bytes
}
