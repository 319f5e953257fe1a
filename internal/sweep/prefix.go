package sweep

import (
	"context"
	"errors"

	"github.com/winnow/winnow/internal/batch"
	"github.com/winnow/winnow/internal/policy"
	"github.com/winnow/winnow/internal/storage"
)

// ExpiredPrefix returns the offset below which every batch of a merged segment
// is past retention.ms at nowMs.
func ExpiredPrefix(ctx context.Context, file *storage.Segment, settings policy.Settings, nowMs int64) (batch.Offset, error) {
	summary := file.Summary()
	prefix := summary.BaseOffset
	err := file.Scan(func(_ int64, b batch.Batch) error {
		if b.Count() > 0 && !b.Control() && settings.BatchExpiryMs(&summary, b.MaxTimestampMs()) > nowMs {
			return storage.ErrStop
		}
		prefix = b.NextOffset()
		return ctx.Err()
	})
	if errors.Is(err, storage.ErrStop) {
		err = nil
	}
	return prefix, err
}
