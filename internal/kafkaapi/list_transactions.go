package kafkaapi

import (
	"cmp"
	"context"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/winnow/winnow/internal/auth"
	"github.com/winnow/winnow/internal/errcode"
	"github.com/winnow/winnow/internal/regex"
)

func (h *Coordinators) listTransactions(ctx context.Context, c *caller, req *kmsg.ListTransactionsRequest, resp *kmsg.ListTransactionsResponse) {
	pattern, err := regex.Whole(cmp.Or(orEmpty(req.TransactionalIDPattern), "(?s).*"))
	if resp.ErrorCode = errcode.Of(err); err != nil {
		return
	}
	all, err := h.Transactions.List(ctx, req.DurationFilterMillis)
	if resp.ErrorCode = errcode.Of(err); err != nil {
		return
	}
	states, producers := map[string]bool{}, map[int64]bool{}
	for _, name := range req.StateFilters {
		if states[name] = true; !slices.Contains(kmsg.TransactionStateStrings(), name) {
			resp.UnknownStateFilters = append(resp.UnknownStateFilters, name)
		}
	}
	for _, id := range req.ProducerIDFilters {
		producers[id] = true
	}
	for _, d := range all {
		if resp.ErrorCode = errcode.Of(ctx.Err()); ctx.Err() != nil {
			return
		}
		if (len(states) == 0 || states[d.State.String()]) && (len(producers) == 0 || producers[d.Producer.ID]) &&
			pattern.MatchString(d.ID) && c.allowed(auth.Describe, auth.TransactionalID(d.ID)) {
			resp.TransactionStates = append(resp.TransactionStates, kmsg.ListTransactionsResponseTransactionState{
				TransactionalID: d.ID, ProducerID: d.Producer.ID, TransactionState: d.State.String(),
			})
		}
	}
}
