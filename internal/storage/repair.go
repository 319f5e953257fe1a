package storage

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"

	"github.com/winnow/winnow/internal/batch"
	"github.com/winnow/winnow/internal/config"
	"github.com/winnow/winnow/internal/meta"
	"github.com/winnow/winnow/internal/vfs"
)

// DropDamage removes the unreadable stretches from the segments in a partition's
// folder, and returns them. The broker must be stopped. Nothing is removed unless
// approve, which is not called if there is no damage, returns nil.
func DropDamage(ctx context.Context, fsys vfs.FS, folder string, approve func([]Damage) error) (_ []Damage, err error) {
	dir := filepath.Dir(folder)
	tp, named := SplitFolderName(filepath.Base(folder))
	if _, err := fsys.Stat(folder); err != nil {
		return nil, err
	}
	version, err := ReadFormatVersion(fsys, dir)
	if err != nil {
		return nil, err
	}
	identity, err := ReadIdentity(fsys, dir)
	if !named || version == 0 || errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%s is not a partition in a data folder of Winnow", folder)
	} else if err != nil {
		return nil, err
	}
	store, err := Open(Options{Dirs: []string{dir}, NodeID: identity.NodeID, FS: fsys})
	if err != nil {
		return nil, err
	}
	brokerEpoch, _ := store.CleanStop()
	defer func() { err = errors.Join(err, store.Close(brokerEpoch)) }()

	folders := store.List()
	i := slices.IndexFunc(folders, func(f Folder) bool { return f.TopicPartition == tp && f.TopicID != meta.TopicID{} })
	if i < 0 {
		return nil, fmt.Errorf("%s has no readable topic id: start the broker once, which restores it", folder)
	}
	l, err := store.OpenLog(tp, folders[i].TopicID, SettingsFor(config.Layers{}.TopicSettings()))
	if err != nil {
		return nil, err
	}
	return l.verifyAndDrop(ctx, approve)
}

func (l *Log) verifyAndDrop(ctx context.Context, approve func([]Damage) error) ([]Damage, error) {
	if err := l.Verify(ctx); err != nil {
		return nil, err
	}
	damage := l.Damage()
	if len(damage) == 0 {
		return nil, nil
	}
	if err := approve(damage); err != nil {
		return nil, err
	}
	return damage, l.DropDamage(ctx, func(Damage) bool { return true })
}

// DropDamage removes the damaged stretches that drops accepts. It must not run
// beside a sweep of the log.
func (l *Log) DropDamage(ctx context.Context, drops func(Damage) bool) error {
	if err := l.Roll(); err != nil {
		return err
	}
	for _, s := range l.Segments() {
		if !slices.ContainsFunc(s.Damage(), drops) {
			continue
		}
		if err := s.rewriteWithout(ctx, drops); err != nil {
			return err
		}
	}
	return l.Settle()
}

func (s *Segment) rewriteWithout(ctx context.Context, drops func(Damage) bool) error {
	w, err := s.log.Rewrite(s)
	if err != nil {
		return err
	}
	defer w.Abort()
	w.DropDamage(drops)
	err = s.Scan(func(_ int64, b batch.Batch) error {
		stats, err := batch.Scan(b)
		if err = errors.Join(err, ctx.Err()); err != nil {
			return err
		}
		return w.Append(b, stats)
	})
	if err != nil {
		return err
	}
	return w.Commit()
}
