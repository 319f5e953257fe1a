package storage_test

import (
	"errors"
	"testing"

	"github.com/winnow/winnow/internal/storage"
	"github.com/winnow/winnow/internal/vfs"
	"github.com/winnow/winnow/internal/vfs/memfs"
)

type pastMetadata struct {
	changes  int64
	timeline string
}

func (h pastMetadata) Changes() int64        { return h.changes }
func (h pastMetadata) Timeline(int64) string { return h.timeline }

func TestFolderRefusesAnotherTimelineWhereBothAreKnown(t *testing.T) {
	store, err := storage.Open(storage.Options{Dirs: []string{dataDir}, FS: memfs.New()})
	must(t, err)
	must(t, store.SaveSeen(pastMetadata{1, ""}))
	must(t, store.CheckSeen(pastMetadata{9, "other"}))
	must(t, store.SaveSeen(pastMetadata{2, "ours"}))
	must(t, store.CheckSeen(pastMetadata{9, ""}))
	wantMessage(t, store.CheckSeen(pastMetadata{9, "other"}), "its change 2 is not the one")
	must(t, store.Close(0))
}

func TestAnyFolderThatIsAheadRefusesTheMetadata(t *testing.T) {
	disk := memfs.New()
	store, err := storage.Open(storage.Options{Dirs: []string{"/a", "/b"}, FS: disk})
	must(t, err)
	must(t, store.SaveSeen(pastMetadata{changes: 7}))
	must(t, store.SaveSeen(pastMetadata{changes: 5}))
	crashed := disk.Crash(nil)
	must(t, store.Close(0))

	store, err = storage.Open(storage.Options{Dirs: []string{"/restored", "/b"}, FS: crashed})
	must(t, err)
	wantMessage(t, store.CheckSeen(pastMetadata{changes: 6}), "6 changes, and /b/winnow.seen counts 7")
	must(t, store.CheckSeen(pastMetadata{changes: 7}))
	must(t, store.Close(0))
}

func TestFolderThatTurnsUpEmptyIsNotTakenForNew(t *testing.T) {
	for _, dirs := range [][]string{{"/kept", "/mounted"}, {"/mounted", "/kept"}} {
		disk := memfs.New()
		start := func(dirs ...string) error {
			store, err := storage.Open(storage.Options{Dirs: dirs, FS: disk})
			if err != nil {
				return err
			}
			return errors.Join(store.SaveSeen(pastMetadata{changes: 1}), store.Close(0))
		}
		must(t, start(dirs...))
		must(t, disk.Rename("/mounted", "/elsewhere"))
		for range 2 {
			wantMessage(t, start(dirs...), "/mounted was in use at the last run")
		}
		must(t, start("/kept", "/elsewhere", "/added"))
		must(t, vfs.WriteFile(disk, "/mounted/winnow.format", []byte("version=1\n")))
		must(t, start(dirs...))
	}
}

func TestMovedFolderLeavesItsOldPathToOthers(t *testing.T) {
	disk := memfs.New()
	run := func(dir, cluster string) {
		store, err := storage.Open(storage.Options{Dirs: []string{dir}, FS: disk})
		must(t, err)
		must(t, errors.Join(store.BindCluster(cluster), store.SaveSeen(pastMetadata{changes: 1}), store.Close(0), vfs.MkdirAll(disk, dir+"/orders-0")))
	}
	run(dataDir, "one")
	must(t, disk.Rename(dataDir, "/moved"))
	run(dataDir, "two")
	run("/moved", "one")
}
