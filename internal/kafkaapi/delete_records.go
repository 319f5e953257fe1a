package kafkaapi

import (
	"context"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/winnow/winnow/internal/auditlog"
	"github.com/winnow/winnow/internal/auth"
	"github.com/winnow/winnow/internal/batch"
	"github.com/winnow/winnow/internal/errcode"
	"github.com/winnow/winnow/internal/meta"
)

func (a *API) deleteRecords(ctx context.Context, c *caller, req *kmsg.DeleteRecordsRequest, resp *kmsg.DeleteRecordsResponse) {
	ctx, cancel := withTimeout(ctx, req.TimeoutMillis)
	defer cancel()
	var deletions []func()
	for _, topic := range req.Topics {
		refusal := c.check(auth.Delete, auth.Topic(topic.Topic))
		results := make([]kmsg.DeleteRecordsResponseTopicPartition, len(topic.Partitions))
		resp.Topics = append(resp.Topics, kmsg.DeleteRecordsResponseTopic{Topic: topic.Topic, Partitions: results})
		for i, partition := range topic.Partitions {
			results[i] = kmsg.DeleteRecordsResponseTopicPartition{Partition: partition.Partition, LowWatermark: -1, ErrorCode: errcode.Of(refusal)}
			if refusal != nil {
				continue
			}
			deletions = append(deletions, func() {
				start, err := a.deleteBefore(ctx, meta.TopicPartition{Topic: topic.Topic, Partition: partition.Partition}, batch.Offset(partition.Offset))
				if results[i].ErrorCode = errcode.Of(err); err == nil {
					results[i].LowWatermark = int64(start)
				}
			})
		}
	}
	forEachConcurrently(len(deletions), func(i int) { deletions[i]() })
}

func (a *API) deleteBefore(ctx context.Context, tp meta.TopicPartition, offset batch.Offset) (start batch.Offset, err error) {
	leader, err := a.Replicas.Leader(tp)
	if err != nil {
		return 0, err
	}
	if meta.IsInternal(tp.Topic) {
		return 0, kerr.InvalidTopicException
	}
	from := leader.Offsets().Start
	start, err = leader.DeleteRecords(ctx, offset)
	// What moved decides what is logged. Kafka Streams asks whether or not there is
	// anything to delete, and a leader that is deposed fails after it has deleted.
	switch moved := max(start, leader.Offsets().Start); {
	case moved > from:
		auditlog.Record(ctx, nil, "deleted records", "topic", tp.Topic, "partition", tp.Partition, "from", from, "before", moved)
	case err != nil:
		auditlog.Record(ctx, err, "deleted records", "topic", tp.Topic, "partition", tp.Partition, "from", from, "before", offset)
	}
	return start, err
}
