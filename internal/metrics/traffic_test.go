package metrics

import "testing"

func TestATopicsCountersOutliveAReplicaThatMovesAway(t *testing.T) {
	first, second := replicaKey{"users", 0}, replicaKey{"users", 1}
	var l ledger
	for _, step := range []struct {
		name     string
		readings map[replicaKey]traffic
		want     uint64
	}{
		{"both count", map[replicaKey]traffic{first: {10}, second: {5}}, 15},
		{"one leaves", map[replicaKey]traffic{first: {12}}, 17},
		{"it returns", map[replicaKey]traffic{first: {12}, second: {3}}, 20},
		{"it leaves and returns between scrapes", map[replicaKey]traffic{first: {12}, second: {1}}, 21},
		{"the topic goes", nil, 0},
		{"and starts afresh", map[replicaKey]traffic{first: {2}}, 2},
	} {
		if got := l.update(step.readings)["users"][0]; got != step.want {
			t.Errorf("%s: the total is %d, want %d", step.name, got, step.want)
		}
	}
}
