package kafkaapi

import (
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/winnow/winnow/internal/auth"
	"github.com/winnow/winnow/internal/batch"
	"github.com/winnow/winnow/internal/errcode"
	"github.com/winnow/winnow/internal/meta"
)

func (a *API) offsetForLeaderEpoch(_ context.Context, c *caller, req *kmsg.OffsetForLeaderEpochRequest, resp *kmsg.OffsetForLeaderEpochResponse) {
	isBroker := c.allowed(auth.ClusterAction, auth.Cluster())
	for _, topic := range req.Topics {
		var refusal error
		if !isBroker {
			refusal = c.check(auth.Describe, auth.Topic(topic.Topic))
		}
		results := kmsg.OffsetForLeaderEpochResponseTopic{Topic: topic.Topic}
		for _, query := range topic.Partitions {
			result := kmsg.OffsetForLeaderEpochResponseTopicPartition{Partition: query.Partition, LeaderEpoch: -1, EndOffset: -1}
			err := refusal
			if err == nil {
				err = a.endOfEpoch(topic.Topic, query, &result)
			}
			result.ErrorCode = errcode.Of(err)
			results.Partitions = append(results.Partitions, result)
		}
		resp.Topics = append(resp.Topics, results)
	}
}

func (a *API) endOfEpoch(topic string, query kmsg.OffsetForLeaderEpochRequestTopicPartition, result *kmsg.OffsetForLeaderEpochResponseTopicPartition) error {
	leader, err := a.Replicas.Leader(meta.TopicPartition{Topic: topic, Partition: query.Partition})
	if err != nil {
		return err
	}
	epoch, end, err := leader.EndOfEpoch(batch.Epoch(query.LeaderEpoch), batch.Epoch(query.CurrentLeaderEpoch))
	if err == nil {
		result.LeaderEpoch, result.EndOffset = int32(epoch), int64(end)
	}
	return err
}
