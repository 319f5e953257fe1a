package sweep

import "github.com/winnow/winnow/internal/batch"

// lowersHorizon reports whether a batch carries a later horizon than is in force.
// A rewrite must correct that, since it moves the time that the lower one counts from.
func (s *sweep) lowersHorizon(seg *segment, header batch.Batch) bool {
	horizonMs, stamped := header.DeleteHorizonMs()
	return stamped && header.Count() > 0 && s.Settings.Compact && s.Settings.HorizonIn(&seg.Summary, horizonMs) < horizonMs
}

// horizonFor returns the delete horizon that b's marks leave it with.
func (s *sweep) horizonFor(seg *segment, b batch.Batch, first ordinal) int64 {
	horizonMs, stamped := b.DeleteHorizonMs()
	switch {
	case !s.restamp.has(first):
		return horizonMs
	case s.unstamp[first]:
		return 0
	case stamped:
		return s.Settings.HorizonIn(&seg.Summary, horizonMs)
	}
	return s.Settings.HorizonMs(s.NowMs)
}
