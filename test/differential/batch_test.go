//go:build interop

package differential

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/winnow/winnow/test/harness"
)

// Attribute bits and byte positions in a record batch.
const (
	codecBits        = 0x07
	logAppendTimeBit = 0x08
	transactionalBit = 0x10
	controlBit       = 0x20

	lengthAt, lengthEnd, checksumAt, checksumEnd = 8, 12, 17, 21
)

var codecs = []kgo.CompressionCodec{kgo.NoCompression(), kgo.GzipCompression(), kgo.SnappyCompression(), kgo.Lz4Compression(), kgo.ZstdCompression()}

// A draft is a batch that can still be spoiled before it is encoded.
type draft struct {
	kmsg.RecordBatch
	records []kmsg.Record
}

// draft returns a valid batch of a few records from the past day, in any codec.
func (s *session) draft() *draft {
	d := &draft{RecordBatch: kmsg.RecordBatch{
		PartitionLeaderEpoch: -1, Magic: 2, Attributes: int16(s.IntN(len(codecs))),
		FirstTimestamp: s.pastTimestamp(), ProducerID: -1, ProducerEpoch: -1, FirstSequence: -1,
	}}
	for i := range 1 + s.Int32N(4) {
		record := kmsg.Record{
			OffsetDelta: i, TimestampDelta64: int64(i) * pick[int64](s, 1000, -1000, 0),
			Key:   mostly(s, fmt.Append(nil, "k", s.IntN(8)), []byte{}),
			Value: mostly(s, fmt.Append(nil, "v", s.IntN(1000)), nil, nil, []byte{}),
		}
		record.Headers = mostly(s, nil, []kmsg.Header{{Key: "h", Value: []byte("1")}, {Key: "h"}})
		d.records = append(d.records, record)
		d.MaxTimestamp = max(d.MaxTimestamp, d.FirstTimestamp+record.TimestampDelta64)
	}
	d.NumRecords, d.LastOffsetDelta = int32(len(d.records)), int32(len(d.records)-1)
	return d
}

func (s *session) pastTimestamp() int64 {
	return s.began.Add(-time.Duration(1+s.IntN(12)) * time.Hour).UnixMilli()
}

func (d *draft) dateAt(timestamp int64) {
	d.FirstTimestamp, d.MaxTimestamp = timestamp, timestamp
	for i := range d.records {
		d.records[i].TimestampDelta64 = 0
	}
}

func (d *draft) encode(t harness.T) []byte {
	d.Records = nil
	for _, record := range d.records {
		record.Length = int32(len(record.AppendTo(nil)) - 1)
		d.Records = record.AppendTo(d.Records)
	}
	if codec := d.Attributes & codecBits; codec > 0 {
		compressor, err := kgo.DefaultCompressor(codecs[codec])
		harness.Check(t, err)
		d.Records, _ = compressor.Compress(new(bytes.Buffer), d.Records)
	}
	encoded := d.AppendTo(nil)
	binary.BigEndian.PutUint32(encoded[lengthAt:], uint32(len(encoded)-lengthEnd))
	binary.BigEndian.PutUint32(encoded[checksumAt:], crc32.Checksum(encoded[checksumEnd:], crc32.MakeTable(crc32.Castagnoli)))
	return encoded
}

// batches spells each whole batch. Clients drop a last one that was cut short.
func (r renderer) batches(data []byte) []string {
	var lines []string
	for len(data) >= lengthEnd {
		size := lengthEnd + int(binary.BigEndian.Uint32(data[lengthAt:]))
		var b kmsg.RecordBatch
		if size > len(data) || b.ReadFrom(data[:size]) != nil {
			break
		}
		producer := "none"
		if b.ProducerID >= 0 {
			producer = r.alias(fmt.Sprint(b.ProducerID))
		}
		lines = append(lines, fmt.Sprintf("Batch{offsets %d+%d count %d magic %d attributes %#x epoch %d newest %s producer %s/%d/%d: %s}",
			b.FirstOffset, b.LastOffsetDelta, b.NumRecords, b.Magic, b.Attributes, b.PartitionLeaderEpoch, r.time(b.MaxTimestamp),
			producer, b.ProducerEpoch, b.FirstSequence, r.records(data[:size])))
		data = data[size:]
	}
	return lines
}

func (r renderer) records(batch []byte) string {
	fetched, _ := kgo.ProcessFetchPartition(kgo.ProcessFetchPartitionOpts{KeepControlRecords: true},
		&kmsg.FetchResponseTopicPartition{RecordBatches: batch}, kgo.DefaultDecompressor(), nil)
	if fetched.Err != nil {
		return "unreadable"
	}
	var spelled []string
	for _, record := range fetched.Records {
		spelled = append(spelled, r.record(record))
	}
	return strings.Join(spelled, ", ")
}

func (r renderer) record(record *kgo.Record) string {
	text := func(b []byte) string {
		if b == nil {
			return "null"
		}
		return fmt.Sprintf("%.12q", b)
	}
	spelled := fmt.Sprintf("%d:%s=%s@%s", record.Offset, text(record.Key), text(record.Value), r.time(record.Timestamp.UnixMilli()))
	for _, header := range record.Headers {
		spelled += fmt.Sprintf("+%s=%s", header.Key, text(header.Value))
	}
	return spelled
}
