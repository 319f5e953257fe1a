package console

import (
	"cmp"
	"strconv"
	"strings"

	"github.com/winnow/winnow/internal/admin"
	"github.com/winnow/winnow/internal/erase"
	"github.com/winnow/winnow/internal/meta"
)

const (
	receiptsPerPage = 25
	maxReceipts     = 1000
)

type erasurePage struct {
	// Review is set once a dry run has been made and awaits confirmation.
	Review   *dryRun
	Receipts []erase.Receipt
	Pager    pager
}

type dryRun struct {
	erase.Estimate
	UnmatchedLines []int
	// Confirm is the topic or pattern to type.
	Confirm string
	// Hidden are the fields that tie the erasure to this dry run.
	Hidden map[string]string
}

func (c *Console) erasure(r *request) (page, error) { return c.erasurePage(r, erasurePage{}) }

func (c *Console) erasurePage(r *request, data erasurePage) (page, error) {
	receipts, err := c.admin.Receipts(r.Context(), r.who, erase.Query{Reference: r.URL.Query().Get("ref"), Limit: maxReceipts})
	data.Receipts, data.Pager = paginate(receipts, receiptsPerPage, r.URL.Query())
	return page{Template: "erasure", Title: "Erasure", Section: "erasure", Data: data}, err
}

// erase makes a dry run, and erases when asked again with the topic's name typed.
// The dry run and the order are one form, so the order is what the page shows.
func (c *Console) erase(r *request) (page, error) {
	f := r.form
	order, keys := typedOrder(f)
	if f.Failed() {
		return c.erasure(r)
	}
	if f.Value("action") == "erase" && confirmsDryRun(f, order) {
		receipt, err := c.admin.Erase(r.Context(), r.who, listedOnly(f, order))
		if f.blame("", err) {
			return c.erasure(r)
		}
		return redirect("/receipts/" + receipt.ID)
	}
	if !f.Failed() {
		f.unconfirm("confirm", "allow_no_match")
	}
	estimate, err := c.admin.EraseDryRun(r.Context(), r.who, order)
	if f.blame("topic", err) {
		return c.erasure(r)
	}
	var ids []string
	for _, id := range estimate.TopicIDs {
		ids = append(ids, id.String())
	}
	hidden := map[string]string{tokenField: f.Token, "topic_ids": strings.Join(ids, " "), "found": strconv.Itoa(estimate.KeysFound)}
	hidden[reviewField] = fingerprint(order, hidden[tokenField], hidden["topic_ids"], hidden["found"])
	return c.erasurePage(r, erasurePage{Review: &dryRun{
		Estimate: estimate, UnmatchedLines: keys.UnmatchedLines(estimate), Confirm: cmp.Or(order.Topic, order.Pattern), Hidden: hidden,
	}})
}

// confirmsDryRun reports whether the order is the one that was counted, and is confirmed.
func confirmsDryRun(f *form, order admin.EraseRequest) bool {
	if f.Value(reviewField) != fingerprint(order, f.Value(tokenField), f.Value("topic_ids"), f.Value("found")) {
		f.unconfirm("confirm", "allow_no_match")
		f.reject("", "The form was edited after its dry run, so nothing was erased. Check this new dry run, and confirm it.")
		return false
	}
	if f.Value("found") == "0" && f.Value("allow_no_match") == "" {
		f.reject("allow_no_match", "No key was found, so no receipt was made. Check the keys, or tick this box.")
	}
	return f.confirmed("confirm", cmp.Or(order.Topic, order.Pattern)) && !f.Failed()
}

// listedOnly keeps an order to the topics of its dry run, and to one receipt.
func listedOnly(f *form, order admin.EraseRequest) admin.EraseRequest {
	order.Token = f.Value(tokenField)
	for text := range strings.FieldsSeq(f.Value("topic_ids")) {
		id, _ := meta.ParseTopicID(text) // One that is garbled is no topic's, and so is refused.
		order.TopicIDs = append(order.TopicIDs, id)
	}
	return order
}

func typedOrder(f *form) (admin.EraseRequest, erase.KeyList) {
	order := admin.EraseRequest{Topic: f.text("topic"), Reference: f.text("reference"), NoTombstone: f.Value("no_tombstone") != ""}
	if order.Topic == "" {
		f.reject("topic", "Name the topic.")
	}
	if f.Value("pattern") != "" {
		order.Topic, order.Pattern = "", order.Topic
	}
	format := erase.Text
	if f.Value("keys_encoding") == "hex" {
		format = erase.Hex
	}
	keys, err := erase.ReadKeys(strings.NewReader(f.Value("keys")), f.text("column"), format)
	if err != nil {
		f.reject("keys", "%s", err)
	}
	order.Keys = keys.Keys
	return order, keys
}

type receiptPage struct {
	*erase.Receipt
	Confirmed, Replicas int
}

func (c *Console) receipt(r *request) (page, error) {
	receipt, err := c.admin.Receipt(r.Context(), r.who, r.PathValue("id"))
	data := receiptPage{Receipt: &receipt}
	data.Confirmed, data.Replicas = receipt.Progress()
	return page{Template: "receipt", Title: "Erasure receipt", Section: "erasure", Live: receipt.State == erase.Pending, Data: data}, err
}
