package storage

import (
	"bytes"
	"context"
	"errors"
	"slices"

	"github.com/winnow/winnow/internal/batch"
)

// So many bytes at the end of a segment are searched rather than indexed.
const (
	activeSlackBytes = 128 << 10
	closedSlackBytes = 4 << 10
)

// Found is a committed record of a key. It owns its bytes.
type Found struct {
	Offset      batch.Offset
	TimestampMs int64
	// Value is nil for a tombstone.
	Value   []byte
	Headers []batch.Header
	// HorizonMs is the delete horizon of the record's batch, or -1.
	HorizonMs int64
}

// Latest returns the newest committed record of key below upTo, which should not
// be above the high watermark. It may be a tombstone, and may follow the records of
// an open transaction.
//
// The first search of a segment reads it, to build its key index.
func (l *Log) Latest(ctx context.Context, key []byte, upTo batch.Offset) (found Found, ok bool, err error) {
	current := upTo >= l.Offsets().HighWatermark
	search := keySearch{ctx: ctx, log: l, key: key, yield: func(f Found) bool {
		found, ok = f, true
		return false
	}}
	err = retryStale(func() error {
		// A sweep may meanwhile have dropped the record for one that is newer than upTo.
		if search.below = upTo; current {
			search.below = max(upTo, l.Offsets().HighWatermark)
		}
		return search.run()
	})
	return found, ok, err
}

// History calls fn with each committed record of key below upTo, newest first.
// If fn returns ErrStop, History ends without an error.
func (l *Log) History(ctx context.Context, key []byte, upTo batch.Offset, fn func(Found) error) error {
	var stopped error
	search := keySearch{ctx: ctx, log: l, key: key, below: upTo, yield: func(f Found) bool {
		stopped = fn(f)
		return stopped == nil
	}}
	if err := retryStale(search.run); err != nil || errors.Is(stopped, ErrStop) {
		return err
	}
	return stopped
}

// keySearch walks back through a log. Run again, it goes on where it was.
type keySearch struct {
	ctx   context.Context
	log   *Log
	key   []byte
	yield func(Found) bool

	start, below batch.Offset
	done         bool
}

func (k *keySearch) run() error {
	l := k.log
	l.mu.Lock()
	segments, err := l.segments, l.halted
	k.start = l.start
	l.mu.Unlock()
	for i := len(segments) - 1; i >= 0 && err == nil && !k.done; i-- {
		slack := int64(closedSlackBytes)
		if i == len(segments)-1 {
			slack = activeSlackBytes
		}
		if sum := segments[i].Summary(); sum.Records > 0 && sum.BaseOffset < k.below && sum.NextOffset > k.start {
			err = k.searchSegment(segments[i], slack)
		}
	}
	return err
}

func (k *keySearch) searchSegment(s *Segment, slack int64) error {
	// The offset indexes of a large topic do not all fit in memory, so none is loaded here.
	v, _ := s.lockedView()
	keys, covered, err := k.indexOf(&v, slack)
	if err != nil {
		return err
	}
	var unindexed []int64
	err = v.eachKey(k.ctx, covered, func(pos int64, key []byte) {
		if bytes.Equal(key, k.key) && (len(unindexed) == 0 || unindexed[len(unindexed)-1] != pos) {
			unindexed = append(unindexed, pos)
		}
	}, func(_ int64, b batch.Batch) bool { return b.NextOffset() < k.below })
	for i := len(unindexed) - 1; i >= 0 && err == nil && !k.done; i-- {
		err = k.searchBatch(&v, unindexed[i])
	}
	for pos, more := min(covered, v.Bytes), covered > 0; more && err == nil && !k.done; {
		if pos, more, err = keys.newestBefore(checksum(k.key), pos); more {
			err = k.searchBatch(&v, pos)
		}
	}
	return err
}

// indexOf settles for less than the whole segment if the index cannot be written,
// since reads must go on when the disk is full.
func (k *keySearch) indexOf(v *view, slack int64) (keys *keyIndex, covered int64, err error) {
	if v.Bytes <= slack {
		return nil, 0, nil
	}
	if keys, err = v.segment.keyIndex(); err == nil {
		covered, err = keys.catchUp(k.ctx, v, slack)
	}
	if err != nil && k.ctx.Err() == nil && !errors.Is(err, ErrStale) && !errors.Is(err, errSurveyed) {
		k.log.logger.Warn("cannot build a key index, so the segment is searched without it", "segment", v.BaseOffset, "error", err)
		err = nil
	}
	return keys, covered, err
}

func (k *keySearch) searchBatch(v *view, pos int64) error {
	c := v.cursor()
	defer c.close()
	if err := errors.Join(k.ctx.Err(), c.moveTo(pos)); err != nil {
		return err
	}
	if c.header == nil || c.pos != pos || c.header.BaseOffset() >= k.below {
		return nil
	}
	b, err := c.batch()
	if err != nil {
		return err
	}
	if b.Transactional() {
		uncommitted := k.log.isUncommitted(b)
		// A sweep may have taken the transaction off the list along with the batch.
		if v.file.isRetired() {
			return ErrStale
		}
		if uncommitted {
			return nil
		}
	}
	matches, err := k.matchesIn(b)
	for _, found := range slices.Backward(matches) {
		if k.below, k.done = found.Offset, !k.yield(found); k.done {
			break
		}
	}
	return err
}

func (k *keySearch) matchesIn(b batch.Batch) ([]Found, error) {
	horizonMs, ok := b.DeleteHorizonMs()
	if !ok {
		horizonMs = -1
	}
	var matches []Found
	for r, err := range b.Records() {
		if err != nil {
			return nil, err
		}
		if r.Key == nil || r.Offset < k.start || r.Offset >= k.below || !bytes.Equal(r.Key, k.key) {
			continue
		}
		headers := r.Headers()
		for i := range headers {
			headers[i].Value = bytes.Clone(headers[i].Value)
		}
		matches = append(matches, Found{r.Offset, r.TimestampMs, bytes.Clone(r.Value), headers, horizonMs})
	}
	return matches, nil
}

// eachKey visits the keys of the data records from pos on. After each batch,
// more says whether to go on.
func (v *view) eachKey(ctx context.Context, pos int64, visit func(pos int64, key []byte), more func(pos int64, b batch.Batch) bool) error {
	c := v.cursor()
	defer c.close()
	c.window.readAhead = windowBytes
	reader := batch.Reader{KeysOnly: true}
	err := c.moveTo(pos)
	for ; err == nil && c.header != nil; err = c.advance() {
		b, err := c.batch()
		if err != nil {
			return err
		}
		for reader.Reset(b); !b.Control() && reader.Next(); {
			if key := reader.Record.Key; key != nil {
				visit(c.pos, key)
			}
		}
		if err := errors.Join(reader.Err(), ctx.Err()); err != nil || !more(c.pos, b) {
			return err
		}
	}
	return err
}
