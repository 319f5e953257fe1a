package batch

import (
	"bytes"
	"errors"
	"fmt"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/klauspost/compress/snappy"
	"github.com/klauspost/compress/zstd"
	"github.com/twmb/franz-go/pkg/kerr"
	"pgregory.net/rapid"
)

// withBody returns b's header before other bytes.
func withBody(b Batch, codec Codec, body []byte) Batch {
	out := slices.Concat(b[:HeaderSize], body)
	out.setAttributes(uint16(codec))
	out.seal()
	return out
}

// outline is what even an abridged record tells.
func outline(r *Reader) (records []string, failed bool) {
	for r.Next() {
		sound := r.Record.eachHeader(func(_, _ []byte) {})
		records = append(records, fmt.Sprint(r.Record.Offset, r.Record.TimestampMs, r.Record.Key == nil, len(r.Record.Key),
			r.Record.Tombstone(), string(r.Record.Value) == "null", sound))
	}
	return records, r.Err() != nil
}

// wantStreamAsWhole holds the streamed way of reading against the plain one.
func wantStreamAsWhole(t rapid.TB, b Batch) {
	var r Reader
	if r.Reset(b); b.Codec() == None || r.Streamed() || r.Err() != nil || len(b) == HeaderSize {
		return
	}
	want, wantFailed := outline(&r)
	for _, r.KeysOnly = range []bool{false, true} {
		r.Resume(b, nil)
		if got, failed := outline(&r); !slices.Equal(got, want) || failed != wantFailed {
			t.Fatalf("with KeysOnly %v, got %q and %v; want %q, failed: %v", r.KeysOnly, got, r.Err(), want, wantFailed)
		}
	}
}

func TestStreamAgreesWithAWholeReadOnSoundAndDamagedBatches(t *testing.T) {
	huge := make([]byte, streamBufferBytes)
	field := rapid.SampledFrom([]int{-1, 0, 4, 9, len(huge)})
	draw := func(t *rapid.T) []byte {
		switch size := field.Draw(t, "size"); size {
		case -1:
			return nil
		case 4:
			return []byte("null")
		default:
			return huge[:size]
		}
	}
	rapid.Check(t, func(t *rapid.T) {
		var w Builder
		for i := range rapid.IntRange(1, 3).Draw(t, "records") {
			var headers []Header
			for range rapid.IntRange(0, 2).Draw(t, "headers") {
				headers = append(headers, Header{"h", draw(t)})
			}
			w.Add(nowMs+int64(i), draw(t), draw(t), headers...)
		}
		b, codec := w.Build(), rapid.SampledFrom(allCodecs[1:]).Draw(t, "codec")
		body := b[HeaderSize:]
		check := func(body []byte) { wantStreamAsWhole(t, withBody(b, codec, codec.compress(nil, body))) }
		check(body)
		check(body[:len(body)-1])
		check(append(slices.Clone(body), 0))

		var structure []int // The huge fields are zeros.
		for at, c := range body {
			if c != 0 || at == len(body)-1 {
				structure = append(structure, at)
			}
		}
		for range 4 {
			damaged := slices.Clone(body)
			damaged[rapid.SampledFrom(structure).Draw(t, "at")] ^= 1 << rapid.IntRange(0, 7).Draw(t, "bit")
			check(damaged)
		}
	})
}

// hugeRecords are too large to decompress at once, in each way that records can be.
func hugeRecords() []plain {
	huge := bytes.Repeat([]byte("0123456789"), maxWholeBytes/9)
	records := []plain{
		pair("small", "null"),
		{TimestampMs: nowMs + 1, Key: []byte("value"), Value: huge},
		{TimestampMs: nowMs + 2, Key: huge},
		{TimestampMs: nowMs - 3, Key: []byte("headers"), Value: []byte{}, Headers: []Header{{"h", huge[:1<<20]}, {"", nil}}},
	}
	for i := range 2000 {
		records = append(records, pair(fmt.Sprint(i), strings.Repeat("v", i)))
	}
	for i := range records {
		records[i].Offset = Offset(i)
	}
	return records
}

func TestStreamedBatchesAreAdmittedReadAndFiltered(t *testing.T) {
	records := hugeRecords()
	keep := func(index int) bool { return index%3 != 1 }
	kept := slices.DeleteFunc(slices.Clone(records), func(r plain) bool { return !keep(int(r.Offset)) })
	wantKept := countPlain(kept)
	wantKept.HorizonMs = 2 * nowMs
	for i, codec := range allCodecs[1:] {
		rules := lenient()
		rules.MaxBytes, rules.Compression = 4<<20, codec.String()
		b, stats, err := Admit(build(allCodecs[1+(i+1)%4], records...), rules)
		if err != nil || b.Codec() != codec || stats != countPlain(records) {
			t.Fatalf("%v: admitted with %+v, %v", codec, stats, err)
		}
		if !reflect.DeepEqual(decode(t, b), records) || !reflect.DeepEqual(decodeAsClient(t, b), records) {
			t.Fatalf("%v changed the records", codec)
		}

		var r Reader
		r.Reset(b)
		out, stats, err := r.Filter([]byte("before"), 2*nowMs, keep)
		filtered := Batch(out[len("before"):])
		if err != nil || !r.Streamed() || stats != wantKept || filtered.Verify() != nil {
			t.Fatalf("%v: Filter = %+v, %v; want %+v", codec, stats, err, wantKept)
		}
		if !reflect.DeepEqual(decodeAsClient(t, filtered), kept) {
			t.Fatalf("%v: a client reads other records than were kept", codec)
		}

		rules.MaxBytes, rules.Compression = len(b), "uncompressed"
		if _, _, err := Admit(b, rules); !errors.Is(err, kerr.MessageTooLarge) {
			t.Fatalf("%v: storing it uncompressed gave %v", codec, err)
		}
	}
	if held := len(streamSlots.taken) + len(oversizeSlot.taken); held != 0 {
		t.Fatalf("%d slots are still held", held)
	}
}

func TestStreamsTakeEveryFormOfTheirCodec(t *testing.T) {
	records := hugeRecords()
	uncompressed := build(None, records...)
	body := uncompressed[HeaderSize:]
	frame := func(part []byte, options ...zstd.EOption) []byte {
		w, err := zstd.NewWriter(nil, append(options, zstd.WithEncoderLevel(zstd.SpeedFastest))...)
		check(err)
		return w.EncodeAll(part, nil)
	}
	skippable := []byte("\x50\x2a\x4d\x18\x02\x00\x00\x00ab")
	for name, b := range map[string]Batch{
		"one raw snappy block": withBody(uncompressed, Snappy, snappy.Encode(nil, body)),
		"one zstd segment":     withBody(uncompressed, Zstd, frame(body, zstd.WithSingleSegment(true))),
		"zstd frames of growing windows": withBody(uncompressed, Zstd, slices.Concat(
			frame(body[:100]), skippable, frame(body[100:], zstd.WithWindowSize(16<<20)))),
	} {
		if !reflect.DeepEqual(decode(t, b), records) {
			t.Errorf("%s: other records were read", name)
		}
	}
}

func TestRecordWithTooManyHeadersIsRefused(t *testing.T) {
	for _, valueSize := range []int{0, maxWholeBytes} {
		b := build(Zstd, plain{TimestampMs: nowMs, Value: make([]byte, valueSize), Headers: make([]Header, MaxHeaders+1)})
		if _, _, err := Admit(b, lenient()); err == nil || !strings.Contains(err.Error(), "more than 1048576 headers") {
			t.Errorf("got %v", err)
		}
	}
}

func TestAbandonedReaderGivesItsSlotBack(t *testing.T) {
	b := build(Zstd, pair("a", "1"), plain{Value: make([]byte, maxWholeBytes)})
	r := new(Reader)
	if r.Reset(b); !r.Next() || len(streamSlots.taken) != 1 {
		t.Fatalf("the reader holds %d slots: %v", len(streamSlots.taken), r.Err())
	}
	for len(streamSlots.taken) > 0 {
		runtime.GC()
	}
}
