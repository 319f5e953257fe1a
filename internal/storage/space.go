package storage

import (
	"log/slog"
	"math"
	"sync"
	"sync/atomic"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/winnow/winnow/internal/errcode"
	"github.com/winnow/winnow/internal/vfs"
)

const (
	// diskShare is the fraction of a disk that a segment, or the headroom, may take.
	diskShare        = 16
	maxHeadroomBytes = 64 << 20
	minSegmentBytes  = 16 << 10
	// maxCreditBytes is the most that is appended between two looks at the disk.
	maxCreditBytes = 16 << 20
)

// spaceGuard refuses appends before a disk is truly full. It keeps free the size
// of the largest segment, so that compaction can always rewrite one, and some
// headroom for metadata and for the writes that let space be freed.
type spaceGuard struct {
	fs     vfs.FS
	path   string
	logger *slog.Logger

	largestSegment  atomic.Int64
	maxSegmentBytes atomic.Int64

	mu     sync.Mutex
	credit int64 // may be appended without another look
	full   bool
}

func (g *spaceGuard) noteSegmentSize(size int64) {
	for {
		if largest := g.largestSegment.Load(); size <= largest || g.largestSegment.CompareAndSwap(largest, size) {
			return
		}
	}
}

// admit accounts for an append of n bytes, or refuses it.
func (g *spaceGuard) admit(n int64, essential bool) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.credit < n {
		space, err := g.measure(n)
		if err != nil {
			return err
		}
		if g.full && (!essential || space.FreeBytes-n < headroom(space)/2) {
			return errcode.New(kerr.KafkaStorageError,
				"the disk of %s is full: %d bytes are free, and cleaning needs %d", g.path, space.FreeBytes, g.reserve(space))
		}
	}
	g.credit = max(0, g.credit-n)
	return nil
}

func headroom(space vfs.Space) int64 { return min(maxHeadroomBytes, space.TotalBytes/diskShare) }

func (g *spaceGuard) reserve(space vfs.Space) int64 { return headroom(space) + g.largestSegment.Load() }

// measure looks whether there is room for n bytes. The caller holds g.mu.
func (g *spaceGuard) measure(n int64) (vfs.Space, error) {
	space, err := g.fs.Space(g.path)
	if err != nil {
		return space, err
	}
	if space.TotalBytes <= 0 { // some network file systems do not say
		space = vfs.Space{TotalBytes: math.MaxInt64, FreeBytes: math.MaxInt64}
	}
	g.maxSegmentBytes.Store(min(max(space.TotalBytes/diskShare, minSegmentBytes), math.MaxInt32))
	spare := space.FreeBytes - g.reserve(space)
	g.credit = min(max(0, spare/4), maxCreditBytes)
	// A smaller append that still fits does not end the condition.
	full := spare < n || (g.full && spare < headroom(space)/4)
	if full {
		g.credit = 0
	}
	if full && !g.full {
		g.logger.Error("the disk is full, so writes are refused until space is freed", "dir", g.path, "free_bytes", space.FreeBytes)
	} else if !full && g.full {
		g.logger.Info("the disk has room again", "dir", g.path, "free_bytes", space.FreeBytes)
	}
	g.full = full
	return space, nil
}

// writeFailed makes the next append look again, as others may be filling the disk.
func (g *spaceGuard) writeFailed(err error) {
	if vfs.IsFull(err) {
		g.mu.Lock()
		defer g.mu.Unlock()
		g.credit = 0
	}
}

// MergeRoomBytes is the most that one rewrite should make of several segments.
// The space that is kept free covers only the largest single one.
func (l *Log) MergeRoomBytes() int64 {
	info := l.dir.info()
	return min(l.dir.maxSegmentBytes.Load(), info.FreeBytes/2)
}

// DirInfo describes a data folder.
type DirInfo struct {
	Path string
	vfs.Space
	// Full is set while appends are refused for lack of space.
	Full bool
	// Err tells why Space could not be measured.
	Err error
}

func (g *spaceGuard) info() DirInfo {
	g.mu.Lock()
	defer g.mu.Unlock()
	space, err := g.measure(1)
	return DirInfo{Path: g.path, Space: space, Full: g.full, Err: err}
}
