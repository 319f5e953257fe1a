package erase

import (
	"encoding/json"
	"slices"
	"sync/atomic"

	"github.com/winnow/winnow/internal/batch"
	"github.com/winnow/winnow/internal/meta"
)

// Each outstanding order has a record in the metadata, under its id.
const (
	fencesNamespace = "erasures"
	fencesVersion   = 1
)

type fences struct {
	Version int     `json:"version"`
	Fences  []fence `json:"fences"`
}

type fence struct {
	TopicID   meta.TopicID `json:"topic"`
	Partition int32        `json:"partition"`
	Offset    batch.Offset `json:"offset"`
	Confirmed []int32      `json:"confirmed"`
}

// Gate tells from the metadata which replicas have yet to carry out an order.
// Those may not join the in-sync set, nor serve after having been away.
// The zero value is ready, and safe for concurrent use.
type Gate struct {
	cache atomic.Pointer[gateView]
}

type gateView struct {
	revision meta.Revision
	// confirmed holds, for each fence on a partition, who has confirmed it.
	confirmed map[target][][]int32
	// unreadable is set if a record is in a newer format, and might be about any partition.
	unreadable bool
}

// Owes reports whether broker has an erasure to confirm on a partition.
func (g *Gate) Owes(image *meta.Image, topic meta.TopicID, partition, broker int32) bool {
	view := g.cache.Load()
	if revision := image.RecordsRevision(fencesNamespace); view == nil || view.revision != revision {
		view = readFences(image, revision)
		g.cache.Store(view)
	}
	if view.unreadable {
		t := image.TopicByID(topic)
		return t != nil && !t.Internal()
	}
	return slices.ContainsFunc(view.confirmed[target{TopicID: topic, Partition: partition}], func(brokers []int32) bool {
		return !slices.Contains(brokers, broker)
	})
}

func readFences(image *meta.Image, revision meta.Revision) *gateView {
	view := &gateView{revision: revision, confirmed: map[target][][]int32{}}
	for _, record := range image.Records(fencesNamespace) {
		var stored fences
		if json.Unmarshal(record.Value, &stored) != nil || stored.Version > fencesVersion {
			view.unreadable = true
		}
		for _, f := range stored.Fences {
			key := target{TopicID: f.TopicID, Partition: f.Partition}
			view.confirmed[key] = append(view.confirmed[key], f.Confirmed)
		}
	}
	return view
}

// fences returns the order's record for the metadata, or nil if it needs none.
func (o *order) fences() []byte {
	stored := fences{Version: fencesVersion}
	for _, p := range o.Partitions {
		f := fence{TopicID: p.TopicID, Partition: p.Partition}
		for _, r := range p.Replicas {
			if r.State != Pending {
				f.Confirmed = append(f.Confirmed, r.Broker)
			}
		}
		// Once all have confirmed, a new replica can only copy from a clean one.
		if p.Fence != nil && len(f.Confirmed) < len(p.Replicas) {
			f.Offset = *p.Fence
			stored.Fences = append(stored.Fences, f)
		}
	}
	if len(stored.Fences) == 0 {
		return nil
	}
	return encodeJSON(stored)
}
