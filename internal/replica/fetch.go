package replica

import (
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/winnow/winnow/internal/meta"
)

// The first Fetch versions with each feature.
const (
	fetchSessions     = 7
	fetchTopicIDs     = 13
	fetchReplicaState = 15
	fetchLeaderHints  = 16
)

const (
	maxFetchWait = 5 * time.Minute
	// landmarkDelay is how long news of the high watermark waits for records to
	// travel with. Sending it at once would double a follower's round trips.
	landmarkDelay = 25 * time.Millisecond
)

// FetchOptions says who is fetching.
type FetchOptions struct {
	// Allow, if set, is asked once a request about each topic that is read. Its
	// error is the answer for that topic.
	Allow func(topic string) error
	// Owner is the principal. A session serves only the one who opened it.
	Owner string
}

// IsFollowerFetch reports whether req claims to come from a broker. The caller
// of Fetch must check that claim.
func IsFollowerFetch(req *kmsg.FetchRequest) bool { return replicaID(req) >= 0 }

func replicaID(req *kmsg.FetchRequest) int32 {
	if req.Version >= fetchReplicaState {
		return req.ReplicaState.ID
	}
	return req.ReplicaID
}

// fetch is one Fetch request being served.
type fetch struct {
	m       *Manager
	req     *kmsg.FetchRequest
	session *session
	allow   func(topic string) error
	allowed map[string]error
	// entries are those that may have news, in the order that they get room.
	entries []*fetchEntry
	// bytes is how much has been read, of at most maxBytes.
	bytes, maxBytes int
}

// Fetch serves a consumer or a follower. It waits as the request allows for
// enough to arrive, or until ctx ends.
func (m *Manager) Fetch(ctx context.Context, req *kmsg.FetchRequest, opts FetchOptions) *Fetched {
	limits := m.limits.Load()
	s, refusal := m.sessions.acquire(req, opts.Owner, limits.sessionSlots)
	if refusal != nil {
		resp := req.ResponseKind().(*kmsg.FetchResponse)
		resp.ErrorCode = refusal.Code
		return &Fetched{Response: resp}
	}
	s.update(req)
	f := fetch{m: m, req: req, session: s, allow: opts.Allow, maxBytes: min(int(req.MaxBytes), limits.responseBytes)}
	f.poll(ctx)
	fetched := f.respond()
	fetched.Response.SessionID = m.sessions.release(s)
	return fetched
}

// poll reads until the answer is worth sending.
func (f *fetch) poll(ctx context.Context) {
	deadline := time.Now().Add(min(duration(int64(f.req.MaxWaitMillis)), maxFetchWait))
	var timer *time.Timer
	for last := len(f.session.entries) == 0 && f.session.follower < 0; ; {
		var nudged bool
		f.entries, nudged = f.session.drain(f.entries)
		patience := min(f.readAll(), time.Until(deadline))
		if last || nudged || patience <= 0 || f.bytes >= int(f.req.MinBytes) {
			return
		}
		deadline = time.Now().Add(patience)
		f.releaseRecords()
		if timer == nil {
			timer = time.NewTimer(patience)
			defer timer.Stop()
		} else {
			timer.Reset(patience)
		}
		select {
		case <-f.session.wake:
		case <-timer.C:
			last = true
		case <-ctx.Done():
			last = true
		}
	}
}

// readAll brings every entry's result up to date, and returns how long the most
// pressing of them can wait.
func (f *fetch) readAll() time.Duration {
	patience := maxFetchWait
	for _, e := range f.entries {
		if !e.result.current {
			e.result = f.read(e)
			e.result.current = true
			f.bytes += e.result.size()
		}
		patience = min(patience, e.result.patience)
	}
	return patience
}

// releaseRecords lets go of what was read, so that a long wait never keeps a
// segment on the disk.
func (f *fetch) releaseRecords() {
	for _, e := range f.entries {
		if e.result.records != nil {
			closeRecords(e.result.records)
			e.result = readResult{}
		}
	}
	f.bytes = 0
}

func (f *fetch) read(e *fetchEntry) readResult {
	p, err := f.resolve(e)
	if err != nil {
		return failedRead(err)
	}
	room := room{maxBytes: max(min(e.maxBytes, f.maxBytes-f.bytes), 0), atLeastOne: f.bytes == 0}
	if f.session.follower >= 0 {
		return p.readForFollower(f.session.follower, f.req.ReplicaState.Epoch, e.at, e.told, room)
	}
	iso := ReadUncommitted
	if f.req.IsolationLevel == int8(ReadCommitted) {
		iso = ReadCommitted
	}
	return p.readForConsumer(e.at, iso, room)
}

// resolve returns the entry's partition, which it watches from then on.
func (f *fetch) resolve(e *fetchEntry) (*Partition, error) {
	if p := e.watched; p != nil && !p.removed.Load() {
		return p, f.check(p.topic.name)
	}
	e.watch(nil)
	tp := meta.TopicPartition{Topic: e.key.name, Partition: e.key.index}
	if f.session.byID {
		t := f.m.topicByID(e.key.id)
		if t == nil {
			return nil, kerr.UnknownTopicID
		}
		tp.Topic = t.Name
	}
	if err := f.check(tp.Topic); err != nil {
		return nil, err
	}
	p, err := f.m.Local(tp)
	if err != nil {
		return nil, err
	}
	if f.session.byID && p.topic.id != e.key.id {
		return nil, kerr.InconsistentTopicID
	}
	e.watch(p)
	return p, nil
}

func (m *Manager) topicByID(id meta.TopicID) *meta.Topic {
	if image := m.image.Load(); image != nil {
		return image.TopicByID(id)
	}
	return nil
}

func (f *fetch) check(topic string) error {
	if f.allow == nil {
		return nil
	}
	err, asked := f.allowed[topic]
	if !asked {
		if f.allowed == nil {
			f.allowed = map[string]error{}
		}
		err = f.allow(topic)
		f.allowed[topic] = err
	}
	return err
}
