package batch

import (
	"errors"
	"math"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/winnow/winnow/internal/errcode"
)

func lenient() Rules {
	return Rules{NowMs: nowMs, MaxBytes: 1 << 20, BeforeMaxMs: math.MaxInt64, AfterMaxMs: 1000, Compression: "producer"}
}

// altered returns a batch of two records, changed and then sealed.
func altered(change func(b Batch)) Batch {
	b := build(None, pair("a", "1"), pair("b", "2"))
	change(b)
	b.seal()
	return b
}

func at(timestampMs int64) plain { return plain{TimestampMs: timestampMs, Key: []byte("k")} }

func TestAdmitRefusals(t *testing.T) {
	sound := altered(func(Batch) {})
	badChecksum := slices.Clone(sound)
	badChecksum[len(sound)-2]++
	roomy := build(Gzip, pair("k", strings.Repeat("x", 5000)))
	for name, c := range map[string]struct {
		data  []byte
		rules func(*Rules)
		code  *kerr.Error
		says  string
	}{
		"nothing":          {nil, nil, kerr.InvalidRecord, "no record batch"},
		"two batches":      {slices.Concat(sound, sound), nil, kerr.InvalidRecord, "exactly one"},
		"cut short":        {sound[:len(sound)-1], nil, kerr.InvalidRecord, "cut short"},
		"old format":       {altered(func(b Batch) { b[magicAt] = 1 }), nil, kerr.InvalidRecord, "version 1"},
		"base offset":      {altered(func(b Batch) { b.SetBaseOffset(5) }), nil, kerr.InvalidRecord, "base offset"},
		"count and delta":  {altered(func(b Batch) { b.putInt32(countAt, 1) }), nil, kerr.InvalidRecord, "declares 1"},
		"no records":       {AppendEmpty(nil, sound), nil, kerr.InvalidRecord, "declares 0"},
		"control":          {NewMarker(1, 0, Marker{}, nowMs), nil, kerr.InvalidRecord, "control"},
		"no sequence":      {altered(func(b Batch) { b.putInt64(producerIDAt, 9) }), nil, kerr.InvalidRecord, "sequence"},
		"no producer":      {altered(func(b Batch) { b.setAttributes(transactionalBit) }), nil, kerr.InvalidRecord, "producer id"},
		"unknown codec":    {altered(func(b Batch) { b.setAttributes(6) }), nil, kerr.InvalidRecord, "codec 6"},
		"not compressed":   {altered(func(b Batch) { b.setAttributes(uint16(Zstd)) }), nil, kerr.InvalidRecord, "zstd"},
		"headers":          {altered(func(b Batch) { b[len(b)-1] = 2 }), nil, kerr.InvalidRecord, "headers"},
		"checksum":         {badChecksum, nil, kerr.CorruptMessage, "checksum"},
		"size before sum":  {badChecksum, func(r *Rules) { r.MaxBytes = 70 }, kerr.MessageTooLarge, "max.message.bytes is 70"},
		"size once stored": {roomy, func(r *Rules) { r.MaxBytes, r.Compression = 500, "uncompressed" }, kerr.MessageTooLarge, "as none"},
		"decompressed":     {roomy, func(r *Rules) { r.MaxDecompressedBytes = 500 }, kerr.InvalidRecord, "max.decompressed"},
		"null key":         {build(LZ4, plain{}), func(r *Rules) { r.RequireKey = true }, kerr.InvalidRecord, "no key"},
		"future":           {build(None, at(nowMs+1001)), nil, kerr.InvalidTimestamp, "after.max.ms"},
		"far past":         {build(None, at(math.MinInt64)), nil, kerr.InvalidTimestamp, "before.max.ms"},
		"too few records": {altered(func(b Batch) { b.putInt32(countAt, 3); b.putInt32(lastOffsetDeltaAt, 2) }),
			nil, kerr.InvalidRecord, "past its end"},
		"too many records": {altered(func(b Batch) { b.putInt32(countAt, 1); b.putInt32(lastOffsetDeltaAt, 0) }),
			nil, kerr.InvalidRecord, "after its last"},
	} {
		rules := lenient()
		if c.rules != nil {
			c.rules(&rules)
		}
		before := slices.Clone(c.data)
		_, _, err := Admit(c.data, rules)
		if errcode.Kind(err) != c.code || !strings.Contains(err.Error(), c.says) || !slices.Equal(before, c.data) {
			t.Errorf("%s: %v (%v), want %s with %q", name, err, errcode.Kind(err), c.code.Message, c.says)
		}
	}
}

func TestAdmitListsBadRecordsAndTimestampsOutrankKeys(t *testing.T) {
	rules := lenient()
	rules.RequireKey = true
	_, _, err := Admit(build(Snappy, plain{}, pair("", "empty keys pass"), at(nowMs+5000), at(NoTimestamp)), rules)
	faults, ok := errors.AsType[*RecordErrors](err)
	if errcode.Kind(err) != kerr.InvalidTimestamp || !ok || len(faults.Records) != 2 ||
		faults.Records[0].Index != 0 || faults.Records[1].Index != 2 {
		t.Fatalf("%v: %+v", err, faults)
	}
}

func TestAdmitCountsAndCorrectsTheHeader(t *testing.T) {
	b := build(Zstd, pair("a", "null"), at(nowMs-50), at(NoTimestamp), at(nowMs+7))
	b.setAttributes(b.attributes() | horizonBit | logAppendTimeBit)
	b.putInt64(maxTimestampAt, 1)
	b.seal()
	rules := lenient()
	rules.ExpiredBeforeMs = nowMs
	stored, stats, err := Admit(b, rules)
	want := Stats{Records: 4, Tombstones: 3, NullTexts: 1, Untimed: 1, Expired: 1, MinTimestampMs: nowMs - 50, MaxTimestampMs: nowMs + 7}
	if err != nil || stats != want {
		t.Fatalf("Admit = %+v, %v; want %+v", stats, err, want)
	}
	if &stored[0] != &b[0] || stored.attributes() != uint16(Zstd) || stored.MaxTimestampMs() != nowMs+7 || stored.Verify() != nil {
		t.Fatalf("header % x", stored[:HeaderSize])
	}
}

func TestLogAppendTimeOverridesEveryRecord(t *testing.T) {
	rules := lenient()
	rules.LogAppendTime = true
	stored, stats, err := Admit(build(Gzip, at(5), at(2*nowMs), at(NoTimestamp)), rules)
	if scanned, _ := Scan(stored); err != nil || stats != scanned {
		t.Fatalf("Admit = %+v, %v, but it scans as %+v", stats, err, scanned)
	}
	for _, r := range decodeAsClient(t, stored) {
		if r.TimestampMs != nowMs {
			t.Errorf("offset %d has time %d", r.Offset, r.TimestampMs)
		}
	}
}

func TestAdmitConvertsBetweenAllCodecs(t *testing.T) {
	for _, from := range allCodecs {
		for _, to := range allCodecs {
			sent := build(from, pair("a", "1"), at(nowMs-1))
			want := decode(t, sent)
			rules := lenient()
			rules.Compression = to.String()
			stored, _, err := Admit(sent, rules)
			if err != nil || stored.Codec() != to || !reflect.DeepEqual(decodeAsClient(t, stored), want) {
				t.Errorf("%v to %v: %v", from, to, err)
			}
		}
	}
}

func TestAdmitNumbersRecordsThatTheProducerDidNot(t *testing.T) {
	b := altered(func(b Batch) { b[len(b)-6] = 0 })
	if _, err := Scan(b); !errors.Is(err, ErrCorrupt) {
		t.Fatalf("the second record still has its own offset: %v", err)
	}
	stored, _, err := Admit(b, lenient())
	if err != nil || decodeAsClient(t, stored)[1].Offset != 1 {
		t.Fatalf("Admit: %v", err)
	}
}

func TestDecompressionStopsAtItsLimit(t *testing.T) {
	body := make([]byte, 3<<20)
	for _, codec := range allCodecs[1:] {
		compressed := codec.compress(nil, body)
		if out, err := codec.decompress(nil, compressed, len(body)); err != nil || len(out) != len(body) {
			t.Errorf("%v at the limit: %d bytes, %v", codec, len(out), err)
		}
		for _, limit := range []int{1000, 1 << 20, len(body) - 1} {
			if _, err := codec.decompress(nil, compressed, limit); !errors.Is(err, errTooLarge) {
				t.Errorf("%v within %d bytes: %v", codec, limit, err)
			}
		}
	}
	if _, _, err := Admit(build(Zstd, plain{Value: make([]byte, 3*maxWholeBytes)}), lenient()); err != nil {
		t.Errorf("a large but lawful batch: %v", err)
	}
}
