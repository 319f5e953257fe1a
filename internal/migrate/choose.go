package migrate

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/winnow/winnow/internal/batch"
	"github.com/winnow/winnow/internal/meta"
	"github.com/winnow/winnow/internal/vfs"
)

// bestCopy returns the longest of a partition's in-sync copies that has no
// damage, or else the longest. Each holds all that was committed.
func bestCopy(ctx context.Context, fsys vfs.FS, copies []*source, tp meta.TopicPartition) (*source, error) {
	if len(copies) == 1 {
		return copies[0], nil
	}
	ends := map[*source]logEnd{}
	for _, s := range copies {
		end, err := endOf(fsys, s.folderOf(tp))
		if err != nil && !errors.Is(err, errDamaged) {
			return nil, err
		}
		ends[s] = end
	}
	slices.SortStableFunc(copies, func(a, b *source) int { return ends[b].compare(ends[a]) })
	for _, s := range copies {
		if err := verify(ctx, fsys, s.folderOf(tp)); !errors.Is(err, errDamaged) {
			return s, err
		}
	}
	return copies[0], nil
}

type logEnd struct {
	epoch  batch.Epoch
	offset batch.Offset
}

func (e logEnd) compare(other logEnd) int {
	return cmp.Or(cmp.Compare(e.epoch, other.epoch), cmp.Compare(e.offset, other.offset))
}

// endOf reads as far as the first damage in the last segment that has a batch.
func endOf(fsys vfs.FS, folder string) (logEnd, error) {
	files, err := segmentFiles(fsys, folder)
	end := logEnd{epoch: -1}
	for i := len(files) - 1; i >= 0 && err == nil && end.epoch < 0; i-- {
		end.offset = max(end.offset, files[i].base)
		err = scanWhole(fsys, files[i].path, true, func(b batch.Batch) error {
			end = logEnd{b.LeaderEpoch(), max(end.offset, b.NextOffset())}
			return nil
		})
	}
	return end, err
}

// verify checks every batch of a log. Only its last segment may be torn.
func verify(ctx context.Context, fsys vfs.FS, folder string) error {
	files, err := segmentFiles(fsys, folder)
	for i := 0; i < len(files) && err == nil; i++ {
		err = scanWhole(fsys, files[i].path, i == len(files)-1, func(batch.Batch) error { return ctx.Err() })
	}
	return err
}
