package storage

import (
	"bytes"
	"io"
	"math"

	"github.com/winnow/winnow/internal/batch"
)

// Positions in a batch's header that are read even if the header is damaged.
const (
	magicAt       = 16
	checksummedAt = 21
)

const (
	// largeBatchBytes is the most memory that an unproven length field may claim.
	largeBatchBytes = 8 << 20
	// resyncCandidates bounds the search for the true end of a damaged batch.
	resyncCandidates = 64
	sectorBytes      = 512
)

// scanner walks over a segment file that may be damaged anywhere.
//
// A batch's checksum leaves out its length, base offset and leader epoch. The
// scanner judges those by the batch's neighbours and by the segment's summary.
type scanner struct {
	window
	pos int64
	// Good batches lie at or above next and below limit.
	next, limit batch.Offset
	// From the summary, if there is one.
	epochs epochs
	known  []Damage
}

func newScanner(src io.ReaderAt, size int64, base, limit batch.Offset) *scanner {
	return &scanner{window: window{src: src, size: size, readAhead: windowBytes}, next: base, limit: limit}
}

// ScanFile reads a segment file of Winnow or Kafka, and hands each good batch
// and each damaged stretch to a function. A batch is valid during the call.
// No batch may lie below base. Damage that ends the file has no known Next, and
// gets the greatest offset.
func ScanFile(src io.ReaderAt, size int64, base batch.Offset, onBatch func(pos int64, b batch.Batch) error, onDamage func(Damage)) error {
	s := newScanner(src, size, base, math.MaxInt64)
	defer s.close()
	return s.run(onBatch, onDamage)
}

// run goes on to the end of the file.
func (s *scanner) run(onBatch func(pos int64, b batch.Batch) error, onDamage func(Damage)) error {
	for s.pos < s.size {
		if d, ok := s.skipKnown(); ok {
			onDamage(d)
			continue
		}
		pos := s.pos
		b, err := s.read()
		if err == nil && b != nil {
			err = onBatch(pos, b)
		} else if err == nil {
			var d Damage
			if d, _, err = s.skipDamage(); err == nil {
				onDamage(d)
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (s *scanner) skipKnown() (Damage, bool) {
	for len(s.known) > 0 && s.known[0].Position <= s.pos {
		d := s.known[0]
		if s.known = s.known[1:]; d.end() > s.pos {
			s.pos = d.end()
			return d, true
		}
	}
	return Damage{}, false
}

// read returns the next batch and moves on, or returns nil and stays if it is bad.
func (s *scanner) read() (batch.Batch, error) {
	b, err := s.batchAt(s.pos)
	if b != nil {
		s.pos, s.next = s.pos+int64(len(b)), b.NextOffset()
	}
	return b, err
}

func (s *scanner) batchAt(pos int64) (batch.Batch, error) {
	header, err := s.headerAt(pos)
	if header == nil || header.BaseOffset() < s.next || header.NextOffset() > s.limit {
		return nil, err
	}
	if len(s.epochs) > 0 && header.LeaderEpoch() > s.epochs.latest() {
		return nil, nil
	}
	size := int64(header.Size())
	if size > largeBatchBytes {
		want := header.Checksum()
		if sum, err := s.extendChecksum(0, pos+checksummedAt, pos+size); err != nil || sum != want {
			return nil, err
		}
	}
	buf, err := s.at(pos, size+batch.HeaderSize)
	if err != nil {
		return nil, err
	}
	b := batch.Batch(buf[:size:size])
	if intact := b.Verify() == nil; !intact || s.overtakes(b, buf[size:], pos+size) {
		return nil, nil
	}
	return b, nil
}

// overtakes reports whether b claims a gap that the following batch belies,
// which means that b's base offset was damaged upward.
func (s *scanner) overtakes(b batch.Batch, following []byte, followingPos int64) bool {
	if b.BaseOffset() == s.next || (len(s.known) > 0 && s.known[0].Position == followingPos) {
		return false
	}
	header, err := batch.ParseHeader(following)
	return err == nil && header.BaseOffset() > s.next+batch.Offset(b.LastOffsetDelta()) && header.BaseOffset() <= b.LastOffset()
}

// skipDamage moves to the next good batch, or to the end of the file. certain
// tells that the damaged batch's own length or checksum vouches for where it
// ends; otherwise the next batch might be part of a record's value.
func (s *scanner) skipDamage() (d Damage, certain bool, err error) {
	end, certain, err := s.endOfDamage()
	if err != nil {
		return Damage{}, false, err
	}
	if len(s.known) > 0 && s.known[0].Position < end {
		end = s.known[0].Position
	}
	d = Damage{Position: s.pos, Bytes: end - s.pos, First: s.next, Next: s.limit}
	header, err := s.headerAt(end)
	if header != nil {
		d.Next = min(max(header.BaseOffset(), s.next), s.limit)
	}
	s.pos = end
	return d, certain, err
}

func (s *scanner) endOfDamage() (end int64, certain bool, err error) {
	buf, err := s.at(s.pos, batch.HeaderSize)
	if err != nil || len(buf) < batch.HeaderSize {
		return s.size, false, err
	}
	declared, want := s.pos+int64(batch.Batch(buf).Size()), batch.Batch(buf).Checksum()
	var sum uint32
	summed, from, first := s.pos+checksummedAt, s.pos+1, s.size
	for range resyncCandidates {
		candidate, size, err := s.findBatch(from)
		if err != nil {
			return 0, false, err
		}
		if candidate > summed {
			if sum, err = s.extendChecksum(sum, summed, candidate); err != nil {
				return 0, false, err
			}
			summed = candidate
		}
		if candidate == declared || sum == want {
			return candidate, true, nil
		}
		if first = min(first, candidate); candidate == s.size {
			break
		}
		from = candidate + size
	}
	return first, false, nil
}

// findBatch returns the first good batch at or after from, or the end of the file.
func (s *scanner) findBatch(from int64) (pos, size int64, err error) {
	for pos = from; pos+batch.HeaderSize <= s.size; {
		buf, err := s.at(pos, batch.HeaderSize)
		if err != nil {
			return 0, 0, err
		}
		skip := bytes.IndexByte(buf[magicAt:], 2)
		if skip < 0 {
			pos += int64(len(buf) - magicAt)
			continue
		}
		pos += int64(skip)
		if b, err := s.batchAt(pos); b != nil || err != nil {
			return pos, int64(len(b)), err
		}
		pos++
	}
	return s.size, 0, nil
}

// holdsUnwrittenSector reports whether d has the zeros that a power loss leaves
// where a sector, or the rest of one, was never written.
func (s *scanner) holdsUnwrittenSector(d Damage) (bool, error) {
	var zeros [sectorBytes]byte
	for pos := d.Position; pos < d.end(); {
		n := sectorBytes - pos%sectorBytes
		buf, err := s.at(pos, n)
		if err != nil {
			return false, err
		}
		n = min(n, int64(len(buf)))
		ownZeros := n < 8 && d.First>>(64-8*n) == 0 // as most base offsets begin
		if !ownZeros && bytes.Equal(buf[:n], zeros[:n]) {
			return true, nil
		}
		pos += n
	}
	return false, nil
}
