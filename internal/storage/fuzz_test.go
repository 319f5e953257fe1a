package storage

import (
	"bytes"
	"errors"
	"testing"

	"github.com/winnow/winnow/internal/batch"
	"github.com/winnow/winnow/internal/meta"
	"github.com/winnow/winnow/internal/policy"
	"github.com/winnow/winnow/internal/vfs"
	"github.com/winnow/winnow/internal/vfs/memfs"
)

func sampleBatch(base batch.Offset) batch.Batch {
	builder := batch.Builder{Producer: &batch.Producer{ID: 1, Transactional: true}}
	builder.Add(1000, []byte("key"), []byte("value"))
	b := builder.Build()
	b.SetBaseOffset(base)
	return b
}

// FuzzOwnFiles seals each body with a good checksum, which a fuzzer would never find.
func FuzzOwnFiles(f *testing.F) {
	sum := newSummary(5)
	sum.count(sampleBatch(5), batch.Stats{Records: 1})
	sum.countDamage(Damage{Bytes: 9, First: 6, Next: 7})
	sum.aborted = []AbortedTxn{{1, 5, 6, 7}}
	run := keyRun{lastBatch: span{0, 70}}
	for _, file := range [][]byte{
		sum.encode(), state{start: 3}.encode(), run.encode([]keyEntry{1, 2}),
		encodeCheckpoint(policy.Checkpoint{CleanOffset: 1}), encodeWatermarks(map[partitionKey]int64{{meta.TopicID{1}, 2}: 3}),
	} {
		f.Add(file[envelopeHead : len(file)-envelopeTail])
	}
	f.Fuzz(func(t *testing.T, body []byte) {
		sealed := func(tag string) []byte {
			e := newEncoder(tag)
			e.buf = append(e.buf, body...)
			return e.finish()
		}
		if sum, err := decodeSummary(sealed(summaryTag)); err == nil {
			if again, err := decodeSummary(sum.encode()); err != nil || again.Summary != sum.Summary {
				t.Errorf("%+v came back as %+v, %v", sum, again, err)
			}
		}
		if st, err := decodeState(sealed(stateTag)); err == nil && st.start < 0 {
			t.Errorf("accepted %+v", st)
		}
		if run, entries, err := decodeKeyRun(sealed(keyRunTag)); err == nil && run.entries != len(entries) {
			t.Errorf("accepted %+v", run)
		}
		decodeCheckpoint(sealed(checkpointTag))
		decodeWatermarks(sealed(watermarksTag))
		decodeSeen(sealed(seenTag))
		if _, err := decodeSummary(body); err == nil && !bytes.HasPrefix(body, []byte(summaryTag)) {
			t.Error("accepted a file without its envelope")
		}
	})
}

func FuzzSnapshot(f *testing.F) {
	var ps producers
	ps.apply(sampleBatch(0))
	f.Add(ps.encode()[6:])
	f.Fuzz(func(t *testing.T, body []byte) {
		ps, err := decodeSnapshot(append(be.AppendUint32([]byte{0, snapshotVersion}, checksum(body)), body...))
		if err != nil {
			return
		}
		if again, err := decodeSnapshot(ps.encode()); err != nil || len(again.byID) != len(ps.byID) || len(again.open) != len(ps.open) {
			t.Errorf("%+v came back as %+v, %v", ps, again, err)
		}
		ps.apply(batch.NewMarker(1, 0, batch.Marker{}, 0))
	})
}

func FuzzScanFile(f *testing.F) {
	f.Add(bytes.Join([][]byte{sampleBatch(0), sampleBatch(1), []byte("junk"), sampleBatch(9), sampleBatch(10)[:70]}, nil))
	f.Fuzz(func(t *testing.T, file []byte) {
		var end int64
		var next batch.Offset
		err := ScanFile(bytes.NewReader(file), int64(len(file)), 0, func(pos int64, b batch.Batch) error {
			if pos != end || b.BaseOffset() < next {
				t.Fatalf("offset %d at %d follows offset %d at %d", b.BaseOffset(), pos, next, end)
			}
			end, next = pos+int64(len(b)), b.NextOffset()
			return b.Verify()
		}, func(d Damage) {
			if d.Position != end || d.Bytes <= 0 || d.Next < d.First {
				t.Fatalf("%v follows position %d", d, end)
			}
			end = d.end()
		})
		if err != nil || end != int64(len(file)) {
			t.Errorf("covered %d of %d bytes: %v", end, len(file), err)
		}
	})
}

func FuzzIndex(f *testing.F) {
	f.Add([]byte{0, 0, 0, 1, 0, 0, 0, 70}, []byte{0, 0, 0, 0, 0, 0, 0, 9, 0, 0, 0, 1}, int64(5))
	f.Fuzz(func(t *testing.T, offsets, times []byte, target int64) {
		x := index{10, offsets, times}
		if x.position(x.floorByOffset(batch.Offset(target))) < 0 || x.floorByPosition(target) >= x.len() || x.offsetBeforeTime(target) < x.base {
			t.Error("a search left the index")
		}
		for ext := range tabulators {
			if table, err := Tabulate(offsetName(10, ext), offsets); err == nil && len(table.Rows) > 0 && len(table.Rows[0]) != len(table.Columns) {
				t.Errorf("%s gave %+v", ext, table)
			}
		}
	})
}

func FuzzTextFiles(f *testing.F) {
	for _, text := range [][]byte{encodeTopicID(meta.TopicID{1}), Identity{"abc", 1, "def"}.encode(), []byte("0\n1\nusers 0 5\n")} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		if id := decodeTopicID(text); decodeTopicID(encodeTopicID(id)) != id {
			t.Errorf("%s does not come back", id)
		}
		if starts, ok := decodeOffsetCheckpoint(string(text)); ok && len(starts) > len(text)/6 {
			t.Errorf("%d bytes gave %d log starts", len(text), len(starts))
		}
		disk := memfs.New()
		if err := errors.Join(vfs.WriteFile(disk, "/"+identityFile, text), vfs.WriteFile(disk, "/"+formatFile, text)); err != nil {
			t.Fatal(err)
		}
		if id, err := ReadIdentity(disk, "/"); err == nil && id.ClusterID == "" {
			t.Errorf("accepted %+v", id)
		}
		if version, err := ReadFormatVersion(disk, "/"); err == nil && version != FormatVersion {
			t.Errorf("accepted format %d", version)
		}
	})
}
