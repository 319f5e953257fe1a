package storage

import (
	"errors"
	"log/slog"
	"math"
	"slices"
	"sort"
	"sync"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/winnow/winnow/internal/batch"
	"github.com/winnow/winnow/internal/errcode"
	"github.com/winnow/winnow/internal/meta"
	"github.com/winnow/winnow/internal/policy"
	"github.com/winnow/winnow/internal/vfs"
)

var (
	// ErrClosed means that the log was closed or deleted.
	ErrClosed = errcode.New(kerr.NotLeaderForPartition, "the partition's log is closed")
	// ErrStale means that a segment was replaced or removed.
	ErrStale = errors.New("the segment was replaced or removed")
	// ErrStop is for a callback to end an iteration without an error.
	ErrStop = errors.New("stop")
)

// Log is one replica of a partition. It is safe for concurrent use, keeps no
// caller's buffer, and while idle has no goroutine, timer or open file of its own.
//
// Lock order: editing, syncing, Segment.surveying, writing, mu. mu is never held
// across a call to the disk, so asking for a log's state does not wait for one.
type Log struct {
	store   *Store
	dir     *dataDir
	fs      vfs.FS
	logger  *slog.Logger
	path    string
	tp      meta.TopicPartition
	topicID meta.TopicID

	// editing is held to replace, remove or describe files.
	editing sync.Mutex
	// leftovers are the steps that finish the last edit.
	leftovers chores
	// lingering are unlinked files that readers still hold.
	lingering   []*handle
	endSnapshot batch.Offset // where the last stop left a snapshot
	savedEpochs epochs

	// syncing is held across a sync, so that those who wait share the next one.
	syncing sync.Mutex
	founded bool // the folder and its topic id are durable

	// writing is held to append, to roll, and to write the active segment's summary.
	writing sync.Mutex

	mu       sync.Mutex
	settings Settings
	// segments is never empty, and its elements are never overwritten.
	segments      []*Segment
	start         batch.Offset
	highWatermark batch.Offset
	durable       batch.Offset
	epochs        epochs
	producers     producers
	// unreplicated are ended transactions whose marker is not below the high watermark.
	unreplicated []AbortedTxn
	checkpoint   policy.Checkpoint
	generation   int64
	unsealed     int   // closed segments that are not yet durable
	syncFailure  error // set until a sync succeeds again
	// halted is set while memory may not match the disk, or for ever once closed.
	halted     error
	lostData   bool
	unreadable bool
	appending  bool // the active segment's index must stay in memory
	tidying    bool // a goroutine is at work
	tidyWanted bool // and must go round again
}

// Offsets are the landmarks of a log.
type Offsets struct {
	Start, LastStable, HighWatermark batch.Offset
	// Durable is the offset below which everything is synced.
	Durable, End batch.Offset
}

func (l *Log) active() *Segment  { return l.segments[len(l.segments)-1] }
func (l *Log) end() batch.Offset { return max(l.active().summary.NextOffset, l.start) }

// tail returns the active segment and the log end, which stay as they are while
// the caller holds l.writing.
func (l *Log) tail() (*Segment, batch.Offset) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.active(), l.end()
}

// segmentAfter returns the index of the first segment with a batch at or above offset.
func (l *Log) segmentAfter(offset batch.Offset) int {
	i := sort.Search(len(l.segments), func(i int) bool { return l.segments[i].summary.NextOffset > offset })
	for i < len(l.segments) && l.segments[i].summary.Bytes == 0 {
		i++
	}
	return i
}

// Path returns the partition's folder.
func (l *Log) Path() string { return l.path }

// Dir returns the data folder that holds the partition.
func (l *Log) Dir() string { return l.dir.path }

// SetSettings takes effect with the next append.
func (l *Log) SetSettings(settings Settings) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.settings = settings
}

func (l *Log) currentSettings() Settings {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.settings
}

// Size returns the bytes in all segments.
func (l *Log) Size() int64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	var size int64
	for _, s := range l.segments {
		size += s.summary.Bytes
	}
	return size
}

// Offsets returns the landmarks as of one moment.
func (l *Log) Offsets() Offsets {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.offsets()
}

func (l *Log) offsets() Offsets {
	stable := l.highWatermark
	if len(l.producers.open) > 0 {
		stable = min(stable, l.producers.open[0])
	}
	for _, txn := range l.unreplicated {
		stable = min(stable, txn.First)
	}
	return Offsets{
		Start: l.start, LastStable: max(stable, l.start), HighWatermark: l.highWatermark,
		Durable: max(l.durable, l.start), End: l.end(),
	}
}

// SetHighWatermark stores the offset, limited to the log. A transaction holds
// the last stable offset back until its marker is below the high watermark.
func (l *Log) SetHighWatermark(offset batch.Offset) Offsets {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.setHighWatermark(offset)
	return l.offsets()
}

func (l *Log) setHighWatermark(offset batch.Offset) {
	if offset = min(max(offset, l.start), l.end()); offset != l.highWatermark {
		l.highWatermark = offset
		l.dir.watermarksMoved.Store(true)
	}
	l.unreplicated = slices.DeleteFunc(l.unreplicated, func(txn AbortedTxn) bool { return txn.Marker < offset })
}

// Summaries describes every segment, oldest first. The last is the active one.
func (l *Log) Summaries() []policy.Summary {
	l.mu.Lock()
	defer l.mu.Unlock()
	summaries := make([]policy.Summary, len(l.segments))
	for i, s := range l.segments {
		summaries[i] = s.summary.Summary
	}
	return summaries
}

// Segments returns the closed and durable segments, oldest first.
func (l *Log) Segments() []*Segment {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(l.sealed())
}

func (l *Log) sealed() []*Segment { return l.segments[:len(l.segments)-1-l.unsealed] }

// Pinned returns, in order, the offsets whose batches a sweep must keep, as an
// empty header if need be. A replica that copies the log learns from them where
// each epoch begins, what each producer last sent, and where the log ends.
func (l *Log) Pinned() []batch.Offset {
	l.mu.Lock()
	defer l.mu.Unlock()
	pinned := []batch.Offset{l.highWatermark - 1, l.end() - 1}
	for _, start := range l.epochs {
		pinned = append(pinned, start.offset)
	}
	for _, p := range l.producers.byID {
		for _, sent := range p.sent {
			pinned = append(pinned, sent.lastOffset)
		}
		if len(p.sent) == 0 {
			pinned = append(pinned, p.lastOffset)
		}
	}
	slices.Sort(pinned)
	return slices.Compact(pinned)
}

func saturatingSum(a, b int64) int64 {
	if b > 0 && a > math.MaxInt64-b {
		return math.MaxInt64
	}
	return a + b
}
