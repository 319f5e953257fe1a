package journal

import (
	"context"
	"log/slog"
	"maps"
	"math"
	"slices"
	"sync"
	"time"
	"unicode/utf16"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/winnow/winnow/internal/batch"
	"github.com/winnow/winnow/internal/clock"
	"github.com/winnow/winnow/internal/controller"
	"github.com/winnow/winnow/internal/errcode"
	"github.com/winnow/winnow/internal/meta"
	"github.com/winnow/winnow/internal/peer"
	"github.com/winnow/winnow/internal/replica"
)

const (
	// loadPatience is how long a request waits for its partition to load.
	loadPatience = 2 * time.Second
	// commitPatience is how long a request waits for its records to be committed.
	commitPatience = 5 * time.Second
)

// Broker is what every coordinator is built on.
type Broker struct {
	Logger     *slog.Logger
	Clock      *clock.Clock
	Controller *controller.Controller
	Replicas   *replica.Manager
	Peers      *peer.Pool
}

// Options describe one coordinator's journal.
type Options[M Machine] struct {
	Broker
	// Topic is created when a coordinator is first looked for.
	Topic controller.TopicSpec
	// New makes the empty machine into which a partition is loaded.
	New func(Term) M
	// ExpireEvery is the interval between calls of Machine.Expire.
	ExpireEvery time.Duration
}

// Term is the life of one machine.
type Term struct {
	// Context ends when the machine is dropped.
	Context context.Context
	// Epoch is the partition's leader epoch, which fences earlier coordinators.
	Epoch batch.Epoch
	// Go runs work in the background. Closing the journal waits for it, so it
	// must end with Context. Call it from an effect.
	Go func(work func())
}

// Journal runs a machine for each partition of a topic that this broker leads.
// Its errors carry the codes that tell a client to look for its coordinator again.
type Journal[M Machine] struct {
	opts   Options[M]
	ctx    context.Context
	cancel context.CancelFunc
	wg     sync.WaitGroup

	mu     sync.Mutex // taken after a shard's, never before
	shards map[int32]*shard[M]
}

// New returns a journal that does nothing until Start.
func New[M Machine](opts Options[M]) *Journal[M] {
	j := &Journal[M]{opts: opts, shards: map[int32]*shard[M]{}}
	j.ctx, j.cancel = context.WithCancel(context.Background())
	return j
}

// Start follows the leadership of the topic's partitions.
func (j *Journal[M]) Start() {
	j.opts.Replicas.OnLeadership(j.opts.Topic.Name, func(p *replica.Partition, epoch batch.Epoch, leading bool) {
		j.mu.Lock()
		defer j.mu.Unlock()
		index := p.Name().Partition
		if old := j.shards[index]; old != nil {
			old.cancel()
			delete(j.shards, index)
		}
		if leading {
			j.open(p, epoch, 0, nil)
		}
	})
	j.wg.Go(j.expireRegularly)
}

// Close drops every machine, fails the requests that wait, and waits for background work.
func (j *Journal[M]) Close() {
	j.mu.Lock()
	j.cancel()
	j.mu.Unlock()
	j.wg.Wait()
}

func (j *Journal[M]) expireRegularly() {
	ticker := time.NewTicker(j.opts.ExpireEvery)
	defer ticker.Stop()
	stepped := j.opts.Clock.Stepped()
	for {
		select {
		case <-j.ctx.Done():
			return
		case <-ticker.C:
		case <-stepped:
			stepped = j.opts.Clock.Stepped()
		}
		j.Notify(M.Expire)
	}
}

// PartitionFor returns the partition that holds a key. It is the one that Kafka
// chooses, by Java's hash of a string, so an imported topic stays valid.
func PartitionFor(key string, partitions int) int32 {
	var hash int32
	for _, unit := range utf16.Encode([]rune(key)) {
		hash = 31*hash + int32(unit)
	}
	if hash == math.MinInt32 {
		return 0
	}
	return max(hash, -hash) % int32(partitions)
}

// Locate returns a key's partition and the broker that coordinates it, and
// creates the topic if it does not exist.
func (j *Journal[M]) Locate(ctx context.Context, key string) (meta.TopicPartition, int32, error) {
	tp := meta.TopicPartition{Topic: j.opts.Topic.Name}
	topic, err := j.opts.Controller.EnsureInternalTopic(ctx, j.opts.Topic)
	if err != nil {
		return tp, meta.NoNode, errcode.New(kerr.CoordinatorNotAvailable, "cannot create %s: %w", tp.Topic, err)
	}
	tp.Partition = PartitionFor(key, len(topic.Partitions))
	leader := topic.Partitions[tp.Partition].Leader
	if leader == meta.NoNode {
		return tp, leader, errcode.New(kerr.CoordinatorNotAvailable, "%s has no leader", tp)
	}
	return tp, leader, nil
}

// Do gives an event to the machine that holds key, and returns the event's error
// once everything that the machine has written is committed. An event that
// fails has still happened: its records and effects count.
func (j *Journal[M]) Do(ctx context.Context, key string, event func(M, *Step) error) error {
	sh, err := j.shardFor(ctx, key)
	if err != nil {
		return err
	}
	return sh.do(ctx, event)
}

// Await is Do for a request that the machine may answer in a later step.
// The event either returns an error or sees to it that reply is sent.
func Await[M Machine, R any](ctx context.Context, j *Journal[M], key string, event func(M, *Step, Reply[R]) error) (answer R, err error) {
	sh, err := j.shardFor(ctx, key)
	if err != nil {
		return answer, err
	}
	answers := make(chan R, 1)
	if err := sh.do(ctx, func(m M, s *Step) error { return event(m, s, func(r R) { answers <- r }) }); err != nil {
		return answer, err
	}
	select {
	case answer = <-answers:
		return answer, nil
	case <-sh.ctx.Done():
	case <-ctx.Done():
	}
	return answer, sh.errGone()
}

// Each shows every machine on this broker to a function that only reads it.
func (j *Journal[M]) Each(ctx context.Context, read func(M)) error {
	for _, sh := range j.all() {
		if err := sh.awaitLoaded(ctx); err != nil {
			return err
		}
		if !sh.apply(func(m M, _ *Step) { read(m) }) {
			return errcode.New(kerr.CoordinatorNotAvailable, "%s is changing its leader", sh.partition.Name())
		}
	}
	return nil
}

// Notify gives an event to every machine, and does not wait for commits. A
// machine that is still loading misses it, and catches up in Resume.
func (j *Journal[M]) Notify(event func(M, *Step)) {
	for _, sh := range j.all() {
		if sh.resumed.Load() {
			sh.apply(event)
		}
	}
}

// WriteMarker ends a producer's transaction in a partition whose machine is Transactional.
func (j *Journal[M]) WriteMarker(ctx context.Context, partition int32, marker replica.Write) error {
	sh, err := j.shardAt(ctx, partition)
	if err != nil {
		return err
	}
	return sh.do(ctx, func(m M, _ *Step) error {
		// The log has the last word on a marker, so here the append comes first.
		if err := sh.append(marker); err != nil {
			return err
		}
		endTransaction(m, marker.Batch)
		return nil
	})
}

func (j *Journal[M]) all() []*shard[M] {
	j.mu.Lock()
	defer j.mu.Unlock()
	return slices.Collect(maps.Values(j.shards))
}

func (j *Journal[M]) shardFor(ctx context.Context, key string) (*shard[M], error) {
	topic := j.opts.Controller.Image().Topic(j.opts.Topic.Name)
	if topic == nil {
		return nil, errcode.New(kerr.NotCoordinator, "%s does not exist yet", j.opts.Topic.Name)
	}
	return j.shardAt(ctx, PartitionFor(key, len(topic.Partitions)))
}

func (j *Journal[M]) shardAt(ctx context.Context, partition int32) (*shard[M], error) {
	j.mu.Lock()
	sh := j.shards[partition]
	j.mu.Unlock()
	if sh == nil {
		return nil, errcode.New(kerr.NotCoordinator, "this broker does not lead %s-%d", j.opts.Topic.Name, partition)
	}
	return sh, sh.awaitLoaded(ctx)
}
