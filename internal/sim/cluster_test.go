package sim

import (
	"context"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/winnow/winnow/internal/clock"
	"github.com/winnow/winnow/internal/config"
	"github.com/winnow/winnow/internal/controller"
	"github.com/winnow/winnow/internal/meta"
	"github.com/winnow/winnow/internal/meta/memstore"
	"github.com/winnow/winnow/internal/replica"
	"github.com/winnow/winnow/internal/vfs/memfs"
)

// patience bounds, in simulated time, every wait for something that must happen.
const patience = 2 * time.Minute

// safeguard names a part of replication that the simulation can defeat from
// outside, to show that its checks notice.
type safeguard int

const (
	nothing safeguard = iota
	epochTruncation
	purgedOffsetRule
)

// cluster is brokers and their metadata store, inside a synctest bubble.
type cluster struct {
	settings config.Values
	without  safeguard
	dice     *dice
	clock    *clock.Clock
	store    *memstore.Store
	network  *network
	nodes    []*node
	// truth follows the metadata without ever being cut off.
	truth    *meta.Watcher
	unfollow func()
	began    time.Time
	work     sync.WaitGroup

	mu       sync.Mutex
	diary    []string
	failures []string
}

func startCluster(seed uint64, size int32, without safeguard, settings config.Values) *cluster {
	c := &cluster{
		settings: settings, without: without, dice: newDice(seed, 0),
		clock: new(clock.Clock), store: memstore.New(), began: time.Now(),
	}
	c.network = &network{cluster: c, cuts: map[link]bool{}, healed: make(chan struct{})}
	truth, err := meta.Watch(context.Background(), c.store, slog.New(slog.DiscardHandler))
	if err != nil {
		panic(err)
	}
	c.truth, c.unfollow = truth, truth.Subscribe(c.noteChanges)
	for id := range size {
		c.nodes = append(c.nodes, &node{cluster: c, id: id + 1, disk: memfs.New()})
	}
	c.restore()
	return c
}

func (c *cluster) close() {
	for _, n := range c.nodes {
		n.kill()
	}
	c.work.Wait()
	c.unfollow()
	c.truth.Close()
	c.check(c.store.Close())
}

func (c *cluster) node(id int32) *node { return c.nodes[id-1] }

// restore ends every fault, and waits until all brokers serve.
func (c *cluster) restore() {
	c.heal()
	c.eventually("every broker serves", func() bool {
		for _, n := range c.nodes {
			n.start()
		}
		return !slices.ContainsFunc(c.nodes, func(n *node) bool { return n.serving() == nil })
	})
}

func (c *cluster) heal() {
	c.network.heal()
	for _, n := range c.nodes {
		if p := n.running(); p != nil {
			p.link.Heal()
		}
	}
}

func (c *cluster) cutFromMetadata(n *node) {
	if p := n.running(); p != nil {
		p.link.Cut()
	}
}

func (c *cluster) cutFromPeers(n *node) {
	for _, other := range c.nodes {
		c.network.cut(n.id, other.id)
	}
}

// eventually reports whether holds came to be true, and fails if not.
func (c *cluster) eventually(what string, holds func() bool) bool {
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			c.failf("it never came about that %s", what)
			return false
		}
	}
	return true
}

// someBroker returns a broker that can reach the metadata, or nil.
func (c *cluster) someBroker() *process {
	for _, n := range c.nodes {
		if p := n.serving(); p != nil && p.controller.InSession() {
			return p
		}
	}
	return nil
}

func (c *cluster) createTopic(name string, replicas []int32, settings config.Values) meta.TopicPartition {
	_, err := c.someBroker().controller.CreateTopic(context.Background(), controller.TopicSpec{
		Name: name, Partitions: -1, ReplicationFactor: -1, Assignment: map[int32][]int32{0: replicas}, Settings: settings,
	})
	c.check(err)
	tp := meta.TopicPartition{Topic: name}
	c.eventually("the new topic is led", func() bool { return c.leader(tp) != nil })
	return tp
}

func (c *cluster) state(tp meta.TopicPartition) *meta.Partition { return c.truth.Image().Partition(tp) }

// whole reports whether every replica is in sync on a broker that is up.
func (c *cluster) whole(tp meta.TopicPartition) bool {
	state := c.state(tp)
	for _, id := range state.Replicas {
		p, broker := c.node(id).serving(), c.truth.Image().Broker(id)
		if !state.InSync(id) || p == nil || p.controller.Epoch() != broker.Epoch {
			return false
		}
	}
	return !state.Reassigning()
}

// copyOf is a replica together with the process that it lives in.
type copyOf struct {
	*replica.Partition
	process *process
}

// replica returns a node's copy of a partition, or nil.
func (c *cluster) replica(id int32, tp meta.TopicPartition) *copyOf {
	if p := c.node(id).serving(); p != nil {
		if partition, err := p.replicas.Local(tp); err == nil {
			return &copyOf{partition, p}
		}
	}
	return nil
}

// claimants returns the replicas that believe that they lead.
func (c *cluster) claimants(tp meta.TopicPartition) []*copyOf {
	var found []*copyOf
	for _, n := range c.nodes {
		if r := c.replica(n.id, tp); r != nil {
			if _, leading := r.Leadership(); leading {
				found = append(found, r)
			}
		}
	}
	return found
}

// leader returns the replica that does lead, or nil.
func (c *cluster) leader(tp meta.TopicPartition) *copyOf {
	state := c.state(tp)
	for _, r := range c.claimants(tp) {
		if epoch, leading := r.Leadership(); leading && state != nil && epoch == state.LeaderEpoch {
			return r
		}
	}
	return nil
}

func (c *cluster) noteChanges(previous, next *meta.Image) {
	for _, t := range next.ChangedTopics(previous) {
		if t != nil {
			p := t.Partitions[0]
			c.notef("  %s: leader %d in epoch %d, replicas %v, in sync %v, eligible %v, unverified %v, purged %d, start %d", t.Name,
				p.Leader, p.LeaderEpoch, p.Replicas, p.ISR, p.Eligible, p.Unverified, p.PurgedOffset, p.StartOffset)
		}
	}
}

func (c *cluster) notef(format string, args ...any) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.diary = append(c.diary, fmt.Sprintf("%8.3f ", time.Since(c.began).Seconds())+fmt.Sprintf(format, args...))
}

func (c *cluster) failf(format string, args ...any) {
	c.notef("FAULT: "+format, args...)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.failures = append(c.failures, fmt.Sprintf(format, args...))
}

func (c *cluster) check(err error) {
	if err != nil {
		c.failf("%v", err)
	}
}

func (c *cluster) failed() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return len(c.failures) > 0
}

// story returns the diary up to the first failure.
func (c *cluster) story() string {
	c.mu.Lock()
	defer c.mu.Unlock()
	diary := c.diary
	if i := slices.IndexFunc(diary, func(line string) bool { return strings.Contains(line, "FAULT: ") }); i >= 0 {
		diary = diary[:i+1]
	}
	return strings.Join(diary, "\n")
}

// dice is a seeded source of chance that goroutines may share.
type dice struct {
	mu  sync.Mutex
	rng *rand.Rand
}

func newDice(seed, stream uint64) *dice { return &dice{rng: rand.New(rand.NewPCG(seed, stream))} }

func (d *dice) below(n int) int {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.rng.IntN(n)
}

func (d *dice) oneIn(n int) bool { return d.below(n) == 0 }

func (d *dice) between(least, most time.Duration) time.Duration {
	return least + time.Duration(d.below(int(most-least)+1))
}

func (d *dice) Read(p []byte) (int, error) {
	for i := range p {
		p[i] = byte(d.below(256))
	}
	return len(p), nil
}

func pick[T any](d *dice, choices ...T) T { return choices[d.below(len(choices))] }
