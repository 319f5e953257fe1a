package kafkaapi

import (
	"cmp"
	"context"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/winnow/winnow/internal/auth"
	"github.com/winnow/winnow/internal/errcode"
	"github.com/winnow/winnow/internal/meta"
	"github.com/winnow/winnow/internal/txn"
)

// addPartitionsToTxn adds all of the partitions or none.
func (h *Coordinators) addPartitionsToTxn(ctx context.Context, c *caller, req *kmsg.AddPartitionsToTxnRequest, resp *kmsg.AddPartitionsToTxnResponse) {
	denied := c.check(auth.Write, auth.TransactionalID(req.TransactionalID))
	image := h.Controller.Image()
	var partitions []meta.TopicPartition
	var codes outcomes
	var outcome error
	for _, t := range req.Topics {
		refusal := cmp.Or(denied, c.check(auth.Write, auth.Topic(t.Topic)))
		if refusal == nil && meta.IsInternal(t.Topic) {
			refusal = kerr.TopicAuthorizationFailed
		}
		answers := make([]kmsg.AddPartitionsToTxnResponseTopicPartition, len(t.Partitions))
		for i, index := range t.Partitions {
			tp, err := meta.TopicPartition{Topic: t.Topic, Partition: index}, refusal
			if err == nil && image.Partition(tp) == nil {
				err = kerr.UnknownTopicOrPartition
			}
			answers[i].Partition, answers[i].ErrorCode = index, errcode.Of(err)
			if err != nil {
				outcome = kerr.OperationNotAttempted
				continue
			}
			partitions, codes = append(partitions, tp), append(codes, &answers[i].ErrorCode)
		}
		resp.Topics = append(resp.Topics, kmsg.AddPartitionsToTxnResponseTopic{Topic: t.Topic, Partitions: answers})
	}
	if outcome == nil && len(partitions) > 0 {
		outcome = h.Transactions.AddPartitions(ctx, req.TransactionalID, txn.Producer{ID: req.ProducerID, Epoch: req.ProducerEpoch}, partitions)
	}
	for _, code := range codes {
		*code = fencedCode(outcome, req.Version >= 2)
	}
}
