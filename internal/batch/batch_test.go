package batch

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"reflect"
	"slices"
	"testing"

	"github.com/klauspost/compress/snappy"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"pgregory.net/rapid"
)

const nowMs = 1_700_000_000_000

var allCodecs = []Codec{None, Gzip, Snappy, LZ4, Zstd}

// plain is a record that owns its bytes.
type plain struct {
	Offset      Offset
	TimestampMs int64
	Key, Value  []byte
	Headers     []Header
}

func build(codec Codec, records ...plain) Batch {
	w := Builder{Codec: codec}
	for _, r := range records {
		w.Add(r.TimestampMs, r.Key, r.Value, r.Headers...)
	}
	return w.Build()
}

func pair(key, value string) plain {
	return plain{TimestampMs: nowMs, Key: []byte(key), Value: []byte(value)}
}

func decode(t rapid.TB, b Batch) []plain {
	t.Helper()
	var records []plain
	for r, err := range b.Records() {
		if err != nil {
			t.Fatal(err)
		}
		headers := r.Headers()
		for i := range headers {
			headers[i].Value = slices.Clone(headers[i].Value)
		}
		records = append(records, plain{r.Offset, r.TimestampMs, slices.Clone(r.Key), slices.Clone(r.Value), headers})
	}
	return records
}

// decodeAsClient decodes with a client library that shares no code with this package.
func decodeAsClient(t rapid.TB, b Batch) []plain {
	t.Helper()
	partition, _ := kgo.ProcessFetchPartition(kgo.ProcessFetchPartitionOpts{},
		&kmsg.FetchResponseTopicPartition{RecordBatches: b}, kgo.DefaultDecompressor(), nil)
	if partition.Err != nil {
		t.Fatal(partition.Err)
	}
	var records []plain
	for _, r := range partition.Records {
		record := plain{Offset(r.Offset), r.Timestamp.UnixMilli(), r.Key, r.Value, nil}
		for _, header := range r.Headers {
			record.Headers = append(record.Headers, Header{header.Key, header.Value})
		}
		records = append(records, record)
	}
	return records
}

func drawRecords(t *rapid.T) []plain {
	nullable := rapid.OneOf(rapid.Just([]byte(nil)), rapid.Just([]byte{}), rapid.Just([]byte("null")),
		rapid.SliceOfN(rapid.Byte(), 1, 200))
	records := make([]plain, rapid.IntRange(1, 20).Draw(t, "count"))
	for i := range records {
		records[i] = plain{
			Offset: Offset(i), TimestampMs: rapid.Int64Range(0, 2*nowMs).Draw(t, "timestamp"),
			Key: nullable.Draw(t, "key"), Value: nullable.Draw(t, "value"),
		}
		for range rapid.IntRange(0, 2).Draw(t, "headers") {
			records[i].Headers = append(records[i].Headers, Header{rapid.StringN(0, 5, -1).Draw(t, "name"), nullable.Draw(t, "header")})
		}
	}
	return records
}

func countPlain(records []plain) Stats {
	var stats Stats
	for i, r := range records {
		if i == 0 {
			stats.MinTimestampMs = r.TimestampMs
		}
		stats.Records++
		stats.MinTimestampMs, stats.MaxTimestampMs = min(stats.MinTimestampMs, r.TimestampMs), max(stats.MaxTimestampMs, r.TimestampMs)
		if r.Value == nil && r.Key != nil {
			stats.Tombstones++
		} else if string(r.Value) == "null" {
			stats.NullTexts++
		}
	}
	return stats
}

func TestBuiltBatchesReadBackHereAndInAClient(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		records := drawRecords(t)
		b, err := Parse(build(rapid.SampledFrom(allCodecs).Draw(t, "codec"), records...))
		if err != nil || b.Verify() != nil {
			t.Fatalf("not a sound batch: %v", err)
		}
		for _, got := range [][]plain{decode(t, b), decodeAsClient(t, b)} {
			if !reflect.DeepEqual(got, records) {
				t.Fatalf("read %v, want %v", got, records)
			}
		}
		if stats, err := Scan(b); err != nil || stats != countPlain(records) {
			t.Fatalf("Scan = %+v, %v; want %+v", stats, err, countPlain(records))
		}
	})
}

func TestFilterKeepsOffsetsTimesAndBytes(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		records, codec := drawRecords(t), rapid.SampledFrom(allCodecs).Draw(t, "codec")
		b, lastOffset := build(codec, records...), Offset(len(records)-1)
		for len(records) > 0 {
			horizonMs := rapid.SampledFrom([]int64{0, nowMs, 3 * nowMs}).Draw(t, "horizon")
			keep := rapid.SliceOfN(rapid.Bool(), len(records), len(records)).Draw(t, "keep")
			keep[rapid.IntRange(0, len(keep)-1).Draw(t, "drop")] = false
			var kept []plain
			for i, r := range records {
				if keep[i] {
					kept = append(kept, r)
				}
			}
			want := countPlain(kept)
			if want.Tombstones > 0 {
				want.HorizonMs = horizonMs
			}

			var r Reader
			r.Reset(b)
			out, stats, err := r.Filter([]byte("before"), horizonMs, func(i int) bool { return keep[i] })
			b, records = out[len("before"):], kept
			scanned, _ := Scan(b)
			if err != nil || stats != want || scanned != want || b.LastOffset() != lastOffset || b.Size() != len(b) {
				t.Fatalf("Filter = %+v, %v, and scans as %+v; want %+v", stats, err, scanned, want)
			}
			if got := decodeAsClient(t, b); !reflect.DeepEqual(got, kept) {
				t.Fatalf("a client reads %v, want %v", got, kept)
			}
			if len(kept) > 0 && (b.Codec() != codec || b.MaxTimestampMs() != want.MaxTimestampMs) {
				t.Fatalf("codec %v and greatest timestamp %d", b.Codec(), b.MaxTimestampMs())
			}
		}
		if _, stamped := b.DeleteHorizonMs(); len(b) != HeaderSize || stamped || b.Codec() != None || b.BaseTimestampMs() != -1 {
			t.Fatalf("not a bare header: % x", b)
		}
	})
}

func TestLargeBatchesSurviveEveryCodec(t *testing.T) {
	var records []plain
	for i := range 3000 {
		records = append(records, pair(fmt.Sprint(i), fmt.Sprintf("%0500d", i*i)))
		records[i].Offset = Offset(i)
	}
	for _, codec := range allCodecs {
		b := build(codec, records...)
		if !reflect.DeepEqual(decode(t, b), records) || !reflect.DeepEqual(decodeAsClient(t, b), records) {
			t.Errorf("%v changed the records", codec)
		}
	}
}

func TestSnappyIsReadRawAndWrittenFramed(t *testing.T) {
	uncompressed := build(None, pair("k", "value value value"))
	raw := append(slices.Clone(uncompressed[:HeaderSize]), snappy.Encode(nil, uncompressed[HeaderSize:])...)
	raw.setAttributes(uint16(Snappy))
	raw.seal()
	var r Reader
	r.Reset(raw)
	framed, _, err := r.Filter(nil, 0, func(int) bool { return true })
	if err != nil || !bytes.HasPrefix(framed[HeaderSize:], xerialHeader) {
		t.Fatalf("Filter = % x, %v", framed, err)
	}
	if got, want := decode(t, framed), decode(t, uncompressed); !reflect.DeepEqual(got, want) {
		t.Fatalf("read %v, want %v", got, want)
	}
}

func TestReadingDoesNotAllocate(t *testing.T) {
	b := build(None, pair("a", "1"), pair("b", "2"))
	var r Reader
	var stats Stats
	if allocations := testing.AllocsPerRun(10, func() {
		for r.Reset(b); r.Next(); {
			stats.Count(b, &r.Record)
		}
	}); allocations != 0 {
		t.Fatalf("%v allocations a batch", allocations)
	}
}

func TestMarkerKeepsItsMeaningUnderAHorizon(t *testing.T) {
	want := Marker{Commit: false, CoordinatorEpoch: 7}
	var r Reader
	r.Reset(NewMarker(42, 3, want, nowMs))
	out, stats, err := r.Filter(nil, nowMs+5, func(int) bool { return true })
	b := Batch(out)
	if got, ok := b.Marker(); err != nil || !ok || got != want || stats != (Stats{Markers: 1, Aborts: 1, HorizonMs: nowMs + 5}) {
		t.Fatalf("marker %+v, %v, %+v, %v", got, ok, stats, err)
	}
	empty := Batch(AppendEmpty(nil, b))
	if _, ok := empty.Marker(); ok || !empty.Control() || empty.ProducerID() != 42 || empty.ProducerEpoch() != 3 || empty.MaxTimestampMs() != nowMs {
		t.Fatalf("emptied marker: % x", empty)
	}
}

func TestLastSequenceWraps(t *testing.T) {
	w := Builder{Producer: &Producer{ID: 1, BaseSequence: math.MaxInt32 - 1}}
	for range 4 {
		w.Add(nowMs, nil, nil)
	}
	if got := w.Build().LastSequence(); got != 1 {
		t.Fatalf("last sequence %d, want 1", got)
	}
}

func TestParseTellsCutFromCorrupt(t *testing.T) {
	b := build(None, pair("k", "v"))
	for size := range b {
		if _, err := Parse(b[:size]); !errors.Is(err, ErrTruncated) {
			t.Fatalf("%d bytes: %v", size, err)
		}
	}
	for at := magicAt; at < len(b); at++ {
		flipped := slices.Clone(b)
		flipped[at] ^= 0x40
		parsed, err := Parse(flipped)
		if err == nil {
			err = parsed.Verify()
		}
		if !errors.Is(err, ErrCorrupt) {
			t.Fatalf("byte %d flipped: %v", at, err)
		}
	}
}
