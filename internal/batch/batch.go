// Package batch reads, checks and writes Kafka's record batches (magic 2).
package batch

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"math"
)

// Offset is a record's place in its partition.
type Offset int64

// Epoch is a partition's leader epoch.
type Epoch int32

const (
	// HeaderSize is the size of a batch with no records.
	HeaderSize = 61
	// PrefixSize covers the base offset and the length, which the length leaves out.
	PrefixSize = 12
	// NoTimestamp is the timestamp of a record that has none.
	NoTimestamp = -1
	// NoProducer is the producer id of a batch that is not idempotent.
	NoProducer = -1
)

// Positions of the header's fields. The checksum covers all from attributesAt.
const (
	lengthAt          = 8
	leaderEpochAt     = 12
	magicAt           = 16
	checksumAt        = 17
	attributesAt      = 21
	lastOffsetDeltaAt = 23
	baseTimestampAt   = 27
	maxTimestampAt    = 35
	producerIDAt      = 43
	producerEpochAt   = 51
	baseSequenceAt    = 53
	countAt           = 57
)

const magic = 2

const (
	codecBits        = 0b111
	logAppendTimeBit = 1 << 3
	transactionalBit = 1 << 4
	controlBit       = 1 << 5
	horizonBit       = 1 << 6
)

// Every error from parsing or decoding wraps one of these.
var (
	ErrTruncated = errors.New("record batch is cut short")
	ErrCorrupt   = errors.New("record batch is corrupt")
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

func corrupt(format string, args ...any) error {
	return fmt.Errorf("%w: %w", ErrCorrupt, fmt.Errorf(format, args...))
}

// Batch is a view of a batch's bytes. The header's accessors need only the
// first HeaderSize of them.
type Batch []byte

// ParseHeader returns the header that buf starts with, if it is plausible.
func ParseHeader(buf []byte) (Batch, error) {
	if len(buf) < HeaderSize {
		return nil, ErrTruncated
	}
	b := Batch(buf[:HeaderSize:HeaderSize])
	switch {
	case b[magicAt] != magic:
		return nil, corrupt("its format version is %d, not %d", b[magicAt], magic)
	case b.Size() < HeaderSize || b.Size() > math.MaxInt32:
		return nil, corrupt("its length is impossible")
	case b.BaseOffset() < 0 || b.LastOffsetDelta() < 0 || b.NextOffset() < 0:
		return nil, corrupt("its offsets are impossible")
	case b.Count() < 0 || b.Count()-1 > b.LastOffsetDelta():
		return nil, corrupt("its record count does not fit its offsets")
	}
	return b, nil
}

// Parse returns the whole batch that buf starts with. It does not Verify it.
func Parse(buf []byte) (Batch, error) {
	header, err := ParseHeader(buf)
	if err != nil {
		return nil, err
	}
	size := header.Size()
	if size > len(buf) {
		return nil, ErrTruncated
	}
	return Batch(buf[:size:size]), nil
}

// Verify checks the checksum.
func (b Batch) Verify() error {
	if b.computeChecksum() != b.Checksum() {
		return corrupt("its checksum does not match its bytes")
	}
	return nil
}

// Size is the size of the whole batch according to its header.
func (b Batch) Size() int { return PrefixSize + int(b.int32At(lengthAt)) }

func (b Batch) BaseOffset() Offset     { return Offset(b.int64At(0)) }
func (b Batch) LastOffset() Offset     { return b.BaseOffset() + Offset(b.LastOffsetDelta()) }
func (b Batch) NextOffset() Offset     { return b.LastOffset() + 1 }
func (b Batch) LastOffsetDelta() int32 { return b.int32At(lastOffsetDeltaAt) }
func (b Batch) LeaderEpoch() Epoch     { return Epoch(b.int32At(leaderEpochAt)) }
func (b Batch) Checksum() uint32       { return uint32(b.int32At(checksumAt)) }
func (b Batch) Codec() Codec           { return Codec(b.attributes() & codecBits) }
func (b Batch) LogAppendTime() bool    { return b.attributes()&logAppendTimeBit != 0 }
func (b Batch) Transactional() bool    { return b.attributes()&transactionalBit != 0 }
func (b Batch) Control() bool          { return b.attributes()&controlBit != 0 }
func (b Batch) BaseTimestampMs() int64 { return b.int64At(baseTimestampAt) }
func (b Batch) MaxTimestampMs() int64  { return b.int64At(maxTimestampAt) }
func (b Batch) ProducerID() int64      { return b.int64At(producerIDAt) }
func (b Batch) ProducerEpoch() int16   { return int16(binary.BigEndian.Uint16(b[producerEpochAt:])) }
func (b Batch) BaseSequence() int32    { return b.int32At(baseSequenceAt) }

// Count is the number of records: 0 for a header that a sweep kept.
func (b Batch) Count() int32 { return b.int32At(countAt) }

// LastSequence is the sequence of the last offset, or -1 if the batch has none.
// Sequences wrap to 0 after the greatest int32.
func (b Batch) LastSequence() int32 {
	if b.BaseSequence() < 0 {
		return -1
	}
	return (b.BaseSequence() + b.LastOffsetDelta()) & math.MaxInt32
}

// DeleteHorizonMs is the time from which the batch's tombstones or marker may go.
func (b Batch) DeleteHorizonMs() (int64, bool) {
	if b.attributes()&horizonBit == 0 {
		return 0, false
	}
	return b.BaseTimestampMs(), true
}

// SetBaseOffset changes b in place. The checksum does not cover the field.
func (b Batch) SetBaseOffset(offset Offset) { b.putInt64(0, int64(offset)) }

// SetLeaderEpoch changes b in place. The checksum does not cover the field.
func (b Batch) SetLeaderEpoch(epoch Epoch) { b.putInt32(leaderEpochAt, int32(epoch)) }

func (b Batch) attributes() uint16       { return binary.BigEndian.Uint16(b[attributesAt:]) }
func (b Batch) setAttributes(a uint16)   { binary.BigEndian.PutUint16(b[attributesAt:], a) }
func (b Batch) int32At(at int) int32     { return int32(binary.BigEndian.Uint32(b[at:])) }
func (b Batch) int64At(at int) int64     { return int64(binary.BigEndian.Uint64(b[at:])) }
func (b Batch) putInt32(at int, v int32) { binary.BigEndian.PutUint32(b[at:], uint32(v)) }
func (b Batch) putInt64(at int, v int64) { binary.BigEndian.PutUint64(b[at:], uint64(v)) }

func (b Batch) computeChecksum() uint32 { return crc32.Checksum(b[attributesAt:], castagnoli) }

// seal makes the length and the checksum match the bytes.
func (b Batch) seal() {
	b.putInt32(lengthAt, int32(len(b)-PrefixSize))
	b.putInt32(checksumAt, int32(b.computeChecksum()))
}
