// Package budget bounds the memory that a broker's requests hold, over Kafka's
// protocol and HTTP together.
package budget

import (
	"context"
	"sync/atomic"

	"golang.org/x/sync/semaphore"

	"github.com/winnow/winnow/internal/config"
)

// Memory is shared first come, first served. A request acquires all that it
// needs at once, so that none waits while it holds some.
type Memory struct {
	all *semaphore.Weighted
	// bulk is the part of all that bulk requests may hold together.
	bulk      *semaphore.Weighted
	bulkBytes int64
	// peers lies beside all.
	peers *semaphore.Weighted
	used  atomic.Int64
}

// New returns the budget that the settings describe.
func New(settings config.Layers) *Memory {
	largest, total := int64(config.MaxRequestBytes.In(settings)), config.MaxQueuedRequestBytes.In(settings)
	if total <= 0 {
		total = config.MaxQueuedRequestBytes.In(config.Layers{})
	}
	total = max(total, largest)
	bulk := max(total/4*3, largest)
	return &Memory{all: semaphore.NewWeighted(total), bulk: semaphore.NewWeighted(bulk), bulkBytes: bulk, peers: semaphore.NewWeighted(total)}
}

// Used returns the bytes that are held.
func (m *Memory) Used() int64 { return m.used.Load() }

// Acquire waits for room for an ordinary request, which is no larger than
// socket.request.max.bytes.
func (m *Memory) Acquire(ctx context.Context, bytes int64) (Lease, error) {
	return m.acquire(ctx, m.all, bytes)
}

// AcquireForPeer is Acquire for a call from another broker, which has a budget of
// its own: the request that it serves holds memory there until it is answered, and
// two such requests would otherwise wait for each other.
func (m *Memory) AcquireForPeer(ctx context.Context, bytes int64) (Lease, error) {
	return m.acquire(ctx, m.peers, bytes)
}

func (m *Memory) acquire(ctx context.Context, pool *semaphore.Weighted, bytes int64) (Lease, error) {
	if err := pool.Acquire(ctx, bytes); err != nil {
		return Lease{}, err
	}
	m.used.Add(bytes)
	return Lease{memory: m, pool: pool, bytes: bytes}, nil
}

// AcquireBulk is Acquire for a request that is huge or may take long. Those get
// only a part of the budget, so that they cannot keep ordinary ones waiting. One
// that asks for more than that part gets all of it.
func (m *Memory) AcquireBulk(ctx context.Context, bytes int64) (Lease, error) {
	bytes = min(bytes, m.bulkBytes)
	if err := m.bulk.Acquire(ctx, bytes); err != nil {
		return Lease{}, err
	}
	lease, err := m.Acquire(ctx, bytes)
	if err != nil {
		m.bulk.Release(bytes)
		return Lease{}, err
	}
	lease.bulk = true
	return lease, nil
}

// Lease is memory that one request holds. The zero value holds none.
type Lease struct {
	memory *Memory
	pool   *semaphore.Weighted
	bytes  int64
	bulk   bool
}

// Shrink gives back what the lease holds beyond bytes.
func (l *Lease) Shrink(bytes int64) {
	surplus := l.bytes - bytes
	if surplus <= 0 {
		return
	}
	l.bytes = bytes
	l.memory.used.Add(-surplus)
	l.pool.Release(surplus)
	if l.bulk {
		l.memory.bulk.Release(surplus)
	}
}

// Release gives everything back.
func (l *Lease) Release() { l.Shrink(0) }
