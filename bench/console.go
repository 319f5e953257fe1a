package main

import (
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/winnow/winnow/test/harness"
)

func init() {
	register(Row{Name: "console", Order: 90, Title: "Console, with 2,000 topics and a partition of 5,000 segments", WinnowOnly: true, Measure: renderConsole})
}

const (
	consoleTopics   = 2000
	consoleSegments = 5000
)

func renderConsole(b *Bench) {
	node := b.Start()
	names := make([]string, consoleTopics)
	for i := range names {
		names[i] = fmt.Sprintf("topic-%04d", i)
	}
	created, err := node.Admin().CreateTopics(b.Context(), 1, 1, nil, names...)
	harness.Check(b, err)
	harness.Check(b, created.Error())
	records := make([]*kgo.Record, consoleTopics)
	for i, name := range names {
		records[i] = &kgo.Record{Topic: name, Value: []byte("v")}
	}
	harness.Check(b, node.Client().ProduceSync(b.Context(), records...).FirstErr())

	// No two of these records fit in one batch, or in one segment.
	node.CreateTopic("long", 1, 1, "internal.segment.bytes=1024")
	records = make([]*kgo.Record, consoleSegments)
	for i := range records {
		records[i] = harness.Record(fmt.Sprint(i), strings.Repeat("v", 600))
	}
	node.ProduceWith([]kgo.Opt{kgo.ProducerBatchMaxBytes(1000)}, "long", records...)
	if _, page := node.Get("/topics/long"); !strings.Contains(page, "5,000 segments") {
		b.Fatalf("the topic's page does not show 5,000 segments:\n%s", page)
	}

	for range b.Repeats {
		for _, page := range []struct{ label, path string }{
			{"overview", "/"}, {"topics, sorted by size", "/topics?sort=-size"},
			{"the long topic", "/topics/long"}, {"its records", "/topics/long/records"}, {"`/metrics`", "/metrics"},
		} {
			began := time.Now()
			if status, body := node.Get(page.path); status != http.StatusOK {
				b.Fatalf("%s answers %d: %s", page.path, status, body)
			}
			b.Report(page.label, time.Since(began).Seconds()*1000, "ms")
		}
	}
}
