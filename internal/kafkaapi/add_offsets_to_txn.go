package kafkaapi

import (
	"cmp"
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/winnow/winnow/internal/auth"
	"github.com/winnow/winnow/internal/meta"
	"github.com/winnow/winnow/internal/txn"
)

func (h *Coordinators) addOffsetsToTxn(ctx context.Context, c *caller, req *kmsg.AddOffsetsToTxnRequest, resp *kmsg.AddOffsetsToTxnResponse) {
	var tp meta.TopicPartition
	err := cmp.Or(c.check(auth.Write, auth.TransactionalID(req.TransactionalID)), c.check(auth.Read, auth.Group(req.Group)))
	if err == nil {
		tp, _, err = h.Groups.Locate(ctx, req.Group)
	}
	if err == nil {
		producer := txn.Producer{ID: req.ProducerID, Epoch: req.ProducerEpoch}
		err = h.Transactions.AddPartitions(ctx, req.TransactionalID, producer, []meta.TopicPartition{tp})
	}
	resp.ErrorCode = fencedCode(err, req.Version >= 2)
}
