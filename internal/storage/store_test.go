package storage_test

import (
	"errors"
	"math/rand/v2"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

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
		"format version 2":       {"winnow.format": "version=2\n", "meta.properties": "version=7\n"},
		"belongs to node 5":      {"winnow.format": "version=1\n", "meta.properties": "node.id=5\nversion=1\ncluster.id=abc\n"},
		"it is Kafka's":          {"meta.properties": "#Kafka\nnode.id=5\nversion=1\ncluster.id=abc\n"},
		"backup-1 is named like": {"winnow.format": "version=1\n", "backup-1/data.tar": "data"},
		"must have version=":     {"meta.properties": "broker.id=0\nversion=0\n"},
		"winnow import":          {"orders-0/00000000000000000000.log": "data"},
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
		var err error
		f.Log, err = f.store.OpenLog(orders, meta.TopicID{2}, roomy)
		must(t, err)
		f.wantRange(0, 0)
		f.wantGone("value-")
	})
}

func TestDamagedTopicIDNeverPassesForAnother(t *testing.T) {
	withLog(t, func(f *fixture) {
		f.fill(1, 2)
		const path = logDir + "/partition.metadata"
		images := []*memfs.FS{f.withoutFiles("partition.metadata")}
		for pos := range f.disk.Contents()[path] {
			images = append(images, f.killed())
			edit(t, images[pos+1], path, flip(pos, 2))
		}
		for _, image := range images {
			f.restartOn(image)
			f.wantAllBut(2)
			if id, err := storage.ReadTopicID(f.disk, logDir); id != ordersID || err != nil {
				t.Fatalf("the topic id is now %s: %v", id, err)
			}
		}
		if f.restartOn(f.withoutFiles("partition.metadata")); !f.LostData() {
			t.Error("a copy of a guessed topic is trusted")
		}
	})
}

func TestFilesRemovedByHandAreReportedOnce(t *testing.T) {
	for _, remove := range []func(vfs.FS) error{
		func(disk vfs.FS) error { return vfs.RemoveAll(disk, logDir) },
		func(disk vfs.FS) error { return disk.Remove(segmentFile(2, ".log")) },
	} {
		withLog(t, func(f *fixture) {
			f.fill(3, 2)
			f.SetHighWatermark(6)
			must(t, errors.Join(f.store.Close(0), remove(f.disk)))
			if f.open(f.disk); !f.LostData() {
				t.Error("the loss went unnoticed")
			}
			if f.restart(); f.LostData() {
				t.Error("the loss is reported again")
			}
		})
	}
}

func TestFolderThatOnlyLooksDeletedIsLeftAlone(t *testing.T) {
	withLog(t, func(f *fixture) {
		must(t, errors.Join(f.disk.Mkdir(dataDir+"/to-delete"), vfs.WriteFile(f.disk, dataDir+"/to-delete/notes", []byte("keep me"))))
		if f.restart(); f.disk.Find([]byte("keep me")) == nil {
			t.Error("the folder is gone")
		}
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

func TestStartSurvivesAPowerLoss(t *testing.T) {
	withLog(t, func(f *fixture) {
		f.fill(1, 4)
		must(t, f.ResetTo(2))
		f.put("a=1", "b=1")
		must(t, f.AdvanceStart(3))
		wantCode(t, f.AdvanceStart(5), kerr.OffsetOutOfRange)
		f.restartOn(f.disk.Crash(nil))
		if f.Offsets().Start != 3 {
			t.Errorf("got %+v", f.Offsets())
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
