package kafkaapi

import (
	"context"
	"errors"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/winnow/winnow/internal/auth"
	"github.com/winnow/winnow/internal/batch"
	"github.com/winnow/winnow/internal/errcode"
	"github.com/winnow/winnow/internal/meta"
	"github.com/winnow/winnow/internal/replica"
)

// The replica ids with which clients ask for offsets.
const (
	consumerReplicaID = -1
	// A debugging tool may ask any replica, and sees up to its log end.
	debuggingReplicaID = -2
)

// specialTimestampVersions gives the first version that knows each of the
// negative timestamps, which stand for a place in the log.
var specialTimestampVersions = map[int64]int16{-1: 1, -2: 1, -3: 7, -4: 8, -5: 9, -6: 11}

func (a *API) listOffsets(_ context.Context, c *caller, req *kmsg.ListOffsetsRequest, resp *kmsg.ListOffsetsResponse) {
	mentions := map[meta.TopicPartition]int{}
	for _, topic := range req.Topics {
		for _, partition := range topic.Partitions {
			mentions[meta.TopicPartition{Topic: topic.Topic, Partition: partition.Partition}]++
		}
	}
	for _, topic := range req.Topics {
		refusal := c.check(auth.Describe, auth.Topic(topic.Topic))
		results := kmsg.ListOffsetsResponseTopic{Topic: topic.Topic}
		partitions, _ := distinctEntries(topic.Partitions, func(p kmsg.ListOffsetsRequestTopicPartition) int32 { return p.Partition })
		for _, partition := range partitions {
			tp := meta.TopicPartition{Topic: topic.Topic, Partition: partition.Partition}
			var listed replica.Listed
			err := refusal
			if err == nil && mentions[tp] > 1 {
				err = kerr.InvalidRequest
			}
			if err == nil {
				listed, err = a.listOffset(req, tp, partition)
			}
			result := kmsg.NewListOffsetsResponseTopicPartition()
			result.Partition, result.ErrorCode = tp.Partition, errcode.Of(err)
			if err == nil {
				result.Offset, result.Timestamp, result.LeaderEpoch = int64(listed.Offset), listed.TimestampMs, int32(listed.Epoch)
			}
			results.Partitions = append(results.Partitions, result)
		}
		resp.Topics = append(resp.Topics, results)
	}
}

func (a *API) listOffset(req *kmsg.ListOffsetsRequest, tp meta.TopicPartition, query kmsg.ListOffsetsRequestTopicPartition) (replica.Listed, error) {
	if since, known := specialTimestampVersions[query.Timestamp]; query.Timestamp < 0 && (!known || req.Version < since) {
		return replica.Listed{}, kerr.UnsupportedVersion
	}
	find, isolation := a.Replicas.Leader, replica.ReadUncommitted
	switch {
	case req.ReplicaID == debuggingReplicaID:
		find, isolation = a.Replicas.Local, replica.ReadLogEnd
	case req.ReplicaID != consumerReplicaID:
		isolation = replica.ReadLogEnd
	case req.IsolationLevel == int8(replica.ReadCommitted):
		isolation = replica.ReadCommitted
	}
	partition, err := find(tp)
	if err != nil {
		return replica.Listed{}, err
	}
	listed, err := partition.ListOffset(query.Timestamp, isolation, batch.Epoch(query.CurrentLeaderEpoch))
	if req.Version < 5 && errors.Is(err, kerr.OffsetNotAvailable) {
		err = kerr.LeaderNotAvailable
	}
	return listed, err
}
