package sweep

import (
	"slices"
	"sync"
	"sync/atomic"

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
	putting sync.Mutex          // nothing is looked up until all is put
	batches map[ordinal]stashed // by the batch's first record
	bytes   atomic.Int64
}

type stashed struct {
	batch batch.Batch
	stats batch.Stats
}

// chooseForStash needs the batches' marks to be final, and the turn.
func (d *decoder) chooseForStash(seg *segment, batches []decoded) {
	for i := range batches {
		b := &batches[i]
		count := ordinal(b.Count())
		alive, most := count-d.dead.count(b.first, b.next()), count/2
		if b.Codec() == batch.None {
			most = count / 5 // a second read costs less than a second decompression
		}
		if b.stashed = alive > 0 && alive <= most && !b.Control(); b.stashed {
			b.horizonMs = d.horizonFor(seg, b.Batch, b.first)
		}
	}
	d.verdicts.copy(&d.dead, batches[len(batches)-1].first, batches[0].next())
}

// stashSurvivors needs no turn.
func (d *decoder) stashSurvivors(seg *segment, batches []decoded) error {
	for i := range batches {
		b := &batches[i]
		if !b.stashed || d.stash.bytes.Load() >= maxStashBytes {
			continue
		}
		d.reader.Resume(b.Batch, b.body)
		survivors, stats, err := d.reader.Filter(d.filtered[:0], b.horizonMs, func(index int) bool {
			return !d.verdicts.has(b.first + ordinal(index))
		})
		if d.filtered = survivors; err != nil {
			return &badBatch{seg, b.span.position, err}
		}
		d.stash.put(b.first, stashed{slices.Clone(survivors), stats})
	}
	return nil
}

func (s *stash) put(first ordinal, survivors stashed) {
	s.putting.Lock()
	defer s.putting.Unlock()
	if s.batches == nil {
		s.batches = map[ordinal]stashed{}
	}
	s.batches[first] = survivors
	s.bytes.Add(int64(len(survivors.batch) + stashedOverhead))
}

// whole reports whether the stash has all that is left of sp.
func (s *stash) whole(sp *span) bool {
	survivors, ok := s.batches[sp.first]
	return ok && survivors.batch.BaseOffset() == sp.base && survivors.batch.NextOffset() == sp.nextOffset
}
