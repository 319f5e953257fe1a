package main

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/winnow/winnow/test/harness"
)

func init() {
	register(Row{Name: "get", Order: 55, Title: "Get one of 10 million keys", WinnowOnly: true, Extra: true, Measure: get})
}

const (
	getKeys    = 10_000_000
	getLookups = 2000
	getTopic   = "profiles"
)

// get looks keys up over HTTP, one at a time. Key n lies at offset n.
func get(b *Bench) {
	node := b.Start()
	// The minimum lag keeps the cleaner out of the figures.
	node.CreateTopic(getTopic, 1, 1, "cleanup.policy=compact", "min.compaction.lag.ms=3600000", "segment.bytes=67108864")
	unique := dataset{count: getKeys, timestampMs: time.Now().UnixMilli(), keyOf: func(offset int64) int64 { return offset }}
	b.load(node, getTopic, unique.batches())
	b.awaitRest(node)
	node.Restart() // so that the memory is that of looking up, not of loading

	cpuBefore := b.CPUSeconds(node)
	b.Report("first lookup, which builds the index", b.lookUp(node, getKeys).Seconds(), "s")
	b.Report("first lookup: CPU", b.CPUSeconds(node)-cpuBefore, "s")
	for repeat := range uint64(b.Repeats) {
		for _, kind := range []struct {
			name  string
			first int64
		}{{"a key that is there", 0}, {"a key that is not", getKeys}} {
			times, cpuBefore := make([]time.Duration, getLookups), b.CPUSeconds(node)
			for i := range times {
				times[i] = b.lookUp(node, kind.first+int64(mix(repeat*getLookups+uint64(i))%getKeys))
			}
			b.Report(kind.name+": CPU", (b.CPUSeconds(node)-cpuBefore)/getLookups*1000, "ms")
			slices.Sort(times)
			b.Report(kind.name+": median", times[getLookups/2].Seconds()*1000, "ms")
			b.Report(kind.name+": p99", times[getLookups*99/100].Seconds()*1000, "ms")
		}
	}
	b.Report("peak memory", b.PeakMiB(node), "MiB")
	node.Restart()
	b.Report("first lookup after a restart", b.lookUp(node, getKeys).Seconds(), "s")
}

// lookUp checks the answer, and returns how long it took.
func (b *Bench) lookUp(node *harness.Node, n int64) time.Duration {
	key, want := makeKey(n), makeValue(n)
	began := time.Now()
	response, err := http.Post(node.URL("/api/v1/topics/"+getTopic+"/get"), "application/json", strings.NewReader(fmt.Sprintf(`{"key":%q}`, key[:])))
	harness.Check(b, err)
	defer func() { harness.Check(b, response.Body.Close()) }()
	var answer struct {
		Found bool
		Value string
	}
	harness.Check(b, json.NewDecoder(response.Body).Decode(&answer))
	took := time.Since(began)
	if response.StatusCode != http.StatusOK || answer.Found != (n < getKeys) || (answer.Found && answer.Value != string(want[:])) {
		b.Fatalf("%s gave status %d and %+v", key[:], response.StatusCode, answer)
	}
	return took
}
