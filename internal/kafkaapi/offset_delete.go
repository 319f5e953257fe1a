package kafkaapi

import (
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/winnow/winnow/internal/auditlog"
	"github.com/winnow/winnow/internal/auth"
	"github.com/winnow/winnow/internal/errcode"
	"github.com/winnow/winnow/internal/meta"
)

func (h *Coordinators) offsetDelete(ctx context.Context, c *caller, req *kmsg.OffsetDeleteRequest, resp *kmsg.OffsetDeleteResponse) {
	if err := c.check(auth.Delete, auth.Group(req.Group)); err != nil {
		resp.ErrorCode = errcode.Of(err)
		return
	}
	var partitions []meta.TopicPartition
	var codes outcomes
	for _, t := range req.Topics {
		denied := c.check(auth.Read, auth.Topic(t.Topic))
		answers := make([]kmsg.OffsetDeleteResponseTopicPartition, len(t.Partitions))
		for i, p := range t.Partitions {
			answers[i].Partition, answers[i].ErrorCode = p.Partition, errcode.Of(denied)
			if denied == nil {
				partitions = append(partitions, meta.TopicPartition{Topic: t.Topic, Partition: p.Partition})
				codes = append(codes, &answers[i].ErrorCode)
			}
		}
		resp.Topics = append(resp.Topics, kmsg.OffsetDeleteResponseTopic{Topic: t.Topic, Partitions: answers})
	}
	errs, err := h.Groups.DeleteOffsets(ctx, req.Group, partitions)
	if err != nil {
		resp.ErrorCode, resp.Topics = errcode.Of(err), nil
		return
	}
	for i, tp := range partitions {
		auditlog.Record(ctx, errs[i], "deleted a group's offset", "group", req.Group, "topic", tp.Topic, "partition", tp.Partition)
	}
	codes.settle(errs, nil)
}
