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
	ids.next++
	return ids.next - 1, nil
}
