package kafkaapi

import (
	"context"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/winnow/winnow/internal/auth"
	"github.com/winnow/winnow/internal/errcode"
	"github.com/winnow/winnow/internal/group"
	"github.com/winnow/winnow/internal/meta"
)

func (h *Coordinators) offsetFetch(ctx context.Context, c *caller, req *kmsg.OffsetFetchRequest, resp *kmsg.OffsetFetchResponse) {
	if req.Version < 8 {
		h.offsetFetchOfOneGroup(ctx, c, req, resp)
		return
	}
	groups, repeated := distinctEntries(req.Groups, func(g kmsg.OffsetFetchRequestGroup) string { return g.Group })
	for _, g := range groups {
		answer := kmsg.OffsetFetchResponseGroup{Group: g.Group}
		err := repeatedEntry("group")
		if !repeated[g.Group] {
			answer.Topics, err = h.fetchOffsets(ctx, c, req, g)
		}
		answer.ErrorCode = errcode.Of(err)
		resp.Groups = append(resp.Groups, answer)
	}
}

// offsetFetchOfOneGroup translates the versions that have no list of groups.
func (h *Coordinators) offsetFetchOfOneGroup(ctx context.Context, c *caller, req *kmsg.OffsetFetchRequest, resp *kmsg.OffsetFetchResponse) {
	g := kmsg.OffsetFetchRequestGroup{Group: req.Group, MemberEpoch: -1}
	if req.Topics != nil || req.Version < 2 {
		g.Topics = []kmsg.OffsetFetchRequestGroupTopic{}
	}
	for _, t := range req.Topics {
		g.Topics = append(g.Topics, kmsg.OffsetFetchRequestGroupTopic{Topic: t.Topic, Partitions: t.Partitions})
	}
	topics, err := h.fetchOffsets(ctx, c, req, g)
	if resp.ErrorCode = errcode.Of(err); err != nil && req.Version < 2 {
		for _, t := range g.Topics {
			topics = append(topics, noOffsets(t, err))
		}
	}
	for _, t := range topics {
		answer := kmsg.OffsetFetchResponseTopic{Topic: t.Topic}
		for _, p := range t.Partitions {
			answer.Partitions = append(answer.Partitions, kmsg.OffsetFetchResponseTopicPartition(p))
		}
		resp.Topics = append(resp.Topics, answer)
	}
}

func (h *Coordinators) fetchOffsets(ctx context.Context, c *caller, req *kmsg.OffsetFetchRequest, g kmsg.OffsetFetchRequestGroup) ([]kmsg.OffsetFetchResponseGroupTopic, error) {
	if err := c.check(auth.Describe, auth.Group(g.Group)); err != nil {
		return nil, err
	}
	fetch := &group.Fetch{Group: g.Group, MemberID: orEmpty(g.MemberID), MemberEpoch: g.MemberEpoch, RequireStable: req.RequireStable}
	if g.Topics != nil {
		fetch.Partitions = []meta.TopicPartition{}
	}
	var topics, refused []kmsg.OffsetFetchResponseGroupTopic
	for _, t := range g.Topics {
		name, err := h.permittedTopic(c, auth.Describe, t.Topic, t.TopicID, req.Version >= 10)
		if err != nil {
			refused = append(refused, noOffsets(t, err))
			continue
		}
		for _, index := range t.Partitions {
			fetch.Partitions = append(fetch.Partitions, meta.TopicPartition{Topic: name, Partition: index})
		}
	}
	if len(fetch.Partitions) > 1 {
		fetch.Partitions = distinctIDs(fetch.Partitions)
	}
	fetched, err := h.Groups.Fetch(ctx, fetch)
	if err != nil {
		return nil, err
	}

	image := h.Controller.Image()
	for _, f := range fetched {
		if len(topics) == 0 || topics[len(topics)-1].Topic != f.Topic {
			topics = append(topics, kmsg.OffsetFetchResponseGroupTopic{Topic: f.Topic})
			if topic := image.Topic(f.Topic); topic != nil {
				topics[len(topics)-1].TopicID = topic.ID
			}
		}
		last := &topics[len(topics)-1]
		last.Partitions = append(last.Partitions, kmsg.OffsetFetchResponseGroupTopicPartition{
			Partition: f.Partition, Offset: int64(f.Offset), LeaderEpoch: int32(f.LeaderEpoch),
			Metadata: new(f.Metadata), ErrorCode: errcode.Of(f.Err),
		})
	}
	topics = slices.DeleteFunc(topics, func(t kmsg.OffsetFetchResponseGroupTopic) bool {
		return !c.allowed(auth.Describe, auth.Topic(t.Topic))
	})
	return append(topics, refused...), nil
}

func noOffsets(t kmsg.OffsetFetchRequestGroupTopic, err error) kmsg.OffsetFetchResponseGroupTopic {
	answer := kmsg.OffsetFetchResponseGroupTopic{Topic: t.Topic, TopicID: t.TopicID}
	for _, index := range t.Partitions {
		answer.Partitions = append(answer.Partitions, kmsg.OffsetFetchResponseGroupTopicPartition{
			Partition: index, Offset: -1, LeaderEpoch: -1, Metadata: new(""), ErrorCode: errcode.Of(err),
		})
	}
	return answer
}
