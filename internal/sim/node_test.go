package sim

import (
	"context"
	"errors"
	"log/slog"
	"math/rand/v2"
	"strconv"
	"sync"
	"sync/atomic"

	"github.com/winnow/winnow/internal/batch"
	"github.com/winnow/winnow/internal/cleaner"
	"github.com/winnow/winnow/internal/controller"
	"github.com/winnow/winnow/internal/meta"
	"github.com/winnow/winnow/internal/meta/memstore"
	"github.com/winnow/winnow/internal/peer"
	"github.com/winnow/winnow/internal/replica"
	"github.com/winnow/winnow/internal/storage"
	"github.com/winnow/winnow/internal/vfs/memfs"
)

// node is a machine: a disk, and perhaps a broker running on it.
type node struct {
	cluster *cluster
	id      int32

	mu      sync.Mutex
	disk    *memfs.FS
	process *process
}

// process is one run of a broker. Once it is dead it keeps running until it has
// been wound up, but on a disk and links that nobody sees.
type process struct {
	node  *node
	disk  *memfs.FS
	link  *memstore.Link
	alive context.Context
	die   context.CancelFunc
	ready atomic.Bool
	// diskFailed excuses errors when it stops.
	diskFailed atomic.Bool
	// stop asks for a clean stop, and gone is closed after any.
	stop, gone chan struct{}

	store      *storage.Store
	controller *controller.Controller
	cleaner    *cleaner.Cleaner
	peers      *peer.Pool
	replicas   *replica.Manager
	coordinators
}

func (p *process) dead() bool { return p.alive.Err() != nil }

// running returns the live process, which may still be starting, or nil.
func (n *node) running() *process {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.process
}

func (n *node) serving() *process {
	if p := n.running(); p != nil && p.ready.Load() {
		return p
	}
	return nil
}

// start launches a broker, unless one is running, and returns at once.
func (n *node) start() {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.process != nil {
		return
	}
	p := &process{node: n, disk: n.disk, link: n.cluster.store.Connect(), stop: make(chan struct{}), gone: make(chan struct{})}
	p.alive, p.die = context.WithCancel(context.Background())
	n.process = p
	n.cluster.work.Go(func() {
		defer close(p.gone)
		if err := p.run(); err != nil && !p.dead() && !p.diskFailed.Load() {
			n.cluster.failf("broker %d: %v", n.id, err)
		}
		p.crash((*memfs.FS).Kill)
	})
}

// crash ends the process at once, and leaves the node with what becomes of the disk.
func (p *process) crash(aftermath func(*memfs.FS) *memfs.FS) {
	n := p.node
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.process != p {
		return
	}
	p.die()
	n.cluster.check(p.link.Close())
	n.process, n.disk = nil, aftermath(p.disk)
}

func (n *node) kill() {
	if p := n.running(); p != nil {
		p.crash((*memfs.FS).Kill)
	}
}

// damage ends the broker, if one runs, and does something to the disk.
func (n *node) damage(aftermath func(*memfs.FS) *memfs.FS) {
	n.kill()
	n.mu.Lock()
	defer n.mu.Unlock()
	n.disk = aftermath(n.disk)
}

func powerLoss(seed uint64) func(*memfs.FS) *memfs.FS {
	return func(disk *memfs.FS) *memfs.FS {
		if seed%2 == 0 {
			return disk.Crash(nil)
		}
		return disk.Crash(rand.New(rand.NewPCG(seed, 0)))
	}
}

func diskLoss(*memfs.FS) *memfs.FS { return memfs.New() }

// shutDown stops the broker as SIGTERM does, and waits.
func (n *node) shutDown() {
	if p := n.serving(); p != nil {
		close(p.stop)
		<-p.gone
	}
}

// run is a broker's life, in the server's order.
func (p *process) run() (err error) {
	c, id := p.node.cluster, p.node.id
	logger := slog.New(&processLog{process: p})
	if p.store, err = storage.Open(storage.Options{Dirs: []string{"/data"}, NodeID: id, FS: p.disk, Clock: c.clock, Logger: logger}); err != nil {
		return err
	}
	cleanEpoch, _ := p.store.CleanStop()
	p.controller, err = controller.Open(p.alive, controller.Options{
		Store: p.link, NodeID: id, Static: c.settings, Logger: logger, Random: c.dice,
		Listeners: []meta.Listener{{Name: "PLAINTEXT", Host: "sim", Port: id, Protocol: "PLAINTEXT"}},
		ClusterID: p.store.ClusterID(), DirectoryID: p.store.DirectoryID(), CleanEpoch: cleanEpoch,
	})
	if err != nil {
		return errors.Join(err, p.store.Close(cleanEpoch))
	}
	defer p.controller.Close()
	defer func() { err = errors.Join(err, p.store.Close(p.controller.Epoch())) }()
	if err := p.store.BindCluster(p.controller.Image().ClusterID()); err != nil {
		return err
	}
	p.cleaner = cleaner.New(cleaner.Options{Logger: logger, Clock: c.clock, Config: p.controller.Layers})
	defer p.cleaner.Close()
	p.peers = peer.NewPool(peer.Options{
		NodeID: id, Dial: c.network.dialer(p),
		Address: func(node int32) (string, bool) { return strconv.Itoa(int(node)), true },
	})
	defer func() { err = errors.Join(err, p.peers.Close()) }()
	p.replicas = replica.NewManager(replica.Options{
		NodeID: id, Store: p.store, Controller: p.controller, Cleaner: p, Peers: p.peers,
		Settings: p.controller.Layers, Logger: logger, Clock: c.clock, OwesErasure: p.owesErasure, ErasedBelow: p.gate.ErasedBelow,
	})
	defer func() { err = errors.Join(err, p.replicas.Close()) }()
	return p.serve()
}

func (p *process) serve() error {
	losses := p.replicas.Recover(p.controller.Image())
	if err := p.controller.Join(p.alive, p.replicas.LogEnd, losses...); err != nil {
		return err
	}
	p.replicas.Apply(p.controller.Image())
	defer p.controller.Watcher().Subscribe(func(_, next *meta.Image) { p.replicas.Apply(next) })()
	defer p.startCoordinators()()
	p.ready.Store(true)
	defer p.ready.Store(false)
	select {
	case <-p.alive.Done():
		return nil
	case err := <-p.controller.Failed():
		return err
	case <-p.stop:
		// A broker that cannot reach the metadata stops all the same.
		_ = p.controller.HandOver(p.alive)
		return nil
	}
}

// erasureOwed is the metadata namespace in which tests put "partition broker".
const erasureOwed = "erasure-owed"

func owedKey(partition, broker int32) string {
	return strconv.Itoa(int(partition)) + " " + strconv.Itoa(int(broker))
}

func (p *process) owesErasure(image *meta.Image, topic meta.TopicID, partition, broker int32) bool {
	_, owes := image.Record(erasureOwed, owedKey(partition, broker))
	return owes || p.gate.Owes(image, topic, partition, broker)
}

// Add passes a partition to the cleaner.
func (p *process) Add(tp meta.TopicPartition, partition cleaner.Partition) *cleaner.Handle {
	if p.node.cluster.without == purgedOffsetRule {
		partition = ungated{partition}
	}
	return p.cleaner.Add(tp, partition)
}

// ungated drops tombstones and markers whenever it likes, as Kafka does.
type ungated struct{ cleaner.Partition }

func (ungated) BeginPurge(want batch.Offset, _ int64) (batch.Offset, func(bool)) {
	return want, func(bool) {}
}

// processLog puts a broker's log lines in the cluster's diary while it lives.
type processLog struct {
	process *process
	attrs   []slog.Attr
}

func (l *processLog) Enabled(context.Context, slog.Level) bool { return !l.process.dead() }

func (l *processLog) Handle(_ context.Context, r slog.Record) error {
	line := r.Message
	r.AddAttrs(l.attrs...)
	r.Attrs(func(a slog.Attr) bool {
		line += " " + a.String()
		return true
	})
	l.process.node.cluster.notef("  broker %d: %s", l.process.node.id, line)
	return nil
}

func (l *processLog) WithAttrs(attrs []slog.Attr) slog.Handler {
	return &processLog{process: l.process, attrs: append(attrs, l.attrs...)}
}

func (l *processLog) WithGroup(string) slog.Handler { return l }
