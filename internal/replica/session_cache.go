package replica

import (
	"math"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	// The session epochs that ask for a new session, and for none.
	openingEpoch = 0
	closingEpoch = -1

	sessionIdleTimeout = 2 * time.Minute
	// maxCachedPartitions bounds the memory of all consumers' sessions.
	maxCachedPartitions = 500_000
)

// lease is the cache's record of a session. The cache's mu guards it.
type lease struct {
	// id is 0 for a session that the cache never held.
	id        int32
	nextEpoch int32
	owner     string
	lastUsed  time.Time
	// size is its share of maxCachedPartitions.
	size int
	busy bool
}

// sessionCache holds the fetch sessions. Each follower has a place of its own,
// which consumers cannot crowd out.
type sessionCache struct {
	mu        sync.Mutex
	sessions  map[int32]*session
	followers map[int32]*session
	size      int
	lastID    int32
}

func (c *sessionCache) init() {
	c.sessions, c.followers = map[int32]*session{}, map[int32]*session{}
	// Clients remember ids across a restart, which must not match new sessions.
	c.lastID = int32(time.Now().UnixMicro() % math.MaxInt32)
}

// acquire returns the session for a request, for its use until release.
func (c *sessionCache) acquire(req *kmsg.FetchRequest, owner string, slots int) (*session, *kerr.Error) {
	var unused []*session
	defer func() { unwatch(unused) }()
	c.mu.Lock()
	defer c.mu.Unlock()
	s := c.sessions[req.SessionID]
	if s != nil && (s.owner != owner || s.follower != replicaID(req)) {
		s = nil
	}
	if isFullFetch(req) {
		unused = c.evict(unused, s)
		s = newSession(req)
		if req.Version >= fetchSessions && req.SessionEpoch == openingEpoch {
			unused = c.evict(unused, c.followers[s.follower])
			c.admit(s, owner, slots)
		}
		return s, nil
	}
	switch {
	case s == nil:
		return nil, kerr.FetchSessionIDNotFound
	case s.busy || s.nextEpoch != req.SessionEpoch:
		return nil, kerr.InvalidFetchSessionEpoch
	case s.byID != (req.Version >= fetchTopicIDs):
		return nil, kerr.FetchSessionTopicIDError
	}
	s.busy, s.nextEpoch = true, successor(s.nextEpoch)
	return s, nil
}

func isFullFetch(req *kmsg.FetchRequest) bool {
	return req.Version < fetchSessions || req.SessionEpoch == openingEpoch || req.SessionEpoch == closingEpoch
}

// successor returns the next session id or epoch, which wrap to 1.
func successor(n int32) int32 { return n%math.MaxInt32 + 1 }

func (c *sessionCache) admit(s *session, owner string, slots int) {
	if s.follower < 0 && len(c.sessions)-len(c.followers) >= slots {
		return
	}
	for c.lastID = successor(c.lastID); c.sessions[c.lastID] != nil; {
		c.lastID = successor(c.lastID)
	}
	s.lease = lease{id: c.lastID, nextEpoch: 1, owner: owner, busy: true}
	c.sessions[s.id] = s
	if s.follower >= 0 {
		c.followers[s.follower] = s
	}
}

// release ends a request, and returns the session's id, or 0 if it is over.
func (c *sessionCache) release(s *session) int32 {
	c.mu.Lock()
	kept := c.sessions[s.id] == s
	if kept && s.follower < 0 {
		c.size += len(s.entries) - s.size
		s.size = len(s.entries)
		if c.size > maxCachedPartitions || s.size == 0 {
			c.evict(nil, s)
			kept = false
		}
	}
	s.busy, s.lastUsed = false, time.Now()
	c.mu.Unlock()
	if !kept {
		s.unwatchAll()
		return 0
	}
	return s.id
}

// evict forgets s, if it is not nil, and adds it to unused unless a request is
// using it. Those are unwatched once the lock is released.
func (c *sessionCache) evict(unused []*session, s *session) []*session {
	if s == nil {
		return unused
	}
	delete(c.sessions, s.id)
	delete(c.followers, s.follower)
	c.size -= s.size
	if s.busy {
		s.nudge()
		return unused
	}
	return append(unused, s)
}

func unwatch(sessions []*session) {
	for _, s := range sessions {
		s.unwatchAll()
	}
}

func (c *sessionCache) dropIdle() {
	var unused []*session
	c.mu.Lock()
	for _, s := range c.sessions {
		if !s.busy && time.Since(s.lastUsed) > sessionIdleTimeout {
			unused = c.evict(unused, s)
		}
	}
	c.mu.Unlock()
	unwatch(unused)
}

// nudge ends the wait of a follower's fetch.
func (c *sessionCache) nudge(follower int32) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if s := c.followers[follower]; s != nil {
		s.nudge()
	}
}

func (c *sessionCache) count() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return len(c.sessions)
}
