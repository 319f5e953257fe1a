package group

import (
	"cmp"
	"maps"
	"slices"

	"github.com/winnow/winnow/internal/meta"
)

// An assignor fills in the share of each claimant, so that every partition of
// a subscribed topic goes to exactly one of its subscribers.
type assignor func(claimants []*claimant)

var assignors = map[string]assignor{"uniform": assignUniform, "range": assignRange}

// claimant is a member as an assignor sees it.
type claimant struct {
	topics   []topic
	previous assignment
	share    []partitionID
}

// audience is a topic and its subscribers, in the claimants' order.
type audience struct {
	topic
	claimants []*claimant
}

func audiences(claimants []*claimant) map[meta.TopicID]*audience {
	byTopic := map[meta.TopicID]*audience{}
	for _, c := range claimants {
		for _, t := range c.topics {
			if byTopic[t.id] == nil {
				byTopic[t.id] = &audience{topic: t}
			}
			byTopic[t.id].claimants = append(byTopic[t.id].claimants, c)
		}
	}
	return byTopic
}

// assignRange gives each subscriber a run of each topic's partitions. Topics
// of equal size and audience are cut alike, which joins between them rely on.
func assignRange(claimants []*claimant) {
	for _, a := range audiences(claimants) {
		count, next := int32(len(a.claimants)), int32(0)
		for i, c := range a.claimants {
			end := next + a.partitions/count
			if int32(i) < a.partitions%count {
				end++
			}
			for ; next < end; next++ {
				c.share = append(c.share, partitionID{a.id, next})
			}
		}
	}
}

// assignUniform evens out the number of partitions while moving few: it keeps
// what is still valid, gives the rest to whoever has least, and then moves
// partitions for as long as that narrows a gap.
func assignUniform(claimants []*claimant) {
	byTopic := audiences(claimants)
	// Topics with few subscribers choose first, as they have least choice.
	ordered := slices.SortedFunc(maps.Values(byTopic), func(a, b *audience) int {
		return cmp.Or(cmp.Compare(len(a.claimants), len(b.claimants)), cmp.Compare(a.name, b.name))
	})
	holders := map[partitionID]*claimant{}
	for _, c := range claimants {
		for p := range c.previous {
			if a := byTopic[p.topic]; a != nil && slices.Contains(a.claimants, c) {
				holders[p] = c
			}
		}
	}
	var free []partitionID
	for _, a := range ordered {
		for index := range a.partitions {
			p := partitionID{a.id, index}
			if holder := holders[p]; holder != nil {
				holder.share = append(holder.share, p)
			} else {
				free = append(free, p)
			}
		}
	}
	for _, c := range claimants {
		// Partitions are given away from the end, so mix the topics there.
		slices.SortStableFunc(c.share, func(a, b partitionID) int { return cmp.Compare(a.index, b.index) })
	}
	for _, p := range free {
		taker := slices.MinFunc(byTopic[p.topic].claimants, byLoad)
		taker.share = append(taker.share, p)
	}
	for moved := len(claimants) > 0; moved; {
		moved = level(claimants, byTopic)
	}
}

func byLoad(a, b *claimant) int { return cmp.Compare(len(a.share), len(b.share)) }

// level has the most loaded claimant give a partition away, over and over, and
// reports whether any moved. One that cannot give sits out until the next call,
// as looking through its share after every move is what would take the time.
func level(claimants []*claimant, byTopic map[meta.TopicID]*audience) (moved bool) {
	givers := slices.Clone(claimants)
	slices.Reverse(givers)
	for len(givers) > 0 {
		giver := slices.MaxFunc(givers, byLoad)
		if len(giver.share) <= len(slices.MinFunc(claimants, byLoad).share)+1 {
			break
		}
		if giver.giveOne(byTopic) {
			moved = true
		} else {
			givers = slices.DeleteFunc(givers, func(c *claimant) bool { return c == giver })
		}
	}
	return moved
}

// giveOne passes a partition to a subscriber that has at least two fewer, if there is one.
func (c *claimant) giveOne(byTopic map[meta.TopicID]*audience) bool {
	tried := map[meta.TopicID]bool{}
	for i, p := range slices.Backward(c.share) {
		if tried[p.topic] {
			continue
		}
		tried[p.topic] = true
		if taker := slices.MinFunc(byTopic[p.topic].claimants, byLoad); len(c.share) > len(taker.share)+1 {
			c.share = slices.Delete(c.share, i, i+1)
			taker.share = append(taker.share, p)
			return true
		}
	}
	return false
}
