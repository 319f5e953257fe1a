package sweep

import "sync"

// turns lets workers prepare numbered jobs side by side, while one part of each
// job runs alone and in the jobs' order.
type turns struct {
	mu      sync.Mutex
	changed sync.Cond
	taken   int
	passed  int
	err     error
}

// turn is one job's place in the order.
type turn struct {
	turns *turns
	job   int
}

const (
	// maxWorkers is as many as the key table, which takes one at a time, can keep busy.
	maxWorkers = 4
	// workerJobs is the least work that pays for another goroutine.
	workerJobs = 4
	// waveJobs are done between two questions of how many cores there are to use.
	waveJobs = 64
)

// inTurns does jobs 0 to count-1 on as many goroutines as cores allows, the caller's
// among them, and returns the error of the first job that fails. From then on no
// job gets its turn. Workers are numbered from 0.
func inTurns(cores func() int, count int, do func(worker, job int, t *turn) error) error {
	all := &turns{}
	all.changed.L = &all.mu
	for all.taken < count && all.err == nil {
		end := min(all.taken+waveJobs, count)
		work := func(worker int) {
			for t, ok := all.take(end); ok; t, ok = all.take(end) {
				t.end(do(worker, t.job, &t))
			}
		}
		var helpers sync.WaitGroup
		if most := min((end-all.taken)/workerJobs, maxWorkers); most > 1 {
			for helper := range min(most, cores()) - 1 {
				helpers.Go(func() { work(helper + 1) })
			}
		}
		work(0)
		helpers.Wait()
	}
	return all.err
}

func (all *turns) take(end int) (turn, bool) {
	all.mu.Lock()
	defer all.mu.Unlock()
	if all.taken == end || all.err != nil {
		return turn{}, false
	}
	all.taken++
	return turn{turns: all, job: all.taken - 1}, true
}

// wait returns once every earlier job has passed its turn on, or one has failed.
func (t *turn) wait() error {
	all := t.turns
	all.mu.Lock()
	defer all.mu.Unlock()
	for all.passed < t.job && all.err == nil {
		all.changed.Wait()
	}
	return all.err
}

// pass gives the turn, which t has waited for, to the next job.
func (t *turn) pass() {
	t.turns.mu.Lock()
	defer t.turns.mu.Unlock()
	t.turns.passed = max(t.turns.passed, t.job+1)
	t.turns.changed.Broadcast()
}

// end reports a job's outcome in its turn, unless it has passed that on already.
func (t *turn) end(err error) {
	if t.wait() != nil {
		return
	}
	t.turns.mu.Lock()
	if t.turns.err == nil {
		t.turns.err = err
	}
	t.turns.mu.Unlock()
	t.pass()
}
