package console

import (
	"cmp"
	"strings"

	"github.com/winnow/winnow/internal/admin"
	"github.com/winnow/winnow/internal/erase"
)

const (
	receiptsPerPage = 25
	maxReceipts     = 1000
)

type erasurePage struct {
	// Estimate is set once a dry run has been made and awaits confirmation.
	Estimate *erase.Estimate
	// Pending repeats the counted order in hidden fields.
	Pending map[string]string
	// Confirm is the topic or pattern to type.
	Confirm  string
	Receipts []erase.Receipt
	Pager    pager
}

func (c *Console) erasure(r *request) (page, error) { return c.erasurePage(r, erasurePage{}) }

func (c *Console) erasurePage(r *request, data erasurePage) (page, error) {
	receipts, err := c.admin.Receipts(r.Context(), r.who, erase.Query{Reference: r.URL.Query().Get("ref"), Limit: maxReceipts})
	data.Receipts, data.Pager = paginate(receipts, receiptsPerPage, r.URL.Query())
	return page{Template: "erasure", Title: "Erasure", Section: "erasure", Data: data}, err
}

// erase makes a dry run, and erases when asked again with the topic's name typed.
func (c *Console) erase(r *request) (page, error) {
	f := r.form
	order := typedOrder(f)
	if f.Failed() {
		return c.erasure(r)
	}
	name := cmp.Or(order.Topic, order.Pattern)
	if f.Value("action") == "erase" && f.confirmed("confirm", name) {
		receipt, err := c.admin.Erase(r.Context(), r.who, order)
		if f.blame("", err) {
			return c.erasure(r)
		}
		return redirect("/receipts/" + receipt.ID)
	}
	estimate, err := c.admin.EraseDryRun(r.Context(), r.who, order)
	if f.blame("topic", err) {
		return c.erasure(r)
	}
	data := erasurePage{Estimate: &estimate, Confirm: name, Pending: map[string]string{}}
	for _, field := range []string{"topic", "pattern", "keys", "keys_encoding", "reference", "no_tombstone"} {
		data.Pending[field] = f.Value(field)
	}
	return c.erasurePage(r, data)
}

func typedOrder(f *form) admin.EraseRequest {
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
	var err error
	if order.Keys, err = erase.ParseKeys(strings.NewReader(f.Value("keys")), format); err != nil {
		f.reject("keys", "%s", err)
	}
	return order
}

type receiptPage struct {
	erase.Receipt
	Confirmed, Replicas int
}

func (c *Console) receipt(r *request) (page, error) {
	receipt, err := c.admin.Receipt(r.Context(), r.who, r.PathValue("id"))
	data := receiptPage{Receipt: receipt}
	data.Confirmed, data.Replicas = receipt.Progress()
	return page{Template: "receipt", Title: "Erasure receipt", Section: "erasure", Live: receipt.CompletedAt == nil, Data: data}, err
}
