package console

import (
	"context"
	"encoding/hex"
	"math"
	"strconv"
	"time"

	"github.com/winnow/winnow/internal/admin"
	"github.com/winnow/winnow/internal/scan"
)

const recordsPerPage = 50

type recordsPage struct {
	Partitions int32
	Start, End int64
	Rows       []recordRow
	Hex        bool
	// Oldest, Next and Newest are links; Next is "" at the end.
	Oldest, Next, Newest string
}

// recordRow is a record, or else a run of offsets that hold none.
type recordRow struct {
	Record          *scan.Record
	GapFrom, GapEnd int64
}

func (c *Console) records(r *request) (page, error) {
	topic, err := c.admin.Topic(r.Context(), r.who, r.topic)
	if err != nil {
		return page{}, err
	}
	f := r.form
	if f.text("partition") == "" {
		f.values.Set("partition", "0")
	}
	data := recordsPage{Partitions: topic.Partitions, Hex: f.Value("as") == "hex"}
	browse := admin.Browse{
		Partition:   int32(f.number("partition", 0, int64(topic.Partitions)-1, 0)),
		Offset:      f.number("offset", 0, math.MaxInt64, -1),
		TimestampMs: f.timeMs("time"),
		Limit:       recordsPerPage,
	}
	if browse.TimestampMs != nil && browse.Offset >= 0 {
		f.reject("time", "Give an offset or a time, not both.")
	}
	if f.Failed() {
		return r.tab("records", "records", data), nil
	}
	found, err := c.admin.Records(r.Context(), r.who, r.topic, browse)
	if err != nil {
		return page{}, err
	}
	data.Start, data.End, data.Rows = found.Start, found.End, withGaps(found)
	at := func(offset string) string { return linkWith(f.values, "offset", offset, "time", "") }
	data.Oldest, data.Newest = at(strconv.FormatInt(found.Start, 10)), at("")
	if found.Next < found.End {
		data.Next = at(strconv.FormatInt(found.Next, 10))
	}
	return r.tab("records", "records", data), nil
}

func withGaps(found admin.RecordPage) []recordRow {
	var rows []recordRow
	next := max(found.From, found.Start)
	gapUntil := func(end int64) {
		if end > next {
			rows = append(rows, recordRow{GapFrom: next, GapEnd: end})
		}
	}
	for i, record := range found.Records {
		gapUntil(record.Offset)
		rows = append(rows, recordRow{Record: &found.Records[i]})
		next = record.Offset + 1
	}
	gapUntil(min(found.Next, found.End))
	return rows
}

// timeMs reads a time, in UTC unless it names a zone; an empty field gives nil.
func (f *form) timeMs(name string) *int64 {
	if f.text(name) == "" {
		return nil
	}
	for _, layout := range []string{
		time.RFC3339, "2006-01-02T15:04:05", "2006-01-02T15:04",
		time.DateTime + " UTC", time.DateTime, "2006-01-02 15:04", time.DateOnly,
	} {
		if t, err := time.Parse(layout, f.text(name)); err == nil {
			return new(max(t.UnixMilli(), 0))
		}
	}
	f.reject(name, "Give a time in UTC, such as 2026-03-01 14:30.")
	return nil
}

func (c *Console) keyForm(r *request) (page, error) {
	_, err := c.admin.Topic(r.Context(), r.who, r.topic)
	return r.tab("key", "key", nil), err
}

type keyPage struct {
	admin.Lookup
	admin.KeyHistory
	// KeyHex hands the exact key on to the erasure form.
	KeyHex string
}

func (c *Console) lookUpKey(r *request) (page, error) {
	key := r.form.bytes("key")
	if r.form.Failed() {
		return c.keyForm(r)
	}
	data := keyPage{KeyHex: hex.EncodeToString(key)}
	var err error
	if data.Lookup, err = c.admin.Get(r.Context(), r.who, r.topic, key); err == nil {
		data.KeyHistory, err = c.admin.KeyHistory(r.Context(), r.who, r.topic, key)
	}
	if r.form.blame("key", err) {
		return c.keyForm(r)
	}
	return r.tab("key", "key", data), nil
}

func (c *Console) writeForm(r *request) (page, error) {
	topic, err := c.admin.Topic(r.Context(), r.who, r.topic)
	return r.tab("write", "write", topic), err
}

func (c *Console) writeRecord(r *request) (page, error) {
	f := r.form
	record := scan.Record{Partition: int32(f.number("partition", 0, math.MaxInt32, scan.Unset)), TimestampMs: scan.Unset}
	if f.Value("key") != "" {
		record.Key = f.bytes("key")
	}
	switch tombstone := f.Value("tombstone") != ""; {
	case !tombstone:
		record.Value = f.bytes("value")
	case record.Key == nil:
		f.reject("key", "A tombstone needs the key that it deletes.")
	case f.Value("value") != "":
		f.reject("value", "A tombstone has no value. Empty this field, or untick the box.")
	}
	if f.Failed() {
		return c.writeForm(r)
	}
	done, err := c.act(r, func(ctx context.Context) (page, error) {
		written, err := c.admin.Produce(ctx, r.who, r.topic, record)
		return page{redirect: topicPath(r.topic) + "/records?done=written&partition=" + strconv.Itoa(int(written.Partition))}, err
	})
	if f.blame("", err) {
		return c.writeForm(r)
	}
	return done, nil
}
