package httpapi

import (
	"encoding/json"
	"net/http"

	"github.com/winnow/winnow/internal/admin"
	"github.com/winnow/winnow/internal/scan"
)

func (a *api) records(r *request) (any, error) {
	query := r.parameters("partition", "offset", "timestamp_ms", "limit")
	browse := admin.Browse{Partition: int32(query.number("partition", 32)), Offset: query.number("offset", 64), Limit: int(query.number("limit", 32))}
	if query.values.Has("timestamp_ms") {
		browse.TimestampMs = new(query.number("timestamp_ms", 64))
	}
	if query.err != nil {
		return nil, query.err
	}
	return a.admin.Records(r.ctx, r.who, r.topic(), browse)
}

func (a *api) produce(r *request) (any, error) {
	var record scan.Record
	if err := r.decode(&record); err != nil {
		return nil, err
	}
	return a.admin.Produce(r.ctx, r.who, r.topic(), record)
}

func (r *request) decodeKey() ([]byte, error) {
	var body struct {
		Key       json.RawMessage `json:"key"`
		KeyBase64 *string         `json:"key_base64"`
	}
	if err := r.decode(&body); err != nil {
		return nil, err
	}
	key, err := scan.DecodeBytes("key", body.Key, body.KeyBase64)
	if err != nil {
		return nil, refuse(http.StatusBadRequest, "%s", err)
	}
	return key, nil
}

func (a *api) get(r *request) (any, error) {
	key, err := r.decodeKey()
	if err != nil {
		return nil, err
	}
	return a.admin.Get(r.ctx, r.who, r.topic(), key)
}

func (a *api) keyHistory(r *request) (any, error) {
	key, err := r.decodeKey()
	if err != nil {
		return nil, err
	}
	return a.admin.KeyHistory(r.ctx, r.who, r.topic(), key)
}

// snapshot streams JSON Lines. Once the status is out, the only way to tell of
// a failure is to break the response, so that it cannot pass for a whole one.
func (a *api) snapshot(r *request) (any, error) {
	r.response.Header().Set("Content-Type", "application/x-ndjson")
	encoder, begun := json.NewEncoder(r.response), false
	err := a.admin.Snapshot(r.ctx, r.who, r.topic(), func(record scan.Record) error {
		begun = true
		return encoder.Encode(record)
	})
	if err != nil && begun {
		panic(http.ErrAbortHandler)
	}
	return nil, err
}
