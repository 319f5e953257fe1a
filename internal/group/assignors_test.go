package group

import (
	"fmt"
	"maps"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/winnow/winnow/internal/meta"
)

func drawClaimants(t *rapid.T, alike bool) []*claimant {
	var topics []topic
	for i, partitions := range rapid.SliceOfN(rapid.Int32Range(1, 12), 1, 4).Draw(t, "partitions") {
		topics = append(topics, topic{name: fmt.Sprint(i), id: meta.TopicID{byte(i)}, partitions: partitions})
	}
	claimants := make([]*claimant, rapid.IntRange(1, 8).Draw(t, "members"))
	for i := range claimants {
		claimants[i] = &claimant{topics: slices.DeleteFunc(slices.Clone(topics), func(topic) bool {
			return !alike && rapid.Bool().Draw(t, "skip")
		})}
	}
	return claimants
}

func TestAssignorsGiveEachPartitionToOneSubscriber(t *testing.T) {
	for name, assign := range assignors {
		t.Run(name, rapid.MakeCheck(func(t *rapid.T) {
			claimants := drawClaimants(t, false)
			assign(claimants)
			given, wanted := map[partitionID]int{}, map[partitionID]int{}
			for _, c := range claimants {
				for _, p := range c.share {
					if given[p]++; !slices.ContainsFunc(c.topics, func(t topic) bool { return t.id == p.topic }) {
						t.Fatalf("%v went to a member that does not subscribe to it", p)
					}
				}
				for _, subscribed := range c.topics {
					for index := range subscribed.partitions {
						wanted[partitionID{subscribed.id, index}] = 1
					}
				}
			}
			if !maps.Equal(given, wanted) {
				t.Fatalf("gave %v, want %v", given, wanted)
			}
		}))
	}
}

func TestUniformIsEvenAndMovesOnlyWhatANewcomerNeeds(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		claimants := drawClaimants(t, true)
		assignUniform(claimants)
		for _, c := range claimants {
			c.previous = assignment{}
			for _, p := range c.share {
				c.previous[p] = 0
			}
			c.share = nil
		}
		all := append(slices.Clone(claimants), &claimant{topics: claimants[0].topics})
		assignUniform(all)
		if most, least := slices.MaxFunc(all, byLoad), slices.MinFunc(all, byLoad); len(most.share) > len(least.share)+1 {
			t.Fatalf("shares range from %d to %d", len(least.share), len(most.share))
		}
		for _, c := range claimants {
			if slices.ContainsFunc(c.share, func(p partitionID) bool { return !c.previous.has(p) }) {
				t.Fatal("a partition moved between two members that were there before")
			}
		}
	})
}

func TestRangeKeepsLikeTopicsTogether(t *testing.T) {
	topics := []topic{{name: "a", id: meta.TopicID{1}, partitions: 5}, {name: "b", id: meta.TopicID{2}, partitions: 5}}
	claimants := []*claimant{{topics: topics}, {topics: topics}}
	assignRange(claimants)
	for i, want := range [][]int32{{0, 0, 1, 1, 2, 2}, {3, 3, 4, 4}} {
		var got []int32
		for _, p := range claimants[i].share {
			got = append(got, p.index)
		}
		if slices.Sort(got); !slices.Equal(got, want) {
			t.Errorf("member %d has partitions %v, want %v", i, got, want)
		}
	}
}
