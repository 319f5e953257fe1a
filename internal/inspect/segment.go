package inspect

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"math"
	"path/filepath"
	"strings"

	"github.com/winnow/winnow/internal/batch"
	"github.com/winnow/winnow/internal/storage"
	"github.com/winnow/winnow/internal/vfs"
)

// Segment describes one file of batches.
type Segment struct {
	File string `json:"file"`
	// Live is false for a file that a cleaning or a deletion has left behind.
	Live bool `json:"live"`
	Totals
	// Index is "ok", "missing" or "wrong". A broker rebuilds it if need be.
	Index   string   `json:"index"`
	Damage  []Damage `json:"damage"`
	Batches []Batch  `json:"batches,omitempty"`
}

// Damage is a stretch of a file that holds no good batch.
type Damage struct {
	Position    int64        `json:"position"`
	Bytes       int64        `json:"bytes"`
	FirstOffset batch.Offset `json:"first_offset"`
	// NextOffset is that of the next good batch, or -1 if the file ends here.
	NextOffset batch.Offset `json:"next_offset"`
}

// Batch describes a batch whose checksum is good.
type Batch struct {
	Position    int64        `json:"position"`
	Bytes       int          `json:"bytes"`
	BaseOffset  batch.Offset `json:"base_offset"`
	LastOffset  batch.Offset `json:"last_offset"`
	LeaderEpoch batch.Epoch  `json:"leader_epoch"`
	// Type is "data", "transactional", "commit", "abort", "control" or "empty".
	Type           string `json:"type"`
	Codec          string `json:"codec"`
	Records        int64  `json:"records"`
	Tombstones     int64  `json:"tombstones"`
	MaxTimestampMs int64  `json:"max_timestamp_ms"`
	// HorizonMs is the delete horizon, or 0.
	HorizonMs     int64  `json:"horizon_ms"`
	ProducerID    int64  `json:"producer_id"`
	ProducerEpoch int16  `json:"producer_epoch"`
	BaseSequence  int32  `json:"base_sequence"`
	Checksum      uint32 `json:"checksum"`
}

func describe(pos int64, b batch.Batch, stats batch.Stats) Batch {
	horizonMs, stamped := b.DeleteHorizonMs()
	if !stamped {
		horizonMs = 0
	}
	return Batch{
		Position: pos, Bytes: len(b), BaseOffset: b.BaseOffset(), LastOffset: b.LastOffset(), LeaderEpoch: b.LeaderEpoch(),
		Type: typeOf(b), Codec: b.Codec().String(), Records: stats.Records, Tombstones: stats.Tombstones,
		MaxTimestampMs: b.MaxTimestampMs(), HorizonMs: horizonMs,
		ProducerID: b.ProducerID(), ProducerEpoch: b.ProducerEpoch(), BaseSequence: b.BaseSequence(), Checksum: b.Checksum(),
	}
}

func typeOf(b batch.Batch) string {
	switch marker, isMarker := b.Marker(); {
	case b.Count() == 0:
		return "empty"
	case isMarker && marker.Commit:
		return "commit"
	case isMarker:
		return "abort"
	case b.Control():
		return "control"
	case b.Transactional():
		return "transactional"
	}
	return "data"
}

func (in *inspector) segment(path string) (Segment, error) {
	name := filepath.Base(path)
	base, ext, _ := storage.SplitFileName(name)
	s := Segment{File: name, Live: ext == ".log" || ext == ".log.pending", Damage: []Damage{}}
	s.StartOffset, s.EndOffset = base, base
	unmatched, err := in.indexEntries(path, &s)
	if err != nil {
		return s, err
	}
	err = in.scan(path, func(pos int64, b batch.Batch) error {
		stats, err := batch.Scan(b)
		if err != nil {
			return err
		}
		s.add(Totals{EndOffset: b.NextOffset(), Bytes: int64(len(b)), BatchCount: 1, Stats: stats})
		if in.Batches {
			if in.batches++; in.batches <= MaxListed {
				s.Batches = append(s.Batches, describe(pos, b, stats))
			}
		}
		// A follower of an older Kafka names the last of several batches that it
		// wrote at once, so an entry may name any batch from its position on.
		for len(unmatched) > 0 && unmatched[0][0] == int64(b.LastOffset()) && unmatched[0][1] <= pos {
			unmatched = unmatched[1:]
		}
		return nil
	}, func(_ io.ReaderAt, d Damage) error {
		s.Damage = append(s.Damage, d)
		s.add(Totals{Bytes: d.Bytes, DamagedBytes: d.Bytes})
		for len(unmatched) > 0 && unmatched[0][1] >= d.Position && unmatched[0][1] < d.Position+d.Bytes {
			unmatched = unmatched[1:]
		}
		return nil
	})
	if len(unmatched) > 0 {
		s.Index = "wrong"
	} else if s.Bytes == 0 {
		s.Index = "ok" // an empty segment needs none
	}
	return s, err
}

// indexEntries returns the offset and position of each entry, and sets s.Index.
func (in *inspector) indexEntries(path string, s *Segment) ([][]int64, error) {
	path = filepath.Join(filepath.Dir(path), strings.Replace(s.File, ".log", ".index", 1))
	data, err := []byte(nil), fs.ErrNotExist
	if storage.Tabulates(filepath.Base(path)) {
		data, err = vfs.ReadFile(in.FS, path)
	}
	if errors.Is(err, fs.ErrNotExist) {
		s.Index = "missing"
		return nil, nil
	}
	table, malformed := storage.Tabulate(filepath.Base(path), data)
	if s.Index = "ok"; malformed != nil {
		s.Index = "wrong"
	}
	return table.Rows, err
}

// scan takes a batch that onBatch cannot decode for damage, and does not take
// the zeros of a preallocated file for it.
func (in *inspector) scan(path string, onBatch func(int64, batch.Batch) error, onDamage func(io.ReaderAt, Damage) error) error {
	return in.withFile(path, func(file vfs.File, size int64) error {
		base, _, _ := storage.SplitFileName(filepath.Base(path))
		var failed error
		err := storage.ScanFile(file, size, base, func(pos int64, b batch.Batch) error {
			if err := onBatch(pos, b); errors.Is(err, batch.ErrCorrupt) || errors.Is(err, batch.ErrTruncated) {
				failed = errors.Join(failed, onDamage(file, Damage{pos, int64(len(b)), b.BaseOffset(), b.NextOffset()}))
			} else if err != nil {
				return err
			}
			return errors.Join(failed, in.ctx.Err())
		}, func(d storage.Damage) {
			if d.Next == math.MaxInt64 {
				written, err := in.anyChunk(io.NewSectionReader(file, d.Position, d.Bytes), 0, func(chunk []byte) bool {
					return bytes.Count(chunk, []byte{0}) < len(chunk)
				})
				if failed, d.Next = errors.Join(failed, err), -1; !written {
					return
				}
			}
			failed = errors.Join(failed, onDamage(file, Damage{d.Position, d.Bytes, d.First, d.Next}))
		})
		if err != nil {
			return err
		}
		return failed
	})
}

func (in *inspector) withFile(path string, read func(file vfs.File, size int64) error) error {
	file, err := in.FS.Open(path)
	if err != nil {
		return err
	}
	size, err := file.Size()
	if err == nil {
		err = read(file, size)
	}
	return errors.Join(err, file.Close())
}

// anyChunk reads src in pieces, each overlapping the last, until one passes the test.
func (in *inspector) anyChunk(src *io.SectionReader, overlap int, test func([]byte) bool) (bool, error) {
	const stepBytes = 1 << 20
	buf := make([]byte, min(src.Size(), int64(stepBytes+overlap)))
	for pos := int64(0); pos < src.Size() && in.ctx.Err() == nil; pos += stepBytes {
		n, err := src.ReadAt(buf, pos)
		if err != nil && !errors.Is(err, io.EOF) {
			return false, err
		}
		if test(buf[:n]) {
			return true, nil
		}
	}
	return false, in.ctx.Err()
}
