package admin

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"golang.org/x/sync/errgroup"

	"github.com/winnow/winnow/internal/batch"
	"github.com/winnow/winnow/internal/errcode"
	"github.com/winnow/winnow/internal/meta"
	"github.com/winnow/winnow/internal/replica"
)

const (
	// rememberedCompactions limits a node's running and finished ones together.
	rememberedCompactions = 256
	// compactionsAtOnce is how many of a topic's partitions are in the cleaner's queue.
	compactionsAtOnce = 8
	catchUpTimeout    = 5 * time.Second
)

// compactions is this node's share of the compactions that were asked for.
type compactions struct {
	ctx     context.Context
	cancel  context.CancelFunc
	running sync.WaitGroup

	mu   sync.Mutex // Guards jobs and their replicas.
	jobs []*compactionJob
}

type compactionJob struct {
	request  compactionRequest
	replicas []replicaCompaction
}

func (j *compactionJob) finished() bool {
	return !slices.ContainsFunc(j.replicas, func(r replicaCompaction) bool { return !r.Finished })
}

func newCompactions() *compactions {
	c := &compactions{}
	c.ctx, c.cancel = context.WithCancel(context.Background())
	return c
}

func (c *compactions) close() {
	c.mu.Lock()
	c.cancel()
	c.mu.Unlock()
	c.running.Wait()
}

// start runs compact for each of a job's replicas, forgetting the oldest
// finished job if there is no room.
func (c *compactions) start(job *compactionJob, compact func(context.Context, int32) replicaCompaction) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.jobs) == rememberedCompactions {
		if oldest := slices.IndexFunc(c.jobs, (*compactionJob).finished); oldest >= 0 {
			c.jobs = slices.Delete(c.jobs, oldest, oldest+1)
		}
	}
	if len(c.jobs) == rememberedCompactions || c.ctx.Err() != nil {
		return errcode.New(kerr.BrokerNotAvailable, "the broker can start no more compactions")
	}
	c.jobs = append(c.jobs, job)
	waiting := slices.Clone(job.replicas)
	c.running.Go(func() {
		var queue errgroup.Group
		queue.SetLimit(compactionsAtOnce)
		for i, r := range waiting {
			queue.Go(func() error {
				result := compact(c.ctx, r.Partition)
				c.mu.Lock()
				defer c.mu.Unlock()
				job.replicas[i] = result
				return nil
			})
		}
		_ = queue.Wait() // A failure is its replica's result.
	})
	return nil
}

func (c *compactions) state(request compactionRequest) nodeCompaction {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, job := range c.jobs {
		if job.request.ID == request.ID && job.request.Topic == request.Topic {
			return nodeCompaction{Known: true, Replicas: slices.Clone(job.replicas)}
		}
	}
	return nodeCompaction{}
}

func (s *Service) compactHere(_ context.Context, request compactionRequest) (nodeCompaction, error) {
	job := &compactionJob{request: request}
	for _, p := range s.opts.Replicas.Partitions() {
		if p.TopicID() == request.Topic.ID {
			job.replicas = append(job.replicas, replicaCompaction{Partition: p.Name().Partition})
		}
	}
	err := s.compactions.start(job, func(ctx context.Context, partition int32) replicaCompaction {
		tp := meta.TopicPartition{Topic: request.Topic.Name, Partition: partition}
		caughtUp := int(partition) >= len(request.Stable) || s.catchUp(ctx, tp, batch.Offset(request.Stable[partition]))
		result := s.compactReplica(ctx, tp)
		result.Behind = !caughtUp
		return result
	})
	return s.compactions.state(request), err
}

// catchUp waits for a follower to learn what the leader has committed, which
// takes it one more fetch. Until then it could not compact the newest records.
func (s *Service) catchUp(ctx context.Context, tp meta.TopicPartition, stable batch.Offset) bool {
	ctx, cancel := context.WithTimeout(ctx, catchUpTimeout)
	defer cancel()
	p, err := s.opts.Replicas.Local(tp)
	return err == nil && p.WaitUntil(ctx, func(o replica.Offsets) bool { return o.LastStable >= stable }) == nil
}

func (s *Service) compactReplica(ctx context.Context, tp meta.TopicPartition) replicaCompaction {
	result := replicaCompaction{Partition: tp.Partition, Finished: true, Fraction: 1}
	handle, ok := s.opts.Cleaner.Lookup(tp)
	if !ok {
		result.Failure = "the replica is not on this broker any more"
		return result
	}
	result.Before = handle.Status().State.Totals()
	cleaning, err := handle.Compact(ctx)
	if err != nil {
		result.Failure = err.Error()
	}
	result.Cleaning, result.After = cleaning, handle.Status().State.Totals()
	return result
}

func (s *Service) compactionHere(_ context.Context, request compactionRequest) (nodeCompaction, error) {
	state := s.compactions.state(request)
	for i, r := range state.Replicas {
		if r.Finished {
			continue
		}
		status, _ := s.status(meta.TopicPartition{Topic: request.Topic.Name, Partition: r.Partition})
		if running := status.Running; running != nil && running.TotalBytes > 0 {
			state.Replicas[i].Fraction = min(0.99, float64(running.DoneBytes)/float64(running.TotalBytes))
		}
	}
	return state, nil
}
