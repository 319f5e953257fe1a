package storage

import (
	"errors"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/winnow/winnow/internal/batch"
	"github.com/winnow/winnow/internal/errcode"
)

// readAttempts bounds how often a read starts again because a segment changed.
const readAttempts = 16

// ReadRequest asks for batches from Offset on.
type ReadRequest struct {
	Offset batch.Offset
	// UpTo is the offset at which the reader must stop.
	UpTo     batch.Offset
	MaxBytes int
	// AtLeastOne returns the first batch even if it is larger than MaxBytes.
	AtLeastOne bool
	// Follower returns every batch, the empty ones too.
	Follower bool
	// Committed fills Records.Aborted.
	Committed bool
}

// extent is a run of whole batches in one segment.
type extent struct {
	span
	segment *Segment
	next    batch.Offset
	// gap is set instead if no batch below UpTo has anything for the reader.
	gap bool
}

// Read returns a run of whole batches from one segment.
//
// Clients stall or crash on a batch with no record for them, so a consumer gets
// none while a later batch would advance it. If there is no later one, it gets
// a single empty batch that carries it to UpTo.
func (l *Log) Read(req ReadRequest) (records *Records, err error) {
	err = retryStale(func() (err error) {
		records, err = l.read(req)
		return err
	})
	return records, err
}

// retryStale runs read until no segment has changed beneath it.
func retryStale(read func() error) (err error) {
	for range readAttempts {
		if err = read(); !errors.Is(err, ErrStale) && !errors.Is(err, errSurveyed) {
			return err
		}
	}
	return errcode.New(kerr.KafkaStorageError, "cannot read the log: %w", err)
}

func (l *Log) read(req ReadRequest) (*Records, error) {
	found, err := l.locate(&req)
	switch {
	case err != nil:
		return nil, err
	case found.gap && (req.AtLeastOne || req.MaxBytes >= batch.HeaderSize):
		last := req.UpTo - 1
		return recordsInMemory(batch.NewEmpty(last, last, l.EpochAt(last)), req.UpTo), nil
	case found.segment == nil:
		return &Records{Next: req.Offset}, nil
	}
	// The list comes first. If a sweep then drops an aborted batch and its
	// marker, the segment is stale and the read starts again.
	var aborted []AbortedTxn
	if req.Committed {
		aborted = l.AbortedTxns(req.Offset, found.next)
	}
	records, err := recordsOf(found)
	if err == nil {
		records.Aborted = aborted
	}
	return records, err
}

// locate lowers req.UpTo to the end of the log.
func (l *Log) locate(req *ReadRequest) (extent, error) {
	for offset := req.Offset; ; {
		s, found, err := l.segmentToRead(req, offset)
		if s == nil {
			return found, err
		}
		v, err := s.view()
		if err != nil {
			return extent{}, err
		}
		if found, decided, err := v.locate(req); decided || err != nil {
			return found, err
		}
		offset = v.NextOffset
	}
}

// segmentToRead returns the first segment with batches at or above offset, or
// else the answer to req.
func (l *Log) segmentToRead(req *ReadRequest, offset batch.Offset) (*Segment, extent, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.halted != nil {
		return nil, extent{}, l.halted
	}
	if req.Offset < l.start || req.Offset > l.end() {
		return nil, extent{}, errcode.New(kerr.OffsetOutOfRange,
			"offset %d is outside the log, which runs from %d to %d", req.Offset, l.start, l.end())
	}
	if req.UpTo = min(req.UpTo, l.end()); req.Offset >= req.UpTo {
		return nil, extent{}, nil
	}
	i := l.segmentAfter(offset)
	if i == len(l.segments) || l.segments[i].base >= req.UpTo {
		return nil, extent{gap: true}, nil
	}
	s := l.segments[i]
	if len(s.summary.damage) == 0 && s.summary.emptyBatches == 0 {
		from, fromKnown := s.recent.find(req.Offset)
		to, toKnown := s.recent.find(req.UpTo)
		if fromKnown && toKnown && to-from <= int64(req.MaxBytes) {
			return nil, extent{span: span{from, to}, segment: s, next: req.UpTo}, nil
		}
	}
	return s, extent{}, nil
}

// locate leaves the request undecided if later segments must answer it.
func (v *view) locate(req *ReadRequest) (found extent, decided bool, err error) {
	c := v.cursor()
	defer c.close()
	if err := c.seekUseful(req); err != nil || c.header == nil {
		return extent{}, false, err
	}
	if c.header.LastOffset() >= req.UpTo {
		return extent{gap: c.header.BaseOffset() >= req.UpTo}, true, nil
	}
	if c.header.Size() > req.MaxBytes && !req.AtLeastOne {
		return extent{}, true, nil
	}
	found = extent{span: span{c.pos, c.batchEnd()}, segment: v.segment, next: c.header.NextOffset()}
	if err := c.extend(&found, req); err != nil {
		return extent{}, false, err
	}
	return found, true, v.prove(found.span)
}

func (c *cursor) seekUseful(req *ReadRequest) error {
	err := c.seek(req.Offset)
	for ; err == nil && c.header != nil && !req.Follower && c.header.LastOffset() < req.UpTo; err = c.advance() {
		if useful, err := c.holdsRecordFrom(req.Offset); useful || err != nil {
			return err
		}
	}
	return err
}

// extend adds the following batches to found for as long as req allows.
func (c *cursor) extend(found *extent, req *ReadRequest) error {
	limit := found.from + min(int64(req.MaxBytes), c.endOfGoodBytes(found.from)-found.from)
	if req.Follower || c.emptyBatches == 0 {
		if limit == c.Bytes && c.NextOffset <= req.UpTo {
			found.to, found.next = c.Bytes, c.NextOffset
			return nil
		}
		// The batch of this entry ends before the next entry, so it fits.
		entry := min(c.index.floorByPosition(limit)-1, c.index.floorByOffset(req.UpTo-1))
		found.to = max(found.to, c.index.position(entry))
	}
	for found.to+batch.HeaderSize <= limit {
		if err := c.moveTo(found.to); err != nil {
			return err
		}
		if c.batchEnd() > limit || c.header.LastOffset() >= req.UpTo || (c.header.Count() == 0 && !req.Follower) {
			break
		}
		found.to, found.next = c.batchEnd(), c.header.NextOffset()
	}
	return nil
}
