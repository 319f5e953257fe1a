package kafkaapi

import (
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/winnow/winnow/internal/auth"
	"github.com/winnow/winnow/internal/txn"
)

func (h *Coordinators) endTxn(ctx context.Context, c *caller, req *kmsg.EndTxnRequest, resp *kmsg.EndTxnResponse) {
	next := txn.Producer{ID: -1, Epoch: -1}
	err := c.check(auth.Write, auth.TransactionalID(req.TransactionalID))
	if err == nil {
		producer := txn.Producer{ID: req.ProducerID, Epoch: req.ProducerEpoch}
		next, err = h.Transactions.End(ctx, req.TransactionalID, producer, req.Commit, req.Version >= 5)
	}
	resp.ErrorCode, resp.ProducerID, resp.ProducerEpoch = fencedCode(err, req.Version >= 2), next.ID, next.Epoch
}
