package kafkaapi

import (
	"context"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/winnow/winnow/internal/auth"
	"github.com/winnow/winnow/internal/txn"
)

func (h *Coordinators) initProducerID(ctx context.Context, c *caller, req *kmsg.InitProducerIDRequest, resp *kmsg.InitProducerIDResponse) {
	producer := txn.Producer{ID: -1, Epoch: -1}
	var err error
	if req.TransactionalID != nil {
		err = c.check(auth.Write, auth.TransactionalID(*req.TransactionalID))
	} else if !c.allowedOnAny(auth.Write, kmsg.ACLResourceTypeTopic) {
		err = c.check(auth.IdempotentWrite, auth.Cluster())
	}
	switch {
	case err != nil:
	case (req.ProducerID == -1) != (req.ProducerEpoch == -1):
		err = kerr.InvalidRequest
	case req.TransactionalID == nil:
		producer, err = h.Transactions.NewProducer(ctx)
	default:
		claimed := txn.Producer{ID: req.ProducerID, Epoch: req.ProducerEpoch}
		producer, err = h.Transactions.InitProducer(ctx, *req.TransactionalID, req.TransactionTimeoutMillis, claimed)
	}
	resp.ErrorCode, resp.ProducerID, resp.ProducerEpoch = fencedCode(err, req.Version >= 4), producer.ID, producer.Epoch
}
