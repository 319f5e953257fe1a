package batch

import (
	"encoding/binary"
	"errors"
	"math"
)

// KeyPlace is where a record's key lies in the batch that a Reader is on.
type KeyPlace struct{ at, size int32 }

// Key returns the key at p, which is nil if it is null.
func (r *Reader) Key(p KeyPlace) []byte {
	if p.size < 0 {
		return nil
	}
	return r.body[p.at:][:p.size]
}

// Keys reads all records, in place of Next, and appends the place of each one's
// key to places. It takes under half of the time of Next and Stats.Count.
// The batch must not be Streamed.
func (r *Reader) Keys(places []KeyPlace) ([]KeyPlace, Stats, error) {
	var stats Stats
	if r.streamed {
		return places, stats, errors.New("the keys of a streamed batch have no places")
	}
	// Then no short delta can make a timestamp negative, or overflow it.
	timed := r.baseTimestampMs >= shortLimit && r.baseTimestampMs <= math.MaxInt64-shortLimit && r.batch.MaxTimestampMs() >= 0
	for quick := timed && !r.batch.Control(); ; {
		if quick {
			places = r.ordinaryKeys(places, &stats)
		}
		if !r.Next() {
			return places, stats, r.err
		}
		size, at := varint(r.body, r.contentAt)
		places = append(places, KeyPlace{int32(at), int32(max(size, -1))})
		stats.Count(r.batch, &r.Record)
	}
}

// shortLimit is above every varint of one or two bytes, before its zigzag is undone.
const shortLimit = 1 << 14

// short takes a varint from the low bytes of word, and returns the rest of them and
// its length. For one of more than two bytes, the value is shortLimit or more.
func short(word uint64) (zigzag int, rest uint64, size int) {
	if word&0x80 == 0 {
		return int(word & 0x7f), word >> 8, 1
	}
	return int(word&0x7f | word>>1&0x7f80), word >> 16, 2
}

// ordinaryKeys reads on while records are sound and have short numbers, a key of
// under 64 bytes, and a value that Stats has nothing to say of. It leaves the first
// other record to Next.
func (r *Reader) ordinaryKeys(places []KeyPlace, stats *Stats) []KeyPlace {
	body, at, first := r.body, r.at, len(places)
	lastDelta := int(r.Record.Offset - r.baseOffset)
	minMs, maxMs := shortLimit, -shortLimit
	for left := r.left; left > 0 && at+8 <= len(body); left-- {
		size, word, sizeBytes := short(binary.LittleEndian.Uint64(body[at:]))
		time, word, timeBytes := short(word >> 8) // after the unused attributes
		delta, word, deltaBytes := short(word)
		keyAt, keySize := at+sizeBytes+timeBytes+deltaBytes+2, int(word>>1&0x3f)
		end := at + sizeBytes + size>>1
		if word&0x81 != 0 || end > len(body) || keyAt+keySize+2 > end {
			break
		}
		value, _, valueBytes := short(uint64(binary.LittleEndian.Uint16(body[keyAt+keySize:])))
		if (size|delta|value)&(shortLimit|1) != 0 || time >= shortLimit || value>>1 == len("null") ||
			keyAt+keySize+valueBytes+value>>1 >= end || delta>>1 <= lastDelta || int64(delta>>1) > r.lastDelta {
			break
		}
		time = time>>1 ^ -(time & 1)
		minMs, maxMs, lastDelta, at = min(minMs, time), max(maxMs, time), delta>>1, end
		places = append(places, KeyPlace{int32(keyAt), int32(keySize)})
	}
	read := Stats{Records: int64(len(places) - first)}
	read.MinTimestampMs, read.MaxTimestampMs = r.baseTimestampMs+int64(minMs), r.baseTimestampMs+int64(maxMs)
	if r.appendTime {
		read.MinTimestampMs, read.MaxTimestampMs = r.batch.MaxTimestampMs(), r.batch.MaxTimestampMs()
	}
	stats.Add(read)
	r.at, r.left, r.Record.Offset = at, r.left-int32(read.Records), r.baseOffset+Offset(lastDelta)
	return places
}
