package batch

// Filter appends to dst the batch that r was Reset to, without the records whose
// index keep refuses, and returns the counts of what is left. It rereads what r
// has already decompressed, unless the batch is streamed.
//
// The result keeps its offsets, producer, codec and flags, and its records keep
// their times and bytes. It has the delete horizon horizonMs, unless that is 0
// or no tombstone or marker is left. With no record left it is as AppendEmpty's.
func (r *Reader) Filter(dst []byte, horizonMs int64, keep func(index int) bool) ([]byte, Stats, error) {
	// The horizon is stored as the base timestamp, so a new one moves every delta.
	baseMs := r.baseTimestampMs
	if horizonMs != 0 {
		baseMs = horizonMs
	}
	stats, count := r.gather(baseMs, keep)
	if r.err != nil {
		return dst, Stats{}, r.err
	}
	if count == 0 {
		return AppendEmpty(dst, r.batch), Stats{}, nil
	}
	if horizonMs != 0 && stats.Tombstones+stats.Markers == 0 && baseMs != r.baseTimestampMs {
		return r.Filter(dst, 0, keep)
	}

	start := len(dst)
	dst, err := r.encodeGathered(append(dst, r.batch[:HeaderSize]...), baseMs, keep)
	if err != nil {
		return dst[:start], Stats{}, corrupt("%w", err)
	}
	out := Batch(dst[start:])
	out.setAttributes(out.attributes() &^ horizonBit)
	stats.HorizonMs = 0
	if horizonMs != 0 && stats.Tombstones+stats.Markers > 0 {
		out.setAttributes(out.attributes() | horizonBit)
		stats.HorizonMs = max(horizonMs, 1)
	}
	out.putInt64(baseTimestampAt, baseMs)
	if stats.Timed() {
		out.putInt64(maxTimestampAt, stats.MaxTimestampMs)
	} else if !out.Control() {
		out.putInt64(maxTimestampAt, NoTimestamp)
	}
	out.putInt32(countAt, count)
	out.seal()
	return dst, stats, nil
}

// gather counts the records to keep. Unless the batch is streamed, it also puts
// them in r.filtered, with their times relative to baseMs.
func (r *Reader) gather(baseMs int64, keep func(index int) bool) (stats Stats, count int32) {
	body := r.filtered[:0]
	r.Rewind()
	r.shapeOnly = true
	for index := 0; r.left > 0; index++ {
		if !keep(index) {
			r.skip()
			continue
		}
		if !r.Next() {
			break
		}
		switch {
		case r.streamed:
		case baseMs == r.baseTimestampMs:
			body = append(body, r.body[r.start:r.at]...)
		default:
			body = appendRecord(body, r.createdMs-baseMs, int64(r.Record.Offset-r.baseOffset), r.body[r.contentAt:r.at])
		}
		stats.Count(r.batch, &r.Record)
		count++
	}
	r.filtered, r.shapeOnly = body, false
	r.Close()
	return stats, count
}

func (r *Reader) encodeGathered(dst []byte, baseMs int64, keep func(index int) bool) ([]byte, error) {
	if !r.streamed {
		return r.batch.Codec().compress(dst, r.filtered), nil
	}
	return r.transcode(dst, transcoding{codec: r.batch.Codec(), keep: keep, shiftMs: r.baseTimestampMs - baseMs})
}

// AppendEmpty appends to dst a batch with no records that stands in for header's:
// readers advance over its offsets, and replicas learn its epoch and producer.
func AppendEmpty(dst []byte, header Batch) []byte {
	dst = append(dst, header[:HeaderSize]...)
	out := Batch(dst[len(dst)-HeaderSize:])
	out.setAttributes(out.attributes() &^ (codecBits | horizonBit))
	out.putInt64(baseTimestampAt, NoTimestamp)
	out.putInt32(countAt, 0)
	out.seal()
	return dst
}

// NewEmpty returns a batch with no records and no producer that covers the
// offsets first to last, of which there may be as many as fit an int32.
func NewEmpty(first, last Offset, epoch Epoch) Batch {
	w := Builder{baseMs: NoTimestamp, maxMs: NoTimestamp}
	b := w.Build()
	b.SetBaseOffset(first)
	b.SetLeaderEpoch(epoch)
	b.putInt32(lastOffsetDeltaAt, int32(last-first))
	b.seal()
	return b
}
