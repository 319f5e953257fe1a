package journal

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/winnow/winnow/internal/batch"
	"github.com/winnow/winnow/internal/errcode"
	"github.com/winnow/winnow/internal/replica"
)

// batchBytes is the size beyond which a step's records continue in another batch.
const batchBytes = 512 << 10

const (
	// maxReloadPauses caps the wait before a reload at about that many seconds.
	maxReloadPauses = 10
	// forgiveAfter is how long a shard must last for its failure to count as a first one.
	forgiveAfter = time.Minute
)

// shard is one machine and its partition, for one term.
//
// Invariant: the machine's state is what replaying the log up to written gives,
// plus whatever it never stores. If an append fails that no longer holds, so the
// shard ends and a new one loads the log again.
type shard[M Machine] struct {
	journal   *Journal[M]
	partition *replica.Partition
	epoch     batch.Epoch
	failures  int // of the shards before this one, in a row
	// obstacle is why the shard before this one could not be loaded, or nil.
	obstacle error
	opened   time.Time

	ctx    context.Context
	cancel context.CancelFunc
	loaded chan struct{}
	wake   chan struct{} // there are effects to run, or an earlier timer

	// resumed is set in the first step, so whoever sees it unset comes before Resume.
	resumed atomic.Bool

	mu        sync.Mutex
	machine   M
	written   batch.Offset
	committed batch.Offset
	held      []heldEffects // by offset
	alarm     time.Time     // when run will next fire timers; zero for never
}

type heldEffects struct {
	until   batch.Offset
	effects []func()
}

// open starts a shard. The caller holds j.mu.
func (j *Journal[M]) open(p *replica.Partition, epoch batch.Epoch, failures int, obstacle error) {
	if j.ctx.Err() != nil {
		return
	}
	sh := &shard[M]{
		journal: j, partition: p, epoch: epoch, failures: failures, obstacle: obstacle, opened: time.Now(),
		loaded: make(chan struct{}), wake: make(chan struct{}, 1),
	}
	sh.ctx, sh.cancel = context.WithCancel(j.ctx)
	j.shards[p.Name().Partition] = sh
	j.wg.Go(sh.run)
}

// fail ends the shard, and has it loaded again unless its leadership is over.
func (sh *shard[M]) fail(err error) {
	j := sh.journal
	j.mu.Lock()
	defer j.mu.Unlock()
	if sh.ctx.Err() != nil {
		return
	}
	sh.cancel()
	if epoch, leading := sh.partition.Leadership(); leading && epoch == sh.epoch {
		j.opts.Logger.Error("a coordinator failed and will load its partition again", "partition", sh.partition.Name(), "error", err)
		failures := sh.failures + 1
		if time.Since(sh.opened) > forgiveAfter {
			failures = 1
		}
		if sh.resumed.Load() {
			err = nil
		}
		j.open(sh.partition, sh.epoch, failures, err)
	}
}

func (sh *shard[M]) run() {
	// Loading is costly, and what made it fail is seldom over at once.
	for range min(sh.failures, maxReloadPauses) {
		if !Pause(sh.ctx, sh.failures) {
			return
		}
	}
	if err := sh.load(); err != nil {
		sh.fail(err)
		return
	}
	timer := time.NewTimer(0)
	defer timer.Stop()
	for {
		select {
		case <-sh.ctx.Done():
			return
		case <-sh.wake:
		case <-timer.C:
			sh.apply(func(m M, s *Step) { m.Timers().Fire(s) })
		}
		if err := sh.release(); err != nil {
			sh.fail(err)
			return
		}
		sh.setAlarm(timer)
	}
}

// load replays the whole log. Whatever lies above the high watermark will be
// committed under this leader too, and no answer leaves before it is.
func (sh *shard[M]) load() error {
	j := sh.journal
	m := j.opts.New(Term{Context: sh.ctx, Epoch: sh.epoch, Go: sh.background})
	var reader batch.Reader
	defer reader.Close()
	end, err := sh.partition.Scan(sh.ctx, 0, replica.ReadLogEnd, func(b batch.Batch) error {
		if b.Control() {
			endTransaction(m, b)
			return nil
		}
		return sh.replay(m, b, &reader)
	})
	if err != nil {
		return err
	}
	// State that is loaded across a gap may lack a transaction or an erasure's order.
	if err := sh.partition.CheckIntact(sh.partition.Offsets().Start, end); err != nil {
		return err
	}

	sh.machine, sh.written = m, end
	sh.apply(func(m M, s *Step) {
		sh.resumed.Store(true)
		m.Resume(s)
	})
	close(sh.loaded)
	return nil
}

func (sh *shard[M]) replay(m M, b batch.Batch, reader *batch.Reader) error {
	var transaction *Producer
	if b.Transactional() {
		transaction = &Producer{ID: b.ProducerID(), Epoch: b.ProducerEpoch()}
	}
	for reader.Reset(b); reader.Next(); {
		r := &reader.Record
		err := m.Replay(Entry{Record{slices.Clone(r.Key), slices.Clone(r.Value)}, r.TimestampMs, transaction})
		if errors.Is(err, ErrNewerFormat) {
			return fmt.Errorf("offset %d: %w", r.Offset, err)
		}
		if err != nil {
			sh.journal.opts.Logger.Error("a coordinator skipped a record that it cannot read",
				"partition", sh.partition.Name(), "offset", r.Offset, "error", err)
		}
	}
	return reader.Err()
}

func endTransaction(m Machine, control batch.Batch) {
	marker, ok := control.Marker()
	if m, transactional := m.(Transactional); ok && transactional {
		m.EndTransaction(control.ProducerID(), marker.Commit)
	}
}

func (sh *shard[M]) background(work func()) {
	j := sh.journal
	j.mu.Lock()
	defer j.mu.Unlock()
	if sh.ctx.Err() == nil {
		j.wg.Go(work)
	}
}

func (sh *shard[M]) awaitLoaded(ctx context.Context) error {
	if sh.obstacle != nil && !sh.resumed.Load() {
		return errcode.New(kerr.CoordinatorNotAvailable, "%s cannot be loaded: %w", sh.partition.Name(), sh.obstacle)
	}
	return sh.await(ctx, sh.loaded, loadPatience, kerr.CoordinatorLoadInProgress, "is still loading")
}

func (sh *shard[M]) await(ctx context.Context, done <-chan struct{}, patience time.Duration, code *kerr.Error, delay string) error {
	select {
	case <-done:
		return nil
	default:
	}
	timer := time.NewTimer(patience)
	defer timer.Stop()
	select {
	case <-done:
		return nil
	case <-timer.C:
		return errcode.New(code, "%s %s", sh.partition.Name(), delay)
	case <-sh.ctx.Done():
	case <-ctx.Done(): // the client is gone, or the broker is stopping
	}
	return sh.errGone()
}

func (sh *shard[M]) errGone() error {
	return errcode.New(kerr.NotCoordinator, "this broker no longer coordinates %s", sh.partition.Name())
}

func (sh *shard[M]) do(ctx context.Context, event func(M, *Step) error) error {
	var outcome error
	committed := make(chan struct{})
	if !sh.apply(func(m M, s *Step) {
		outcome = event(m, s)
		s.Then(func() { close(committed) })
	}) {
		return sh.errGone()
	}
	if err := sh.await(ctx, committed, commitPatience, kerr.CoordinatorNotAvailable, "has too few replicas in sync to commit"); err != nil {
		return err
	}
	return outcome
}

// apply runs one step, and reports whether the shard is still running after it.
func (sh *shard[M]) apply(event func(M, *Step)) bool {
	ready, ok := sh.step(event)
	for _, effect := range ready {
		effect()
	}
	return ok
}

// step returns the effects that need not wait for a commit.
func (sh *shard[M]) step(event func(M, *Step)) (ready []func(), ok bool) {
	sh.mu.Lock()
	defer sh.mu.Unlock()
	if sh.ctx.Err() != nil {
		return nil, false
	}
	// Unless the step ends well, a panic included, the machine cannot be trusted.
	err := errors.New("an event did not finish")
	defer func() {
		if err != nil {
			sh.fail(err)
		}
	}()
	s := &Step{Now: time.Now(), NowMs: sh.journal.opts.Clock.NowMs()}
	event(sh.machine, s)
	if err = sh.write(s); err != nil {
		return nil, false
	}

	if at, ok := sh.machine.Timers().Next(); ok && (sh.alarm.IsZero() || at.Before(sh.alarm)) {
		sh.signal()
	}
	if sh.committed >= sh.written || len(s.Effects) == 0 {
		return s.Effects, true
	}
	sh.held = append(sh.held, heldEffects{sh.written, s.Effects})
	sh.signal()
	return nil, true
}

func (sh *shard[M]) signal() {
	select {
	case sh.wake <- struct{}{}:
	default:
	}
}

func (sh *shard[M]) write(s *Step) error {
	var builder batch.Builder
	if t := s.Transaction; t != nil {
		builder.Producer = &batch.Producer{ID: t.ID, Epoch: t.Epoch, BaseSequence: -1, Transactional: true}
	}
	for i, r := range s.Records {
		builder.Add(s.NowMs, r.Key, r.Value)
		if builder.Size() < batchBytes && i < len(s.Records)-1 {
			continue
		}
		if err := sh.append(replica.Write{Batch: builder.Build(), Origin: replica.FromCoordinator}); err != nil {
			return err
		}
	}
	return nil
}

// append does not ask for all replicas, which would be refused while too few
// are in sync, after the machine has changed. The wait for the commit makes up for it.
func (sh *shard[M]) append(w replica.Write) error {
	w.Acks, w.Epoch = 1, &sh.epoch
	appended, err := sh.partition.Append(sh.ctx, w)
	if err == nil {
		sh.written = max(sh.written, appended.End)
	}
	return err
}

// release waits for the commit of the effects held so far, and runs them.
func (sh *shard[M]) release() error {
	sh.mu.Lock()
	held := sh.held
	sh.held = nil
	sh.mu.Unlock()
	for _, h := range held {
		if err := sh.partition.WaitCommitted(sh.ctx, h.until, sh.epoch); err != nil {
			return err
		}
		sh.mu.Lock()
		sh.committed = h.until
		sh.mu.Unlock()
		for _, effect := range h.effects {
			effect()
		}
	}
	return nil
}

func (sh *shard[M]) setAlarm(timer *time.Timer) {
	sh.mu.Lock()
	defer sh.mu.Unlock()
	var set bool
	if sh.alarm, set = sh.machine.Timers().Next(); set {
		timer.Reset(time.Until(sh.alarm))
	} else {
		timer.Stop()
	}
}

// Pause waits before a retry, longer the more attempts have failed, from 10 ms
// up to a second. It reports whether ctx is still alive.
func Pause(ctx context.Context, failures int) bool {
	timer := time.NewTimer(min(5*time.Millisecond<<min(max(failures, 1), 8), time.Second))
	defer timer.Stop()
	select {
	case <-timer.C:
		return true
	case <-ctx.Done():
		return false
	}
}
