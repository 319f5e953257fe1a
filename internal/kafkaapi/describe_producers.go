package kafkaapi

import (
	"cmp"
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/winnow/winnow/internal/auth"
	"github.com/winnow/winnow/internal/errcode"
	"github.com/winnow/winnow/internal/meta"
	"github.com/winnow/winnow/internal/replica"
)

func (h *Coordinators) describeProducers(_ context.Context, c *caller, req *kmsg.DescribeProducersRequest, resp *kmsg.DescribeProducersResponse) {
	for _, t := range req.Topics {
		denied := c.check(auth.Read, auth.Topic(t.Topic))
		answer := kmsg.DescribeProducersResponseTopic{Topic: t.Topic}
		for _, index := range t.Partitions {
			described := kmsg.DescribeProducersResponseTopicPartition{Partition: index}
			p, err := h.Replicas.Local(meta.TopicPartition{Topic: t.Topic, Partition: index})
			if err = cmp.Or(denied, err); err == nil {
				described.ActiveProducers = activeProducers(p)
			}
			described.ErrorCode, described.ErrorMessage = errcode.Of(err), errcode.Message(err)
			answer.Partitions = append(answer.Partitions, described)
		}
		resp.Topics = append(resp.Topics, answer)
	}
}

func activeProducers(p *replica.Partition) (active []kmsg.DescribeProducersResponseTopicPartitionActiveProducer) {
	for _, producer := range p.Log().Producers() {
		active = append(active, kmsg.DescribeProducersResponseTopicPartitionActiveProducer{
			ProducerID: producer.ID, ProducerEpoch: int32(producer.Epoch), LastSequence: producer.LastSequence,
			LastTimestamp: producer.LastTimestampMs, CoordinatorEpoch: producer.CoordinatorEpoch,
			CurrentTxnStartOffset: int64(producer.TxnFirst),
		})
	}
	return active
}
