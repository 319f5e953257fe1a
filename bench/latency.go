package main

import (
	"bytes"
	"fmt"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sys/unix"

	"github.com/winnow/winnow/internal/batch"
	"github.com/winnow/winnow/test/harness"
)

func init() {
	register(Row{Name: "latency", Order: 30, Title: "From produce to consume at 20,000 records a second", Measure: latency})
}

const (
	latencyRecordsPerMs = 20
	latencyWindow       = 4 * time.Second
)

// latency measures on a quiet broker, and then while a compaction of a quarter
// of b.Bytes starts along with the traffic.
func latency(b *Bench) {
	node := b.startCleaner()
	b.measureLatency(node, "warm-up", 2*latencyWindow, func() {})
	for run := range b.Repeats {
		b.reportLatency("", b.measureLatency(node, fmt.Sprint("quiet-", run), latencyWindow, func() {}))
	}
	for run := range b.Repeats {
		count := b.Bytes / 4 / recordBytes
		dirty := b.newSubject(node, fmt.Sprint("dirty-", run), 64<<20)
		dirty.write(count, batch.None, func(offset int64) int64 { return int64(mix(uint64(offset)) % uint64(count/8)) })
		dirty.roll()
		syscall.Sync()
		b.reportLatency(" while cleaning", b.measureLatency(node, fmt.Sprint("busy-", run), latencyWindow, dirty.compact))
		_, err := node.Admin().DeleteTopic(b.Context(), dirty.topic)
		harness.Check(b, err)
	}
}

func (b *Bench) reportLatency(suffix string, delays []time.Duration) {
	slices.Sort(delays)
	b.Report("p50"+suffix, delays[len(delays)/2].Seconds()*1000, "ms")
	b.Report("p99"+suffix, delays[len(delays)*99/100].Seconds()*1000, "ms")
}

// sleepUntil asks the system, as Go's own timers can be a millisecond late,
// which is more than the delay to be measured.
func sleepUntil(due time.Time) {
	for left := time.Until(due); left > 0; left = time.Until(due) {
		_, _ = unix.Select(0, nil, nil, nil, new(unix.NsecToTimeval(left.Nanoseconds()))) // a signal only ends it early
	}
}

// measureLatency returns each record's delay from the moment that it was due to
// be sent, so that a stall counts against every record that it holds up.
func (b *Bench) measureLatency(node *harness.Node, topic string, window time.Duration, atStart func()) []time.Duration {
	node.CreateTopic(topic, 1, 1)
	producer := node.Client(kgo.DefaultProduceTopic(topic), kgo.ProducerLinger(0), kgo.ProducerBatchCompression(kgo.NoCompression()))
	defer producer.Close()
	consumer := node.Client(kgo.ConsumeTopics(topic))
	defer consumer.Close()
	harness.Check(b, producer.ProduceSync(b.Context(), harness.Record("connect", "")).FirstErr())
	harness.Poll(b, consumer, 1)
	atStart()

	total, began := window.Milliseconds()*latencyRecordsPerMs, time.Now()
	dueAt := func(record int64) time.Time {
		return began.Add(time.Duration(record/latencyRecordsPerMs) * time.Millisecond)
	}
	var producing sync.WaitGroup
	defer producing.Wait()
	producing.Go(func() {
		for record := range total {
			sleepUntil(dueAt(record))
			key, value := makeKey(record), makeValue(record)
			producer.Produce(b.Context(), kgo.KeySliceRecord(key[:], value[:]), nil)
		}
	})

	delays := make([]time.Duration, 0, total)
	for int64(len(delays)) < total {
		records, now := harness.Poll(b, consumer, 1), time.Now()
		for _, record := range records {
			next := int64(len(delays))
			if want := makeValue(next); !bytes.Equal(record.Value, want[:]) {
				b.Fatalf("record %d of %s is not the one that was written", next, topic)
			}
			delays = append(delays, now.Sub(dueAt(next)))
		}
	}
	return delays
}
