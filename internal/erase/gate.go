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
	// Offset is 0 until the fence counts.
	Offset batch.Offset `json:"offset,omitempty"`
	// Swept are the brokers that can no longer hand the keys' records out.
	Swept []int32 `json:"swept,omitempty"`
}

// Gate tells from the metadata which replicas have yet to carry out an order.
// Those may not join the in-sync set, nor serve after having been away.
// The zero value is ready, and safe for concurrent use.
type Gate struct {
	cache atomic.Pointer[gateView]
}

type gateView struct {
	revision meta.Revision
	fences   map[target][]fence
	// unreadable is set if a record is in a newer format, and might be about any partition.
	unreadable bool
}

// Owes reports whether broker has an erasure to carry out on a partition.
func (g *Gate) Owes(image *meta.Image, topic meta.TopicID, partition, broker int32) bool {
	view := g.view(image)
	if view.unreadable {
		t := image.TopicByID(topic)
		return t != nil && !t.Internal()
	}
	return slices.ContainsFunc(view.fences[target{TopicID: topic, Partition: partition}], func(f fence) bool {
		return !slices.Contains(f.Swept, broker)
	})
}

// ErasedBelow returns the offset below which follower must not copy from leader,
// because it has erased records there that leader still holds.
func (g *Gate) ErasedBelow(image *meta.Image, topic meta.TopicID, partition, follower, leader int32) (below batch.Offset) {
	for _, f := range g.view(image).fences[target{TopicID: topic, Partition: partition}] {
		if slices.Contains(f.Swept, follower) && !slices.Contains(f.Swept, leader) {
			below = max(below, f.Offset)
		}
	}
	return below
}

func (g *Gate) view(image *meta.Image) *gateView {
	view, revision := g.cache.Load(), image.RecordsRevision(fencesNamespace)
	if view != nil && view.revision == revision {
		return view
	}
	view = &gateView{revision: revision, fences: map[target][]fence{}}
	for _, record := range image.Records(fencesNamespace) {
		var stored fences
		if json.Unmarshal(record.Value, &stored) != nil || stored.Version > fencesVersion {
			view.unreadable = true
		}
		for _, f := range stored.Fences {
			key := target{TopicID: f.TopicID, Partition: f.Partition}
			view.fences[key] = append(view.fences[key], f)
		}
	}
	g.cache.Store(view)
	return view
}

// fences returns the order's record for the metadata, or nil if it needs none.
func (o *order) fences() []byte {
	stored := fences{Version: fencesVersion}
	for _, p := range o.Partitions {
		f := fence{TopicID: p.TopicID, Partition: p.Partition}
		if p.Fence != nil {
			f.Offset = *p.Fence
		}
		for _, r := range p.Replicas {
			if p.sweptBy(r.Broker) {
				f.Swept = append(f.Swept, r.Broker)
			}
		}
		// Once all have swept, a new replica can only copy from a clean one.
		if len(f.Swept) < len(p.Replicas) {
			stored.Fences = append(stored.Fences, f)
		}
	}
	if len(stored.Fences) == 0 {
		return nil
	}
	return encodeJSON(stored)
}
