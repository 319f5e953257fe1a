package sweep

import (
	"cmp"
	"context"
	"slices"

	"github.com/winnow/winnow/internal/batch"
	"github.com/winnow/winnow/internal/storage"
)

// abortedRanges tells the aborted batches below an offset.
type abortedRanges struct {
	below      batch.Offset
	all        []storage.AbortedTxn           // by marker
	byProducer map[int64][]storage.AbortedTxn // by marker
}

func newAbortedRanges(log *storage.Log, from, below batch.Offset) abortedRanges {
	if from >= below {
		return abortedRanges{}
	}
	a := abortedRanges{below: below, all: log.AbortedTxns(from, below), byProducer: map[int64][]storage.AbortedTxn{}}
	for _, txn := range a.all {
		a.byProducer[txn.ProducerID] = append(a.byProducer[txn.ProducerID], txn)
	}
	return a
}

// endingFrom returns the transactions whose marker is at or above offset.
func endingFrom(txns []storage.AbortedTxn, offset batch.Offset) []storage.AbortedTxn {
	i, _ := slices.BinarySearchFunc(txns, offset, func(txn storage.AbortedTxn, offset batch.Offset) int {
		return cmp.Compare(txn.Marker, offset)
	})
	return txns[i:]
}

func (a *abortedRanges) holds(b batch.Batch) bool {
	if !b.Transactional() || b.Control() || b.NextOffset() > a.below {
		return false
	}
	later := endingFrom(a.byProducer[b.ProducerID()], b.BaseOffset())
	return len(later) > 0 && later[0].First <= b.LastOffset()
}

func (a *abortedRanges) overlaps(from, to batch.Offset) bool {
	return from < a.below && slices.ContainsFunc(endingFrom(a.all, from), func(txn storage.AbortedTxn) bool {
		return txn.First < to
	})
}

// markMarkers gives a marker its horizon once no batch of its transaction will
// be left, and marks it dead when that has passed. An empty header counts as a
// batch: without the marker, a replica would take the transaction to be open.
func (s *sweep) markMarkers(ctx context.Context) error {
	count := 0
	for i, seg := range s.segments {
		if s.Settings.Compact && seg.surveyed && seg.Markers > 0 {
			count = i + 1
		}
	}
	unfinished := map[int64]bool{} // producers with a batch that stays since their last marker
	for _, seg := range s.segments[:count] {
		first := seg.first
		err := s.walk(ctx, seg, func(_ int64, header batch.Batch) bool {
			next := first + ordinal(header.Count())
			if next > seg.next && seg.surveyed {
				return false // damage was found since the survey; the rewrite will stop at it
			}
			switch producer := header.ProducerID(); {
			case header.Control():
				if seg.surveyed && next > first {
					s.markMarker(seg, header, first, unfinished[producer])
				}
				delete(unfinished, producer)
			case !header.Transactional():
			case !seg.surveyed, s.dead.count(first, next) < next-first, s.mustStay(header.BaseOffset(), header.NextOffset()):
				unfinished[producer] = true
			}
			first = next
			return true
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (s *sweep) markMarker(seg *segment, header batch.Batch, i ordinal, needed bool) {
	horizonMs, stamped := header.DeleteHorizonMs()
	switch {
	case header.NextOffset() > min(s.after.CleanOffset, s.stable):
	case needed:
		// It was copied with the horizon of a replica that had no batch left.
		if stamped {
			s.restamp.set(i)
		}
	case !stamped:
		if s.Settings.HorizonMs(s.NowMs) != 0 {
			s.restamp.set(i)
		}
	case s.Settings.PastHorizon(max(horizonMs, 1), s.NowMs) && header.NextOffset() <= s.purgeBelow:
		s.dead.set(i)
		seg.purges = true
	}
}
