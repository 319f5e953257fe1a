package replica

import (
	"cmp"
	"context"
	"errors"

	"github.com/winnow/winnow/internal/batch"
	"github.com/winnow/winnow/internal/storage"
)

// ErrStop, returned by a scan's function, ends the scan without an error.
var ErrStop = storage.ErrStop

// Scan calls fn, in order, with each batch that ends at or after from, up to
// the limit that iso has when it starts, and returns that limit. ReadCommitted and
// ReadAcknowledged leave out control and uncommitted batches. A batch is valid during
// the call only, and may hold records below from or below the log start.
//
// Scan ends with an error where it meets damage. With ReadLogEnd it goes past it.
func (p *Partition) Scan(ctx context.Context, from batch.Offset, iso Isolation, fn func(batch.Batch) error) (batch.Offset, error) {
	o, err := p.readable(ctx, iso)
	if err != nil {
		return 0, err
	}
	scan, limit := p.log.Scan, iso.limit(o)
	if iso == ReadCommitted || iso == ReadAcknowledged {
		scan = p.log.ScanCommitted
	}
	next := max(from, o.Start)
	checkGap := func(upTo batch.Offset) error {
		if upTo <= next || iso == ReadLogEnd {
			return nil
		}
		return p.CheckIntact(next, upTo)
	}
	err = scan(next, limit, func(b batch.Batch) error {
		if err := cmp.Or(ctx.Err(), checkGap(b.BaseOffset())); err != nil {
			return err
		}
		next = b.NextOffset()
		err := fn(b)
		if errors.Is(err, ErrStop) {
			next = limit // Nothing beyond was asked for.
		}
		return err
	})
	if err != nil {
		return limit, err
	}
	return limit, checkGap(limit)
}

// ScanRecords is Scan by data record, from exactly from or the log start.
func (p *Partition) ScanRecords(ctx context.Context, from batch.Offset, iso Isolation, fn func(batch.Record) error) (batch.Offset, error) {
	from = max(from, p.log.Offsets().Start)
	return p.Scan(ctx, from, iso, func(b batch.Batch) error {
		if b.Control() {
			return nil
		}
		for record, err := range b.Records() {
			if err == nil && record.Offset >= from {
				err = fn(*record)
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
}

// Get returns the latest acknowledged record of a key that is not in an open
// transaction, without scanning the log. It may be a tombstone. Get fails if a
// later one may be among damaged offsets.
func (p *Partition) Get(ctx context.Context, key []byte) (storage.Found, bool, error) {
	o, err := p.readable(ctx, ReadAcknowledged)
	if err != nil {
		return storage.Found{}, false, err
	}
	found, ok, err := p.log.Latest(ctx, key, o.HighWatermark)
	if now := p.log.Offsets(); err == nil && !ok && now.LastStable > o.LastStable {
		// A sweep may just have removed it in favour of a newer record.
		found, ok, err = p.log.Latest(ctx, key, now.HighWatermark)
	}
	if err != nil {
		return storage.Found{}, false, err
	}
	return found, ok, p.CheckIntact(max(found.Offset, o.Start), p.log.Offsets().HighWatermark)
}

// History calls fn with each record of a key that Get would consider, newest first.
func (p *Partition) History(ctx context.Context, key []byte, fn func(storage.Found) error) error {
	o, err := p.readable(ctx, ReadAcknowledged)
	if err != nil {
		return err
	}
	if err := p.log.History(ctx, key, o.HighWatermark, fn); err != nil {
		return err
	}
	return p.CheckIntact(o.Start, o.HighWatermark)
}

// readable returns the offsets to read within. Unless iso is ReadLogEnd, they
// are a leader's, and cover every write that has been acknowledged.
func (p *Partition) readable(ctx context.Context, iso Isolation) (storage.Offsets, error) {
	if iso == ReadLogEnd {
		return p.log.Offsets(), nil
	}
	if _, err := p.awaitSettledLead(ctx); err != nil {
		return storage.Offsets{}, err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.log.Offsets(), p.checkErased()
}
