package meta

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

const refollowPause = 100 * time.Millisecond

// ErrClosed is what waiting on a closed Watcher returns.
var ErrClosed = errors.New("the broker is stopping")

// ErrRewound marks a store that has lost what it had committed. A broker must
// stop on it, or it would delete the topics that the store no longer lists.
var ErrRewound = errors.New("the metadata store was emptied or put back to an older copy")

// Watcher follows a store and publishes its images. It is safe for concurrent
// use. While the store is out of reach, the last image stays.
type Watcher struct {
	current cursor

	ctx     context.Context
	stop    context.CancelCauseFunc
	running sync.WaitGroup

	mu sync.Mutex
	// handled holds the last image that each subscriber has finished with.
	handled map[*cursor]struct{}
}

// cursor is an image that moves forward, and can be waited on. It has one writer.
type cursor struct{ at atomic.Pointer[position] }

type position struct {
	image *Image
	// passed is closed when the cursor moves on.
	passed chan struct{}
}

func (c *cursor) moveTo(image *Image) {
	if old := c.at.Swap(&position{image, make(chan struct{})}); old != nil {
		close(old.passed)
	}
}

// Watch returns once the first image is loaded. ctx bounds only that.
func Watch(ctx context.Context, store Store, log *slog.Logger) (*Watcher, error) {
	w := &Watcher{handled: map[*cursor]struct{}{}}
	w.ctx, w.stop = context.WithCancelCause(context.Background())
	w.current.moveTo(nil)
	w.running.Go(func() { w.follow(store, log) })
	if _, err := w.Await(ctx, func(*Image) bool { return true }); err != nil {
		w.Close()
		return nil, fmt.Errorf("loading the metadata: %w", err)
	}
	return w, nil
}

func (w *Watcher) follow(store Store, log *slog.Logger) {
	for wait := NewWait(log, "waiting to load the metadata"); ; {
		image := new(Image)
		err := store.Follow(w.ctx, func(u Update) (err error) {
			if image, err = image.Apply(u); err != nil {
				return err
			}
			if err = checkSuccessor(w.Image(), image); err == nil {
				w.current.moveTo(image)
			}
			return err
		})
		if errors.Is(err, ErrUnreadable) || errors.Is(err, ErrRewound) {
			w.stop(err)
		}
		select {
		case <-w.ctx.Done():
			return
		case <-time.After(refollowPause):
		}
		if w.Image() == nil {
			wait.Failed(err)
		} else {
			log.Debug("loading the metadata again", "cause", err)
		}
	}
}

// checkSuccessor refuses an image that cannot have followed from the last one.
func checkSuccessor(last, next *Image) error {
	switch {
	case last == nil:
		return nil
	case last.ClusterID() != "" && next.ClusterID() != last.ClusterID():
		return fmt.Errorf("%w: it no longer holds cluster %s", ErrRewound, last.ClusterID())
	case next.revision < last.revision:
		return fmt.Errorf("%w: it went back from revision %d to %d", ErrRewound, last.revision, next.revision)
	case last.ClusterID() != "" && next.changes < last.changes:
		return fmt.Errorf("%w: it went back from %d changes to %d", ErrRewound, last.changes, next.changes)
	}
	return nil
}

// Image returns the latest image.
func (w *Watcher) Image() *Image { return w.current.at.Load().image }

// Latest returns the latest image, and a channel that is closed when there is
// a newer one.
func (w *Watcher) Latest() (*Image, <-chan struct{}) {
	at := w.current.at.Load()
	return at.image, at.passed
}

// Await returns the latest image as soon as ok accepts it.
func (w *Watcher) Await(ctx context.Context, ok func(*Image) bool) (*Image, error) {
	return w.await(ctx, &w.current, ok)
}

func (w *Watcher) await(ctx context.Context, c *cursor, ok func(*Image) bool) (*Image, error) {
	for {
		at := c.at.Load()
		if at.image != nil && ok(at.image) {
			return at.image, nil
		}
		select {
		case <-at.passed:
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-w.ctx.Done():
			return nil, w.Err()
		}
	}
}

// Subscribe calls fn on a goroutine of its own: first with a nil prev, then
// after each change. Images that arrive during a call are merged into the
// next. fn must not wait for Settle. stop waits for a call that is running.
func (w *Watcher) Subscribe(fn func(prev, next *Image)) (stop func()) {
	handled := new(cursor)
	handled.moveTo(nil)
	w.mu.Lock()
	w.handled[handled] = struct{}{}
	w.mu.Unlock()

	ctx, cancel := context.WithCancel(w.ctx)
	done := make(chan struct{})
	w.running.Go(func() {
		defer close(done)
		for prev := (*Image)(nil); ctx.Err() == nil; {
			next, err := w.Await(ctx, func(m *Image) bool { return m != prev })
			if err != nil {
				break
			}
			fn(prev, next)
			handled.moveTo(next)
			prev = next
		}
		w.mu.Lock()
		delete(w.handled, handled)
		w.mu.Unlock()
		handled.moveTo(w.Image()) // Releases Settle.
	})
	return func() {
		cancel()
		<-done
	}
}

// Settle waits until every subscriber has handled the latest image.
func (w *Watcher) Settle(ctx context.Context) error {
	target := w.Image().revision
	w.mu.Lock()
	subscribers := slices.Collect(maps.Keys(w.handled))
	w.mu.Unlock()
	for _, handled := range subscribers {
		if _, err := w.await(ctx, handled, func(m *Image) bool { return m.revision >= target }); err != nil {
			return err
		}
	}
	return nil
}

// Done is closed when the watcher stops: on Close, or on metadata that is
// unreadable or rewound.
func (w *Watcher) Done() <-chan struct{} { return w.ctx.Done() }

// Err says why Done is closed.
func (w *Watcher) Err() error { return context.Cause(w.ctx) }

// Close stops following, and waits for the subscribers' running calls.
func (w *Watcher) Close() {
	w.stop(ErrClosed)
	w.running.Wait()
}
