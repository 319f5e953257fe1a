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
	var surveyed, withMarkers int // how many segments there are up to the last such
	for i, seg := range s.segments {
		if seg.surveyed {
			surveyed = i + 1
		}
		if s.Settings.Compact && seg.Markers > 0 && seg.BaseOffset < s.after.CleanOffset {
			withMarkers = i + 1
		}
	}
	open := openTransactions{}
	for i, seg := range s.segments[:withMarkers] {
		// On a quiet partition no later sweep would come to the marker of an emptied transaction.
		emptied := open.anyEmptied()
		if !emptied && i >= surveyed {
			break
		}
		if emptied && !seg.surveyed && seg.Markers > 0 {
			seg.surveyed, s.surveyedBytes = true, s.surveyedBytes+seg.Bytes
			if err := s.survey(ctx, seg); err != nil {
				return err
			}
		}
		if err := s.markMarkersIn(ctx, seg, open); err != nil {
			return err
		}
	}
	return nil
}

// openTransactions tells, for each producer with a batch since its last marker,
// whether one of those batches stays.
type openTransactions map[int64]bool

func (o openTransactions) anyEmptied() bool {
	for _, stays := range o {
		if !stays {
			return true
		}
	}
	return false
}

func (s *sweep) markMarkersIn(ctx context.Context, seg *segment, open openTransactions) error {
	first := seg.first
	return s.walk(ctx, seg, func(_ int64, header batch.Batch) bool {
		next := first + ordinal(header.Count())
		if next > seg.next && seg.surveyed {
			return false // damage was found since the survey; the rewrite will stop at it
		}
		switch producer := header.ProducerID(); {
		case header.Control():
			if seg.surveyed && next > first {
				s.markMarker(seg, header, first, open[producer])
			}
			delete(open, producer)
		case header.Transactional():
			open[producer] = open[producer] || !seg.surveyed || s.dead.count(first, next) < next-first ||
				s.mustStay(header.BaseOffset(), header.NextOffset())
		}
		first = next
		return true
	})
}

func (s *sweep) markMarker(seg *segment, header batch.Batch, i ordinal, needed bool) {
	horizonMs, stamped := header.DeleteHorizonMs()
	switch {
	case header.NextOffset() > min(s.after.CleanOffset, s.stable):
	case needed:
		// It was copied with the horizon of a replica that had no batch left.
		if stamped {
			s.restamp.set(i)
			s.unstamp[i] = true
		}
	case !stamped:
		if s.Settings.HorizonMs(s.NowMs) != 0 {
			s.restamp.set(i)
		}
	case s.Settings.PastHorizon(&seg.Summary, max(horizonMs, 1), s.NowMs) && header.NextOffset() <= s.purgeBelow:
		s.dead.set(i)
		seg.purges = true
	}
}
