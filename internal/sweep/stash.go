package sweep

import (
	"slices"

	"github.com/winnow/winnow/internal/batch"
)

const (
	// maxStashBytes bounds the stash, counting stashedOverhead for each batch.
	maxStashBytes   = 32 << 20
	stashedOverhead = 160
)

// stash keeps what is left of compressed batches that are mostly dead, encoded
// while marking had them decompressed, so the rewrite need not decompress them again.
type stash struct {
	batches map[ordinal]stashed // by the batch's first record
	bytes   int
	scratch []byte
}

type stashed struct {
	batch batch.Batch
	stats batch.Stats
}

// stashSurvivors needs the reader still on b, and b's marks to be final.
func (s *sweep) stashSurvivors(b batch.Batch, first ordinal) error {
	if b.Codec() == batch.None || b.Control() || s.stash.bytes >= maxStashBytes {
		return nil
	}
	count := ordinal(b.Count())
	if alive := count - s.dead.count(first, first+count); alive == 0 || alive > count/2 {
		return nil
	}
	survivors, stats, err := s.filter(s.stash.scratch[:0], b, first)
	if err != nil {
		return err
	}
	if s.stash.batches == nil {
		s.stash.batches = map[ordinal]stashed{}
	}
	s.stash.batches[first] = stashed{slices.Clone(survivors), stats}
	s.stash.bytes += len(survivors) + stashedOverhead
	s.stash.scratch = survivors
	return nil
}

// filter appends b, which the reader is on, to dst as its marks leave it.
func (s *sweep) filter(dst []byte, b batch.Batch, first ordinal) ([]byte, batch.Stats, error) {
	horizonMs, stamped := b.DeleteHorizonMs()
	if s.restamp.has(first) {
		if horizonMs = 0; !stamped {
			horizonMs = s.Settings.HorizonMs(s.NowMs)
		}
	}
	return s.reader.Filter(dst, horizonMs, func(index int) bool { return !s.dead.has(first + ordinal(index)) })
}
