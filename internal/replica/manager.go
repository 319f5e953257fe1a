// Package replica runs this broker's copies of partitions: it takes the roles
// that the metadata assigns, appends and commits as a leader, copies as a
// follower, and answers fetches.
//
// One node is a cluster of one: its partitions are leaders with no followers.
package replica

import (
	"context"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/winnow/winnow/internal/batch"
	"github.com/winnow/winnow/internal/cleaner"
	"github.com/winnow/winnow/internal/clock"
	"github.com/winnow/winnow/internal/config"
	"github.com/winnow/winnow/internal/errcode"
	"github.com/winnow/winnow/internal/meta"
	"github.com/winnow/winnow/internal/peer"
	"github.com/winnow/winnow/internal/storage"
)

// diskConcurrency bounds how many partitions of a data folder are opened or fsynced at once.
// Each of them occupies a thread.
const diskConcurrency = 32

// Controller is how replicas change the metadata.
type Controller interface {
	// Epoch is this broker's current registration.
	Epoch() int64
	// AlterPartitions returns one error for each change. A timeout leaves the
	// outcome unknown; any other error is final.
	AlterPartitions(ctx context.Context, changes ...meta.PartitionChange) []error
	// ReportLoss takes this broker out of a partition's trusted replicas,
	// unless it is the last, and always moves the partition epoch.
	ReportLoss(ctx context.Context, id meta.TopicID, partition int32) error
}

// Cleaner is told of every local partition, leader or follower.
type Cleaner interface {
	Add(meta.TopicPartition, cleaner.Partition) *cleaner.Handle
}

// Options configures a Manager.
type Options struct {
	NodeID     int32
	Store      *storage.Store
	Controller Controller
	Cleaner    Cleaner
	// Peers may be nil where there is no other broker.
	Peers *peer.Pool
	// Settings returns this broker's live settings.
	Settings func() config.Layers
	Logger   *slog.Logger
	Clock    *clock.Clock
	// OwesErasure, if set, reports whether broker has yet to confirm an erase
	// order for a partition. It must be cheap and take no lock.
	OwesErasure func(image *meta.Image, topic meta.TopicID, partition, broker int32) bool
	// ErasedBelow, if set, returns the offset below which follower has erased
	// records that leader still holds. It must be as cheap.
	ErasedBelow func(image *meta.Image, topic meta.TopicID, partition, follower, leader int32) batch.Offset
}

// Manager holds this broker's partitions.
//
// Lock order: applyMu, Partition.writeMu, Partition.mu, Manager.mu, then a
// fetcher's or a session's.
type Manager struct {
	opts Options
	// running ends at Close, which then waits for work.
	running context.Context
	stop    context.CancelFunc
	work    sync.WaitGroup

	image    atomic.Pointer[meta.Image]
	limits   atomic.Pointer[limits]
	sessions sessionCache
	disks    *disks
	events   events

	leaderThrottle, followerThrottle throttle

	// applyMu serialises changes of role, and guards the next three fields.
	applyMu   sync.Mutex
	topics    map[meta.TopicID]*topic
	listeners map[string][]LeadershipFunc
	// unfinished says that a disk error or a stalled disk left part of the image unapplied.
	// It is read without applyMu, which may be held across a wait for a disk.
	unfinished atomic.Bool

	mu         sync.RWMutex
	partitions map[meta.TopicPartition]*Partition
	// logs also holds those that failed to open, or that have no role yet.
	logs     map[meta.TopicPartition]openedLog
	fetchers map[int32]*fetcher
	// retired is the traffic of partitions that are gone.
	retired Traffic
}

// NewManager returns a manager that has no partitions until Apply.
func NewManager(opts Options) *Manager {
	if opts.OwesErasure == nil {
		opts.OwesErasure = func(*meta.Image, meta.TopicID, int32, int32) bool { return false }
	}
	if opts.ErasedBelow == nil {
		opts.ErasedBelow = func(*meta.Image, meta.TopicID, int32, int32, int32) batch.Offset { return 0 }
	}
	m := &Manager{
		opts:       opts,
		topics:     map[meta.TopicID]*topic{},
		listeners:  map[string][]LeadershipFunc{},
		partitions: map[meta.TopicPartition]*Partition{},
		logs:       map[meta.TopicPartition]openedLog{},
		fetchers:   map[int32]*fetcher{},
	}
	m.running, m.stop = context.WithCancel(context.Background())
	m.disks = newDisks(opts.Store.DirCount(), &m.work)
	m.limits.Store(limitsFrom(opts.Settings()))
	m.sessions.init()
	m.events.init()
	if opts.Peers != nil {
		peer.Handle(opts.Peers, nudgeMethod, m.serveNudge)
	}
	m.work.Go(m.keepHouse)
	m.work.Go(m.saveHighWatermarks)
	return m
}

// Close fails waiting requests, takes the partitions from the cleaner and waits
// for background work. It leaves the logs to the store.
func (m *Manager) Close() error {
	m.stop()
	m.applyMu.Lock()
	for _, p := range m.Partitions() {
		before := p.role()
		p.remove()
		m.forget(p, before)
	}
	m.applyMu.Unlock()
	m.work.Wait()
	return nil
}

// Local returns this broker's replica of a partition, in whatever role.
func (m *Manager) Local(tp meta.TopicPartition) (*Partition, error) {
	m.mu.RLock()
	p, fault := m.partitions[tp], m.logs[tp].err
	m.mu.RUnlock()
	switch image := m.image.Load(); {
	case p != nil && m.hosts(image.TopicByID(p.topic.id), p.index): // Otherwise it only waits for its disk to delete it.
		return p, nil
	case fault != nil:
		return nil, errcode.New(kerr.KafkaStorageError, "the log of %s cannot be opened: %w", tp, fault)
	case image != nil && image.Partition(tp) == nil:
		return nil, errcode.New(kerr.UnknownTopicOrPartition, "there is no partition %s", tp)
	default:
		return nil, errcode.New(kerr.NotLeaderForPartition, "broker %d has no replica of %s", m.opts.NodeID, tp)
	}
}

// Leader returns a partition that this broker leads.
func (m *Manager) Leader(tp meta.TopicPartition) (*Partition, error) {
	p, err := m.Local(tp)
	if err != nil {
		return nil, err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if _, err := p.leaderAt(anyEpoch); err != nil {
		return nil, err
	}
	return p, nil
}

// Partitions returns the local replicas, in no order.
func (m *Manager) Partitions() []*Partition {
	m.mu.RLock()
	defer m.mu.RUnlock()
	return slices.AppendSeq(make([]*Partition, 0, len(m.partitions)), maps.Values(m.partitions))
}

func (m *Manager) lookup(tp meta.TopicPartition) *Partition {
	m.mu.RLock()
	defer m.mu.RUnlock()
	return m.partitions[tp]
}
