package storage

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/winnow/winnow/internal/batch"
	"github.com/winnow/winnow/internal/vfs"
)

// Rewrite builds the segment that replaces some consecutive ones. It is for one
// goroutine, and must end with Commit or Abort.
type Rewrite struct {
	log    *Log
	inputs []*Segment
	views  []view
	output *Segment // private until Commit

	intervalBytes int64
	pooled        *[windowBytes]byte
	buffer        []byte // the unwritten end of the output
	// What the inputs hold at offsets that the output has not reached.
	aborted []AbortedTxn
	damage  []inputDamage

	dropsDamage func(Damage) bool
	done        bool
}

type inputDamage struct {
	Damage
	file *handle
}

// Rewrite starts to replace inputs, which come from Segments.
func (l *Log) Rewrite(inputs ...*Segment) (*Rewrite, error) {
	l.editing.Lock()
	defer l.editing.Unlock()
	if err := l.finishEdit(); err != nil {
		return nil, err
	}
	if l.indexOfRun(inputs) < 0 {
		return nil, ErrStale
	}
	w := &Rewrite{log: l, inputs: slices.Clone(inputs), output: l.newSegment(inputs[0].base, nil)}
	for _, s := range inputs {
		v, _ := s.lockedView()
		w.views, w.aborted = append(w.views, v), append(w.aborted, v.aborted...)
		for _, d := range v.damage {
			w.damage = append(w.damage, inputDamage{d, v.file})
		}
	}
	w.intervalBytes = l.currentSettings().IndexIntervalBytes
	w.pooled = windowBuffers.Get().(*[windowBytes]byte)
	w.buffer = w.pooled[:0]
	return w, nil
}

// indexOfRun returns where run begins among the sealed segments, or -1.
func (l *Log) indexOfRun(run []*Segment) int {
	l.mu.Lock()
	defer l.mu.Unlock()
	if sealed := l.sealed(); len(run) > 0 {
		if i := slices.Index(sealed, run[0]); i >= 0 && slices.Equal(run, sealed[i:min(i+len(run), len(sealed))]) {
			return i
		}
	}
	return -1
}

// DropDamage leaves the damaged stretches that drops accepts out of the output,
// which otherwise keeps them. It must come before the first Append.
func (w *Rewrite) DropDamage(drops func(Damage) bool) { w.dropsDamage = drops }

// Stamps says that the output may have delete horizons given at nowMs. The caller
// must then have written each older horizon as it is in force.
func (w *Rewrite) Stamps(nowMs int64) { w.output.summary.StampedMs = nowMs }

// Size returns the bytes in the output so far.
func (w *Rewrite) Size() int64 { return w.output.summary.Bytes }

// Append adds the next batch. Stats are only summed, so those of a run may all
// come with its first batch. An aborted transaction stays listed if its marker stays.
func (w *Rewrite) Append(b batch.Batch, stats batch.Stats) error {
	if err := w.carryDamage(b.BaseOffset()); err != nil {
		return err
	}
	out := w.output
	if b.BaseOffset() < out.summary.NextOffset || b.NextOffset() > w.views[len(w.views)-1].NextOffset ||
		!out.holds(b) || w.Size()+int64(len(b)) > math.MaxInt32 {
		return fmt.Errorf("the batch at offset %d does not fit the rewrite of segment %d", b.BaseOffset(), out.base)
	}
	if len(w.buffer)+len(b) > cap(w.buffer) {
		if err := w.flush(); err != nil {
			return err
		}
	}
	if len(b) <= cap(w.buffer) {
		w.buffer = append(w.buffer, b...)
	} else if err := w.writeAt(b, w.Size()); err != nil {
		return err
	}
	out.add(b, stats, w.intervalBytes)
	if b.Control() && b.Count() > 0 {
		w.keepAborted(b.BaseOffset(), b.NextOffset())
	}
	return nil
}

// keepAborted keeps the transactions whose markers lie from first up to next.
func (w *Rewrite) keepAborted(first, next batch.Offset) {
	for ; len(w.aborted) > 0 && w.aborted[0].Marker < next; w.aborted = w.aborted[1:] {
		if w.aborted[0].Marker >= first {
			w.output.summary.aborted = append(w.output.summary.aborted, w.aborted[0])
		}
	}
}

func (w *Rewrite) carryDamage(below batch.Offset) error {
	for ; len(w.damage) > 0 && w.damage[0].Next <= below; w.damage = w.damage[1:] {
		d := w.damage[0]
		// Records stay aborted even if their marker can no longer be read.
		if w.keepAborted(d.First, d.Next); w.dropsDamage != nil && w.dropsDamage(d.Damage) {
			continue
		}
		if err := w.flush(); err != nil {
			return err
		}
		err := w.withOutput(func(dst vfs.File) error {
			return d.file.use(func(src vfs.File) error { return vfs.CopyRange(dst, w.Size(), src, d.Position, d.Bytes) })
		})
		if err != nil {
			return err
		}
		w.output.summary.countDamage(d.Damage)
	}
	return nil
}

// withOutput creates the file at its first use, so that dropping whole segments
// needs no room on the disk.
func (w *Rewrite) withOutput(action func(vfs.File) error) error {
	if out := w.output; out.file == nil {
		file, err := w.log.store.files.create(w.log.pathAt(out.base, cleanedExt))
		if err != nil {
			return err
		}
		out.file = file
	}
	return w.output.file.use(action)
}

// writebackBytes are handed to the disk at a time, while the next are being made.
const writebackBytes = 4 << 20

func (w *Rewrite) writeAt(data []byte, pos int64) error {
	return w.withOutput(func(file vfs.File) error {
		_, err := file.WriteAt(data, pos)
		if from, to := pos/writebackBytes, (pos+int64(len(data)))/writebackBytes; from < to {
			vfs.StartWriteback(file, from*writebackBytes, (to-from)*writebackBytes)
		}
		return err
	})
}

func (w *Rewrite) flush() error {
	if len(w.buffer) == 0 {
		return nil
	}
	err := w.writeAt(w.buffer, w.Size()-int64(len(w.buffer)))
	if err == nil {
		w.buffer = w.buffer[:0]
	}
	return err
}

// Abort removes the output, unless Commit has put it in place.
func (w *Rewrite) Abort() {
	if w.pooled != nil {
		windowBuffers.Put(w.pooled)
		w.pooled, w.buffer = nil, nil
	}
	if w.done {
		return
	}
	w.done = true
	if w.output.file == nil {
		return
	}
	w.output.file.retire()
	l := w.log
	l.editing.Lock()
	defer l.editing.Unlock()
	l.leftovers.add(func() error { return l.removeFiles(w.output.base, cleanedExt) })
	if err := l.finishEdit(); err != nil && !errors.Is(err, ErrClosed) {
		l.logger.Warn("cannot remove an unfinished rewrite, and will try again", "error", err)
	}
}

// Commit puts the output in the place of the inputs, atomically and durably, and
// unlinks them. It fails with ErrStale if an input has gone or shown new damage.
// After any other failure the swap may still have happened, or finish later.
// An empty output leaves no file, unless the log would start later without it.
func (w *Rewrite) Commit() error {
	defer w.Abort()
	if w.done {
		return ErrStale
	}
	err := errors.Join(w.carryDamage(math.MaxInt64), w.flush())
	if err == nil && w.Size() > 0 {
		err = w.withOutput(vfs.File.Sync)
	}
	if err != nil {
		return err
	}
	l := w.log
	l.editing.Lock()
	defer l.editing.Unlock()
	if err := l.finishEdit(); err != nil {
		return err
	}
	at := l.indexOfRun(w.inputs)
	switch {
	case at < 0 || w.foundNewDamage():
		return ErrStale
	case at > 0 && w.Size() == 0:
		w.dropInputs(at)
	default:
		if err := w.swap(at); err != nil {
			return err
		}
	}
	return l.finishEdit()
}

func (w *Rewrite) foundNewDamage() bool {
	for i, s := range w.inputs {
		if s.Summary().DamagedBytes != w.views[i].DamagedBytes {
			return true
		}
	}
	return false
}

func (w *Rewrite) replaceInputs(at int, outputs ...*Segment) {
	l := w.log
	l.mu.Lock()
	defer l.mu.Unlock()
	l.segments = slices.Concat(l.segments[:at], outputs, l.segments[at+len(w.inputs):])
	l.tidyLater()
}

// dropInputs unlinks oldest first, so that no crash leaves a value without its tombstone.
func (w *Rewrite) dropInputs(at int) {
	l := w.log
	w.replaceInputs(at)
	afterUnlink := l.retire(w.inputs)
	for _, s := range w.inputs {
		l.leftovers.add(l.removal(s.base), l.syncDir)
	}
	l.leftovers.add(afterUnlink)
}

// swap commits with one rename: over the input if there is only one, and else
// to a name that tells recovery which segments the file replaces.
func (w *Rewrite) swap(at int) error {
	l, out, first, others := w.log, w.output, w.inputs[0], w.inputs[1:]
	w.inheritFromInputs()
	l.dir.noteSegmentSize(w.Size())
	final := l.pathAt(out.base, logExt)
	committed := final
	if len(others) > 0 {
		committed = l.pathAt(out.base, "."+offsetName(others[len(others)-1].base, swapExt))
	}
	l.mu.Lock()
	first.saved, out.startSnapshot = false, first.startSnapshot
	l.mu.Unlock()
	first.retireKeys()
	prepare := chores{
		func() error { return w.withOutput(func(vfs.File) error { return nil }) },
		func() error { return l.writeProvisional(&out.summary) },
		func() error { return l.removeFiles(out.base, keyIndexExt) },
	}
	if err := prepare.run(); err != nil {
		return err
	}
	// While the input is held open, no reader can open its name and get the output.
	err := first.file.use(func(vfs.File) error {
		if err := out.file.rename(committed); err != nil {
			return err
		}
		w.done = true
		w.replaceInputs(at, out)
		first.file.retire()
		return nil
	})
	if err != nil {
		return err
	}
	afterUnlink := l.retire(w.inputs)
	if len(others) > 0 {
		l.leftovers.add(l.syncDir)
		for _, s := range others {
			l.leftovers.add(l.removal(s.base))
		}
		l.leftovers.add(l.syncDir, func() error { return out.file.rename(final) })
	}
	removeIndexes := func() error { return l.removeFiles(out.base, offsetIndexExt, timeIndexExt, txnIndexExt) }
	l.leftovers.add(removeIndexes, l.syncDir, afterUnlink)
	return nil
}

func (w *Rewrite) inheritFromInputs() {
	sum := &w.output.summary
	sum.epochs = nil
	seen := false
	for _, v := range w.views {
		if v.Bytes == 0 {
			continue
		}
		if !seen || v.FirstArrivalMs < sum.FirstArrivalMs {
			sum.FirstArrivalMs = v.FirstArrivalMs
		}
		sum.LastArrivalMs = max(sum.LastArrivalMs, v.LastArrivalMs)
		sum.StampedMs = max(sum.StampedMs, v.StampedMs)
		sum.Merged, seen = sum.Merged || v.Merged || seen, true
		sum.epochs = sum.epochs.join(v.epochs)
	}
	w.output.synced.bytes = sum.Bytes
}

// Scratch returns a file beside the segments that has no name, and so is gone
// once it is closed or the process dies.
func (l *Log) Scratch() (vfs.File, error) {
	l.editing.Lock()
	defer l.editing.Unlock()
	if err := l.finishEdit(); err != nil {
		return nil, err
	}
	path := l.pathOf(scratchFile)
	file, err := l.fs.Create(path)
	if err != nil {
		return nil, err
	}
	l.leftovers.add(func() error { return vfs.RemoveIfExists(l.fs, path) })
	if err := l.finishEdit(); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}
