package replica

import (
	"time"

	"github.com/winnow/winnow/internal/batch"
	"github.com/winnow/winnow/internal/config"
	"github.com/winnow/winnow/internal/storage"
)

const flushRetryDelay = 500 * time.Millisecond

// flushState groups fsyncs: one runs at a time, and covers everything that was
// appended while the one before it ran. The partition's mu guards it.
type flushState struct {
	wanted  batch.Offset
	running bool
	// timer serves flush.ms, and runs only while something is unflushed.
	timer *time.Timer
	// failures lets a write tell that an fsync failed after it was appended.
	failures uint64
	err      error
}

func (f *flushState) stopTimer() {
	if f.timer != nil {
		f.timer.Stop()
		f.timer = nil
	}
}

// flushTo has the log fsynced up to end in the background. It needs mu.
func (p *Partition) flushTo(end batch.Offset) {
	p.flush.wanted = max(p.flush.wanted, end)
	if !p.flush.running && p.needsFlush() {
		p.flush.running = true
		p.m.work.Go(p.runFlushes)
	}
}

func (p *Partition) needsFlush() bool {
	o := p.log.Offsets()
	p.flush.wanted = min(p.flush.wanted, o.End)
	return !p.removed.Load() && o.Durable < p.flush.wanted
}

func (p *Partition) runFlushes() {
	slots := p.m.disks.flushSlotsOf(p.log.Dir())
	for {
		slots <- struct{}{}
		err := p.log.Sync(p.log.Offsets().End)
		<-slots
		if !p.finishFlush(err) || (err != nil && !p.m.pause(flushRetryDelay)) {
			return
		}
	}
}

// finishFlush reports whether another fsync is needed.
func (p *Partition) finishFlush(err error) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if err != nil && !p.removed.Load() {
		p.flush.failures++
		p.flush.err = err
		p.notifyWaiters()
		p.m.events.warnFlush.Do(func() {
			p.m.opts.Logger.Error("cannot flush the log, and will try again", "partition", p.Name(), "error", err)
		})
	}
	// The decision comes first: an fsync by someone else may end at any moment,
	// and the review must not be left with the older view of it.
	p.flush.running = p.needsFlush()
	again := p.flush.running
	if p.lead != nil {
		p.review()
	}
	return again
}

// scheduleFlush applies flush.messages and flush.ms after an append, and
// reports whether either calls for an fsync now. It needs mu.
func (p *Partition) scheduleFlush(o storage.Offsets) bool {
	settings := p.settings()
	if int64(o.End-o.Durable) >= settings.FlushMessages || settings.FlushMs == 0 {
		p.flushTo(o.End)
		return true
	}
	if settings.FlushMs != config.Unlimited && p.flush.timer == nil {
		p.flush.timer = time.AfterFunc(duration(settings.FlushMs), func() {
			p.mu.Lock()
			defer p.mu.Unlock()
			p.flush.timer = nil
			p.flushTo(p.log.Offsets().End)
		})
	}
	return false
}
