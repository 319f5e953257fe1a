package storage_test

import (
	"errors"
	"fmt"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/winnow/winnow/internal/batch"
	"github.com/winnow/winnow/internal/errcode"
	"github.com/winnow/winnow/internal/vfs"
	"github.com/winnow/winnow/internal/vfs/memfs"
)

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
