package controller

import (
	"context"

	"github.com/winnow/winnow/internal/meta"
)

const producerIDsPerBlock = 1000

// producerIDs is the rest of the block that this process has reserved.
type producerIDs struct {
	// turn is a lock that can be waited for with a context.
	turn      chan struct{}
	next, end int64
}

// NextProducerID returns an id that no broker of the cluster has given out.
func (c *Controller) NextProducerID(ctx context.Context) (int64, error) {
	return c.takeProducerIDs(ctx, 1)
}

// stockProducerIDs reserves a block before any is asked for, so that producers
// can still start here if the quorum is lost.
func (c *Controller) stockProducerIDs() {
	if _, err := c.takeProducerIDs(c.ctx, 0); err != nil {
		c.log.Debug("leaving producer ids to be reserved on demand", "cause", err)
	}
}

// takeProducerIDs takes one id or none, after reserving a block if none is left.
func (c *Controller) takeProducerIDs(ctx context.Context, count int64) (int64, error) {
	ctx, cancel := context.WithTimeout(ctx, changeTimeout)
	defer cancel()
	ids := &c.producerIDs
	select {
	case ids.turn <- struct{}{}:
		defer func() { <-ids.turn }()
	case <-ctx.Done():
		return 0, unconfirmed(ctx.Err())
	}
	if ids.next == ids.end {
		var first int64
		err := c.Update(ctx, func(d *meta.Draft) error {
			cluster := d.Cluster()
			first = cluster.NextProducerID
			cluster.NextProducerID += producerIDsPerBlock
			d.SetCluster(cluster)
			return nil
		})
		if err != nil {
			return 0, err
		}
		ids.next, ids.end = first, first+producerIDsPerBlock
	}
	ids.next += count
	return ids.next - count, nil
}
