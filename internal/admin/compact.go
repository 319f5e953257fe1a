package admin

import (
	"context"
	"crypto/rand"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"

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
	// Stable is each partition's last stable offset when the compaction was asked for.
	Stable []int64 `json:"stable,omitempty"`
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
	Behind    bool             `json:"behind"`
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
	request := compactionRequest{ID: strings.ToLower(rand.Text()), Topic: refer(topic)}
	census := s.takeCensus(ctx, holders(topic), name)
	for number := range int32(len(topic.Partitions)) {
		p, _, _ := census.partition(topic, number)
		request.Stable = append(request.Stable, p.LastStableOffset)
	}
	byNode, _ := gather(ctx, s, s.compact, slices.Collect(maps.Keys(census.nodes)), request)
	compaction, known := s.joinCompaction(request.ID, topic, byNode)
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
	byNode, _ := gather(ctx, s, s.compactState, holders(topic), compactionRequest{ID: id, Topic: refer(topic)})
	compaction, known := s.joinCompaction(id, topic, byNode)
	if !known {
		return Compaction{}, errcode.New(kerr.ResourceNotFound, "no broker knows of that compaction of %s; a restart ends one", name)
	}
	return compaction, nil
}

func (s *Service) joinCompaction(id string, topic *meta.Topic, byNode map[int32]nodeCompaction) (Compaction, bool) {
	c := Compaction{ID: id, Topic: topic.Name, State: CompactionDone, Notes: []string{}}
	var absent, behind []int32
	var fractions float64
	copies := map[int32]replicaCompaction{}
	failures := map[string][]int32{}
	for _, node := range holders(topic) {
		if !byNode[node].Known {
			absent = append(absent, node)
		}
		if slices.ContainsFunc(byNode[node].Replicas, func(r replicaCompaction) bool { return r.Behind }) {
			behind = append(behind, node)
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
	if len(behind) > 0 {
		c.Notes = append(c.Notes, fmt.Sprintf("Replicas on %s are behind, and compacted only what they have copied.", words.Numbered("broker", behind)))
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
