package wire

import (
	"cmp"
	"context"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"
)

const (
	// maxElements bounds the array entries and tagged fields of one request.
	maxElements = 500_000
	// Requests with more than smallRequestElements share maxElementsInFlight.
	smallRequestElements = 4096
	maxElementsInFlight  = 2 * maxElements
	// maxPending bounds the unanswered Produce requests of one connection.
	maxPending = 64

	// Limits on a connection that has yet to log in.
	maxLoginFrameBytes = 16 << 10
	maxLoginElements   = 16
	maxLoggingIn       = 1024
	loginTimeout       = 10 * time.Second
	failedLoginDelay   = 100 * time.Millisecond

	// closeGrace is how long a closing connection may take to answer the
	// requests that it has started.
	closeGrace = time.Second
)

// Limits are the bounds that an operator may change. Zero means the default.
type Limits struct {
	FrameBytes       int           // socket.request.max.bytes
	BytesInFlight    int64         // queued.max.request.bytes
	Connections      int           // max.connections
	ConnectionsPerIP int           // max.connections.per.ip
	Idle             time.Duration // connections.max.idle.ms
}

func (l Limits) withDefaults() Limits {
	l.FrameBytes = cmp.Or(l.FrameBytes, 100<<20)
	l.BytesInFlight = max(cmp.Or(l.BytesInFlight, 128<<20), int64(l.FrameBytes))
	l.Connections = cmp.Or(l.Connections, 10_000)
	l.ConnectionsPerIP = cmp.Or(l.ConnectionsPerIP, l.Connections)
	l.Idle = cmp.Or(l.Idle, 10*time.Minute)
	return l
}

// transferTimeout is how long a client may take to send or receive a frame.
func transferTimeout(size int) time.Duration {
	return 30*time.Second + time.Duration(size>>20)*time.Second
}

// budget is an amount that connections share, first come first served.
type budget struct {
	free *semaphore.Weighted
	used atomic.Int64
}

func newBudget(total int64) *budget { return &budget{free: semaphore.NewWeighted(total)} }

func (b *budget) acquire(ctx context.Context, amount int) error {
	if err := b.free.Acquire(ctx, int64(amount)); err != nil {
		return err
	}
	b.used.Add(int64(amount))
	return nil
}

func (b *budget) release(amount int) {
	b.used.Add(-int64(amount))
	b.free.Release(int64(amount))
}
