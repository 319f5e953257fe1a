package growth

import (
	"fmt"
	"slices"
	"testing"

	"github.com/winnow/winnow/internal/meta"
)

func TestARouteNamesEveryPartitionThatAKeyHasLeft(t *testing.T) {
	growths := []meta.Growth{{From: 2, To: 5, AtMs: 1}, {From: 5, To: 6, AtMs: 2}, {From: 6, To: 12, AtMs: 3}}
	counts := []int{2, 5, 6, 12}
	for n := range 500 {
		key := fmt.Append(nil, "key-", n)
		for _, place := range partitioners {
			// The producer knows of the first so many growths.
			for known := range counts {
				partition, want := int32(place(key, counts[known])), map[int32]meta.Growth{}
				for i, g := range growths[:known] {
					if home := int32(place(key, counts[i])); home != partition {
						want[home] = g
					}
				}
				routes := routesTo(partition, key, growths, func(g meta.Growth) bool { return int(g.To) <= counts[known] })
				found := slices.ContainsFunc(routes, func(r route) bool { return fmt.Sprint(r.left) == fmt.Sprint(want) })
				if len(want) > 0 && !found || known == 0 && len(routes) > 0 {
					t.Fatalf("%s in partition %d of %d: routes %+v, want one that left %v", key, partition, counts[known], routes, want)
				}
			}
		}
	}
}

func TestGrowthsAreReadFromThePartitionsThatTheyAdded(t *testing.T) {
	topic := &meta.Topic{}
	for n := range 50 {
		topic.Partitions = append(topic.Partitions, &meta.Partition{})
		if n == 2 || n == 5 {
			topic.Partitions[n].AddedMs = int64(n)
		}
	}
	if got, want := topic.Growths(), []meta.Growth{{From: 2, To: 5, AtMs: 2}, {From: 5, To: 50, AtMs: 5}}; !slices.Equal(got, want) {
		t.Errorf("growths %v, want %v", got, want)
	}
	for _, p := range topic.Partitions[6:] {
		p.AddedMs = 9
	}
	if got := topic.Growths(); len(got) != meta.MaxGrowths || got[len(got)-1].To != 50 {
		t.Errorf("after many growths: %v", got)
	}
}
