package batch

import (
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/winnow/winnow/internal/errcode"
)

const (
	// MaxDecodedBytes bounds a produced batch's records once decompressed.
	MaxDecodedBytes = 128 << 20
	// MaxRecords bounds the records of a produced batch.
	MaxRecords = 1 << 22
	// MaxHeaders bounds the headers of a produced record.
	MaxHeaders = 1 << 20
	// maxRecordErrors bounds the records that a refusal lists.
	maxRecordErrors = 1000
)

// Rules are a topic's conditions for produced batches.
type Rules struct {
	NowMs int64
	// MaxBytes bounds the batch as sent and as stored.
	MaxBytes int
	// MaxDecompressedBytes bounds each record of a compressed batch, unless it is 0.
	MaxDecompressedBytes int
	RequireKey           bool
	LogAppendTime        bool
	// BeforeMaxMs and AfterMaxMs bound a timestamp's distance from NowMs.
	BeforeMaxMs, AfterMaxMs int64
	// Compression is a codec's name. Anything else keeps the producer's codec.
	Compression string
	// ExpiredBeforeMs is the timestamp below which records count in Stats.Expired.
	ExpiredBeforeMs int64
}

// RecordErrors lists the records for which a batch was refused.
type RecordErrors struct{ Records []RecordError }

// RecordError is one record's fault.
type RecordError struct {
	Index   int32
	Message string
}

func (e *RecordErrors) Error() string {
	first := e.Records[0]
	text := fmt.Sprintf("record %d of the batch is refused: %s", first.Index, first.Message)
	if len(e.Records) > 1 {
		text += "; other records are refused too"
	}
	return text
}

// Admit checks the bytes produced to one partition, and returns the batch to
// store with its counts. The batch is data itself, corrected in place, unless
// it had to be encoded again. Errors carry Kafka's code, and may wrap
// *RecordErrors.
func Admit(data []byte, rules Rules) (Batch, Stats, error) {
	b, err := frame(data)
	if err != nil {
		return nil, Stats{}, err
	}
	if err := rules.checkHeader(b); err != nil {
		return nil, Stats{}, err
	}
	r := readers.Get().(*Reader)
	defer r.release()
	r.reset(b, MaxDecodedBytes)
	r.anyOrder, r.appendTime, r.shapeOnly = true, false, true
	stats, numbered, err := rules.checkRecords(r)
	if err != nil {
		return nil, Stats{}, err
	}

	codec, forced := ParseCodec(rules.Compression)
	if !forced {
		codec = b.Codec()
	}
	encode := codec != b.Codec() || !numbered
	if encode {
		if b, err = r.renumber(codec, rules.MaxBytes); err != nil {
			return nil, Stats{}, err
		}
	}
	if rules.stamp(b, codec, &stats) || encode {
		b.seal()
	}
	return b, stats, nil
}

func invalid(format string, args ...any) error {
	return errcode.New(kerr.InvalidRecord, format, args...)
}

// frame is laxer than Parse, because a producer's faults each have their code.
func frame(data []byte) (Batch, error) {
	b := Batch(data)
	switch {
	case len(data) == 0:
		return nil, invalid("the request holds no record batch for the partition")
	case len(data) > magicAt && data[magicAt] != magic:
		return nil, invalid("the batch has format version %d; only version %d is accepted", data[magicAt], magic)
	case len(data) >= PrefixSize && b.Size() < HeaderSize:
		return nil, errcode.New(kerr.CorruptMessage, "the batch's length is less than its header")
	case len(data) < HeaderSize || b.Size() > len(data):
		return nil, invalid("the record batch is cut short")
	case b.Size() < len(data):
		return nil, invalid("the request must hold exactly one record batch for the partition")
	}
	return b, nil
}

func (rules *Rules) checkHeader(b Batch) error {
	switch {
	case b.BaseOffset() != 0:
		return invalid("the batch's base offset is %d; a producer must send 0", b.BaseOffset())
	case len(b) > rules.MaxBytes:
		return errcode.New(kerr.MessageTooLarge, "the batch has %d bytes; max.message.bytes is %d", len(b), rules.MaxBytes)
	}
	if err := b.Verify(); err != nil {
		return errcode.New(kerr.CorruptMessage, "%w", err)
	}
	switch {
	case b.Count() <= 0 || b.Count()-1 != b.LastOffsetDelta():
		return invalid("the batch declares %d records and a last offset delta of %d", b.Count(), b.LastOffsetDelta())
	case b.Count() > MaxRecords:
		return invalid("the batch declares %d records; the limit is %d", b.Count(), MaxRecords)
	case b.Control():
		return invalid("a producer may not write a control batch")
	case b.ProducerID() >= 0 && b.BaseSequence() < 0:
		return invalid("the batch has a producer id but its sequence is %d", b.BaseSequence())
	case b.ProducerID() < 0 && b.Transactional():
		return invalid("the batch is transactional but has no producer id")
	case b.LogAppendTime() && rules.LogAppendTime:
		return errcode.New(kerr.InvalidTimestamp, "only the broker may mark a batch with LogAppendTime")
	}
	return nil
}

// checkRecords also reports whether the records are numbered 0, 1, 2 and so on.
func (rules *Rules) checkRecords(r *Reader) (stats Stats, numbered bool, err error) {
	var faults []RecordError
	code := kerr.InvalidRecord
	refuse := func(index int32, format string, args ...any) {
		if len(faults) < maxRecordErrors {
			faults = append(faults, RecordError{index, fmt.Sprintf(format, args...)})
		}
	}
	maxRecordBytes := MaxDecodedBytes + len(r.batch)
	if r.batch.Codec() != None && rules.MaxDecompressedBytes > 0 {
		maxRecordBytes = rules.MaxDecompressedBytes
	}
	numbered = true
	for index := int32(0); r.Next(); index++ {
		record := &r.Record
		switch {
		case string(record.headers) != "\x00" && record.headerCount() > MaxHeaders:
			return Stats{}, false, invalid("record %d of the batch has more than %d headers", index, MaxHeaders)
		case string(record.headers) != "\x00" && !record.eachHeader(func(_, _ []byte) {}):
			return Stats{}, false, invalid("record %d of the batch has malformed headers", index)
		case r.at-r.start+r.omitted > maxRecordBytes && r.recordSize() > maxRecordBytes:
			return Stats{}, false, invalid("record %d of the batch has %d bytes once decompressed; "+
				"max.decompressed.message.bytes is %d", index, r.recordSize(), maxRecordBytes)
		case rules.RequireKey && record.Key == nil:
			refuse(index, "it has no key, which a compacted topic needs")
		case !rules.timely(record.TimestampMs):
			code = kerr.InvalidTimestamp
			refuse(index, "%s", rules.describeUntimely(record.TimestampMs))
		}
		numbered = numbered && record.Offset == Offset(index)
		stats.Count(r.batch, record)
		if record.TimestampMs >= 0 && record.TimestampMs < rules.ExpiredBeforeMs {
			stats.Expired++
		}
	}
	switch {
	case errors.Is(r.err, errTooLarge):
		return Stats{}, false, invalid("the batch has more than %d bytes once decompressed", MaxDecodedBytes)
	case r.err != nil:
		return Stats{}, false, invalid("%w", r.err)
	case len(faults) > 0:
		return Stats{}, false, errcode.New(code, "%w", &RecordErrors{faults})
	}
	return stats, numbered, nil
}

// recordSize is the length that the current record declares.
func (r *Reader) recordSize() int {
	size, _ := varint(r.body, r.start)
	return int(size) + r.omitted
}

func (rules *Rules) timely(timestampMs int64) bool {
	// Unsigned, the distance between any two int64 values is exact.
	switch {
	case rules.LogAppendTime || timestampMs == NoTimestamp:
		return true
	case timestampMs < rules.NowMs:
		return uint64(rules.NowMs-timestampMs) <= uint64(rules.BeforeMaxMs)
	}
	return uint64(timestampMs-rules.NowMs) <= uint64(rules.AfterMaxMs)
}

func (rules *Rules) describeUntimely(timestampMs int64) string {
	side, limitMs := "after", rules.AfterMaxMs
	if timestampMs < rules.NowMs {
		side, limitMs = "before", rules.BeforeMaxMs
	}
	return fmt.Sprintf("its timestamp %d is more than %d ms %s the broker's time %d (message.timestamp.%s.max.ms)",
		timestampMs, limitMs, side, rules.NowMs, side)
}

// renumber returns an unsealed copy of the batch in codec, with its records numbered from 0.
func (r *Reader) renumber(codec Codec, maxBytes int) (b Batch, err error) {
	b = append(make([]byte, 0, len(r.batch)), r.batch[:HeaderSize]...)
	if r.streamed {
		b, err = r.transcode(b, transcoding{codec: codec, renumber: true, maxBytes: maxBytes})
	} else {
		r.filtered = r.filtered[:0]
		r.Rewind()
		for index := int64(0); r.Next(); index++ {
			r.filtered = appendRecord(r.filtered, r.createdMs-r.baseTimestampMs, index, r.body[r.contentAt:r.at])
		}
		b = codec.compress(b, r.filtered)
	}
	switch {
	case errors.Is(err, errOutputTooLarge) || len(b) > maxBytes:
		return nil, errcode.New(kerr.MessageTooLarge,
			"once encoded as %v, the batch has more bytes than max.message.bytes, which is %d", codec, maxBytes)
	case err != nil:
		return nil, invalid("%w", err)
	}
	return b, nil
}

// stamp sets the fields that are the broker's to set, and reports whether any
// changed. Among them is the horizon bit, by which a producer could otherwise
// cut a tombstone's life short.
func (rules *Rules) stamp(b Batch, codec Codec, stats *Stats) bool {
	attributes := b.attributes()&transactionalBit | uint16(codec)
	stats.HorizonMs = 0
	if rules.LogAppendTime {
		attributes |= logAppendTimeBit
		stats.MinTimestampMs, stats.MaxTimestampMs = rules.NowMs, rules.NowMs
		stats.Untimed, stats.Expired = 0, 0
	}
	maxMs := int64(NoTimestamp)
	if stats.Timed() {
		maxMs = stats.MaxTimestampMs
	}
	changed := attributes != b.attributes() || maxMs != b.MaxTimestampMs()
	b.setAttributes(attributes)
	b.putInt64(maxTimestampAt, maxMs)
	return changed
}
