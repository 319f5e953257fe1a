package storage

import (
	"slices"
	"strings"

	"github.com/winnow/winnow/internal/batch"
	"github.com/winnow/winnow/internal/policy"
	"github.com/winnow/winnow/internal/vfs"
)

const lossMessage = "records that were here at the last stop are gone"

// load makes memory match the folder, finishing whatever a crash interrupted.
// After a clean stop it reads no segment. Nothing else may use the log meanwhile.
func (l *Log) load() error {
	files, st, err := l.settleFolder()
	if err != nil {
		return err
	}
	r := replay{log: l, snapshots: files.bases(snapshotExt), at: noOffset, loadedAt: noOffset}
	if missing := files.summariesAlone(); l.dir.clean && len(missing) > 0 {
		// A clean stop finishes every removal, so something else took these segments.
		l.logger.Error(lossMessage, "file", l.pathAt(missing[0], logExt), "segments", len(missing))
		r.lostData = true
		if files, err = l.standInFor(missing, files); err != nil {
			return err
		}
	}
	segments, err := r.segmentsOf(files, st.start)
	if err != nil {
		return err
	}
	if len(segments) == 0 {
		segments = []*Segment{l.newSegment(st.start, nil)}
	}
	st.start = max(st.start, segments[0].base)
	end := segments[len(segments)-1].summary.NextOffset
	if end < st.start {
		// A power loss took unsynced batches that were below the start anyway.
		st.discarding = true
		if err := l.writeState(st); err != nil {
			return err
		}
		return l.load()
	}
	if err := l.removeStrays(files, segments); err != nil {
		return err
	}
	checkpoint, err := l.loadCheckpoint(files, end)
	if err != nil {
		return err
	}
	if l.endSnapshot = noOffset; r.loadedAt == end {
		l.endSnapshot = end
	}
	l.install(segments, st, checkpoint, &r)
	for _, s := range r.padded {
		// Scanning records the damage.
		if err := s.Scan(func(int64, batch.Batch) error { return nil }); err != nil {
			return err
		}
	}
	l.syncing.Lock()
	defer l.syncing.Unlock()
	return l.syncSegments(true)
}

// standInFor gives missing segments an empty file, which makes what they held
// damage: readers are stopped there, and no offset is used again. Those before the
// first segment that is left shadowed nothing in it, and only move the log start.
func (l *Log) standInFor(missing []batch.Offset, files listing) (listing, error) {
	left := files.bases(logExt)
	for _, base := range missing {
		if len(left) > 0 && base < left[0] {
			continue
		}
		if err := vfs.WriteFileSync(l.fs, l.pathAt(base, logExt), nil); err != nil {
			return listing{}, err
		}
	}
	if err := l.syncDir(); err != nil {
		return listing{}, err
	}
	return listFolder(l.fs, l.path)
}

// settleFolder finishes an interrupted reset or swap.
func (l *Log) settleFolder() (listing, state, error) {
	files, err := listFolder(l.fs, l.path)
	if err != nil {
		return listing{}, state{}, err
	}
	l.syncing.Lock()
	l.founded = l.founded || files.founded()
	l.syncing.Unlock()
	// The last run may have been killed between changing a name and syncing it.
	if files.founded() && !l.dir.durableAtOpen {
		if err := l.syncDir(); err != nil {
			return listing{}, state{}, err
		}
	}
	var st state
	if slices.Contains(files.others, stateFile) {
		if st, err = readState(l.fs, l.pathOf(stateFile)); err != nil {
			return listing{}, state{}, err
		}
	}
	steps := l.unfinishedSteps(files, st)
	if len(steps) == 0 {
		return files, st, nil
	}
	if err := steps.run(); err != nil {
		return listing{}, state{}, err
	}
	return l.settleFolder()
}

func (l *Log) unfinishedSteps(files listing, st state) chores {
	var steps chores
	remove := func(name string) { steps.add(func() error { return vfs.RemoveIfExists(l.fs, l.pathOf(name)) }) }
	if st.discarding {
		for _, f := range files.numbered {
			remove(offsetName(f.base, f.ext))
		}
		remove(checkpointFile)
		remove(epochsFile)
		st.discarding = false
		return append(steps, l.syncDir, func() error { return l.writeState(st) })
	}
	for _, f := range files.numbered {
		last, ok := f.swapEnd()
		if !ok {
			continue
		}
		for _, base := range files.bases(logExt) {
			if f.base < base && base <= last {
				steps.add(l.removal(base))
			}
		}
		rename := func() error { return l.fs.Rename(l.pathAt(f.base, f.ext), l.pathAt(f.base, logExt)) }
		return append(steps, l.syncDir, rename, l.syncDir)
	}
	return nil
}

// removeStrays durably removes the files that no segment accounts for, before
// new batches can give their offsets another meaning.
func (l *Log) removeStrays(files listing, segments []*Segment) error {
	byBase := map[batch.Offset]*Segment{}
	for _, s := range segments {
		byBase[s.base] = s
	}
	end := segments[len(segments)-1].summary.NextOffset
	var strays []string
	for _, f := range files.numbered {
		if isStray(f, byBase[f.base], end) {
			strays = append(strays, offsetName(f.base, f.ext))
		}
	}
	for _, name := range files.others {
		if strings.HasSuffix(name, vfs.TempSuffix) {
			strays = append(strays, name)
		}
	}
	for _, name := range strays {
		if err := vfs.RemoveIfExists(l.fs, l.pathOf(name)); err != nil {
			return err
		}
	}
	if len(strays) == 0 {
		return nil
	}
	return l.syncDir()
}

// isStray judges a file, given the segment of that base if there is one.
func isStray(f numberedFile, s *Segment, end batch.Offset) bool {
	switch f.ext {
	case cleanedExt:
		return true
	case snapshotExt:
		return s == nil && f.base != end
	case logExt:
		return s == nil
	case pendingExt:
		return s == nil || !s.pending
	case keyIndexExt, txnIndexExt:
		return s == nil || !s.saved
	}
	return slices.Contains(derivedExts, f.ext) && (s == nil || s.summary.Bytes == 0)
}

// loadCheckpoint durably lowers a checkpoint beyond the end, which would
// otherwise declare batches clean that are yet to be written.
func (l *Log) loadCheckpoint(files listing, end batch.Offset) (policy.Checkpoint, error) {
	if !slices.Contains(files.others, checkpointFile) {
		return policy.Checkpoint{}, nil
	}
	data, err := vfs.ReadFile(l.fs, l.pathOf(checkpointFile))
	stored := decodeCheckpoint(data)
	clamped := stored.Clamp(end)
	if err == nil && clamped != stored {
		err = vfs.ReplaceFile(l.fs, l.pathOf(checkpointFile), encodeCheckpoint(clamped))
	}
	return clamped, err
}

func (l *Log) install(segments []*Segment, st state, checkpoint policy.Checkpoint, r *replay) {
	l.mu.Lock()
	replaced := l.segments
	l.mu.Unlock()
	for _, s := range replaced {
		if s.file != nil {
			s.file.retire()
		}
	}

	l.mu.Lock()
	defer l.mu.Unlock()
	l.generation++
	l.segments, l.start, l.checkpoint = segments, st.start, checkpoint
	l.producers, l.epochs, l.unsealed, l.syncFailure = r.producers, nil, 0, nil
	l.lostData, l.durable = l.lostData || r.lostData, segments[0].base
	for i, s := range segments {
		l.epochs = l.epochs.join(s.summary.epochs)
		l.dir.noteSegmentSize(s.summary.Bytes)
		if i > 0 && s.pending {
			l.unsealed++
		}
		if i < len(segments)-1 && !s.saved && s.summary.Bytes > 0 {
			l.tidyLater()
		}
	}
	l.epochs = l.epochs.from(l.start)
	l.unreplicated = slices.DeleteFunc(l.unreplicated, func(txn AbortedTxn) bool { return txn.Marker >= l.end() })
	l.setHighWatermark(l.highWatermark)
}
