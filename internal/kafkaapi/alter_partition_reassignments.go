package kafkaapi

import (
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/winnow/winnow/internal/auditlog"
	"github.com/winnow/winnow/internal/auth"
	"github.com/winnow/winnow/internal/controller"
	"github.com/winnow/winnow/internal/errcode"
	"github.com/winnow/winnow/internal/meta"
)

func (h *Leadership) alterPartitionReassignments(ctx context.Context, c *caller,
	req *kmsg.AlterPartitionAssignmentsRequest, resp *kmsg.AlterPartitionAssignmentsResponse,
) {
	resp.AllowReplicationFactorChange = req.AllowReplicationFactorChange
	if err := c.check(auth.Alter, auth.Cluster()); err != nil {
		resp.ErrorCode, resp.ErrorMessage = errcode.Of(err), errcode.Message(err)
		return
	}
	var moves []controller.Move
	for _, topic := range req.Topics {
		for _, p := range topic.Partitions {
			moves = append(moves, controller.Move{
				TopicPartition: meta.TopicPartition{Topic: topic.Topic, Partition: p.Partition},
				Replicas:       p.Replicas,
				KeepFactor:     !req.AllowReplicationFactorChange,
			})
		}
	}
	ctx, cancel := withTimeout(ctx, req.TimeoutMillis)
	defer cancel()
	errs := h.Controller.Reassign(ctx, moves)
	for i, move := range moves {
		if move.Replicas == nil {
			auditlog.Record(ctx, errs[i], "cancelled a reassignment", "topic", move.Topic, "partition", move.Partition)
		} else {
			auditlog.Record(ctx, errs[i], "reassigned a partition", "topic", move.Topic, "partition", move.Partition, "replicas", move.Replicas)
		}
	}

	for _, topic := range req.Topics {
		result := kmsg.AlterPartitionAssignmentsResponseTopic{Topic: topic.Topic}
		for _, p := range topic.Partitions {
			result.Partitions = append(result.Partitions, kmsg.AlterPartitionAssignmentsResponseTopicPartition{
				Partition: p.Partition, ErrorCode: errcode.Of(errs[0]), ErrorMessage: errcode.Message(errs[0]),
			})
			errs = errs[1:]
		}
		resp.Topics = append(resp.Topics, result)
	}
}
