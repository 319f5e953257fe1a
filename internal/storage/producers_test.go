package storage_test

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/winnow/winnow/internal/batch"
	"github.com/winnow/winnow/internal/storage"
	"github.com/winnow/winnow/internal/vfs/memfs"
)

func sequenced(epoch int16, sequence int32) batch.Batch {
	return build(&batch.Producer{ID: 7, Epoch: epoch, BaseSequence: sequence}, 1000, "a=1", "b=2")
}

func inTxn(id int64, sequence int32) batch.Batch {
	return build(&batch.Producer{ID: id, BaseSequence: sequence, Transactional: true}, 1000, "a=1")
}

func (f *fixture) refuses(b batch.Batch, code *kerr.Error) {
	f.Helper()
	synctest.Wait() // sealing in the background moves the durable offset
	before := f.Offsets()
	_, err := f.try(b)
	if wantCode(f.T, err, code); f.Offsets() != before {
		f.Errorf("a refused batch moved %+v to %+v", before, f.Offsets())
	}
}

// withoutFiles returns a killed disk on which the files with an ending are missing.
func (f *fixture) withoutFiles(ext string) *memfs.FS {
	image := f.killed()
	for name := range image.Contents() {
		if strings.HasSuffix(name, ext) {
			must(f.T, image.Remove(name))
		}
	}
	return image
}

func TestLastFiveBatchesAreDuplicatesAfterAnyRestart(t *testing.T) {
	restarts := map[string]func(*fixture){
		"none":         func(*fixture) {},
		"clean":        (*fixture).restart,
		"killed":       func(f *fixture) { f.restartOn(f.killed()) },
		"no snapshots": func(f *fixture) { f.restartOn(f.withoutFiles(".snapshot")) },
		"retention":    func(f *fixture) { must(f.T, f.AdvanceStart(12)); f.restartOn(f.disk.Crash(nil)) },
	}
	for name, restart := range restarts {
		t.Run(name, func(t *testing.T) {
			withLog(t, func(f *fixture) {
				for i := range int32(6) {
					if f.add(sequenced(0, 2*i)); i == 3 {
						f.roll()
					}
				}
				restart(f)
				for i := range int32(5) {
					want := storage.Appended{First: batch.Offset(2*i + 2), Last: batch.Offset(2*i + 3), MaxTimestampMs: 1000, Duplicate: true}
					if got := f.add(sequenced(0, 2*i+2)); got != want {
						t.Errorf("got %+v, want %+v", got, want)
					}
				}
				f.refuses(sequenced(0, 0), kerr.OutOfOrderSequenceNumber)
			})
		})
	}
}

func TestSequencesAndEpochs(t *testing.T) {
	withLog(t, func(f *fixture) {
		f.add(sequenced(1, math.MaxInt32-1))
		f.refuses(sequenced(1, 1), kerr.OutOfOrderSequenceNumber)
		f.add(sequenced(1, 0))
		f.refuses(sequenced(0, 2), kerr.InvalidProducerEpoch)
		f.refuses(sequenced(2, 2), kerr.OutOfOrderSequenceNumber)
		f.add(sequenced(2, 0))

		f.ExpireProducers(999)
		f.refuses(sequenced(2, 50), kerr.OutOfOrderSequenceNumber)
		f.ExpireProducers(1000)
		f.add(sequenced(2, 50))
	})
}

func TestMarkersFence(t *testing.T) {
	withLog(t, func(f *fixture) {
		f.add(inTxn(7, 0))
		f.refuses(sequenced(0, 1), kerr.InvalidTxnState)
		f.ExpireProducers(math.MaxInt64)
		f.add(batch.NewMarker(7, 1, batch.Marker{CoordinatorEpoch: 5}, 1000))
		f.restart()
		f.refuses(inTxn(7, 1), kerr.InvalidProducerEpoch)
		f.refuses(batch.NewMarker(7, 0, batch.Marker{CoordinatorEpoch: 5}, 1000), kerr.InvalidProducerEpoch)
		f.refuses(batch.NewMarker(7, 1, batch.Marker{CoordinatorEpoch: 4}, 1000), kerr.TransactionCoordinatorFenced)
		if !slices.Contains(f.Pinned(), 1) {
			t.Errorf("the marker that fences the producer is not among %v", f.Pinned())
		}
	})
}

func TestTransactionHoldsTheStableOffsetUntilItsMarkerIsReplicated(t *testing.T) {
	withLog(t, func(f *fixture) {
		f.put("a=1")
		f.add(inTxn(1, 0))
		f.add(inTxn(2, 0))
		f.mark(1, false)
		f.roll()
		f.mark(2, false)
		for highWatermark, want := range []batch.Offset{0, 1, 1, 1, 2, 5} {
			if got := f.SetHighWatermark(batch.Offset(highWatermark)).LastStable; got != want {
				t.Errorf("under high watermark %d the stable offset is %d, want %d", highWatermark, got, want)
			}
		}
		f.restartOn(f.withoutFiles(".summary"))
		for span, want := range map[[2]batch.Offset]string{
			{0, 1}: "[]", {0, 2}: "[{1 1 3 2}]", {2, 3}: "[{1 1 3 2} {2 2 4 5}]", {4, 5}: "[{2 2 4 5}]",
		} {
			if got := fmt.Sprint(f.AbortedTxns(span[0], span[1])); got != want {
				t.Errorf("aborted in %v are %s, want %s", span, got, want)
			}
		}
	})
}

func TestSweptTransactionDoesNotReturnFromAnOldSnapshot(t *testing.T) {
	withLog(t, func(f *fixture) {
		f.add(inTxn(1, 0))
		f.add(inTxn(2, 0))
		f.roll()
		f.mark(1, false)
		f.put("a=1")
		f.roll()
		for _, s := range f.Segments() {
			must(t, filter(f.Log, except(0, 2), never, s))
		}
		if got := f.AbortedTxns(0, 4); got != nil {
			t.Errorf("%v is listed without its marker", got)
		}
		f.restartOn(f.withoutFiles("4.snapshot"))
		if got := f.SetHighWatermark(4).LastStable; got != 1 {
			t.Errorf("the stable offset is %d, want that of the open transaction", got)
		}
	})
}

func TestEndOfEpoch(t *testing.T) {
	withLog(t, func(f *fixture) {
		for _, f.epoch = range []batch.Epoch{2, 2, 5} {
			f.put("a=1")
		}
		f.restartOn(f.killed())
		f.BeginEpoch(7)
		for epoch, want := range map[batch.Epoch]string{-1: "-1 -1", 1: "1 0", 2: "2 2", 4: "2 2", 6: "5 3", 7: "7 3", 8: "-1 -1"} {
			if got := fmt.Sprint(f.EndOfEpoch(epoch)); got != want {
				t.Errorf("epoch %d ends at %s, want %s", epoch, got, want)
			}
		}
		f.refuses(build(nil, 1000, "a=1"), kerr.NotLeaderForPartition)

		// This replica led without writing, and now follows one that has more of epoch 5.
		must(t, f.TruncateTo(3))
		if got := f.LatestEpoch(); got != 5 {
			t.Errorf("the latest epoch is %d", got)
		}
	})
}
