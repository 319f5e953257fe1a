package storage

import (
	"github.com/winnow/winnow/internal/batch"
)

// headerWalkBytes covers the usual distance between index entries in one read.
const headerWalkBytes = 4096 + 512

// view is a segment at one moment. It is read without any lock.
type view struct {
	summary
	segment  *Segment
	file     *handle
	index    index
	unproven []span
}

func (s *Segment) lockedView() (v view, indexed bool) {
	s.log.mu.Lock()
	defer s.log.mu.Unlock()
	return view{s.summary, s, s.file, s.index, s.unproven}, s.indexed
}

// view loads the index if need be.
func (s *Segment) view() (view, error) {
	for {
		if v, indexed := s.lockedView(); indexed {
			return v, nil
		}
		if err := s.loadIndex(); err != nil {
			return view{}, err
		}
	}
}

// endOfGoodBytes returns where the undamaged stretch that holds pos ends.
func (v *view) endOfGoodBytes(pos int64) int64 {
	for _, d := range v.damage {
		if d.Position >= pos {
			return d.Position
		}
	}
	return v.Bytes
}

// cursor walks over the headers of a view's good batches.
type cursor struct {
	*view
	window window
	pos    int64
	// header is nil at the end. It is valid until the cursor or its window moves.
	header batch.Batch
}

func (v *view) cursor() cursor {
	return cursor{view: v, window: window{src: v.file, size: v.Bytes, readAhead: headerWalkBytes}}
}

func (c *cursor) close() { c.window.close() }

func (c *cursor) moveTo(pos int64) (err error) {
	for _, d := range c.damage {
		if d.Position <= pos && pos < d.end() {
			pos = d.end()
		}
	}
	if c.pos, c.header = pos, nil; pos >= c.Bytes {
		return nil
	}
	if err := c.prove(span{pos, pos + 1}); err != nil {
		return err
	}
	if c.header, err = c.window.headerAt(pos); c.header == nil && err == nil {
		return c.resurvey()
	}
	return err
}

func (c *cursor) batchEnd() int64 { return c.pos + int64(c.header.Size()) }

func (c *cursor) advance() error { return c.moveTo(c.batchEnd()) }

// seek moves to the first batch whose last offset is at least offset.
func (c *cursor) seek(offset batch.Offset) error {
	err := c.moveTo(c.index.position(c.index.floorByOffset(offset)))
	for err == nil && c.header != nil && c.header.LastOffset() < offset {
		err = c.advance()
	}
	return err
}

// batch reads the whole batch under the cursor, and checks it.
func (c *cursor) batch() (batch.Batch, error) {
	size := c.header.Size()
	buf, err := c.window.at(c.pos, int64(size))
	if err != nil {
		return nil, err
	}
	b := batch.Batch(buf[:size:size])
	if b.Verify() != nil {
		return nil, c.resurvey()
	}
	c.header = b[:batch.HeaderSize]
	return b, nil
}

// holdsRecordFrom reports whether the batch has a record at or above offset.
// Only a batch that a sweep has thinned out needs to be read for that.
func (c *cursor) holdsRecordFrom(offset batch.Offset) (bool, error) {
	count := c.header.Count()
	if count == 0 || c.header.BaseOffset()+batch.Offset(count) > offset {
		return count > 0, nil
	}
	b, err := c.batch()
	if err != nil {
		return false, err
	}
	for record, err := range b.KeysOnly() {
		if err != nil || record.Offset >= offset {
			return true, err
		}
	}
	return false, nil
}

// recentBatches remembers where the last batches of the active segment end, so
// that a reader at the tail of the log is served without reading any header.
type recentBatches []batchEnd

type batchEnd struct {
	next batch.Offset
	pos  int64
}

const recentBatchCount = 16

func (r recentBatches) with(end batchEnd) recentBatches {
	if len(r) == 2*recentBatchCount {
		r = r[:copy(r, r[recentBatchCount:])]
	}
	return append(r, end)
}

func (r recentBatches) find(next batch.Offset) (pos int64, ok bool) {
	for i := len(r) - 1; i >= 0 && r[i].next >= next; i-- {
		if r[i].next == next {
			return r[i].pos, true
		}
	}
	return 0, false
}
