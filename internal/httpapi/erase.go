package httpapi

import (
	"cmp"
	"encoding/json"
	"errors"
	"net/http"

	"github.com/winnow/winnow/internal/admin"
	"github.com/winnow/winnow/internal/erase"
	"github.com/winnow/winnow/internal/meta"
	"github.com/winnow/winnow/internal/scan"
)

// Erasure is the body of a request to erase keys, or to count their records.
type Erasure struct {
	Topic   string `json:"topic,omitempty"`
	Pattern string `json:"pattern,omitempty"`
	// TopicIDs are those that a dry run listed.
	TopicIDs []meta.TopicID `json:"topic_ids,omitempty"`
	// Keys are strings. They stay raw until they are known to be exact.
	Keys        []json.RawMessage `json:"keys,omitempty"`
	KeysBase64  []string          `json:"keys_base64,omitempty"`
	Reference   string            `json:"reference,omitempty"`
	NoTombstone bool              `json:"no_tombstone,omitempty"`
	// Confirm repeats the topic or the pattern. A dry run does not need it.
	Confirm string `json:"confirm,omitempty"`
}

// ReceiptList is the answer to a request for receipts.
type ReceiptList struct {
	Receipts []erase.Receipt `json:"receipts"`
}

func (r *request) decodeErasure() (request admin.EraseRequest, confirm string, err error) {
	var body Erasure
	if err := r.decode(&body); err != nil {
		return request, "", err
	}
	request = admin.EraseRequest{
		Topic: body.Topic, Pattern: body.Pattern, TopicIDs: body.TopicIDs,
		Reference: body.Reference, NoTombstone: body.NoTombstone,
	}
	for i := range len(body.Keys) + len(body.KeysBase64) {
		var key []byte
		if i < len(body.Keys) {
			key, err = scan.DecodeBytes("keys", body.Keys[i], nil)
		} else {
			key, err = scan.DecodeBytes("keys", nil, &body.KeysBase64[i-len(body.Keys)])
		}
		if err == nil && key == nil {
			err = errors.New("a record with a null key cannot be erased by key")
		}
		if err != nil {
			return request, "", refuse(http.StatusBadRequest, "key %d: %s", i+1, err)
		}
		request.Keys = append(request.Keys, key)
	}
	return request, body.Confirm, nil
}

func (a *api) erase(r *request) (any, error) {
	request, confirm, err := r.decodeErasure()
	if err != nil {
		return nil, err
	}
	if confirm != cmp.Or(request.Topic, request.Pattern) {
		return nil, refuse(http.StatusBadRequest, `an erasure cannot be undone: set "confirm" to the topic's name, or to the pattern`)
	}
	receipt, err := a.admin.Erase(r.ctx, r.who, request)
	if err == nil {
		r.response.Header().Set("Location", apiPrefix+"/receipts/"+receipt.ID)
	}
	return receipt, err
}

func (a *api) eraseDryRun(r *request) (any, error) {
	request, _, err := r.decodeErasure()
	if err != nil {
		return nil, err
	}
	return a.admin.EraseDryRun(r.ctx, r.who, request)
}

func (a *api) receipts(r *request) (any, error) {
	p := r.parameters("topic", "reference", "state", "before", "limit")
	query := erase.Query{
		Topic: p.values.Get("topic"), Reference: p.values.Get("reference"), State: p.values.Get("state"),
		Before: p.values.Get("before"), Limit: int(p.number("limit", 32)),
	}
	if p.err != nil {
		return nil, p.err
	}
	receipts, err := a.admin.Receipts(r.ctx, r.who, query)
	return ReceiptList{receipts}, err
}

func (a *api) receipt(r *request) (any, error) {
	return a.admin.Receipt(r.ctx, r.who, r.PathValue("id"))
}
