package sweep

import (
	"context"
	"errors"

	"github.com/winnow/winnow/internal/batch"
	"github.com/winnow/winnow/internal/policy"
	"github.com/winnow/winnow/internal/storage"
)

// Prefix returns the offset below which a cut lets every batch of a segment go at
// nowMs, and the size of the first batch that stays.
func Prefix(ctx context.Context, file *storage.Segment, cut policy.Cut, settings policy.Settings, nowMs int64) (
	prefix batch.Offset, keptBytes int64, err error,
) {
	summary := file.Summary()
	prefix = summary.BaseOffset
	err = file.Scan(func(position int64, b batch.Batch) error {
		expired := b.Count() == 0 || b.Control() || settings.BatchExpiryMs(&summary, b.MaxTimestampMs()) <= nowMs
		if goes := cut.Expired && expired || position+int64(len(b)) <= cut.Bytes; !goes {
			keptBytes = int64(len(b))
			return storage.ErrStop
		}
		prefix = b.NextOffset()
		return ctx.Err()
	})
	if errors.Is(err, storage.ErrStop) {
		err = nil
	}
	return prefix, keptBytes, err
}
