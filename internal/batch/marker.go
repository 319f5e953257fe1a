package batch

import "encoding/binary"

// Marker ends a transaction. It is the one record of a control batch: the key
// is a version and a type, the value a version and the coordinator's epoch.
type Marker struct {
	Commit           bool
	CoordinatorEpoch int32
}

const (
	abortType  = 0
	commitType = 1
)

// NewMarker returns the control batch that ends the producer's transaction.
func NewMarker(producerID int64, producerEpoch int16, m Marker, timestampMs int64) Batch {
	key := []byte{0, 0, 0, abortType}
	if m.Commit {
		key[3] = commitType
	}
	w := Builder{Producer: &Producer{ID: producerID, Epoch: producerEpoch, BaseSequence: -1, Transactional: true}}
	w.Add(timestampMs, key, binary.BigEndian.AppendUint32([]byte{0, 0}, uint32(m.CoordinatorEpoch)))
	return w.build(controlBit)
}

// Marker returns the marker in b, which must be whole. A control batch that a
// sweep has emptied has none.
func (b Batch) Marker() (Marker, bool) {
	var r Reader
	if !b.Control() {
		return Marker{}, false
	}
	r.shapeOnly = true
	defer r.Close()
	if r.Reset(b); !r.Next() {
		return Marker{}, false
	}
	return r.Record.marker()
}

func (r *Record) marker() (Marker, bool) {
	if len(r.Key) < 4 || len(r.Value) < 6 {
		return Marker{}, false
	}
	kind := binary.BigEndian.Uint16(r.Key[2:])
	marker := Marker{Commit: kind == commitType, CoordinatorEpoch: int32(binary.BigEndian.Uint32(r.Value[2:]))}
	return marker, kind == commitType || kind == abortType
}
