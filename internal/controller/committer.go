package controller

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/winnow/winnow/internal/errcode"
	"github.com/winnow/winnow/internal/meta"
)

const (
	// changeTimeout bounds how long a caller waits for the store.
	changeTimeout = 10 * time.Second
	// attemptTimeout is when a transaction is first sent again. etcd drops what
	// was in flight when its leader died, and says so only after many seconds.
	attemptTimeout = 750 * time.Millisecond
	retryPause     = 50 * time.Millisecond

	// commitsNamespace holds a mark of each node's last transaction.
	commitsNamespace = "commits"
	// spareKeys is room for what a change writes after it finds its draft full.
	spareKeys = 8
	// fairShare is how many commits in a row a busy broker makes before it lets
	// others have a turn.
	fairShare = 4
)

// change edits a draft, or refuses.
type change = func(*meta.Draft) error

// request is a change and its caller.
type request struct {
	change change
	result chan error
	// verdict is what change returned in the current draft.
	verdict error

	// mu keeps change from running once its caller has left.
	mu        sync.Mutex
	abandoned bool
}

// committer turns changes into transactions, one at a time. Changes that arrive
// during a commit share the next one.
type committer struct {
	store       meta.Store
	watcher     *meta.Watcher
	singleNode  bool
	node        string
	incarnation string

	wake    chan struct{}
	stopped chan struct{}
	mu      sync.Mutex
	queue   []*request

	marks int
	// inDoubt is set while a transaction that was given up on might still land.
	inDoubt bool
	// storeError is what the store last answered, unless that was success or silence.
	storeError atomic.Pointer[error]

	commits, conflicts atomic.Int64
}

func newCommitter(opts Options, watcher *meta.Watcher, incarnation string) *committer {
	return &committer{
		store:       opts.Store,
		watcher:     watcher,
		singleNode:  opts.SingleNode,
		node:        strconv.Itoa(int(opts.NodeID)),
		incarnation: incarnation,
		wake:        make(chan struct{}, 1),
		stopped:     make(chan struct{}),
	}
}

// submit commits each change on its own merits, in order, and returns an error
// for each.
func (c *committer) submit(ctx context.Context, changes ...change) []error {
	requests := make([]*request, len(changes))
	for i, change := range changes {
		requests[i] = &request{change: change, result: make(chan error, 1)}
	}
	c.mu.Lock()
	c.queue = append(c.queue, requests...)
	c.mu.Unlock()
	select {
	case c.wake <- struct{}{}:
	default:
	}

	ctx, cancel := context.WithTimeout(ctx, changeTimeout)
	defer cancel()
	errs := make([]error, len(changes))
	for i, r := range requests {
		select {
		case errs[i] = <-r.result:
		case <-ctx.Done():
			errs[i] = r.abandon(c.likelyCause(ctx))
		case <-c.stopped:
			errs[i] = r.abandon(meta.ErrClosed)
		}
	}
	return errs
}

// likelyCause says why a change has had no answer.
func (c *committer) likelyCause(ctx context.Context) error {
	if errors.Is(ctx.Err(), context.Canceled) {
		return ctx.Err()
	}
	if err := c.storeError.Load(); err != nil {
		return *err
	}
	return errors.New("a majority of its members may be out of reach")
}

func (c *committer) noteAnswer(err error, timedOut bool) {
	if err == nil || timedOut || errors.Is(err, meta.ErrConflict) {
		c.storeError.Store(nil)
	} else {
		c.storeError.Store(&err)
	}
}

func (r *request) abandon(cause error) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.abandoned = true
	select {
	case err := <-r.result:
		return err
	default:
		return unconfirmed(cause)
	}
}

func unconfirmed(cause error) error {
	return errcode.New(kerr.RequestTimedOut, "the metadata store did not confirm the change: %w", cause)
}

func (r *request) isAbandoned() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.abandoned
}

// apply reports whether the draft is still sound: not after a change that
// edited it and then refused.
func (r *request) apply(d *meta.Draft) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.abandoned {
		return true
	}
	edits := d.Edits()
	r.verdict = r.change(d)
	return r.verdict == nil || d.Edits() == edits
}

func (c *committer) run(ctx context.Context) {
	defer close(c.stopped)
	var pending []*request
	for streak := 1; ctx.Err() == nil; streak++ {
		c.mu.Lock()
		pending, c.queue = append(pending, c.queue...), nil
		c.mu.Unlock()
		if pending = slices.DeleteFunc(pending, (*request).isAbandoned); len(pending) == 0 {
			select {
			case <-c.wake:
			case <-ctx.Done():
			}
			pending, streak = nil, 0
			continue
		}
		started, conflicts := time.Now(), c.conflicts.Load()
		pending = pending[c.commitSome(ctx, pending):]
		if c.conflicts.Load() != conflicts {
			streak = 0
		} else if streak%fairShare == 0 && !c.singleNode {
			// The broker nearest to etcd's leader would win every race.
			pause(ctx, min(time.Since(started), retryPause))
		}
	}
}

// commitSome answers as many of the first requests as fit one transaction, and
// returns their number: zero if it lost a race.
func (c *committer) commitSome(ctx context.Context, pending []*request) int {
	draft, txn, taken, err := c.plan(pending)
	if err == nil {
		err = c.commit(ctx, draft, txn, pending[:taken])
	}
	if errors.Is(err, meta.ErrConflict) {
		c.conflicts.Add(1)
		return 0
	}
	for _, r := range pending[:taken] {
		// A refusal stands only once its image has proved to be the latest.
		if err != nil {
			r.verdict = err
		}
		r.result <- r.verdict
	}
	return taken
}

// plan applies the first requests to a draft, as many as the store takes at once.
func (c *committer) plan(pending []*request) (*meta.Draft, meta.Txn, int, error) {
	base, limits := c.watcher.Image(), c.store.Limits()
	for maxKeys := limits.Keys - spareKeys; ; maxKeys /= 2 {
		draft, taken := fill(base, maxKeys, pending)
		if draft.Edits() > 0 || c.inDoubt {
			c.marks++
			draft.PutRecord(commitsNamespace, c.node, []byte(c.mark()))
			if c.commits.Load() == 0 {
				draft.BeginTimeline(c.incarnation)
			}
		}
		txn, err := draft.Txn()
		if err != nil || limits.Allow(txn) {
			return draft, txn, taken, err
		}
		if maxKeys == 1 {
			return nil, txn, taken, errcode.New(kerr.PolicyViolation,
				"the change is too large: the metadata store takes %d keys and %d KiB at once", limits.Keys, limits.Bytes>>10)
		}
	}
}

func fill(base *meta.Image, maxKeys int, pending []*request) (draft *meta.Draft, taken int) {
	draft = meta.NewDraft(base, maxKeys)
	spoilers := map[int]bool{}
	for taken < len(pending) && !draft.Full() {
		if spoilers[taken] || pending[taken].apply(draft) {
			taken++
			continue
		}
		spoilers[taken] = true
		draft, taken = meta.NewDraft(base, maxKeys), 0
	}
	return draft, taken
}

func (c *committer) mark() string { return c.incarnation + "/" + strconv.Itoa(c.marks) }

// commit sends txn until its fate is known or nobody waits for it any more.
// Sending it again is safe: its guards hold for at most one copy.
func (c *committer) commit(ctx context.Context, draft *meta.Draft, txn meta.Txn, waiting []*request) error {
	writes := len(txn.Writes) > 0
	for timeout := attemptTimeout; ; timeout += attemptTimeout / 2 {
		attempt, cancel := context.WithTimeout(ctx, timeout)
		_, err := c.store.Commit(attempt, txn)
		c.noteAnswer(err, attempt.Err() != nil || errors.Is(err, context.DeadlineExceeded))
		switch {
		case err == nil && !writes:
		case err == nil || errors.Is(err, meta.ErrConflict):
			err = c.learnFate(attempt, draft, writes)
		case c.singleNode:
			cancel()
			return errcode.New(kerr.KafkaStorageError, "writing the metadata: %w", err)
		}
		cancel()
		if err == nil || errors.Is(err, meta.ErrConflict) {
			return err
		}
		if errors.Is(err, meta.ErrNoSpace) {
			// The store has answered, so nothing is in flight. It stays full for a
			// while, and callers that try again at once must not spin.
			pause(ctx, retryPause)
			return unconfirmed(err)
		}
		c.inDoubt = c.inDoubt || writes
		wanted := slices.ContainsFunc(waiting, func(r *request) bool { return !r.isAbandoned() })
		if !wanted || errors.Is(err, meta.ErrLeaseEnded) || !pause(ctx, retryPause) {
			return unconfirmed(err)
		}
	}
}

// learnFate waits for the image that settles a draft, and reads from it
// whether the draft is what was committed.
func (c *committer) learnFate(ctx context.Context, draft *meta.Draft, writes bool) error {
	image, err := c.watcher.Await(ctx, draft.OutdatedBy)
	if err != nil {
		return err
	}
	if mark, _ := image.Record(commitsNamespace, c.node); !writes || string(mark) != c.mark() {
		return meta.ErrConflict
	}
	c.inDoubt = false
	c.commits.Add(1)
	return nil
}

// pause reports whether ctx outlived it.
func pause(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return ctx.Err() == nil
	case <-ctx.Done():
		return false
	}
}

// insist repeats a change that is safe to repeat for as long as the store is
// out of reach.
func (c *Controller) insist(ctx context.Context, change change) error {
	for wait := meta.NewWait(c.log, "waiting for the metadata store"); ; {
		err := c.Update(ctx, change)
		if !errors.Is(err, kerr.RequestTimedOut) || errors.Is(err, meta.ErrClosed) || !pause(ctx, retryPause) {
			return err
		}
		wait.Failed(err)
	}
}
