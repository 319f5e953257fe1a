package admin

import (
	"cmp"
	"context"
	"errors"
	"math"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/winnow/winnow/internal/auth"
	"github.com/winnow/winnow/internal/config"
	"github.com/winnow/winnow/internal/controller"
	"github.com/winnow/winnow/internal/errcode"
	"github.com/winnow/winnow/internal/meta"
	"github.com/winnow/winnow/internal/policy"
)

// recentCleanings limits a topic's list of them.
const recentCleanings = 50

// TopicList is the topics that the caller may see, by name.
type TopicList struct {
	Topics      []TopicSummary `json:"topics"`
	Unreachable []int32        `json:"unreachable"`
}

// TopicSummary is a topic's totals.
type TopicSummary struct {
	Name              string `json:"name"`
	ID                string `json:"id"`
	Internal          bool   `json:"internal"`
	Partitions        int32  `json:"partitions"`
	ReplicationFactor int    `json:"replication_factor"`

	// SettingsHidden says that the caller may not see the two fields below.
	SettingsHidden bool      `json:"settings_hidden"`
	CleanupPolicy  string    `json:"cleanup_policy"`
	Lifetimes      Lifetimes `json:"lifetimes"`

	// Records, Tombstones and Bytes count one copy, and DiskBytes every replica.
	Records        int64      `json:"records"`
	Tombstones     int64      `json:"tombstones"`
	Bytes          int64      `json:"bytes"`
	DiskBytes      int64      `json:"disk_bytes"`
	DirtyRatio     float64    `json:"dirty_ratio"`
	OverdueMs      int64      `json:"overdue_ms"`
	OldestRecordAt *time.Time `json:"oldest_record_at"`
	// Complete is false if the counts miss a partition, because no replica of it answered.
	Complete bool `json:"complete"`
}

// Lifetimes are the longest that data can stay on the disk. Nil is no bound.
type Lifetimes struct {
	RecordMs      *int64 `json:"record_ms"`
	OverwrittenMs *int64 `json:"overwritten_ms"`
	DeletedKeyMs  *int64 `json:"deleted_key_ms"`
}

func lifetimesOf(settings policy.Settings) Lifetimes {
	bound := func(ms int64) *int64 {
		if ms == policy.Never {
			return nil
		}
		return &ms
	}
	longest := policy.LifetimesOf(settings)
	return Lifetimes{bound(longest.RecordMs), bound(longest.OverwrittenMs), bound(longest.DeletedKeyMs)}
}

func policyName(settings config.Topic) string {
	switch {
	case settings.Compact && settings.Delete:
		return "compact,delete"
	case settings.Compact:
		return "compact"
	case settings.Delete:
		return "delete"
	}
	return ""
}

// Topic is a topic in full.
type Topic struct {
	TopicSummary
	Now     time.Time   `json:"now"`
	Details []Partition `json:"partition_details"`
	Groups  []Position  `json:"groups"`
	// Cleanings are newest first, and reach back to each broker's start.
	Cleanings   []Cleaning `json:"cleanings"`
	Unreachable []int32    `json:"unreachable"`
}

// Topics lists the topics on which the caller has Describe.
func (s *Service) Topics(ctx context.Context, who auth.Identity, internal bool) (TopicList, error) {
	image := s.opts.Controller.Image()
	census := s.takeCensus(ctx, s.allNodes(), "")
	list := TopicList{Topics: []TopicSummary{}, Unreachable: census.unreachable}
	for _, topic := range image.Topics() {
		if (internal || !topic.Internal()) && s.allowed(who, auth.Describe, auth.Topic(topic.Name)) {
			list.Topics = append(list.Topics, s.summarize(who, topic, census))
		}
	}
	return list, nil
}

func (s *Service) summarize(who auth.Identity, topic *meta.Topic, c census) TopicSummary {
	first := topic.Partitions[0]
	summary := TopicSummary{
		Name: topic.Name, ID: topic.ID.String(), Internal: topic.Internal(), Partitions: int32(len(topic.Partitions)),
		ReplicationFactor: len(first.Replicas) - len(first.Removing), Complete: true,
		SettingsHidden: !s.allowed(who, auth.DescribeConfigs, auth.Topic(topic.Name)),
	}
	if !summary.SettingsHidden {
		settings := policySettings(s.opts.Controller.TopicLayers(topic))
		summary.CleanupPolicy, summary.Lifetimes = policyName(settings.Topic), lifetimesOf(settings)
	}
	for number := range summary.Partitions {
		p, _, diskBytes := c.partition(topic, number)
		summary.Complete = summary.Complete && p.Broker != meta.NoNode
		summary.Records += p.Records
		summary.Tombstones += p.Tombstones
		summary.Bytes += p.Bytes
		summary.DiskBytes += diskBytes
		summary.DirtyRatio = max(summary.DirtyRatio, p.DirtyRatio)
		summary.OldestRecordAt = earlier(summary.OldestRecordAt, p.OldestRecordAt)
		for _, duty := range p.Overdue {
			summary.OverdueMs = max(summary.OverdueMs, duty.OverdueMs)
		}
	}
	return summary
}

// Topic needs Describe and DescribeConfigs on the topic.
func (s *Service) Topic(ctx context.Context, who auth.Identity, name string) (Topic, error) {
	topic, err := s.topic(who, name, auth.Describe, auth.DescribeConfigs)
	if err != nil {
		return Topic{}, err
	}
	return s.describe(ctx, who, topic), nil
}

func (s *Service) describe(ctx context.Context, who auth.Identity, topic *meta.Topic) Topic {
	listed := make(chan GroupList, 1)
	go func() { listed <- s.findGroups(ctx, who, func(_, name string) bool { return name == topic.Name }) }()
	census := s.takeCensus(ctx, holders(topic), topic.Name)
	groups := <-listed

	full := Topic{TopicSummary: s.summarize(who, topic, census), Now: s.opts.Clock.Now().UTC(), Groups: []Position{}, Cleanings: []Cleaning{}}
	for number := range full.Partitions {
		p, history, _ := census.partition(topic, number)
		full.Details, full.Cleanings = append(full.Details, p), append(full.Cleanings, history...)
	}
	slices.SortStableFunc(full.Cleanings, func(a, b Cleaning) int { return b.FinishedAt.Compare(a.FinishedAt) })
	full.Cleanings = full.Cleanings[:min(len(full.Cleanings), recentCleanings)]
	for _, group := range groups.Groups {
		full.Groups = append(full.Groups, group.Positions...)
	}
	full.Unreachable = listOf(slices.Concat(census.unreachable, groups.Unreachable))
	slices.Sort(full.Unreachable)
	full.Unreachable = slices.Compact(full.Unreachable)
	return full
}

// NewTopic is a topic to create. A count of 0 takes the broker's default, and
// the settings are as a person types them.
type NewTopic struct {
	Name              string            `json:"name"`
	Partitions        int32             `json:"partitions"`
	ReplicationFactor int32             `json:"replication_factor"`
	Settings          map[string]string `json:"settings"`
}

// CreateTopic needs Create on the cluster or on the topic.
func (s *Service) CreateTopic(ctx context.Context, who auth.Identity, wanted NewTopic) (TopicSummary, error) {
	if !s.allowed(who, auth.Create, auth.Cluster()) {
		if err := s.check(who, auth.Create, auth.Topic(wanted.Name)); err != nil {
			return TopicSummary{}, err
		}
	}
	settings, problems := fromHuman(config.ScopeTopic, wanted.Settings)
	if err := controller.ValidateTopicName(wanted.Name); err != nil {
		problems["name"] = err
	} else if meta.IsInternal(wanted.Name) {
		problems["name"] = errcode.New(kerr.InvalidTopicException, "the name %s is kept for an internal topic", wanted.Name)
	}
	if wanted.Partitions < 0 {
		problems["partitions"] = errcode.New(kerr.InvalidPartitions, "a topic needs at least 1 partition")
	}
	if wanted.ReplicationFactor < 0 || wanted.ReplicationFactor > math.MaxInt16 {
		problems["replication_factor"] = errcode.New(kerr.InvalidReplicationFactor, "the replication factor must be between 1 and the number of brokers")
	}
	if err := problems.orNil(); err != nil {
		return TopicSummary{}, err
	}

	const brokersDefault = -1
	topic, err := s.opts.Controller.CreateTopic(s.withCaller(ctx, who), controller.TopicSpec{
		Name: wanted.Name, Partitions: cmp.Or(wanted.Partitions, brokersDefault),
		ReplicationFactor: int16(cmp.Or(wanted.ReplicationFactor, brokersDefault)), Settings: settings,
	})
	if err != nil {
		return TopicSummary{}, blameField(err)
	}
	summary := s.summarize(who, topic, census{})
	summary.Complete = true
	return summary, nil
}

// blameField ties the controller's refusal to the field that caused it.
func blameField(err error) error {
	switch {
	case errors.Is(err, kerr.TopicAlreadyExists), errors.Is(err, kerr.InvalidTopicException):
		return fieldErrors{"name": err}
	case errors.Is(err, kerr.InvalidPartitions):
		return fieldErrors{"partitions": err}
	case errors.Is(err, kerr.InvalidReplicationFactor):
		return fieldErrors{"replication_factor": err}
	}
	return err
}

// GrowTopic raises the number of partitions to total. It needs Alter on the topic.
func (s *Service) GrowTopic(ctx context.Context, who auth.Identity, name string, total int32) error {
	if _, err := s.userTopic(who, name, auth.Alter); err != nil {
		return err
	}
	return blameField(s.opts.Controller.GrowTopic(s.withCaller(ctx, who), name, total, nil, false))
}

// DeleteTopic needs Delete on the topic or on the cluster.
func (s *Service) DeleteTopic(ctx context.Context, who auth.Identity, name string) error {
	ctx = s.withCaller(ctx, who)
	if s.allowed(who, auth.Delete, auth.Cluster()) {
		who = System
	}
	topic, err := s.userTopic(who, name, auth.Delete)
	if err == nil {
		_, err = s.opts.Controller.DeleteTopicByID(ctx, topic.ID)
	}
	return err
}
