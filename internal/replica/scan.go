package replica

import (
	"context"

	"github.com/winnow/winnow/internal/batch"
	"github.com/winnow/winnow/internal/storage"
)

// ErrStop, returned by a scan's function, ends the scan without an error.
var ErrStop = storage.ErrStop

// Scan calls fn, in order, with each batch that ends at or after from, up to
// the limit that iso has when it starts, and returns that limit. ReadCommitted
// leaves out control and aborted batches. A batch is valid during the call
// only, and may hold records below from or below the log start.
func (p *Partition) Scan(ctx context.Context, from batch.Offset, iso Isolation, fn func(batch.Batch) error) (batch.Offset, error) {
	o, err := p.readable(ctx, iso)
	if err != nil {
		return 0, err
	}
	scan, limit := p.log.Scan, iso.limit(o)
	if iso == ReadCommitted {
		scan = p.log.ScanCommitted
	}
	from = max(from, o.Start)
	err = scan(from, limit, func(b batch.Batch) error {
		if err := ctx.Err(); err != nil {
			return err
		}
		return fn(b)
	})
	if err == nil && iso != ReadLogEnd {
		err = p.checkDamage(from, limit)
	}
	return limit, err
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

// Get returns the latest committed record of a key, which may be a tombstone,
// without scanning the log.
func (p *Partition) Get(ctx context.Context, key []byte) (storage.Found, bool, error) {
	o, err := p.readable(ctx, ReadCommitted)
	if err != nil {
		return storage.Found{}, false, err
	}
	found, ok, err := p.log.Latest(ctx, key, o.LastStable)
	if stable := p.log.Offsets().LastStable; err == nil && !ok && stable > o.LastStable {
		// A sweep may just have removed it in favour of a newer record.
		found, ok, err = p.log.Latest(ctx, key, stable)
	}
	if err == nil {
		err = p.checkDamage(o.Start, maxOffset)
	}
	return found, ok, err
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
