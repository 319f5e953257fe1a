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

// stash keeps what is left of batches that are mostly dead, encoded while marking
// had them at hand, so that the rewrite need not read or decompress them again.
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
	count := ordinal(b.Count())
	alive, most := count-s.dead.count(first, first+count), count/2
	if b.Codec() == batch.None {
		most = count / 5 // a second read costs less than a second decompression
	}
	if alive == 0 || alive > most || b.Control() || s.stash.bytes >= maxStashBytes {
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

// whole reports whether the stash has all that is left of sp.
func (s *stash) whole(sp *span) bool {
	survivors, ok := s.batches[sp.first]
	return ok && survivors.batch.BaseOffset() == sp.base && survivors.batch.NextOffset() == sp.nextOffset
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
