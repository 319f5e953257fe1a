package controller_test

import (
	"testing"

	"github.com/winnow/winnow/internal/meta"
	"github.com/winnow/winnow/internal/meta/memstore"
)

func TestHistoryAfterARestoreIsOnAnotherTimeline(t *testing.T) {
	withCluster(t, 1, func(c *cluster) {
		backup, err := meta.ReadAll(c.Context(), c.store)
		c.check(err)
		c.create(1, 1)
		seen := c.image()
		changes, timeline := seen.Changes(), seen.Timeline(seen.Changes())

		c.stop(1)
		c.start(2, 1)
		if got := c.image().Timeline(changes); got != timeline || timeline == "" {
			c.Fatalf("later starts changed the past from timeline %q to %q", timeline, got)
		}

		c.crash(1, 2)
		c.check(c.store.Close())
		c.store = memstore.Restore(backup, meta.ClusterLimits, func(meta.Update) error { return nil })
		c.start(3)
		if restored := c.image(); restored.Changes() < changes || restored.Timeline(changes) == timeline {
			c.Fatalf("after %d changes, change %d is on timeline %q", restored.Changes(), changes, restored.Timeline(changes))
		}
	})
}

func TestTimelinesTooLongAgoAreUnknown(t *testing.T) {
	withCluster(t, 1, func(c *cluster) {
		changes := c.image().Changes()
		for range 300 {
			c.stop(1)
			c.start(1)
		}
		if image := c.image(); image.Timeline(changes) != "" || image.Timeline(image.Changes()) == "" {
			c.Fatalf("the first timeline is %q, and the last %q", image.Timeline(changes), image.Timeline(image.Changes()))
		}
	})
}
