package scan

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/twmb/franz-go/pkg/kgo"
)

// Unset marks a partition, offset or timestamp that a record's JSON left out.
const Unset = -1

// Record is one record. A nil Key is no key and a nil Value is a tombstone;
// both differ from empty ones.
//
// In JSON, bytes that are valid UTF-8 are a string under "key" or "value", and
// any others go under "key_base64" or "value_base64" instead.
type Record struct {
	Partition   int32
	Offset      int64
	TimestampMs int64
	Key, Value  []byte
	Headers     []Header
	// HorizonMs is the delete horizon of its batch, if it has one and was read over
	// Kafka's protocol. It is no part of the JSON.
	HorizonMs int64
}

// Header is one of a record's headers.
type Header struct {
	Key   string
	Value []byte
}

// FromKafka converts a record, sharing its bytes.
func FromKafka(r *kgo.Record) Record {
	record := Record{Partition: r.Partition, Offset: r.Offset, TimestampMs: r.Timestamp.UnixMilli(), Key: r.Key, Value: r.Value}
	for _, header := range r.Headers {
		record.Headers = append(record.Headers, Header(header))
	}
	return record
}

// ToKafka converts a record for producing, sharing its bytes.
func (r Record) ToKafka(topic string) *kgo.Record {
	record := &kgo.Record{Topic: topic, Partition: r.Partition, Key: r.Key, Value: r.Value}
	if r.TimestampMs != Unset {
		record.Timestamp = time.UnixMilli(r.TimestampMs)
	}
	for _, header := range r.Headers {
		record.Headers = append(record.Headers, kgo.RecordHeader(header))
	}
	return record
}

// LooksLikeTombstone reports whether the value is the text null, which people
// send in the belief that it deletes the key.
func (r Record) LooksLikeTombstone() bool {
	return r.Key != nil && bytes.EqualFold(r.Value, []byte("null"))
}

type pairJSON struct {
	Key         json.RawMessage `json:"key,omitempty"`
	KeyBase64   *string         `json:"key_base64,omitempty"`
	Value       json.RawMessage `json:"value,omitempty"`
	ValueBase64 *string         `json:"value_base64,omitempty"`
}

type recordJSON struct {
	Partition   int32 `json:"partition"`
	Offset      int64 `json:"offset"`
	TimestampMs int64 `json:"timestamp_ms"`
	pairJSON
	Headers []pairJSON `json:"headers,omitempty"`
}

// MarshalJSON encodes every byte of the record without loss.
func (r Record) MarshalJSON() ([]byte, error) {
	out := recordJSON{Partition: r.Partition, Offset: r.Offset, TimestampMs: r.TimestampMs, pairJSON: encodePair(r.Key, r.Value)}
	for _, header := range r.Headers {
		out.Headers = append(out.Headers, encodePair(append([]byte{}, header.Key...), header.Value))
	}
	return marshal(out), nil
}

func encodePair(key, value []byte) (pair pairJSON) {
	pair.Key, pair.KeyBase64 = encodeBytes(key)
	pair.Value, pair.ValueBase64 = encodeBytes(value)
	return pair
}

func encodeBytes(data []byte) (text json.RawMessage, encoded *string) {
	switch {
	case data == nil:
		return json.RawMessage("null"), nil
	case utf8.Valid(data):
		return marshal(string(data)), nil
	}
	return nil, new(base64.StdEncoding.EncodeToString(data))
}

// marshal is json.Marshal without HTML escapes, for values that cannot fail.
func marshal(value any) []byte {
	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(value)
	return bytes.TrimSuffix(out.Bytes(), []byte("\n"))
}

// UnmarshalJSON reads what MarshalJSON writes. Only the value is required, so
// that a misspelt field can never turn into a tombstone. A key or value that is
// a JSON object, array, number or boolean stands for its own text.
func (r *Record) UnmarshalJSON(data []byte) error {
	in := recordJSON{Partition: Unset, Offset: Unset, TimestampMs: Unset}
	if err := DecodeJSON(bytes.NewReader(data), &in); err != nil {
		return err
	}
	return r.take(in)
}

// RecordAmong reads a record from a JSON object that has other fields too.
func RecordAmong(data []byte) (record Record, err error) {
	var in recordJSON
	if err = json.Unmarshal(data, &in); err == nil {
		err = record.take(in)
	}
	return record, err
}

func (r *Record) take(in recordJSON) error {
	if in.Value == nil && in.ValueBase64 == nil {
		return errors.New(`"value" is missing (write "value":null for a tombstone)`)
	}
	if in.Partition < Unset || in.TimestampMs < Unset {
		return errors.New(`"partition" and "timestamp_ms" cannot be negative`)
	}
	key, value, err := in.decode()
	if err != nil {
		return err
	}
	*r = Record{Partition: in.Partition, Offset: in.Offset, TimestampMs: in.TimestampMs, Key: key, Value: value}
	for i, header := range in.Headers {
		key, value, err := header.decode()
		if err != nil {
			return fmt.Errorf("header %d: %w", i+1, err)
		}
		if key == nil {
			return fmt.Errorf(`header %d has no "key"`, i+1)
		}
		r.Headers = append(r.Headers, Header{Key: string(key), Value: value})
	}
	return nil
}

func (p pairJSON) decode() (key, value []byte, err error) {
	if key, err = DecodeBytes("key", p.Key, p.KeyBase64); err != nil {
		return nil, nil, err
	}
	value, err = DecodeBytes("value", p.Value, p.ValueBase64)
	return key, value, err
}

// DecodeBytes returns the bytes given by a JSON field or by its _base64 twin,
// and nil if both are absent or null.
func DecodeBytes(field string, text json.RawMessage, encoded *string) ([]byte, error) {
	absent := text == nil || string(text) == "null"
	switch {
	case encoded != nil && !absent:
		return nil, fmt.Errorf(`give either "%s" or "%[1]s_base64", not both`, field)
	case encoded != nil:
		data, err := base64.StdEncoding.DecodeString(*encoded)
		if err != nil {
			return nil, fmt.Errorf(`"%s_base64" is not base64: %w`, field, err)
		}
		return data, nil
	case absent:
		return nil, nil
	case !utf8.Valid(text):
		return nil, fmt.Errorf(`"%s" is not UTF-8; give other bytes as "%[1]s_base64"`, field)
	case text[0] != '"':
		return bytes.Clone(text), nil
	}
	var decoded string
	err := json.Unmarshal(text, &decoded)
	// The decoder turns half a surrogate pair into U+FFFD without a word.
	const replacement = string(utf8.RuneError)
	if made := strings.Count(decoded, replacement); made > 0 && made > bytes.Count(text, []byte(replacement))+bytes.Count(bytes.ToLower(text), []byte(`\ufffd`)) {
		return nil, fmt.Errorf(`"%s" has an escape that is no character; give such bytes as "%[1]s_base64"`, field)
	}
	return append([]byte{}, decoded...), err
}

// DecodeJSON decodes exactly one JSON value with no unknown field. Its errors
// quote none of the input, which may hold keys and values.
func DecodeJSON(input io.Reader, into any) error {
	decoder := json.NewDecoder(input)
	decoder.DisallowUnknownFields()
	err := decoder.Decode(into)
	if err == nil {
		if _, err := decoder.Token(); !errors.Is(err, io.EOF) {
			return errors.New("more text follows the JSON object")
		}
		return nil
	}
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		return fmt.Errorf("invalid JSON at byte %d", syntax.Offset)
	}
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return errors.New("the JSON object is missing or incomplete")
	}
	if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		if mismatch.Field == "" {
			return errors.New("expected a JSON object")
		}
		kind, _, _ := strings.Cut(mismatch.Value, " ")
		return fmt.Errorf("%q cannot be this %s", mismatch.Field, kind)
	}
	if field, ok := strings.CutPrefix(err.Error(), "json: unknown field "); ok {
		return fmt.Errorf("unknown field %.40s", field)
	}
	return err
}
