package cleaner

import (
	"slices"
	"sync/atomic"
	"time"

	"github.com/winnow/winnow/internal/policy"
)

// stallTimeout is how long running work may show no progress before its disk is
// taken to hang.
const stallTimeout = 2 * time.Second

// lane is work of one kind on one data folder: what is ready, by its promised
// time, and what runs. Cleaner.mu guards it.
type lane struct {
	queue
	running []*task
}

// lanes are those of one data folder. Each folder has its own, so that a disk
// that hangs takes no worker from the others.
type lanes struct{ upkeep, small, large lane }

// lanesOf needs c.mu, as do the other methods in this file.
func (c *Cleaner) lanesOf(folder string) *lanes {
	if c.folders[folder] == nil {
		c.folders[folder] = &lanes{}
	}
	return c.folders[folder]
}

// progressing counts the running tasks that have not stalled.
func (l *lane) progressing() (count int) {
	for _, t := range l.running {
		if !t.heartbeat.stalled() {
			count++
		}
	}
	return count
}

// heartbeat is when a running task last made progress.
type heartbeat struct{ at atomic.Pointer[time.Time] }

func (b *heartbeat) beat() { b.at.Store(new(time.Now())) }

// suspend is for a wait that is not the disk's. The next beat ends it.
func (b *heartbeat) suspend() { b.at.Store(nil) }

func (b *heartbeat) stalled() bool {
	at := b.at.Load()
	return at != nil && time.Since(*at) > stallTimeout
}

// startWork starts what the lanes have room for, and reports whether a large
// sweep is left waiting.
func (c *Cleaner) startWork() (waiting bool) {
	for _, folder := range c.folders {
		for folder.upkeep.first() != nil && len(folder.upkeep.running) < upkeepWorkers {
			c.startFirst(&folder.upkeep, (*Handle).startUpkeep)
		}
		for folder.small.first() != nil && len(folder.small.running) < smallWorkers {
			c.startFirst(&folder.small, (*Handle).startSweep)
		}
	}
	for {
		next, waiting := c.nextLarge()
		if next == nil {
			return waiting
		}
		c.startFirst(next, (*Handle).startSweep)
	}
}

// nextLarge returns the lane with the most urgent large sweep that may start. All
// folders share log.cleaner.threads, but a stalled sweep counts only against its
// own. Only work with a promised time may use the spare workers.
func (c *Cleaner) nextLarge() (next *lane, waiting bool) {
	progressing := 0
	for _, folder := range c.folders {
		progressing += folder.large.progressing()
	}
	for _, folder := range c.folders {
		l := &folder.large
		t := l.first()
		if t == nil {
			continue
		}
		workers := c.tuning.threads
		if t.atMs != policy.Never {
			workers += spareWorkers
		}
		busy := progressing + len(l.running) - l.progressing()
		if busy >= workers {
			waiting = true
		} else if next == nil || t.before(next.first()) {
			next = l
		}
	}
	return next, waiting
}

func (c *Cleaner) startFirst(l *lane, start func(*Handle) (t *task, work func())) {
	h := l.first().handle
	l.first().withdraw()
	t, work := start(h)
	t.heartbeat.beat()
	l.running = append(l.running, t)
	h.users.Add(1)
	c.running.Go(func() {
		defer h.users.Done()
		work()
		c.mu.Lock()
		defer c.mu.Unlock()
		i := slices.Index(l.running, t)
		l.running = slices.Delete(l.running, i, i+1)
		c.lookAt(h)
	})
}

// waitsForDisk reports whether t has stalled, or waits in a lane whose work all has.
func (h *Handle) waitsForDisk(t *task) bool {
	if t.running {
		return t.heartbeat.stalled()
	}
	for _, l := range []*lane{&h.lanes.upkeep, &h.lanes.small, &h.lanes.large} {
		if t.queue == &l.queue {
			return len(l.running) > 0 && l.progressing() == 0
		}
	}
	return false
}

// sweepsRunning counts the small and the large sweeps of all folders.
func (c *Cleaner) sweepsRunning() (small, large int) {
	for _, folder := range c.folders {
		small, large = small+len(folder.small.running), large+len(folder.large.running)
	}
	return small, large
}
