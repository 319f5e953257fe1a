package admin

import (
	"context"
	"crypto/rand"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/twmb/franz-go/pkg/kerr"
	"golang.org/x/sync/errgroup"

	"github.com/winnow/winnow/internal/auth"
	"github.com/winnow/winnow/internal/cleaner"
	"github.com/winnow/winnow/internal/errcode"
	"github.com/winnow/winnow/internal/meta"
	"github.com/winnow/winnow/internal/policy"
	"github.com/winnow/winnow/internal/words"
)

// The states of a Compaction.
const (
	CompactionRunning = "running"
	CompactionDone    = "done"
	CompactionFailed  = "failed"
)

const (
	// rememberedCompactions limits a node's running and finished ones together.
	rememberedCompactions = 256
	// compactionsAtOnce is how many of a topic's partitions are in the cleaner's queue.
	compactionsAtOnce = 8
)

// Compaction is a compaction that someone asked for. Its figures are those of
// one copy of the partitions that are done.
type Compaction struct {
	ID            string `json:"id"`
	Topic         string `json:"topic"`
	State         string `json:"state"`
	DoneReplicas  int    `json:"done_replicas"`
	TotalReplicas int    `json:"total_replicas"`
	Percent       int    `json:"percent"`

	RecordsBefore int64 `json:"records_before"`
	RecordsAfter  int64 `json:"records_after"`
	BytesBefore   int64 `json:"bytes_before"`
	BytesAfter    int64 `json:"bytes_after"`
	// HeldRecords had to stay uncompacted, for reasons that the Notes give.
	HeldRecords int64    `json:"held_records"`
	Notes       []string `json:"notes"`
}

type compactionRequest struct {
	ID    string   `json:"id"`
	Topic topicRef `json:"topic"`
}

// nodeCompaction is one node's share. Known is false if it has none of that id.
type nodeCompaction struct {
	Known    bool                `json:"known"`
	Replicas []replicaCompaction `json:"replicas"`
}

type replicaCompaction struct {
	Partition int32            `json:"partition"`
	Finished  bool             `json:"finished"`
	Failure   string           `json:"failure"`
	Fraction  float64          `json:"fraction"`
	Before    policy.Summary   `json:"before"`
	After     policy.Summary   `json:"after"`
	Cleaning  cleaner.Cleaning `json:"cleaning"`
}

// Compact starts compacting every replica of a topic, the active segments
// included, and keeps the minimum lag. It needs Alter on the topic.
func (s *Service) Compact(ctx context.Context, who auth.Identity, name string) (Compaction, error) {
	topic, err := s.topic(who, name, auth.Alter)
	if err != nil {
		return Compaction{}, err
	}
	if settings := s.opts.Controller.TopicLayers(topic).TopicSettings(); !settings.Compact {
		return Compaction{}, errcode.New(kerr.InvalidRequest, "topic %s is not compacted: its cleanup.policy is %q", name, policyName(settings))
	}
	id := strings.ToLower(rand.Text())
	byNode, _ := gather(ctx, s, s.compact, holders(topic), compactionRequest{id, refer(topic)})
	compaction, known := s.joinCompaction(id, topic, byNode)
	if !known {
		return Compaction{}, errcode.New(kerr.BrokerNotAvailable,
			"no broker with a replica of %s could start: each is down, or is running %d compactions already", name, rememberedCompactions)
	}
	return compaction, nil
}

// Compaction tells how far a compaction has come. It needs Describe on the topic.
func (s *Service) Compaction(ctx context.Context, who auth.Identity, name, id string) (Compaction, error) {
	topic, err := s.topic(who, name, auth.Describe)
	if err != nil {
		return Compaction{}, err
	}
	byNode, _ := gather(ctx, s, s.compactState, holders(topic), compactionRequest{id, refer(topic)})
	compaction, known := s.joinCompaction(id, topic, byNode)
	if !known {
		return Compaction{}, errcode.New(kerr.ResourceNotFound, "no broker knows of that compaction of %s; a restart ends one", name)
	}
	return compaction, nil
}

func (s *Service) joinCompaction(id string, topic *meta.Topic, byNode map[int32]nodeCompaction) (Compaction, bool) {
	c := Compaction{ID: id, Topic: topic.Name, State: CompactionDone, Notes: []string{}}
	var absent []int32
	var fractions float64
	copies := map[int32]replicaCompaction{}
	failures := map[string][]int32{}
	for _, node := range holders(topic) {
		if !byNode[node].Known {
			absent = append(absent, node)
		}
		for _, r := range byNode[node].Replicas {
			c.TotalReplicas++
			fractions += r.Fraction
			if !r.Finished {
				continue
			}
			c.DoneReplicas++
			if _, counted := copies[r.Partition]; r.Failure != "" {
				cause := fmt.Sprintf("on broker %d: %s", node, r.Failure)
				failures[cause] = append(failures[cause], r.Partition)
			} else if !counted || int(r.Partition) < len(topic.Partitions) && topic.Partitions[r.Partition].Leader == node {
				copies[r.Partition] = r
			}
		}
	}
	c.Percent = int(100 * fractions / float64(max(c.TotalReplicas, 1)))
	c.count(copies, s.opts.Clock.NowMs())
	for cause, partitions := range failures {
		c.Notes = append(c.Notes, fmt.Sprintf("Compacting %s failed %s.", words.Numbered("partition", partitions), cause))
	}
	slices.Sort(c.Notes)
	if len(absent) > 0 {
		c.Notes = append(c.Notes, fmt.Sprintf("The replicas on %s were not compacted: down, or restarted meanwhile. They keep their usual deadlines.",
			words.Numbered("broker", absent)))
	}
	if c.DoneReplicas < c.TotalReplicas {
		c.State = CompactionRunning
	} else if len(failures) > 0 || len(copies) < len(topic.Partitions) {
		c.State = CompactionFailed
	}
	return c, len(absent) < len(holders(topic))
}

func (c *Compaction) count(copies map[int32]replicaCompaction, nowMs int64) {
	held, lagEndsMs := map[policy.Hold]int64{}, int64(0)
	for _, r := range copies {
		c.RecordsBefore += r.Before.Records
		c.RecordsAfter += r.After.Records
		c.BytesBefore += r.Before.Bytes
		c.BytesAfter += r.After.Bytes
		if r.Cleaning.HeldRecords > 0 {
			c.HeldRecords += r.Cleaning.HeldRecords
			held[r.Cleaning.Hold] += r.Cleaning.HeldRecords
			lagEndsMs = max(lagEndsMs, r.Cleaning.HeldUntilMs)
		}
	}
	for hold, records := range held {
		note := fmt.Sprintf("%s stayed uncompacted, because %s.", words.Count(records, "record"), hold.Describe())
		if hold == policy.MinLag {
			note = fmt.Sprintf("%s stayed uncompacted, being younger than min.compaction.lag.ms. Compaction can go on at %s.",
				words.Count(records, "record"), words.Moment(lagEndsMs, nowMs))
		}
		c.Notes = append(c.Notes, note)
	}
}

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
		if job.request == request {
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
		return s.compactReplica(ctx, meta.TopicPartition{Topic: request.Topic.Name, Partition: partition})
	})
	return s.compactions.state(request), err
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
