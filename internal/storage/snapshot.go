package storage

import (
	"maps"
	"slices"

	"github.com/winnow/winnow/internal/batch"
)

const (
	snapshotVersion    = 1
	snapshotHeadBytes  = 10
	snapshotEntryBytes = 46
)

// encode gives Kafka's producer snapshot. Kafka writes one entry a producer, and
// so forgets four of its five batches in a restart. Winnow writes an entry for
// each batch, oldest first, which Kafka's tools read just as well.
func (ps *producers) encode() []byte {
	data := make([]byte, snapshotHeadBytes)
	for _, id := range slices.Sorted(maps.Keys(ps.byID)) {
		p := ps.byID[id]
		for i, sent := range p.sent {
			if i == len(p.sent)-1 {
				sent.timestampMs = p.LastTimestampMs
			}
			data = p.appendEntry(data, sent)
		}
		if len(p.sent) == 0 {
			data = p.appendEntry(data, sentBatch{noSequence, 0, p.lastOffset, p.LastTimestampMs})
		}
	}
	be.PutUint16(data, snapshotVersion)
	be.PutUint32(data[6:], uint32((len(data)-snapshotHeadBytes)/snapshotEntryBytes))
	be.PutUint32(data[2:], checksum(data[6:]))
	return data
}

func (p *producer) appendEntry(data []byte, sent sentBatch) []byte {
	data = be.AppendUint64(data, uint64(p.ID))
	data = be.AppendUint16(data, uint16(p.Epoch))
	data = be.AppendUint32(data, uint32(sent.lastSequence))
	data = be.AppendUint64(data, uint64(sent.lastOffset))
	data = be.AppendUint32(data, uint32(sent.offsetDelta))
	data = be.AppendUint64(data, uint64(sent.timestampMs))
	data = be.AppendUint32(data, uint32(p.CoordinatorEpoch))
	return be.AppendUint64(data, uint64(p.TxnFirst))
}

func decodeSnapshot(data []byte) (producers, error) {
	var ps producers
	if len(data) < snapshotHeadBytes || be.Uint16(data) != snapshotVersion || be.Uint32(data[2:]) != checksum(data[6:]) ||
		int64(be.Uint32(data[6:]))*snapshotEntryBytes != int64(len(data)-snapshotHeadBytes) {
		return ps, errMalformed
	}
	for entry := range slices.Chunk(data[snapshotHeadBytes:], snapshotEntryBytes) {
		sent := sentBatch{
			lastSequence: int32(be.Uint32(entry[10:])),
			lastOffset:   batch.Offset(be.Uint64(entry[14:])),
			offsetDelta:  int32(be.Uint32(entry[22:])),
			timestampMs:  int64(be.Uint64(entry[26:])),
		}
		p := ps.obtain(int64(be.Uint64(entry)), int16(be.Uint16(entry[8:])))
		p.LastTimestampMs, p.lastOffset, p.lastRecords = sent.timestampMs, sent.lastOffset, sent.lastOffset
		p.CoordinatorEpoch = int32(be.Uint32(entry[34:]))
		p.TxnFirst = max(noOffset, batch.Offset(be.Uint64(entry[38:])))
		if sent.lastSequence >= 0 {
			p.remember(sent)
		}
	}
	for _, p := range ps.byID {
		if p.TxnFirst != noOffset {
			ps.open = append(ps.open, p.TxnFirst)
		}
	}
	slices.Sort(ps.open)
	return ps, nil
}
