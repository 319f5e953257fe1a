package kafkaapi

import (
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/winnow/winnow/internal/auth"
	"github.com/winnow/winnow/internal/errcode"
	"github.com/winnow/winnow/internal/txn"
)

func (h *Coordinators) describeTransactions(ctx context.Context, c *caller, req *kmsg.DescribeTransactionsRequest, resp *kmsg.DescribeTransactionsResponse) {
	for _, id := range distinctIDs(req.TransactionalIDs) {
		var d txn.Description
		err := c.check(auth.Describe, auth.TransactionalID(id))
		if err == nil {
			d, err = h.Transactions.Describe(ctx, id)
		}
		state := kmsg.DescribeTransactionsResponseTransactionState{TransactionalID: id, ErrorCode: errcode.Of(err)}
		if err == nil {
			state.State, state.TimeoutMillis, state.StartTimestamp = d.State.String(), d.TimeoutMs, d.StartedMs
			state.ProducerID, state.ProducerEpoch = d.Producer.ID, d.Producer.Epoch
			for _, t := range d.Topics {
				if c.allowed(auth.Describe, auth.Topic(t.Topic)) {
					state.Topics = append(state.Topics, kmsg.DescribeTransactionsResponseTransactionStateTopic(t))
				}
			}
		}
		resp.TransactionStates = append(resp.TransactionStates, state)
	}
}
