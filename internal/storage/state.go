package storage

import (
	"errors"
	"fmt"
	"io/fs"

	"github.com/winnow/winnow/internal/batch"
	"github.com/winnow/winnow/internal/policy"
	"github.com/winnow/winnow/internal/vfs"
)

const (
	stateTag      = "WSTA"
	checkpointTag = "WCLN"
)

// state is what cannot be rebuilt from a log's segments. Its file is replaced
// atomically, and a log whose file is damaged does not open.
type state struct {
	start batch.Offset
	// discarding is set while the segments are being thrown away.
	discarding bool
}

func (s state) encode() []byte {
	e := newEncoder(stateTag)
	e.ints(int64(s.start), intOf(s.discarding))
	return e.finish()
}

func decodeState(data []byte) (state, error) {
	d := newDecoder(stateTag, data)
	s := state{start: batch.Offset(d.int()), discarding: d.int() != 0}
	d.require(s.start >= 0)
	return s, d.finish()
}

func readState(fsys vfs.FS, path string) (state, error) {
	data, err := vfs.ReadFile(fsys, path)
	if errors.Is(err, fs.ErrNotExist) {
		return state{}, nil
	}
	if err != nil {
		return state{}, err
	}
	s, err := decodeState(data)
	if err != nil {
		return state{}, &fs.PathError{Op: "read", Path: path, Err: fmt.Errorf("%w, and the log start is unknown without it", err)}
	}
	return s, nil
}

// writeState is for a caller that holds l.editing.
func (l *Log) writeState(s state) error {
	l.syncing.Lock()
	err := l.found()
	l.syncing.Unlock()
	if err != nil {
		return err
	}
	return vfs.ReplaceFile(l.fs, l.pathOf(stateFile), s.encode())
}

func encodeCheckpoint(c policy.Checkpoint) []byte {
	e := newEncoder(checkpointTag)
	e.ints(int64(c.CleanOffset), c.DirtySinceMs, int64(c.AbortedOffset), int64(c.TrimmedOffset))
	return e.finish()
}

// decodeCheckpoint takes a damaged file to mean that nothing was ever cleaned.
func decodeCheckpoint(data []byte) policy.Checkpoint {
	d := newDecoder(checkpointTag, data)
	c := policy.Checkpoint{
		CleanOffset: batch.Offset(d.int()), DirtySinceMs: d.int(),
		AbortedOffset: batch.Offset(d.int()), TrimmedOffset: batch.Offset(d.int()),
	}
	if d.finish() != nil {
		return policy.Checkpoint{}
	}
	return c
}

// Checkpoint returns how far sweeps have come.
func (l *Log) Checkpoint() policy.Checkpoint {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.checkpoint
}

// Generation changes whenever offsets may get other batches, which is at every
// truncation and reset. It starts again when the log is opened.
func (l *Log) Generation() int64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.generation
}

// SetCheckpoint stores how far sweeps have come; a power loss may undo it.
// It fails with ErrStale if the log is no longer in the given generation.
func (l *Log) SetCheckpoint(c policy.Checkpoint, generation int64) error {
	l.editing.Lock()
	defer l.editing.Unlock()
	// The checkpoint must not get ahead of a swap that is not yet durable.
	if err := l.finishEdit(); err != nil {
		return err
	}
	if l.Generation() != generation {
		return ErrStale
	}
	l.mu.Lock()
	c = c.Clamp(l.end())
	l.checkpoint = c
	l.mu.Unlock()
	return vfs.WriteFile(l.fs, l.pathOf(checkpointFile), encodeCheckpoint(c))
}
