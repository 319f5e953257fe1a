package storage_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/winnow/winnow/internal/batch"
	"github.com/winnow/winnow/internal/storage"
	"github.com/winnow/winnow/internal/vfs"
	"github.com/winnow/winnow/internal/vfs/memfs"
)

func (f *fixture) wantAllBut(end batch.Offset, lost ...batch.Offset) {
	f.Helper()
	f.wantRange(0, end)
	var want []batch.Offset
	for offset := range end {
		if !slices.Contains(lost, offset) {
			want = append(want, offset)
		}
	}
	if got := f.consume(); !slices.Equal(got, want) {
		f.Fatalf("read %v, want %v", got, want)
	}
}

func (f *fixture) wantDamage(first, next batch.Offset) {
	f.Helper()
	if got := f.Damage(); len(got) != 1 || got[0].First != first || got[0].Next != next {
		f.Fatalf("the damage is %v, want offsets %d to %d", got, first, next-1)
	}
}

func TestAnyFlippedByteInAClosedSegmentCostsOneBatch(t *testing.T) {
	t.Parallel()
	withLog(t, func(f *fixture) {
		f.fill(2, 6)
		f.put("last=1")
		batchBytes := int(f.Segments()[0].Summary().Bytes / 6)
		for i, intact := range []*memfs.FS{f.killed(), f.withoutFiles(".summary")} {
			for pos := range 6 * batchBytes {
				// Only the summary can tell a wrong leader epoch.
				if inEpoch := pos%batchBytes/4 == 3; inEpoch && i > 0 {
					continue
				}
				image := intact.Kill()
				edit(t, image, segmentFile(0, ".log"), flip(pos, 1<<(pos/batchBytes+pos%3)))
				f.restartOn(image)
				lost := batch.Offset(pos / batchBytes)
				f.wantAllBut(13, lost)
				f.wantDamage(lost, lost+1)
			}
		}
	})
}

func TestDamageIsFoundWithoutAReaderAndKeptThroughSweeps(t *testing.T) {
	withLog(t, func(f *fixture) {
		f.fill(2, 3)
		image := f.killed()
		edit(t, image, segmentFile(0, ".log"), func(data []byte) []byte {
			return []byte(strings.Replace(string(data), "value-0001", "broken-one", 1))
		})
		f.restartOn(image)
		time.Sleep(2 * time.Second)
		f.wantDamage(1, 2)

		must(t, filter(f.Log, except(0), never, f.Segments()...))
		f.restart()
		f.wantAllBut(6, 0, 1)
		f.wantDamage(1, 2)
		if f.Summaries()[0].DamagedBytes == 0 || f.disk.Find([]byte("broken-one")) == nil {
			t.Error("the damaged bytes are not accounted for")
		}

		w, err := f.Rewrite(f.Segments()...)
		must(t, err)
		w.DropDamage(func(storage.Damage) bool { return true })
		must(t, w.Commit())
		f.wantGone("broken-one")
	})
}

func TestDamageAtTheEndOfACleanlyStoppedLogKeepsTheEndOffset(t *testing.T) {
	withLog(t, func(f *fixture) {
		f.put("a=1")
		f.put("b=1")
		must(t, f.store.Close(0))
		edit(t, f.disk, segmentFile(0, ".log"), flip(int(f.Size())-1, 1))
		f.open(f.disk)
		f.wantAllBut(2, 1)
		f.put("c=1")
		f.restartOn(f.killed())
		f.wantAllBut(3, 1)
		f.wantDamage(1, 2)
	})
}

func TestDamageAmidTheActiveSegmentCostsNoLaterBatch(t *testing.T) {
	withLog(t, func(f *fixture) {
		for range 3 {
			f.put("a=1")
		}
		image := f.killed()
		edit(t, image, segmentFile(0, ".log"), flip(int(f.Size()/2), 1))
		f.restartOn(image)
		f.wantAllBut(3, 1)
	})
}

func TestTornTailIsCutAtEveryLength(t *testing.T) {
	withLog(t, func(f *fixture) {
		f.put("a=1")
		whole := int(f.Size())
		// The torn batch holds a good one, which must not be mistaken for the log's.
		f.put("nested="+string(at(1, build(nil, 1000, "forged=1"))), "b=1")
		intact, size := f.killed(), int(f.Size())
		for length := whole; length < size; length++ {
			image := intact.Kill()
			edit(t, image, segmentFile(0, ".log"), func(data []byte) []byte { return data[:length] })
			f.restartOn(image)
			f.wantAllBut(1)
			if f.wantGone("nested"); f.Damage() != nil || f.LostData() {
				t.Fatalf("at length %d: damage %v, lost data %v", length, f.Damage(), f.LostData())
			}
		}
	})
}

func TestLosingSyncedBytesIsReported(t *testing.T) {
	withLog(t, func(f *fixture) {
		f.put("a=1")
		f.put("b=1")
		must(t, f.store.Close(0))
		edit(t, f.disk, segmentFile(0, ".log"), func(data []byte) []byte { return data[:len(data)-2] })
		f.open(f.disk)
		if f.wantDamage(1, 2); !f.LostData() || f.Offsets().End != 2 {
			t.Errorf("lost data: %t, offsets %+v", f.LostData(), f.Offsets())
		}
	})
}

func TestAMissingSegmentIsDamageAndKeepsItsOffsets(t *testing.T) {
	for _, base := range []batch.Offset{2, 4} {
		withLog(t, func(f *fixture) {
			f.fill(3, 2)
			must(t, errors.Join(f.store.Close(0), f.disk.Remove(segmentFile(int(base), ".log"))))
			f.open(f.disk)
			f.wantDamage(base, base+2)
			f.wantRange(0, 6)
		})
	}
}

func TestMissingOrWrongDerivedFilesAreRebuilt(t *testing.T) {
	harms := map[string]func(t *testing.T, disk vfs.FS, path string){
		"missing": func(t *testing.T, disk vfs.FS, path string) { must(t, disk.Remove(path)) },
		"empty":   func(t *testing.T, disk vfs.FS, path string) { must(t, vfs.WriteFile(disk, path, nil)) },
		"wrong":   func(t *testing.T, disk vfs.FS, path string) { edit(t, disk, path, flip(7, 0x10)) },
	}
	for name, harm := range harms {
		for _, ext := range []string{".index", ".timeindex", ".summary"} {
			t.Run(fmt.Sprint(name, ext), func(t *testing.T) {
				withLog(t, func(f *fixture) {
					f.fill(2, 20)
					must(t, f.store.Close(0))
					before := f.disk.Contents()
					harm(t, f.disk, segmentFile(0, ext))
					f.open(f.disk)
					f.wantAllBut(40)
					f.restart()
					after := f.disk.Contents()
					for _, path := range []string{segmentFile(0, ".index"), segmentFile(0, ".timeindex")} {
						if !slices.Equal(before[path], after[path]) {
							t.Errorf("%s differs from the original", path)
						}
					}
					if read := f.store.Stats().RecoveredBytes; read > 0 {
						t.Errorf("the next start read %d bytes again", read)
					}
				})
			})
		}
	}
}
