package growth

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/winnow/winnow/internal/batch"
	"github.com/winnow/winnow/internal/meta"
	"github.com/winnow/winnow/internal/replica"
)

// round forwards some tombstones of one partition, as of one image of its topic.
type round struct {
	*Forwarder
	topic   *meta.Topic
	growths []meta.Growth
	from    *replica.Partition
	witness *witness
}

// checkRecorded fails until a partition's leader has recorded its end at the last growth.
func (r *round) checkRecorded(partition int32) error {
	last := r.growths[len(r.growths)-1]
	if _, recorded := r.topic.Partitions[partition].EndAt(last); !recorded && partition < last.From {
		r.ends.note(r.topic, r.growths)
		return fmt.Errorf("the leader of partition %d has yet to note where it ended when the topic grew", partition)
	}
	return nil
}

// endAt returns the offset below which a partition's records predate a growth. It
// is for a partition that checkRecorded accepts.
func (r *round) endAt(partition int32, g meta.Growth) batch.Offset {
	if partition >= g.From {
		return 0
	}
	end, _ := r.topic.Partitions[partition].EndAt(g)
	return end
}

// sightings gives, for each partition that holds a key, its latest record there.
type sightings map[int32]latest

// forward also reports whether it left a value alone that was placed on purpose.
func (r *round) forward(ctx context.Context, tombstones []tombstone) (leftAlone bool, err error) {
	// Most keys have nothing left behind, and cost only a look at where it would be.
	seen, err := r.find(ctx, tombstones, func(t tombstone, partition int32) bool {
		return slices.ContainsFunc(t.routes, func(route route) bool { return route.left[partition] != meta.Growth{} })
	})
	if err != nil {
		return false, err
	}
	var moved []tombstone
	for i, t := range tombstones {
		if slices.ContainsFunc(t.routes, func(route route) bool { return len(r.leftBehind(route, seen[i])) > 0 }) {
			moved = append(moved, t)
		}
	}
	if seen, err = r.find(ctx, moved, func(tombstone, int32) bool { return true }); err != nil {
		return false, err
	}

	deletions := map[int32][]deletion{}
	for i, t := range moved {
		// A reader of all partitions could meet the tombstone after the key's new value.
		if here, ok := seen[i][r.from.Name().Partition]; ok && !here.Tombstone {
			continue
		}
		behind, err := r.judge(ctx, t, seen[i])
		if err != nil {
			return false, err
		}
		leftAlone = leftAlone || len(behind) == 0
		for partition, below := range behind {
			deletions[partition] = append(deletions[partition], deletion{t.key, below})
		}
	}
	for _, partition := range slices.Sorted(maps.Keys(deletions)) {
		request := deleteRequest{r.target(partition), deletions[partition]}
		if _, err := call(ctx, r, partition, deleteMethod, r.deleteHere, request); err != nil {
			return false, err
		}
	}
	return leftAlone, nil
}

// leftBehind returns the partitions of a route in which a key's latest record is a
// value from before it moved away, each with its end at that time.
func (r *round) leftBehind(route route, seen sightings) map[int32]batch.Offset {
	behind := map[int32]batch.Offset{}
	for partition, g := range route.left {
		if found, ok := seen[partition]; ok && !found.Tombstone && found.Offset < r.endAt(partition, g) {
			behind[partition] = r.endAt(partition, g)
		}
	}
	return behind
}

// judge returns where to forward a tombstone, by the routes that explain every
// partition that its key is in.
func (r *round) judge(ctx context.Context, t tombstone, seen sightings) (map[int32]batch.Offset, error) {
	behind := map[int32]batch.Offset{}
	for _, route := range t.routes {
		offRoute := func(partition int32) bool { return !slices.Contains(route.homes, partition) }
		if slices.ContainsFunc(slices.Collect(maps.Keys(seen)), offRoute) {
			continue
		}
		_, early, err := r.valueBeforeArrival(ctx, t.key, route)
		if err != nil {
			return nil, err
		}
		if !early {
			maps.Copy(behind, r.leftBehind(route, seen))
		}
	}
	return behind, nil
}

// find looks each tombstone's key up in the partitions that wanted accepts.
func (r *round) find(ctx context.Context, tombstones []tombstone, wanted func(tombstone, int32) bool) ([]sightings, error) {
	seen := make([]sightings, len(tombstones))
	for i := range seen {
		seen[i] = sightings{}
	}
	for partition := range int32(len(r.topic.Partitions)) {
		request := findRequest{target: r.target(partition), Stable: r.endAt(partition, r.growths[len(r.growths)-1])}
		var asked []int
		for i, t := range tombstones {
			if wanted(t, partition) {
				request.Keys, asked = append(request.Keys, t.key), append(asked, i)
			}
		}
		if len(asked) == 0 {
			continue
		}
		if err := r.checkRecorded(partition); err != nil {
			return nil, err
		}
		answers, err := call(ctx, r, partition, findMethod, r.findHere, request)
		if err != nil {
			return nil, err
		}
		for key, found := range answers {
			seen[asked[key]][partition] = found
		}
	}
	return seen, nil
}

func (r *round) target(partition int32) target { return target{r.topic.Name, r.topic.ID, partition} }

// call runs a method on a partition's leader. On this broker it goes round the pool,
// which would encode the keys and limit their size.
func call[In, Out any](ctx context.Context, r *round, partition int32, method string, here func(context.Context, In) (Out, error), in In) (out Out, err error) {
	switch leader := r.topic.Partitions[partition].Leader; leader {
	case meta.NoNode:
		return out, fmt.Errorf("partition %d has no leader", partition)
	case r.opts.Controller.NodeID():
		return here(ctx, in)
	default:
		err = r.opts.Peers.Call(ctx, leader, method, in, &out)
		return out, err
	}
}
