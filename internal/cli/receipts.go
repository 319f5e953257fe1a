package cli

import (
	"context"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/winnow/winnow/internal/erase"
	"github.com/winnow/winnow/internal/httpapi"
	"github.com/winnow/winnow/internal/words"
)

// receiptTimeout is a little above a broker's own wait for a new coordinator.
const receiptTimeout = 20 * time.Second

func newReceiptsCommand() *cobra.Command {
	var o online
	var query erase.Query
	cmd := &cobra.Command{
		Use:   "receipts [ID]",
		Short: "List the receipts of erasures, or show one",
		Args:  arguments("[ID]"),
		RunE: func(cmd *cobra.Command, args []string) error {
			if query.Limit < 1 {
				return usagef("--limit must be at least 1")
			}
			api, err := o.findAPI(cmd.Context())
			if err != nil {
				return err
			}
			if len(args) == 0 {
				return o.listReceipts(cmd, api, query)
			}
			receipt, err := fetchReceipt(cmd.Context(), api, args[0])
			if err != nil {
				return err
			}
			if o.json {
				return printJSON(cmd, receipt)
			}
			return printReceipt(cmd, receipt)
		},
	}
	flags := cmd.Flags()
	o.addFlags(flags)
	flags.StringVar(&query.Topic, "topic", "", "only those for this `topic`")
	flags.StringVar(&query.Reference, "reference", "", "only those with this reference `text`")
	flags.StringVar(&query.State, "state", "", "only those in this `state`: pending, complete or incomplete")
	flags.StringVar(&query.Before, "before", "", "only those older than the receipt with this `id`")
	flags.IntVar(&query.Limit, "limit", 100, "the most to list, newest first")
	return cmd
}

func fetchReceipt(ctx context.Context, api *apiClient, id string) (receipt erase.Receipt, err error) {
	ctx, cancel := context.WithTimeout(ctx, receiptTimeout)
	defer cancel()
	err = api.call(ctx, http.MethodGet, "/receipts/"+pathSegment(id), nil, &receipt)
	return receipt, err
}

func (o *online) listReceipts(cmd *cobra.Command, api *apiClient, query erase.Query) error {
	parameters := url.Values{
		"topic": {query.Topic}, "reference": {query.Reference}, "state": {strings.ToLower(query.State)},
		"before": {query.Before}, "limit": {strconv.Itoa(query.Limit)},
	}
	var list httpapi.ReceiptList
	if err := api.call(cmd.Context(), http.MethodGet, "/receipts?"+parameters.Encode(), nil, &list); err != nil {
		return err
	}
	if len(list.Receipts) == query.Limit {
		defer notef(cmd, "There may be more: add --before %s", list.Receipts[query.Limit-1].ID)
	}
	switch {
	case o.json:
		return printJSON(cmd, list)
	case len(list.Receipts) == 0 && query != erase.Query{Limit: query.Limit}:
		printf(cmd, "No receipt matches.\n")
		return nil
	case len(list.Receipts) == 0:
		printf(cmd, "There are no receipts.\n")
		return nil
	}
	t := newTable(cmd, "ID", "STATE", "REQUESTED", "BY", "TOPICS", "KEYS", "RECORDS", "REFERENCE")
	for _, r := range list.Receipts {
		topics := strings.Join(r.Topics, ",")
		if len(r.Topics) > 3 {
			topics = words.Count(len(r.Topics), "topic")
		}
		t.row(r.ID, r.State, receiptTime(&r.RequestedAt), r.RequestedBy, topics, words.Number(r.Keys), words.Number(r.RecordsRemoved), r.Reference)
	}
	return t.flush()
}

func printReceipt(cmd *cobra.Command, r erase.Receipt) error {
	t := newTable(cmd)
	t.row("Receipt", r.ID)
	soFar := ""
	switch {
	case r.State != erase.Pending:
		t.row("State", r.State+" since "+receiptTime(r.CompletedAt))
	case len(r.MissingBrokers) > 0:
		t.row("State", r.State+", not yet confirmed by "+words.Numbered("broker", r.MissingBrokers))
		soFar = " so far"
	default:
		t.row("State", r.State)
	}
	for _, disk := range r.UncheckedDisks() {
		t.row("Not checked", disk)
	}
	t.row("Requested", receiptTime(&r.RequestedAt)+" by "+r.RequestedBy)
	if r.Reference != "" {
		t.row("Reference", r.Reference)
	}
	t.row("Topics", strings.Join(r.Topics, ", "))
	t.row("Keys found", words.Number(r.KeysFound)+" of "+words.Number(r.Keys)+soFar)
	t.row("Records removed", words.Number(r.RecordsRemoved)+soFar)
	if r.TombstonesExpireAt != nil {
		t.row("Tombstones", words.Number(r.Tombstones)+", holding their keys until "+receiptTime(r.TombstonesExpireAt))
	}
	if err := t.flush(); err != nil {
		return err
	}

	printf(cmd, "\n")
	t = newTable(cmd, "TOPIC", "PARTITION", "BELOW OFFSET", "RECORDS", "BROKER", "STATE", "CONFIRMED")
	for _, p := range r.Partitions {
		fence, records := "-", "-"
		if p.Fence != nil {
			fence, records = strconv.FormatInt(int64(*p.Fence), 10), words.Number(p.Records)
		}
		for _, replica := range p.Replicas {
			confirmed := receiptTime(replica.ConfirmedAt)
			if replica.Awaited() && p.WaitingFor != "" {
				confirmed = "(" + p.WaitingFor + ")"
			}
			t.row(p.Topic, p.Partition, fence, records, replica.Broker, replica.State, confirmed)
		}
	}
	return t.flush()
}

func receiptTime(at *time.Time) string {
	if at == nil {
		return "-"
	}
	return at.UTC().Format(time.RFC3339)
}
