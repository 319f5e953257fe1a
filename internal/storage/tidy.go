package storage

import (
	"errors"
	"slices"
	"time"

	"github.com/winnow/winnow/internal/batch"
	"github.com/winnow/winnow/internal/vfs"
)

// lingerTime is how long a reader may go on sending a removed segment.
const lingerTime = 500 * time.Millisecond

// tidyLater has the work done that no caller waits for: sealing closed
// segments, describing them, and finishing an edit that met a disk error.
// The caller holds l.mu.
func (l *Log) tidyLater() {
	l.tidyWanted = true
	if l.tidying {
		return
	}
	l.tidying = true
	l.store.background.spawn(func() {
		for l.takeTidyRequest() {
			l.store.background.insist(l.tidy, func(err error) {
				l.logger.Warn("cannot finish work on the log's files, and will try again", "error", err)
			})
		}
	})
}

func (l *Log) takeTidyRequest() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.tidying, l.tidyWanted = l.tidyWanted && l.store.background.ctx.Err() == nil, false
	return l.tidying
}

func (l *Log) tidy() error {
	l.editing.Lock()
	defer l.editing.Unlock()
	err := l.finishEdit()
	if errors.Is(err, ErrClosed) {
		return nil
	}
	if err == nil {
		err = l.seal()
	}
	if err == nil {
		err = l.saveDerived()
	}
	return err
}

// finishEdit runs the steps that are left of the last edit. No other edit may
// start before it succeeds. The caller holds l.editing.
func (l *Log) finishEdit() error {
	err := l.leftovers.run()
	l.mu.Lock()
	defer l.mu.Unlock()
	if err != nil {
		l.tidyLater()
		return err
	}
	return l.halted
}

// saveDerived writes the files that can be rebuilt from the segments.
func (l *Log) saveDerived() error {
	var unsaved []*Segment
	snapshots := map[*Segment][]byte{}
	l.mu.Lock()
	for _, s := range l.segments {
		growing := s == l.active() && s.changes > 0 && l.halted == nil
		if !s.saved && s.summary.Bytes > 0 && !growing {
			unsaved = append(unsaved, s)
		}
		if s.startSnapshot != nil && !s.pending {
			snapshots[s] = s.startSnapshot
		}
	}
	segments, epochs := l.segments, l.epochs
	l.mu.Unlock()

	for _, s := range segments {
		if data, ok := snapshots[s]; ok {
			if err := vfs.WriteFile(l.fs, l.pathAt(s.base, snapshotExt), data); err != nil {
				return err
			}
			l.mu.Lock()
			s.startSnapshot = nil
			l.mu.Unlock()
		}
	}
	for _, s := range unsaved {
		if err := s.save(); err != nil {
			return err
		}
	}
	if len(unsaved) == 0 || slices.Equal(epochs, l.savedEpochs) {
		return nil
	}
	err := vfs.WriteFile(l.fs, l.pathOf(epochsFile), epochs.encode())
	if err == nil {
		l.savedEpochs = epochs
	}
	return err
}

// Settle finishes any removal that a disk error left undone, and cuts off the
// readers of removed segments. After it succeeds, what was removed is off the disk.
func (l *Log) Settle() error {
	l.editing.Lock()
	defer l.editing.Unlock()
	if err := l.finishEdit(); err != nil {
		return err
	}
	return l.wipe(l.lingering)
}

// retire ends the use of segments that have left l.segments. It returns the
// step that, once their files are durably unlinked, bounds how long readers may
// keep the bytes. The caller holds l.editing.
func (l *Log) retire(segments []*Segment) (afterUnlink func() error) {
	held := retireFiles(segments)
	return func() error {
		if len(held) > 0 {
			l.lingering = append(l.lingering, held...)
			l.store.background.spawn(func() { l.wipeLater(held) })
		}
		return nil
	}
}

// retireFiles returns the files that readers still hold.
func retireFiles(segments []*Segment) (held []*handle) {
	for _, s := range segments {
		s.retireKeys()
		s.log.store.indexes.forget(s)
		if s.file != nil && s.file.retire() {
			held = append(held, s.file)
		}
	}
	return held
}

func (l *Log) wipeLater(held []*handle) {
	if l.store.background.sleep(lingerTime) != nil {
		return
	}
	l.store.background.insist(func() error {
		l.editing.Lock()
		defer l.editing.Unlock()
		return l.wipe(held)
	}, func(err error) { l.logger.Warn("cannot empty a removed segment, and will try again", "error", err) })
}

func (l *Log) wipe(held []*handle) error {
	for _, h := range held {
		if err := h.wipe(); err != nil {
			return err
		}
	}
	l.lingering = slices.DeleteFunc(slices.Clone(l.lingering), func(h *handle) bool { return slices.Contains(held, h) })
	return nil
}

// removeFiles unlinks a segment's files with the given endings.
func (l *Log) removeFiles(base batch.Offset, exts ...string) error {
	for _, ext := range exts {
		if err := vfs.RemoveIfExists(l.fs, l.pathAt(base, ext)); err != nil {
			return err
		}
	}
	return nil
}

// removal is the step that unlinks a segment. Its log file goes first, because
// recovery clears away the others when it finds them alone.
func (l *Log) removal(base batch.Offset) func() error {
	return func() error { return l.removeFiles(base, append([]string{logExt, snapshotExt}, derivedExts...)...) }
}
