package storage_test

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/winnow/winnow/internal/batch"
	"github.com/winnow/winnow/internal/storage"
)

func (f *fixture) dropDamage() []storage.Damage {
	f.Helper()
	dropped, err := storage.DropDamage(f.Context(), f.disk, logDir, func([]storage.Damage) error { return nil })
	must(f.T, err)
	return dropped
}

func TestDroppingDamageKeepsEveryGoodRecordThroughAnyCrash(t *testing.T) {
	withLog(t, func(f *fixture) {
		must(t, f.store.BindCluster("one"))
		f.fill(2, 3)
		f.put("key-0006=value-0006")
		must(t, f.store.Close(7))
		for base, value := range map[int]string{0: "value-0000", 3: "value-0004", 6: "value-0006"} {
			edit(t, f.disk, segmentFile(base, ".log"), func(data []byte) []byte { return bytes.Replace(data, []byte(value), []byte("lost-bytes"), 1) })
		}
		images := imagesAtEveryCall(f.disk, rand.New(rand.NewPCG(1, 1)), func() {
			if dropped := f.dropDamage(); len(dropped) != 3 {
				t.Errorf("dropped %v", dropped)
			}
		})
		f.wantGone("lost-bytes")
		f.open(f.disk)
		if epoch, clean := f.store.CleanStop(); epoch != 7 || !clean || f.LostData() || f.Damage() != nil {
			t.Errorf("epoch %d, clean %v, lost data %v, damage %v", epoch, clean, f.LostData(), f.Damage())
		}
		f.wantRange(0, 7)
		for _, image := range append(images, f.disk.Crash(nil)) {
			if f.restartOn(image); !slices.Equal(f.consume(), []batch.Offset{1, 2, 3, 5}) {
				t.Fatalf("the log holds %v", f.consume())
			}
		}
	})
}

func TestDroppingADamagedMarkerLeavesItsRecordsAborted(t *testing.T) {
	withLog(t, func(f *fixture) {
		must(t, f.store.BindCluster("one"))
		f.put("a=1")
		f.add(build(&batch.Producer{ID: 1, Transactional: true}, 1000, "a=aborted"))
		f.mark(1, false)
		size := int(f.Size())
		must(t, f.store.Close(0))
		edit(t, f.disk, segmentFile(0, ".log"), flip(size-1, 1))
		f.dropDamage()
		f.open(f.disk)
		f.wantLatest("a", "1")
	})
}
