package cleaner

import "container/heap"

// ticket is a partition's place in a queue, of which it has one at most.
type ticket struct {
	handle *Handle
	atMs   int64
	ratio  float64
	queue  *queue
	index  int
}

// withdraw takes t out of its queue, if it is in one.
func (t *ticket) withdraw() {
	if t.queue != nil {
		heap.Remove(&t.queue.tickets, t.index)
		t.queue = nil
	}
}

func (t *ticket) before(other *ticket) bool {
	return t.atMs < other.atMs || t.atMs == other.atMs && t.ratio > other.ratio
}

// queue orders tickets by time, and then by the higher dirty ratio.
type queue struct{ tickets tickets }

func (q *queue) put(t *ticket, atMs int64, ratio float64) {
	t.withdraw()
	t.atMs, t.ratio, t.queue = atMs, ratio, q
	heap.Push(&q.tickets, t)
}

func (q *queue) first() *ticket {
	if len(q.tickets) == 0 {
		return nil
	}
	return q.tickets[0]
}

type tickets []*ticket

func (s tickets) Len() int { return len(s) }

func (s tickets) Less(i, j int) bool { return s[i].before(s[j]) }

func (s tickets) Swap(i, j int) {
	s[i], s[j] = s[j], s[i]
	s[i].index, s[j].index = i, j
}

func (s *tickets) Push(x any) {
	t := x.(*ticket)
	t.index = len(*s)
	*s = append(*s, t)
}

func (s *tickets) Pop() any {
	last := len(*s) - 1
	t := (*s)[last]
	(*s)[last], *s = nil, (*s)[:last]
	return t
}
