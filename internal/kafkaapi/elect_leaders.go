package kafkaapi

import (
	"context"
	"errors"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/winnow/winnow/internal/auditlog"
	"github.com/winnow/winnow/internal/auth"
	"github.com/winnow/winnow/internal/controller"
	"github.com/winnow/winnow/internal/errcode"
	"github.com/winnow/winnow/internal/meta"
)

func (h *Leadership) electLeaders(ctx context.Context, c *caller, req *kmsg.ElectLeadersRequest, resp *kmsg.ElectLeadersResponse) {
	var partitions []meta.TopicPartition
	for _, topic := range req.Topics {
		for _, number := range topic.Partitions {
			partitions = append(partitions, meta.TopicPartition{Topic: topic.Topic, Partition: number})
		}
	}
	var errs []error
	everything := req.Topics == nil
	if err := c.check(auth.Alter, auth.Cluster()); err != nil {
		resp.ErrorCode, errs = errcode.Of(err), slices.Repeat([]error{err}, len(partitions))
	} else {
		if everything {
			partitions = allPartitionsOf(h.Controller.Image())
		}
		ctx, cancel := withTimeout(ctx, req.TimeoutMillis)
		defer cancel()
		errs = h.Controller.ElectLeaders(ctx, controller.Election(req.ElectionType), partitions)
		for i, tp := range partitions {
			auditlog.Record(ctx, errs[i], "elected a leader", "topic", tp.Topic, "partition", tp.Partition,
				"unclean", controller.Election(req.ElectionType) == controller.Unclean)
		}
	}

	for i, tp := range partitions {
		if last := len(resp.Topics) - 1; last < 0 || resp.Topics[last].Topic != tp.Topic {
			resp.Topics = append(resp.Topics, kmsg.ElectLeadersResponseTopic{Topic: tp.Topic})
		}
		if everything && errors.Is(errs[i], kerr.ElectionNotNeeded) {
			continue
		}
		topic := &resp.Topics[len(resp.Topics)-1]
		topic.Partitions = append(topic.Partitions, kmsg.ElectLeadersResponseTopicPartition{
			Partition: tp.Partition, ErrorCode: errcode.Of(errs[i]), ErrorMessage: errcode.Message(errs[i]),
		})
	}
}

func allPartitionsOf(image *meta.Image) []meta.TopicPartition {
	partitions := make([]meta.TopicPartition, 0, image.PartitionCount())
	for _, topic := range image.Topics() {
		for number := range topic.Partitions {
			partitions = append(partitions, meta.TopicPartition{Topic: topic.Name, Partition: int32(number)})
		}
	}
	return partitions
}
