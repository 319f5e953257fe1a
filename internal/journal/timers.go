package journal

import (
	"container/heap"
	"time"
)

// Timer is a deadline that a machine keeps beside the thing it guards.
// The zero value is stopped. A running timer must not be copied.
type Timer struct {
	at       time.Time
	sequence uint64 // orders timers that are due together
	position int    // in the queue, plus one; 0 while stopped
	fire     func(*Step)
}

// Running reports whether the timer is set and has not fired.
func (t *Timer) Running() bool { return t.position != 0 }

// Timers holds a machine's running timers. The zero value is ready.
type Timers struct {
	queue timerQueue
	sets  uint64
}

// Set makes t call fire at the given time, in place of what it was set to do.
func (ts *Timers) Set(t *Timer, at time.Time, fire func(*Step)) {
	ts.sets++
	t.at, t.sequence, t.fire = at, ts.sets, fire
	if t.Running() {
		heap.Fix(&ts.queue, t.position-1)
	} else {
		heap.Push(&ts.queue, t)
	}
}

// Stop stops those of the timers that are running.
func (ts *Timers) Stop(timers ...*Timer) {
	for _, t := range timers {
		if t.Running() {
			heap.Remove(&ts.queue, t.position-1)
		}
	}
}

// Next returns when the earliest timer is due.
func (ts *Timers) Next() (at time.Time, ok bool) {
	if len(ts.queue) == 0 {
		return time.Time{}, false
	}
	return ts.queue[0].at, true
}

// Fire runs every timer that is due at the step's time, earliest first.
func (ts *Timers) Fire(s *Step) {
	for len(ts.queue) > 0 && !ts.queue[0].at.After(s.Now) {
		t := ts.queue[0]
		ts.Stop(t)
		t.fire(s)
	}
}

type timerQueue []*Timer

func (q timerQueue) Len() int { return len(q) }

func (q timerQueue) Less(i, j int) bool {
	if order := q[i].at.Compare(q[j].at); order != 0 {
		return order < 0
	}
	return q[i].sequence < q[j].sequence
}

func (q timerQueue) Swap(i, j int) {
	q[i], q[j] = q[j], q[i]
	q[i].position, q[j].position = i+1, j+1
}

func (q *timerQueue) Push(x any) {
	t := x.(*Timer)
	*q = append(*q, t)
	t.position = len(*q)
}

func (q *timerQueue) Pop() any {
	last := len(*q) - 1
	t := (*q)[last]
	(*q)[last] = nil
	*q = (*q)[:last]
	t.position = 0
	return t
}
