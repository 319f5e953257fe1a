package storage

import (
	"cmp"
	"errors"

	"github.com/winnow/winnow/internal/batch"
)

// Scan calls fn with each batch that overlaps the offsets from from up to to,
// so a batch may hold records outside them. The batch is valid during the call.
// Scan skips damage, and goes on where it was when a segment is replaced or
// removed. If fn returns ErrStop, Scan ends without an error.
func (l *Log) Scan(from, to batch.Offset, fn func(batch.Batch) error) error {
	return l.scan(from, to, false, fn)
}

// ScanCommitted is Scan without control and empty batches, and without those of
// transactions that are aborted or still open.
func (l *Log) ScanCommitted(from, to batch.Offset, fn func(batch.Batch) error) error {
	return l.scan(from, to, true, fn)
}

func (l *Log) scan(from, to batch.Offset, committed bool, fn func(batch.Batch) error) error {
	var stopped error // from fn, and so never a reason to retry
	for from < to && stopped == nil {
		err := retryStale(func() error {
			start := from
			err := l.scanSegment(&from, to, committed, func(b batch.Batch) bool {
				stopped = fn(b)
				return stopped == nil
			})
			if from > start && errors.Is(err, ErrStale) {
				return nil
			}
			return err
		})
		if err != nil {
			return err
		}
	}
	if errors.Is(stopped, ErrStop) {
		return nil
	}
	return stopped
}

// scanSegment scans the first segment at or after *from, and moves *from along.
func (l *Log) scanSegment(from *batch.Offset, to batch.Offset, committed bool, yield func(batch.Batch) bool) error {
	v, aborted, err := l.viewToScan(from, to, committed)
	if err != nil || *from >= to {
		return err
	}
	c := v.cursor()
	defer c.close()
	for err = c.seek(*from); err == nil && c.header != nil; err = c.advance() {
		if c.header.BaseOffset() >= to {
			*from = to
			break
		}
		// Short scans read little, and long ones soon read in large pieces.
		c.window.readAhead = min(2*c.window.readAhead, windowBytes)
		next := c.header.NextOffset()
		if !committed || (c.header.Count() > 0 && !c.header.Control() && !aborted.Holds(c.header)) {
			b, err := c.batch()
			if err != nil || !yield(b) {
				return err
			}
		}
		*from = next
	}
	if err == nil {
		*from = max(*from, v.NextOffset)
	}
	return err
}

// viewToScan raises *from to the log start, or to to if nothing is left.
func (l *Log) viewToScan(from *batch.Offset, to batch.Offset, committed bool) (v view, aborted AbortedSet, err error) {
	l.mu.Lock()
	*from = max(*from, l.start)
	i := l.segmentAfter(*from)
	if err = l.halted; err != nil || i == len(l.segments) || *from >= to {
		l.mu.Unlock()
		*from = to
		return view{}, nil, err
	}
	s := l.segments[i]
	if committed {
		aborted = l.uncommitted(*from, to)
	}
	l.mu.Unlock()
	v, err = s.view()
	return v, aborted, err
}

// TimedOffset is the result of a search by time.
type TimedOffset struct {
	Offset      batch.Offset
	TimestampMs int64
	Epoch       batch.Epoch
}

// OffsetForTime finds the first record below upTo whose timestamp is at least ms.
// It fails with a Damage if that record may be a lost one.
func (l *Log) OffsetForTime(ms int64, upTo batch.Offset) (found TimedOffset, ok bool, err error) {
	err = retryStale(func() error {
		start, candidates := l.segmentsReaching(ms)
		for _, s := range candidates {
			if found, ok, err = s.firstFromTime(ms, start); ok || err != nil {
				return err
			}
		}
		return nil
	})
	return found, ok && found.Offset < upTo, err
}

// OffsetOfMaxTime finds the first record with the greatest timestamp, if it is
// below upTo. As in Kafka, the record may lie below the log start.
func (l *Log) OffsetOfMaxTime(upTo batch.Offset) (found TimedOffset, ok bool, err error) {
	err = retryStale(func() error {
		var newest *Segment
		ms := int64(batch.NoTimestamp)
		l.mu.Lock()
		for _, s := range l.segments {
			if s.summary.newest.ms > ms {
				newest, ms = s, s.summary.newest.ms
			}
		}
		l.mu.Unlock()
		if newest != nil {
			found, ok, err = newest.firstFromTime(ms, 0)
		}
		return err
	})
	return found, ok && found.Offset < upTo, err
}

func (l *Log) segmentsReaching(ms int64) (start batch.Offset, segments []*Segment) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, s := range l.segments[l.segmentAfter(l.start):] {
		if s.summary.newest.ms >= ms {
			segments = append(segments, s)
		}
	}
	return l.start, segments
}

func (s *Segment) firstFromTime(ms int64, start batch.Offset) (TimedOffset, bool, error) {
	v, err := s.view()
	if err != nil {
		return TimedOffset{}, false, err
	}
	c := v.cursor()
	defer c.close()
	from := max(start, v.index.offsetBeforeTime(ms))
	for err = c.seek(from); err == nil && c.header != nil; err = c.advance() {
		if c.header.MaxTimestampMs() < ms {
			continue
		}
		b, err := c.batch()
		if err != nil {
			return TimedOffset{}, false, err
		}
		for record, err := range b.KeysOnly() {
			if err != nil {
				return TimedOffset{}, false, err
			}
			if record.Offset >= start && record.TimestampMs >= ms {
				return TimedOffset{record.Offset, record.TimestampMs, b.LeaderEpoch()}, true, s.checkIntact(from, record.Offset)
			}
		}
	}
	return TimedOffset{}, false, cmp.Or(err, s.checkIntact(from, v.NextOffset))
}

// checkIntact fails if a search of the offsets from from up to to has skipped damage.
func (s *Segment) checkIntact(from, to batch.Offset) error {
	if d, found := s.log.DamageIn(max(from, s.base), to); found {
		return d
	}
	return nil
}
