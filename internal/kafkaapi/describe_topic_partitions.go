package kafkaapi

import (
	"cmp"
	"context"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/winnow/winnow/internal/auth"
	"github.com/winnow/winnow/internal/errcode"
	"github.com/winnow/winnow/internal/meta"
)

// maxDescribedPartitions is the size of a page; a cursor leads to the next.
const maxDescribedPartitions = 2000

func (a *API) describeTopicPartitions(_ context.Context, c *caller, req *kmsg.DescribeTopicPartitionsRequest, resp *kmsg.DescribeTopicPartitionsResponse) {
	image := a.Controller.Image()
	names, cursorErr := namesFromCursor(c, image, req)
	room := min(max(int(req.ResponsePartitionLimit), 1), maxDescribedPartitions)
	for _, name := range names {
		if room == 0 {
			resp.NextCursor = &kmsg.DescribeTopicPartitionsResponseNextCursor{Topic: name}
			return
		}
		result := kmsg.NewDescribeTopicPartitionsResponseTopic()
		result.Topic, result.IsInternal = &name, meta.IsInternal(name)
		topic, err := findTopic(c, image, requestedTopic{name: name}, req.Version)
		if cursorErr == nil && !auth.Denied(err) {
			result.AuthorizedOperations = c.operations(auth.Topic(name))
		}
		if result.ErrorCode = errcode.Of(cmp.Or(cursorErr, err)); result.ErrorCode != 0 {
			resp.Topics = append(resp.Topics, result)
			continue
		}
		result.TopicID = topic.ID
		next := 0
		if req.Cursor != nil && req.Cursor.Topic == name {
			next = int(req.Cursor.Partition)
		}
		for ; next < len(topic.Partitions) && room > 0; next, room = next+1, room-1 {
			result.Partitions = append(result.Partitions, describePartition(c, image, topic, next))
		}
		resp.Topics = append(resp.Topics, result)
		if next < len(topic.Partitions) {
			resp.NextCursor = &kmsg.DescribeTopicPartitionsResponseNextCursor{Topic: name, Partition: int32(next)}
			return
		}
	}
}

// namesFromCursor returns the topics that are left to describe, in order. With
// a bad cursor it returns them all, to carry the error.
func namesFromCursor(c *caller, image *meta.Image, req *kmsg.DescribeTopicPartitionsRequest) ([]string, error) {
	var names []string
	for _, t := range req.Topics {
		names = append(names, t.Topic)
	}
	if len(req.Topics) == 0 {
		for _, topic := range c.visibleTopics(image) {
			names = append(names, topic.Name)
		}
	}
	slices.Sort(names)
	names = slices.Compact(names)
	if req.Cursor == nil {
		return names, nil
	}
	first, found := slices.BinarySearch(names, req.Cursor.Topic)
	if req.Cursor.Partition < 0 || !found && len(req.Topics) > 0 {
		return names, kerr.InvalidRequest
	}
	return names[first:], nil
}

func describePartition(c *caller, image *meta.Image, topic *meta.Topic, number int) kmsg.DescribeTopicPartitionsResponseTopicPartition {
	p := topic.Partitions[number]
	result := kmsg.DescribeTopicPartitionsResponseTopicPartition{
		Partition:   int32(number),
		LeaderID:    p.Leader,
		LeaderEpoch: int32(p.LeaderEpoch),
		Replicas:    p.Replicas,
		ISR:         p.ISR,
		// Null would tell tools that the broker does not keep these lists.
		EligibleLeaderReplicas: append([]int32{}, p.Eligible...),
		LastKnownELR:           append([]int32{}, p.Unverified...),
		OfflineReplicas:        offlineReplicas(image, p),
	}
	if !c.reaches(image, p.Leader) {
		result.LeaderID = meta.NoNode
	}
	return result
}
