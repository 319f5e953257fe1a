package erase

import (
	"context"
	"errors"
	"slices"

	"github.com/winnow/winnow/internal/journal"
	"github.com/winnow/winnow/internal/meta"
	"github.com/winnow/winnow/internal/storage"
)

// reportDepartures tells the metadata when this broker's copies of partitions
// that moved away are off the disk. Until then every erasure there waits for it.
func (c *Coordinator) reportDepartures(ctx context.Context) {
	var settled *meta.Image // in which nothing was left to report
	for rounds := 0; ; {
		image, err := c.opts.Controller.Watcher().Await(ctx, func(image *meta.Image) bool { return image != settled })
		if err != nil {
			return
		}
		if !c.hasDeparted(settled, image) {
			settled, rounds = image, 0
			continue
		}
		// Whatever goes wrong, the next round finds the departure again.
		_ = c.confirmDepartures(ctx, image)
		if rounds++; !journal.Pause(ctx, rounds) {
			return
		}
	}
}

func (c *Coordinator) hasDeparted(before, after *meta.Image) bool {
	for _, topic := range after.ChangedTopics(before) {
		if topic != nil && slices.ContainsFunc(topic.Partitions, c.departed) {
			return true
		}
	}
	return false
}

func (c *Coordinator) departed(p *meta.Partition) bool {
	return p != nil && slices.Contains(p.Departed, c.opts.Controller.NodeID())
}

func (c *Coordinator) confirmDepartures(ctx context.Context, image *meta.Image) error {
	if err := c.catchUp(ctx, image.Revision()); err != nil {
		return err
	}
	err := c.opts.checkDeleted(func(f storage.Folder) bool { return c.departed(image.TopicByID(f.TopicID).Partition(f.Partition)) })
	if err != nil {
		return err
	}
	return c.opts.Controller.ConfirmDepartures(ctx, image)
}

// checkDeleted returns nil if nothing is left of the folders that doomed picks.
func (o Options) checkDeleted(doomed func(storage.Folder) bool) error {
	if slices.ContainsFunc(o.Store.List(), doomed) {
		return errors.New("its folder is still there")
	}
	return o.Store.FinishDeletions()
}
