package replica

import (
	"sync"
	"time"
)

// stallTimeout is how long work on one data folder may keep the others waiting.
const stallTimeout = time.Second

// disks keeps a data folder whose disk hangs from holding up the other folders.
type disks struct {
	// several is false on a broker with one data folder, which has nothing to isolate.
	several bool
	work    *sync.WaitGroup

	mu sync.Mutex
	// stalled counts, for each folder, the work that was given up on and still runs.
	stalled    map[string]int
	flushSlots map[string]chan struct{}
}

func newDisks(folders int, work *sync.WaitGroup) *disks {
	return &disks{several: folders > 1, work: work, stalled: map[string]int{}, flushSlots: map[string]chan struct{}{}}
}

func (d *disks) isStalled(folder string) bool {
	if !d.several {
		return false
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.stalled[folder] > 0
}

func (d *disks) countStall(folder string, change int) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.stalled[folder] += change
}

// flushSlotsOf returns the semaphore that bounds a folder's concurrent fsyncs.
func (d *disks) flushSlotsOf(folder string) chan struct{} {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.flushSlots[folder] == nil {
		d.flushSlots[folder] = make(chan struct{}, diskConcurrency)
	}
	return d.flushSlots[folder]
}

// diskJob is work on one data folder.
type diskJob interface{ folder() string }

// runByFolder calls do with each folder's jobs, side by side, and returns the jobs
// that are done and those that are not. It does not start those of a stalled
// folder, and gives up on a folder after stallTimeout. That folder is then stalled
// until do has returned and late has been called with its jobs.
func runByFolder[J diskJob](d *disks, jobs []J, do, late func([]J)) (done, undone []J) {
	if !d.several {
		do(jobs)
		return jobs, nil
	}
	groups, finished := map[string][]J{}, map[string]chan struct{}{}
	for _, job := range jobs {
		groups[job.folder()] = append(groups[job.folder()], job)
	}
	for folder, group := range groups {
		if d.isStalled(folder) {
			undone = append(undone, group...)
			continue
		}
		signal := make(chan struct{})
		finished[folder] = signal
		d.work.Go(func() {
			defer close(signal)
			do(group)
		})
	}

	deadline := time.Now().Add(stallTimeout)
	for folder, signal := range finished {
		if closesBy(signal, deadline) {
			done = append(done, groups[folder]...)
			continue
		}
		undone = append(undone, groups[folder]...)
		d.countStall(folder, 1)
		d.work.Go(func() {
			<-signal
			late(groups[folder])
			d.countStall(folder, -1)
		})
	}
	return done, undone
}

func closesBy(signal <-chan struct{}, deadline time.Time) bool {
	select {
	case <-signal:
		return true
	default:
	}
	select {
	case <-signal:
		return true
	case <-time.After(time.Until(deadline)):
		return false
	}
}
