// Package storage keeps partition logs on the disk, in Kafka's layout and file
// formats. docs/formats.md draws the files and states the rules of recovery.
package storage

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/semaphore"

	"github.com/winnow/winnow/internal/clock"
	"github.com/winnow/winnow/internal/meta"
	"github.com/winnow/winnow/internal/vfs"
)

const defaultMaxOpenFiles = 1024

// Options configure a Store. Only Dirs is required.
type Options struct {
	Dirs   []string
	NodeID int32
	FS     vfs.FS
	Clock  *clock.Clock
	Logger *slog.Logger
	// MaxOpenFiles bounds the idle segment files that stay open. As many again
	// may be held by Records.
	MaxOpenFiles int
}

// Store is a node's data folders. It is safe for concurrent use.
type Store struct {
	fs          vfs.FS
	clock       *clock.Clock
	logger      *slog.Logger
	dirs        []*dataDir
	files       *fileCache
	indexes     indexCache
	background  *background
	deletions   deletions
	scrubber    scrubber
	keyBuilders *semaphore.Weighted

	syncs, syncFailures, recoveredBytes atomic.Int64

	saving sync.Mutex // held while a data folder's own files are written

	mu      sync.Mutex
	folders map[meta.TopicPartition]*folder
	// placed holds the data folders chosen for partitions that are not on the disk yet.
	placed map[meta.TopicPartition]*dataDir
	// counts includes those.
	counts map[*dataDir]int
	closed bool
}

// Open locks the data folders, creating them if need be. It opens no log.
func Open(opts Options) (*Store, error) {
	if len(opts.Dirs) == 0 {
		return nil, errors.New("no data folder is given")
	}
	s := &Store{
		fs: cmp.Or(opts.FS, vfs.OS), clock: cmp.Or(opts.Clock, new(clock.Clock)),
		logger:     cmp.Or(opts.Logger, slog.New(slog.DiscardHandler)),
		background: newBackground(), keyBuilders: semaphore.NewWeighted(keyBuilders),
		folders: map[meta.TopicPartition]*folder{}, placed: map[meta.TopicPartition]*dataDir{}, counts: map[*dataDir]int{},
	}
	s.files = &fileCache{fs: s.fs, logger: s.logger, limit: cmp.Or(opts.MaxOpenFiles, defaultMaxOpenFiles)}
	if err := s.openDirs(opts); err != nil {
		s.background.stop()
		return nil, errors.Join(err, s.unlock())
	}
	return s, nil
}

func (s *Store) openDirs(opts Options) error {
	for _, path := range opts.Dirs {
		d := &dataDir{spaceGuard: spaceGuard{fs: s.fs, path: filepath.Clean(path), logger: s.logger}}
		if slices.ContainsFunc(s.dirs, func(other *dataDir) bool { return other.path == d.path }) {
			return fmt.Errorf("the data folder %s is given twice", d.path)
		}
		s.dirs = append(s.dirs, d)
		partitions, err := d.open(opts.NodeID)
		if err != nil {
			return err
		}
		if err := d.checkCluster(s.ClusterID()); err != nil {
			return err
		}
		d.orphaned = len(partitions) > 0 && d.identity.ClusterID == ""
		for _, tp := range partitions {
			if err := s.addFolder(d, tp); err != nil {
				return err
			}
		}
	}
	if err := cmp.Or(s.checkNoneVanished(), s.checkNoneLeftOut()); err != nil {
		return err
	}
	for _, d := range s.dirs {
		if err := d.claim(); err != nil {
			return err
		}
		if err := d.begin(s.counts[d]); err != nil {
			return err
		}
	}
	return nil
}

func (d *dataDir) checkCluster(id string) error {
	if own := d.identity.ClusterID; own != "" && own != id {
		return fmt.Errorf("the data folder %s belongs to cluster %s, not to cluster %s", d.path, own, id)
	}
	return nil
}

func (s *Store) unlock() error {
	var errs []error
	for _, d := range s.dirs {
		if d.lock != nil {
			errs = append(errs, d.lock.Close())
		}
	}
	return errors.Join(errs...)
}

// ClusterID returns the cluster that the folders belong to, or "" if they are new.
func (s *Store) ClusterID() string {
	s.saving.Lock()
	defer s.saving.Unlock()
	for _, d := range s.dirs {
		if d.identity.ClusterID != "" {
			return d.identity.ClusterID
		}
	}
	return ""
}

// BindCluster durably ties new folders to a cluster, and refuses those of another.
func (s *Store) BindCluster(id string) error {
	s.saving.Lock()
	defer s.saving.Unlock()
	for _, d := range s.dirs {
		if err := d.checkCluster(id); err != nil {
			return err
		}
		if d.orphaned {
			return fmt.Errorf("the data folder %s has partitions but no %s, so they could be another node's: restore the file", d.path, identityFile)
		}
	}
	for _, d := range s.dirs {
		bound := d.identity
		bound.ClusterID = id
		if stored, err := ReadIdentity(s.fs, d.path); err == nil && stored == bound {
			continue
		}
		if err := vfs.ReplaceFile(s.fs, d.pathOf(identityFile), bound.encode()); err != nil {
			return err
		}
		d.identity.ClusterID = id
	}
	return nil
}

// DirectoryID identifies the first folder. It changes when that is wiped.
func (s *Store) DirectoryID() string { return s.dirs[0].identity.DirectoryID }

// CleanStop reports whether the last run synced everything, and under which broker epoch.
func (s *Store) CleanStop() (brokerEpoch int64, clean bool) {
	brokerEpoch = s.dirs[0].cleanEpoch
	for _, d := range s.dirs {
		if !d.clean || d.cleanEpoch != brokerEpoch {
			return -1, false
		}
	}
	return brokerEpoch, true
}

// DirCount returns the number of data folders.
func (s *Store) DirCount() int { return len(s.dirs) }

// Dirs measures the data folders.
func (s *Store) Dirs() []DirInfo {
	infos := make([]DirInfo, len(s.dirs))
	for i, d := range s.dirs {
		infos[i] = d.info()
	}
	return infos
}

// Stats are a store's figures at one moment.
type Stats struct {
	Logs, Segments, OpenFiles int
	Bytes, DamagedBytes       int64
	// Counted since the start: syncs of segments that appends wrote to, those
	// that failed, and the bytes that were read in order to open logs.
	Syncs, SyncFailures, RecoveredBytes int64
}

// Stats covers the logs that are open.
func (s *Store) Stats() Stats {
	stats := Stats{
		OpenFiles: s.files.openCount(),
		Syncs:     s.syncs.Load(), SyncFailures: s.syncFailures.Load(), RecoveredBytes: s.recoveredBytes.Load(),
	}
	for _, l := range s.openLogs() {
		stats.Logs++
		l.mu.Lock()
		for _, segment := range l.segments {
			stats.Segments++
			stats.Bytes += segment.summary.Bytes
			stats.DamagedBytes += segment.summary.DamagedBytes
		}
		l.mu.Unlock()
	}
	return stats
}
