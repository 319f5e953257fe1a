package erase

import (
	"context"
	"errors"
	"fmt"

	"github.com/winnow/winnow/internal/replica"
	"github.com/winnow/winnow/internal/storage"
)

// checkRemoved confirms for a broker that is no replica any more.
func (w *worker) checkRemoved(t target, out *result) error {
	if err := w.checkDeleted(func(f storage.Folder) bool { return f.TopicID == t.TopicID && f.Partition == t.Partition }); err != nil {
		return fmt.Errorf("its copy is not deleted yet: %w", err)
	}
	out.State = Removed
	return nil
}

func (w *worker) sweep(ctx context.Context, p *replica.Partition, t task, out *result) error {
	if err := w.awaitFence(ctx, p, t.Proposal, out); err != nil {
		return err
	}
	// While the damage stays, another pass would only find it again.
	for _, damage := range p.Log().Damage() {
		if t.Damaged && damage.First < t.Proposal.Fence && damage.Next > p.Offsets().Start {
			return mightHold(damage)
		}
	}
	handle, ok := w.Cleaner.Lookup(p.Name())
	if !ok {
		return errors.New("its copy is not open")
	}
	find := w.keys.finder()
	cleaning, err := handle.Erase(ctx, t.Proposal.Fence, func(key []byte) bool {
		_, ok := find(key)
		return ok
	})
	out.HorizonMs = w.horizonMs(p, cleaning.HorizonMs)
	if damage, ok := errors.AsType[storage.Damage](err); ok {
		out.State = Damaged
		return mightHold(damage)
	}
	if err != nil {
		return err
	}
	// An earlier copy of the partition may still be on its way off the disk.
	if err := w.Store.FinishDeletions(); err != nil {
		return err
	}
	out.State = Erased
	return nil
}

func mightHold(damage storage.Damage) error {
	return fmt.Errorf("offsets %d to %d are damaged, and might hold the keys", damage.First, damage.Next-1)
}

// awaitFence waits until a copy holds the tombstones, which the sweep gives their
// horizon, and nothing above the fence that is older than the fence.
func (w *worker) awaitFence(ctx context.Context, p *replica.Partition, fence *proposal, out *result) error {
	if _, leading := p.Leadership(); leading && (p.Offsets().End < fence.End || hasOlderTail(p, fence)) {
		out.FenceLost = true
		return errors.New("the partition has lost committed records, and gets a new fence")
	}
	if !w.awaitStable(ctx, p, fence.End) {
		return errors.New("its copy has not caught up with the fence")
	}
	if hasOlderTail(p, fence) {
		return errors.New("its copy has yet to drop records that were never committed")
	}
	return nil
}

// hasOlderTail is true of a former leader that is back with records that it could
// not commit. They may be the keys', and a sweep does not look above the fence.
func hasOlderTail(p *replica.Partition, fence *proposal) bool {
	o := p.Offsets()
	return o.End > max(fence.Fence, o.Start) && p.Log().EpochAt(o.End-1) < fence.Epoch
}

// horizonMs is when the erasure's tombstones go, given the horizon that a sweep gave them.
func (w *worker) horizonMs(p *replica.Partition, givenMs int64) int64 {
	nowMs, settings := w.Clock.NowMs(), p.Settings()
	if givenMs == 0 {
		// They got theirs in an earlier round, so this is an upper bound.
		givenMs = nowMs + min(settings.DeleteRetentionMs, lastMomentMs)
	}
	// The minimum lag protects tombstones as it does any other record.
	return max(givenMs, nowMs+min(settings.MinCompactionLagMs, lastMomentMs))
}
