package storage

import (
	"context"
	"sync"
	"time"
)

const (
	firstRetryDelay = 200 * time.Millisecond
	lastRetryDelay  = 10 * time.Second
)

// background owns a store's short-lived goroutines.
type background struct {
	ctx    context.Context
	cancel context.CancelFunc

	mu      sync.Mutex
	running sync.WaitGroup
}

func newBackground() *background {
	b := &background{}
	b.ctx, b.cancel = context.WithCancel(context.Background())
	return b
}

// spawn does nothing once the store is closing, which finishes all work itself.
func (b *background) spawn(work func()) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.ctx.Err() == nil {
		b.running.Go(work)
	}
}

// sleep returns an error if the store closes first.
func (b *background) sleep(d time.Duration) error {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
	case <-b.ctx.Done():
	}
	return b.ctx.Err()
}

// insist calls attempt until it succeeds or the store closes.
func (b *background) insist(attempt func() error, onFailure func(error)) {
	for delay := firstRetryDelay; ; delay = min(2*delay, lastRetryDelay) {
		err := attempt()
		if err == nil {
			return
		}
		if onFailure(err); b.sleep(delay) != nil {
			return
		}
	}
}

func (b *background) stop() {
	b.mu.Lock()
	b.cancel()
	b.mu.Unlock()
	b.running.Wait()
}

// chores are steps that must all happen, in order. Each can be repeated.
type chores []func() error

func (c *chores) add(steps ...func() error) { *c = append(*c, steps...) }

// run stops at the first failure, and a later run goes on from there.
func (c *chores) run() error {
	for len(*c) > 0 {
		if err := (*c)[0](); err != nil {
			return err
		}
		*c = (*c)[1:]
	}
	*c = nil
	return nil
}
