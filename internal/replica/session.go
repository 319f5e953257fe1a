package replica

import (
	"slices"
	"sync"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/winnow/winnow/internal/meta"
)

// session is the partitions that one client fetches (KIP-227). Partitions queue
// their entries when they change, so a fetch costs as much as the partitions
// with news, however many are quiet. A fetch outside any session gets one that
// lasts for that request.
type session struct {
	lease
	// follower is the broker that fetches, or negative for a consumer.
	follower int32
	// byID says that topics are named by id.
	byID bool
	// entries belongs to the request being served.
	entries map[entryKey]*fetchEntry
	// wake holds a token when the queue has grown.
	wake chan struct{}

	mu    sync.Mutex
	queue []*fetchEntry
	// nudged ends the current wait, or else the next.
	nudged bool
}

// entryKey holds the topic's name or its id, whichever the client uses.
type entryKey struct {
	name  string
	id    meta.TopicID
	index int32
}

// fetchEntry is one partition of a session. The session's mu guards queued; the
// rest belongs to the request being served.
type fetchEntry struct {
	session  *session
	key      entryKey
	queued   bool
	at       position
	maxBytes int
	// watched is the partition that queues this entry, once one is found.
	watched *Partition
	// told is what the client last heard, which need not be repeated.
	told      landmarks
	forgotten bool

	// inRequest says that the request being served has taken it from the queue.
	inRequest bool
	result    readResult
}

func newSession(req *kmsg.FetchRequest) *session {
	return &session{
		follower: replicaID(req),
		byID:     req.Version >= fetchTopicIDs,
		entries:  map[entryKey]*fetchEntry{},
		wake:     make(chan struct{}, 1),
	}
}

func (s *session) keyOf(name string, id meta.TopicID, index int32) entryKey {
	if s.byID {
		return entryKey{id: id, index: index}
	}
	return entryKey{name: name, index: index}
}

// update takes in a request's changes.
func (s *session) update(req *kmsg.FetchRequest) {
	for _, t := range req.Topics {
		for i := range t.Partitions {
			asked := &t.Partitions[i]
			key := s.keyOf(t.Topic, t.TopicID, asked.Partition)
			e := s.entries[key]
			if e == nil {
				e = &fetchEntry{session: s, key: key, told: noLandmarks}
				s.entries[key] = e
			}
			e.at, e.maxBytes = decodePosition(asked), int(asked.PartitionMaxBytes)
			e.enqueue()
		}
	}
	for _, t := range req.ForgottenTopics {
		for _, index := range t.Partitions {
			key := s.keyOf(t.Topic, t.TopicID, index)
			if e := s.entries[key]; e != nil {
				e.watch(nil)
				e.forgotten = true
				delete(s.entries, key)
			}
		}
	}
}

// drain adds the queued entries to those that the request has taken already.
func (s *session) drain(taken []*fetchEntry) (_ []*fetchEntry, nudged bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	select {
	case <-s.wake:
	default:
	}
	for _, e := range s.queue {
		e.queued, e.result.current = false, false
		if !e.inRequest && !e.forgotten {
			e.inRequest = true
			taken = append(taken, e)
		}
	}
	clear(s.queue)
	s.queue = s.queue[:0]
	nudged, s.nudged = s.nudged, false
	return taken, nudged
}

func (s *session) nudge() {
	s.mu.Lock()
	s.nudged = true
	s.mu.Unlock()
	s.signal()
}

func (s *session) signal() {
	select {
	case s.wake <- struct{}{}:
	default:
	}
}

func (s *session) unwatchAll() {
	for _, e := range s.entries {
		e.watch(nil)
	}
}

// touch tells the session that the entry's partition has changed.
func (e *fetchEntry) touch() {
	e.enqueue()
	e.session.signal()
}

func (e *fetchEntry) enqueue() {
	s := e.session
	s.mu.Lock()
	defer s.mu.Unlock()
	if !e.queued {
		e.queued = true
		s.queue = append(s.queue, e)
	}
}

// watch moves the entry to p's watchers, or to nobody's.
func (e *fetchEntry) watch(p *Partition) {
	if old := e.watched; old != nil {
		old.mu.Lock()
		old.watchers = slices.DeleteFunc(old.watchers, func(w *fetchEntry) bool { return w == e })
		old.mu.Unlock()
	}
	if e.watched = p; p != nil {
		p.mu.Lock()
		p.watchers = append(p.watchers, e)
		p.mu.Unlock()
	}
}
