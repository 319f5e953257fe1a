package controller

import (
	"encoding/binary"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/winnow/winnow/internal/errcode"
	"github.com/winnow/winnow/internal/meta"
)

// place chooses replicas for the partitions numbered from first up to total.
//
// Leaders go round a ring of the active brokers, from a point set by the topic's
// id. Followers come from the racks used least so far, starting further round
// the ring on every lap, so that a failed broker's load spreads over all others.
// Brokers that are down are used only where there are too few active ones.
func place(m *meta.Image, id meta.TopicID, first, total, factor int) ([][]int32, error) {
	var active, absent []*meta.Broker
	for _, b := range m.Brokers() {
		if b.State == meta.Active {
			active = append(active, b)
		} else {
			absent = append(absent, b)
		}
	}
	if factor > len(m.Brokers()) {
		return nil, errcode.New(kerr.InvalidReplicationFactor,
			"a replication factor of %d needs that many brokers, and the cluster has %d", factor, len(m.Brokers()))
	}
	if len(active) == 0 {
		return nil, errcode.New(kerr.InvalidReplicationFactor, "no broker is active")
	}
	ring, seed := alternateRacks(active), int(binary.BigEndian.Uint16(id[:]))
	assignment := make([][]int32, 0, total-first)
	for number := first; number < total; number++ {
		position, lap := (seed+number)%len(ring), (seed+number)/len(ring)
		others := rotate(rotate(ring, position)[1:], lap)
		chosen := spread([]*meta.Broker{ring[position]}, others, factor)
		chosen = spread(chosen, rotate(absent, seed+number), factor)
		replicas := make([]int32, factor)
		for i, b := range chosen {
			replicas[i] = b.ID
		}
		assignment = append(assignment, replicas)
	}
	return assignment, nil
}

// alternateRacks orders brokers so that neighbours stand in different racks.
func alternateRacks(brokers []*meta.Broker) []*meta.Broker {
	byRack := map[string][]*meta.Broker{}
	for _, b := range brokers {
		byRack[b.Rack] = append(byRack[b.Rack], b)
	}
	racks := slices.Sorted(maps.Keys(byRack))
	var ring []*meta.Broker
	for i := 0; len(ring) < len(brokers); i++ {
		for _, rack := range racks {
			if i < len(byRack[rack]) {
				ring = append(ring, byRack[rack][i])
			}
		}
	}
	return ring
}

// rotate returns a new slice.
func rotate(brokers []*meta.Broker, by int) []*meta.Broker {
	by %= max(len(brokers), 1)
	return slices.Concat(brokers[by:], brokers[:by])
}

// spread moves candidates to chosen until that has count, each time the first
// whose rack is least used.
func spread(chosen, candidates []*meta.Broker, count int) []*meta.Broker {
	used := map[string]int{}
	for _, b := range chosen {
		used[b.Rack]++
	}
	for len(chosen) < count && len(candidates) > 0 {
		best := slices.MinFunc(candidates, func(a, b *meta.Broker) int { return used[a.Rack] - used[b.Rack] })
		used[best.Rack]++
		chosen = append(chosen, best)
		candidates = slices.DeleteFunc(candidates, func(b *meta.Broker) bool { return b == best })
	}
	return chosen
}

// checkReplicas judges replicas that a user chose.
func checkReplicas(m *meta.Image, replicas []int32) error {
	if len(replicas) == 0 {
		return errcode.New(kerr.InvalidReplicaAssignment, "a partition needs at least one replica")
	}
	seen := map[int32]bool{}
	for _, node := range replicas {
		if m.Broker(node) == nil {
			return errcode.New(kerr.InvalidReplicaAssignment, "broker %d is not registered", node)
		}
		if seen[node] {
			return errcode.New(kerr.InvalidReplicaAssignment, "broker %d is named twice for one partition", node)
		}
		seen[node] = true
	}
	return nil
}

// checkAssignment judges the replicas that a user chose for new partitions.
func checkAssignment(m *meta.Image, assignment [][]int32, factor int) error {
	for _, replicas := range assignment {
		if err := checkReplicas(m, replicas); err != nil {
			return err
		}
		if len(replicas) != factor {
			return errcode.New(kerr.InvalidReplicaAssignment,
				"every partition needs the same number of replicas, but one has %d and another %d", factor, len(replicas))
		}
		if !slices.ContainsFunc(replicas, rules{image: m}.active) {
			return errcode.New(kerr.InvalidReplicaAssignment, "none of brokers %v is active", replicas)
		}
	}
	return nil
}
