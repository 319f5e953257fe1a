package batch

import "encoding/binary"

// Producer identifies an idempotent producer's batch.
type Producer struct {
	ID            int64
	Epoch         int16
	BaseSequence  int32
	Transactional bool
}

// Builder makes batches with base offset 0. The zero value makes uncompressed
// ones with no producer.
type Builder struct {
	Codec    Codec
	Producer *Producer

	count         int
	baseMs, maxMs int64
	body, content []byte
}

// Add copies a record into the batch. A nil key or value is null.
func (w *Builder) Add(timestampMs int64, key, value []byte, headers ...Header) {
	if w.count == 0 {
		w.baseMs, w.maxMs = timestampMs, NoTimestamp
	}
	w.content = appendField(appendField(w.content[:0], key), value)
	w.content = binary.AppendVarint(w.content, int64(len(headers)))
	for _, header := range headers {
		w.content = append(binary.AppendVarint(w.content, int64(len(header.Key))), header.Key...)
		w.content = appendField(w.content, header.Value)
	}
	w.body = appendRecord(w.body, timestampMs-w.baseMs, int64(w.count), w.content)
	w.maxMs = max(w.maxMs, timestampMs)
	w.count++
}

// Count is the number of records added since the last Build.
func (w *Builder) Count() int { return w.count }

// Size is the size that the batch would have uncompressed.
func (w *Builder) Size() int { return HeaderSize + len(w.body) }

// Build returns the batch, which needs a record, and empties the Builder.
func (w *Builder) Build() Batch { return w.build(0) }

func (w *Builder) build(attributes uint16) Batch {
	producer := Producer{ID: NoProducer, Epoch: -1, BaseSequence: -1}
	if w.Producer != nil {
		producer = *w.Producer
	}
	if producer.Transactional {
		attributes |= transactionalBit
	}
	b := Batch(w.Codec.compress(make([]byte, HeaderSize, w.Size()), w.body))
	b.SetLeaderEpoch(-1)
	b[magicAt] = magic
	b.setAttributes(attributes | uint16(w.Codec))
	b.putInt32(lastOffsetDeltaAt, int32(w.count-1))
	b.putInt64(baseTimestampAt, w.baseMs)
	b.putInt64(maxTimestampAt, w.maxMs)
	b.putInt64(producerIDAt, producer.ID)
	binary.BigEndian.PutUint16(b[producerEpochAt:], uint16(producer.Epoch))
	b.putInt32(baseSequenceAt, producer.BaseSequence)
	b.putInt32(countAt, int32(w.count))
	b.seal()
	w.count, w.body = 0, w.body[:0]
	return b
}
