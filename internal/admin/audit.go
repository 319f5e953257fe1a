package admin

import (
	"context"
	"fmt"

	"github.com/winnow/winnow/internal/audit"
	"github.com/winnow/winnow/internal/auth"
	"github.com/winnow/winnow/internal/config"
	"github.com/winnow/winnow/internal/meta"
	"github.com/winnow/winnow/internal/words"
)

// Audit holds the topics on which the caller has Describe against a deadline.
// It uses the caller's rights for their settings and their records too.
func (s *Service) Audit(ctx context.Context, who auth.Identity, deadlineMs int64, internal bool) (audit.Report, error) {
	if deadlineMs <= 0 {
		return audit.Report{}, invalidField("deadline", "the deadline must be longer than 0")
	}
	image := s.opts.Controller.Image()
	census := s.takeCensus(ctx, s.allNodes(), "")
	cluster := &audit.Cluster{
		Broker: audit.Winnow, ID: image.ClusterID(), NowMs: s.opts.Clock.NowMs(),
		CheckIntervalMs: config.RetentionCheckIntervalMs.In(s.opts.Controller.Layers()),
	}
	if self := image.Broker(s.opts.Controller.NodeID()); self != nil {
		cluster.Bootstrap = addressOf(self)
	}
	if len(census.unreachable) > 0 {
		cluster.Unseen = append(cluster.Unseen, fmt.Sprintf("There was no answer from %s.", words.Numbered("broker", census.unreachable)))
	}
	var unread []string
	for _, topic := range image.Topics() {
		if topic.Internal() && !internal || !s.allowed(who, auth.Describe, auth.Topic(topic.Name)) {
			continue
		}
		audited := s.auditedTopic(who, topic, census)
		if audited.Records == nil {
			unread = append(unread, topic.Name)
		}
		cluster.Topics = append(cluster.Topics, audited)
	}
	if len(unread) > 0 {
		cluster.Unseen = append(cluster.Unseen, fmt.Sprintf("The records of %s were not read: that needs Read, on a topic that is not internal.", words.List(unread)))
	}
	var report audit.Report
	err := s.inTurn(ctx, func() (err error) {
		report, err = audit.Audit(ctx, cluster, audit.Options{DeadlineMs: deadlineMs, SampleRecords: audit.DefaultSampleRecords})
		return err
	})
	return report, err
}

func (s *Service) auditedTopic(who auth.Identity, topic *meta.Topic, c census) audit.Topic {
	audited := audit.Topic{Name: topic.Name}
	if s.allowed(who, auth.DescribeConfigs, auth.Topic(topic.Name)) {
		audited.Settings = config.Values{}
		for _, entry := range s.opts.Controller.TopicLayers(topic).DescribeTopic() {
			audited.Settings[entry.Name] = valueOf(entry)
		}
	}
	if !topic.Internal() && s.allowed(who, auth.Read, auth.Topic(topic.Name)) {
		audited.Records = source{service: s, topic: refer(topic), limit: maxBrowseLimit}
	}
	for number := range int32(len(topic.Partitions)) {
		p, _, _ := c.partition(topic, number)
		partition := audit.Partition{Number: number, Replicas: len(p.Replicas), Start: p.StartOffset, End: max(p.StartOffset, p.LastStableOffset), Bytes: p.Bytes}
		if p.NewestRecordAt != nil {
			partition.NewestMs = p.NewestRecordAt.UnixMilli()
		}
		audited.Partitions = append(audited.Partitions, partition)
	}
	return audited
}
