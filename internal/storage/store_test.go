package storage_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/winnow/winnow/internal/batch"
	"github.com/winnow/winnow/internal/errcode"
	"github.com/winnow/winnow/internal/meta"
	"github.com/winnow/winnow/internal/policy"
	"github.com/winnow/winnow/internal/storage"
	"github.com/winnow/winnow/internal/vfs"
	"github.com/winnow/winnow/internal/vfs/memfs"
)

func wantMessage(t *testing.T, err error, part string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), part) {
		t.Errorf("got %v, want an error that says %q", err, part)
	}
}

func TestOpenRefusesAFolderThatIsNotItsOwn(t *testing.T) {
	for want, files := range map[string]map[string]string{
		"format version 2":   {"winnow.format": "version=2\n"},
		"belongs to node 5":  {"meta.properties": "#Kafka\nnode.id=5\nversion=1\ncluster.id=abc\n"},
		"must have version=": {"meta.properties": "broker.id=0\nversion=0\n"},
		"winnow import":      {"orders-0/00000000000000000000.log": "data"},
	} {
		disk := memfs.New()
		for name, content := range files {
			must(t, vfs.MkdirAll(disk, dataDir+"/"+name[:max(0, strings.Index(name, "/"))]))
			must(t, vfs.WriteFile(disk, dataDir+"/"+name, []byte(content)))
		}
		_, err := storage.Open(storage.Options{Dirs: []string{dataDir}, FS: disk})
		if wantMessage(t, err, want); disk.OpenFiles() > 0 || len(disk.Contents()) > len(files)+1 {
			t.Errorf("%s: the refusal left %d files open among %d", want, disk.OpenFiles(), len(disk.Contents()))
		}
	}
}

func TestFolderIsLockedAndBoundToItsCluster(t *testing.T) {
	withLog(t, func(f *fixture) {
		_, err := storage.Open(storage.Options{Dirs: []string{dataDir}, FS: f.disk})
		wantMessage(t, err, "/data is locked")
		must(t, f.store.BindCluster("one"))
		id := f.store.DirectoryID()
		f.restartOn(f.disk.Crash(nil))
		wantMessage(t, f.store.BindCluster("two"), "belongs to cluster one")
		if f.store.ClusterID() != "one" || f.store.DirectoryID() != id {
			t.Errorf("the folder is %s of %s", f.store.DirectoryID(), f.store.ClusterID())
		}
	})
}

func TestCleanStopIsRememberedOnce(t *testing.T) {
	withLog(t, func(f *fixture) {
		f.put("a=1")
		f.put("b=1")
		f.SetHighWatermark(1)
		must(t, f.store.Close(42))
		if open := f.disk.OpenFiles(); open > 0 {
			t.Errorf("%d files are still open", open)
		}
		f.open(f.disk.Crash(nil))
		if epoch, clean := f.store.CleanStop(); epoch != 42 || !clean || f.Offsets().End != 2 || f.Offsets().HighWatermark != 1 {
			t.Errorf("epoch %d, clean %v, %+v", epoch, clean, f.Offsets())
		}
		f.restartOn(f.disk.Crash(nil))
		if _, clean := f.store.CleanStop(); clean {
			t.Error("a crash passed for a clean stop")
		}
	})
}

func TestDeletedPartitionIsWholeOrGoneAfterAnyCrash(t *testing.T) {
	withLog(t, func(f *fixture) {
		f.fill(3, 2)
		images := imagesAtEveryCall(f.disk, rand.New(rand.NewPCG(1, 1)), func() { must(t, f.store.Delete(orders)) })
		f.wantGone("value-")
		if _, err := f.try(build(nil, 1000, "a=1")); !errors.Is(err, storage.ErrClosed) || f.store.List() != nil {
			t.Errorf("after deletion: %v, %v", err, f.store.List())
		}
		for i, image := range append(images, f.disk.Crash(nil)) {
			if f.restartOn(image); f.Offsets().End > 0 && i < len(images) {
				f.wantAllBut(6)
			} else {
				f.wantGone("value-")
			}
		}
	})
}

func TestFinishDeletionsVouchesOnlyForWhatIsOffTheDisk(t *testing.T) {
	for _, op := range []memfs.Op{memfs.OpRename, memfs.OpSyncDir, memfs.OpRemove} {
		withLog(t, func(f *fixture) {
			f.fill(2, 1)
			records, err := f.Read(from(0, 1))
			must(t, err)
			synctest.Wait()
			f.disk.Intercept(failing(op, syscall.EIO))
			if f.store.Delete(orders) == nil || f.store.FinishDeletions() == nil {
				t.Errorf("a failed %s is not reported", op)
			}
			f.disk.Intercept(nil)
			must(t, errors.Join(f.store.Delete(orders), f.store.FinishDeletions()))
			f.wantGone("value-")
			if files := f.disk.Crash(nil).Find([]byte("value-")); files != nil {
				t.Errorf("a power loss brings back %q", files)
			}
			must(t, records.Close())
		})
	}
}

func TestTopicOfTheSameNameStartsEmpty(t *testing.T) {
	withLog(t, func(f *fixture) {
		f.fill(1, 2)
		f.restartOn(f.withoutFiles("partition.metadata"))
		f.wantAllBut(2)
		var err error
		f.Log, err = f.store.OpenLog(orders, meta.TopicID{2}, roomy)
		must(t, err)
		f.wantRange(0, 0)
		f.wantGone("value-")
	})
}

func TestPartitionsSpreadOverFolders(t *testing.T) {
	options := storage.Options{Dirs: []string{"/a", "/b"}, FS: memfs.New()}
	for range 2 {
		store, err := storage.Open(options)
		must(t, err)
		for i, want := range []string{"/a", "/b", "/a"} {
			l, err := store.OpenLog(meta.TopicPartition{Topic: "t", Partition: int32(i)}, ordersID, roomy)
			if must(t, err); l.Dir() != want {
				t.Errorf("partition %d is in %s", i, l.Dir())
			}
		}
		must(t, store.Close(0))
	}
}

func TestManyPartitionsCostFewFilesAndSyncs(t *testing.T) {
	withLog(t, func(f *fixture) {
		var syncs atomic.Int64
		f.disk.Intercept(func(call memfs.Call) error {
			if call.Op == memfs.OpSync || call.Op == memfs.OpSyncDir {
				syncs.Add(1)
			}
			return nil
		})
		var logs []*storage.Log
		for i := range int32(200) {
			l, err := f.store.OpenLog(meta.TopicPartition{Topic: "wide", Partition: i}, ordersID, roomy)
			must(t, err)
			logs = append(logs, l)
		}
		if syncs.Load() > 0 {
			t.Errorf("creating took %d syncs", syncs.Load())
		}
		var held []*storage.Records
		for _, f.Log = range logs {
			f.put("a=1")
			records, err := f.Read(from(0, 1))
			must(t, err)
			held = append(held, records)
		}
		time.Sleep(time.Second)
		if open := f.disk.OpenFiles(); open > 7 {
			t.Errorf("%d files are open", open)
		}
		for _, records := range held {
			if got := describe(batchesOf(t, records)); got != "0-0" {
				t.Fatalf("read %q", got)
			}
		}
		syncs.Store(0)
		must(t, f.store.Close(0))
		if kept := len(f.disk.Crash(nil).Find([]byte("\x02a\x021"))); syncs.Load() > 10 || kept != len(logs) {
			t.Errorf("stopping took %d syncs and kept %d logs", syncs.Load(), kept)
		}
	})
}

func TestStartAndMarksSurviveAPowerLoss(t *testing.T) {
	withLog(t, func(f *fixture) {
		f.fill(1, 4)
		must(t, f.SetMarks(map[string]int64{"a": 1}))
		must(t, f.ResetTo(2))
		must(t, f.SetMarks(map[string]int64{"b": 2}))
		f.put("a=1", "b=1")
		must(t, f.AdvanceStart(3))
		wantCode(t, f.AdvanceStart(5), kerr.OffsetOutOfRange)
		f.restartOn(f.disk.Crash(nil))
		if f.Offsets().Start != 3 || f.Mark("a") != 1 || f.Mark("b") != 2 {
			t.Errorf("%+v with marks %d and %d", f.Offsets(), f.Mark("a"), f.Mark("b"))
		}

		must(t, f.store.Close(0))
		edit(t, f.disk, logDir+"/winnow.state", flip(10, 1))
		store, err := storage.Open(storage.Options{Dirs: []string{dataDir}, FS: f.disk})
		must(t, err)
		_, err = store.OpenLog(orders, ordersID, roomy)
		wantMessage(t, err, "winnow.state: the file is damaged")
		must(t, store.Close(0))
	})
}

func TestTruncationTakesTheCheckpointAndOpenRewritesAlong(t *testing.T) {
	withLog(t, func(f *fixture) {
		f.fill(2, 2)
		generation, clean := f.Generation(), policy.Checkpoint{CleanOffset: 4}
		must(t, errors.Join(f.SetCheckpoint(clean, generation), f.disk.SyncAll("/")))
		w, err := f.Rewrite(f.Segments()[1])
		must(t, err)
		must(t, f.TruncateTo(3))
		f.fill(1, 2)
		if commit, set := w.Commit(), f.SetCheckpoint(clean, generation); !errors.Is(commit, storage.ErrStale) || !errors.Is(set, storage.ErrStale) {
			t.Errorf("Commit gave %v and SetCheckpoint %v", commit, set)
		}
		f.restartOn(f.disk.Crash(nil))
		if got := f.Checkpoint().CleanOffset; got != 3 {
			t.Errorf("the log is clean up to %d", got)
		}
	})
}

func failing(op memfs.Op, err error) func(memfs.Call) error {
	return func(call memfs.Call) error {
		if call.Op == op {
			return err
		}
		return nil
	}
}

func TestFailedSyncIsNeverRetriedIntoAFalseAcknowledgement(t *testing.T) {
	for _, restart := range []bool{false, true} {
		t.Run(fmt.Sprint("restart=", restart), func(t *testing.T) {
			withLog(t, func(f *fixture) {
				f.put("a=1")
				time.Sleep(time.Second)
				f.disk.Intercept(failing(memfs.OpSync, syscall.EIO))
				for range 2 {
					if err := f.Sync(1); !errors.Is(err, syscall.EIO) || f.Offsets().Durable > 0 {
						t.Fatalf("got %v at %+v", err, f.Offsets())
					}
				}
				if _, err := f.try(build(nil, 1000, "b=1")); errcode.Kind(err) != kerr.KafkaStorageError {
					t.Fatalf("appending gave %v", err)
				}
				if f.disk.Intercept(nil); restart {
					f.restartOn(f.killed())
				}
				f.put("b=1")
				f.sync()
				f.restartOn(f.disk.Crash(nil))
				f.wantAllBut(2)
			})
		})
	}
}

func TestRemovalThatMetAnErrorFinishesByItself(t *testing.T) {
	withLog(t, func(f *fixture) {
		f.fill(3, 1)
		f.disk.Intercept(failing(memfs.OpRemove, syscall.EIO))
		if f.AdvanceStart(2) == nil || f.Settle() == nil {
			t.Error("the error is not reported")
		}
		f.put("a=1")
		f.disk.Intercept(nil)
		time.Sleep(time.Second)
		f.wantGone("value-0001")
	})
}

func TestFullDiskLeavesRoomToCompactAndRecoversByItself(t *testing.T) {
	withLog(t, func(f *fixture) {
		f.disk.SetCapacity(1 << 20)
		f.restart()
		var err error
		for err == nil {
			_, err = f.try(build(nil, 1000, "k="+strings.Repeat("v", 1000)))
		}
		wantCode(t, err, kerr.KafkaStorageError)
		if !f.store.Dirs()[0].Full || f.Size() < 800<<10 {
			t.Fatalf("refused at %d bytes: %v", f.Size(), err)
		}
		f.put("k")
		f.roll()
		f.wantAllBut(f.Offsets().End)
		for _, s := range f.Segments() {
			must(t, filter(f.Log, func(offset batch.Offset) bool { return offset%10 > 0 }, never, s))
		}
		f.put("k=fits again")
	})
}

func TestRetentionWorksWithNoByteFree(t *testing.T) {
	withLog(t, func(f *fixture) {
		f.fill(3, 2)
		f.put("last=1")
		time.Sleep(time.Second)
		f.disk.SetCapacity(1)
		if _, err := f.try(build(nil, 1000, "a=1")); !vfs.IsFull(err) {
			t.Fatalf("got %v", err)
		}
		must(t, f.AdvanceStart(7))
		f.wantGone("value-")
		f.wantGone("last")
		f.disk.SetCapacity(1 << 30)
		f.restartOn(f.disk.Crash(nil))
		f.wantRange(7, 7)
	})
}

func TestAppendDoesNotAllocate(t *testing.T) {
	store, err := storage.Open(storage.Options{Dirs: []string{t.TempDir()}})
	must(t, err)
	l, err := store.OpenLog(orders, ordersID, roomy)
	must(t, err)
	b := sequenced(0, 0)
	stats := statsOf(t, b)
	appendOne := func() {
		_, err := l.Append(b, stats, 0, storage.FromCoordinator)
		must(t, err)
	}
	appendOne()
	must(t, l.Sync(1))
	if allocs := testing.AllocsPerRun(1000, appendOne); allocs > 0 {
		t.Errorf("%v allocations a batch", allocs)
	}
	must(t, store.Close(0))
}
