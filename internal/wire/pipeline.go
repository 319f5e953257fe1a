package wire

import (
	"context"
	"sync"
	"sync/atomic"
	"time"
)

// answer is a reply on its way out.
type answer struct {
	Reply
	key           int16
	correlationID int32
	received      time.Time
}

func (a answer) ready() bool { return a.Pending == nil || a.Pending.Ready() }

// pipeline writes a connection's replies in order. The connection's goroutine
// writes them itself while it can. Once a reply has to wait, it and all that
// follow go to a second goroutine, and the first goes on reading.
//
// The output belongs to the second goroutine while queued is above zero, and
// to the first otherwise.
type pipeline struct {
	out     output
	stats   *counters
	ctx     context.Context // ends when the connection is aborted
	abort   func()
	onPanic func(cause any)

	queue   chan answer // nil until a reply has had to wait
	queued  atomic.Int32
	unsent  sync.WaitGroup
	stopped chan struct{}
}

func (p *pipeline) send(a answer) {
	if p.queued.Load() == 0 && a.ready() {
		p.write(a)
		return
	}
	if p.queue == nil {
		p.queue, p.stopped = make(chan answer, maxPending), make(chan struct{})
		go p.run()
	}
	p.queued.Add(1)
	p.unsent.Add(1)
	p.queue <- a
}

func (p *pipeline) run() {
	defer close(p.stopped)
	for a := range p.queue {
		p.writeQueued(a)
		p.queued.Add(-1)
		p.unsent.Done()
	}
}

func (p *pipeline) writeQueued(a answer) {
	defer func() {
		if cause := recover(); cause != nil {
			p.onPanic(cause)
		}
	}()
	if !a.ready() {
		p.flushOutput()
	}
	p.write(a)
	if len(p.queue) == 0 {
		p.flushOutput()
	}
}

func (p *pipeline) write(a answer) {
	if a.Pending != nil {
		a.Pending.Wait(p.ctx)
	}
	p.stats.observe(a.key, time.Since(a.received))
	p.out.writeReply(a.correlationID, a.Reply)
	p.abortIfBroken()
}

func (p *pipeline) flushOutput() {
	p.out.flush()
	p.abortIfBroken()
}

func (p *pipeline) abortIfBroken() {
	if p.out.err != nil {
		p.abort()
	}
}

// flush makes sure that finished replies are not held back while the
// connection's goroutine waits for something else.
func (p *pipeline) flush() {
	if p.queued.Load() == 0 {
		p.flushOutput()
	}
}

// drain returns once every reply has been written.
func (p *pipeline) drain() {
	p.unsent.Wait()
	p.flushOutput()
}

func (p *pipeline) close() {
	p.drain()
	if p.queue != nil {
		close(p.queue)
		<-p.stopped
	}
}
