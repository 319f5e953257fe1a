package storage_test

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"math/rand/v2"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/winnow/winnow/internal/batch"
	"github.com/winnow/winnow/internal/storage"
	"github.com/winnow/winnow/internal/vfs/memfs"
)

func (f *fixture) wantLatest(key, want string) {
	f.Helper()
	found, ok, err := f.Latest(f.Context(), []byte(key), f.SetHighWatermark(f.Offsets().End).LastStable)
	must(f.T, err)
	got := string(found.Value)
	if !ok {
		got = "<none>"
	} else if found.Value == nil {
		got = "<tombstone>"
	}
	if got != want {
		f.Errorf("the latest value of %s is %s, want %s", key, got, want)
	}
}

// putKeys writes key-first up to key-(first+n), a hundred to a batch.
func (f *fixture) putKeys(first, n int, value string) {
	f.Helper()
	for i := first; i < first+n; i += 100 {
		records := make([]string, 100)
		for j := range records {
			records[j] = fmt.Sprintf("key-%d=%s", i+j, value)
		}
		f.put(records...)
	}
}

func (f *fixture) readsDuring(action func()) (reads int) {
	f.disk.Intercept(func(call memfs.Call) error {
		if call.Op == memfs.OpRead && strings.HasSuffix(call.Name, ".log") {
			reads++
		}
		return nil
	})
	action()
	f.disk.Intercept(nil)
	return reads
}

func TestLatestSeesOnlyCommittedRecordsAboveTheStart(t *testing.T) {
	withLog(t, func(f *fixture) {
		f.put("purged=1", "a=1", "b=1", "c=1", "d=1", "d=2", "=empty key")
		f.put("b")
		f.add(build(&batch.Producer{ID: 1, Transactional: true}, 1000, "a=committed"))
		f.add(build(&batch.Producer{ID: 2, Transactional: true}, 1000, "a=aborted"))
		f.mark(1, true)
		f.mark(2, false)
		f.putKeys(0, 1000, "filler")
		f.add(build(&batch.Producer{ID: 3, Transactional: true}, 1000, "c=open"))
		must(t, f.AdvanceStart(1))
		for range 2 {
			for key, want := range map[string]string{
				"purged": "<none>", "a": "committed", "b": "<tombstone>", "c": "1", "d": "2", "": "empty key", "z": "<none>",
			} {
				f.wantLatest(key, want)
			}
			f.roll()
		}
	})
}

func TestKeyIndexFollowsAGrowingSegmentAndOutlivesARestart(t *testing.T) {
	withLog(t, func(f *fixture) {
		for round := range 12 {
			f.putKeys(round*5000, 10000, fmt.Sprint(round))
			for earlier := range round + 1 {
				f.wantLatest(fmt.Sprint("key-", earlier*5000+7), fmt.Sprint(earlier))
			}
		}
		var history []string
		must(t, f.History(t.Context(), []byte("key-5007"), f.Offsets().End, func(found storage.Found) error {
			history = append(history, string(found.Value))
			return nil
		}))
		if fmt.Sprint(history) != "[1 0]" {
			t.Errorf("the history is %v", history)
		}
		f.roll()
		f.wantLatest("key-7", "0")
		f.restart()
		if reads := f.readsDuring(func() { f.wantLatest("absent", "<none>") }); reads > 5 {
			t.Errorf("the segment was read %d times", reads)
		}
		must(t, f.store.Close(0))
		edit(t, f.disk, segmentFile(0, ".keyindex"), flip(5000, 1))
		f.open(f.disk)
		f.wantLatest("key-7", "0")
	})
}

func TestIndexedKeysCostNoOffsetIndex(t *testing.T) {
	withLog(t, func(f *fixture) {
		f.putKeys(0, 1000, "v")
		f.roll()
		f.wantLatest("absent", "<none>")
		f.restart()
		f.disk.Intercept(func(call memfs.Call) error {
			if strings.HasSuffix(call.Name, ".index") {
				t.Errorf("%+v", call)
			}
			return nil
		})
		f.wantLatest("absent", "<none>")
	})
}

func TestSearchingUncheckedBytesReadsThemOnlyAFewTimes(t *testing.T) {
	withLog(t, func(f *fixture) {
		f.putKeys(0, 8000, strings.Repeat("v", 1000))
		f.roll()
		f.restart()
		keys := storage.NewKeySet(1)
		keys.Add([]byte("absent"))
		reads := f.readsDuring(func() {
			if !f.Segments()[0].HoldsNone(f.Context(), keys, func(int) error { return nil }) {
				t.Error("the key was found")
			}
		})
		if reads > 200 {
			t.Errorf("80 batches took %d reads", reads)
		}
	})
}

func TestKeyIndexGoesWithTheRecords(t *testing.T) {
	withLog(t, func(f *fixture) {
		f.putKeys(0, 1000, "v")
		f.roll()
		f.wantLatest("key-7", "v")
		hash := binary.BigEndian.AppendUint32(nil, crc32.Checksum([]byte("key-7"), crc32.MakeTable(crc32.Castagnoli)))
		if !slices.Contains(f.disk.Find(hash), segmentFile(0, ".keyindex")) {
			t.Fatal("no index was built")
		}
		images := imagesAtEveryCall(f.disk, rand.New(rand.NewPCG(1, 1)), func() { must(t, filter(f.Log, except(7), always, f.Segments()...)) })
		f.wantLatest("key-7", "<none>")
		f.wantGone(string(hash))
		if files := f.disk.Crash(nil).Find(hash); files != nil {
			t.Errorf("a power loss brings the key's hash back in %q", files)
		}
		for _, image := range images {
			if f.restartOn(image); !slices.Contains(f.consume(), 7) {
				f.wantGone(string(hash))
			}
		}
		f.wantLatest("key-999", "v")
	})
}

func TestLatestWorksWhenItsIndexCannotBeWritten(t *testing.T) {
	withLog(t, func(f *fixture) {
		f.putKeys(0, 1000, "v")
		f.roll()
		f.disk.Intercept(func(call memfs.Call) error {
			if call.Op == memfs.OpWrite && strings.HasSuffix(call.Name, ".keyindex") {
				return syscall.ENOSPC
			}
			return nil
		})
		f.wantLatest("key-7", "v")
	})
}
