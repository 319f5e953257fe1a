// Command orders shows the two cleanup policies side by side. It writes the
// same months-old order events to a topic that keeps seven days and to a
// compacted one, and waits until the broker has cleaned both.
//
//	go run ./cmd/winnow serve &
//	go run ./examples/orders
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"maps"
	"os"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
)

const (
	orders      = 100_000
	partitions  = 3
	weekTopic   = "orders-week"
	latestTopic = "orders-latest"
)

var topicConfigs = map[string]map[string]*string{
	weekTopic:   {"cleanup.policy": new("delete"), "retention.ms": new("604800000")},
	latestTopic: {"cleanup.policy": new("compact"), "min.cleanable.dirty.ratio": new("0.01")},
}

func main() {
	bootstrap := flag.String("bootstrap-server", "localhost:9092", "the broker's address")
	timeout := flag.Duration("timeout", 10*time.Minute, "how long to wait for the broker to clean")
	flag.Parse()
	if err := run(*bootstrap, *timeout); err != nil {
		fmt.Fprintln(os.Stderr, "orders:", err)
		os.Exit(1)
	}
}

func run(bootstrap string, timeout time.Duration) error {
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	// Segments roll by record time between batches, so keep batches to about a day of events.
	client, err := kgo.NewClient(kgo.SeedBrokers(bootstrap), kgo.ProducerBatchMaxBytes(32<<10))
	if err != nil {
		return err
	}
	defer client.Close()
	admin := kadm.NewClient(client)

	for topic, configs := range topicConfigs {
		const defaultReplicas = -1
		if _, err := admin.CreateTopic(ctx, partitions, defaultReplicas, configs, topic); err != nil && !errors.Is(err, kerr.TopicAlreadyExists) {
			return fmt.Errorf("create %s: %w", topic, err)
		}
	}

	events := pastEvents(orders, time.Now())
	if err := write(ctx, client, events); err != nil {
		return fmt.Errorf("write events: %w", err)
	}
	fmt.Printf("wrote %d events for %d orders to %s and %s\n", len(events), orders, weekTopic, latestTopic)

	if err := awaitExpiry(ctx, admin); err != nil {
		return fmt.Errorf("wait for %s to expire: %w", weekTopic, err)
	}
	if err := awaitCompaction(ctx, admin, bootstrap, events); err != nil {
		return fmt.Errorf("wait for %s to be compacted: %w", latestTopic, err)
	}
	return nil
}

func write(ctx context.Context, client *kgo.Client, events []event) error {
	outcome := kgo.AbortingFirstErrPromise(client)
	for _, e := range events {
		key, value := []byte(e.key()), []byte(e.value())
		for topic := range topicConfigs {
			client.Produce(ctx, &kgo.Record{Topic: topic, Key: key, Value: value, Timestamp: e.at}, outcome.Promise())
		}
	}
	return outcome.Err()
}

// awaitExpiry waits until each partition's log start has reached its log end.
func awaitExpiry(ctx context.Context, admin *kadm.Client) error {
	for {
		starts, startErr := admin.ListStartOffsets(ctx, weekTopic)
		ends, endErr := admin.ListEndOffsets(ctx, weekTopic)
		if err := errors.Join(startErr, starts.Error(), endErr, ends.Error()); err != nil {
			return err
		}
		var left int64
		ends.Each(func(end kadm.ListedOffset) { left += end.Offset - starts[weekTopic][end.Partition].Offset })
		if left == 0 {
			fmt.Printf("%s holds no record: all were older than seven days\n", weekTopic)
			return nil
		}
		time.Sleep(time.Second)
	}
}

// awaitCompaction waits until about one record an order is left. A few more
// stay, because the newest segment of each partition is still open.
func awaitCompaction(ctx context.Context, admin *kadm.Client, bootstrap string, events []event) error {
	want := map[string]string{}
	for _, e := range events {
		want[e.key()] = e.value()
	}
	ends, err := admin.ListEndOffsets(ctx, latestTopic)
	if err = errors.Join(err, ends.Error()); err != nil {
		return err
	}
	for {
		table, records, err := replay(ctx, bootstrap, ends[latestTopic])
		if err != nil {
			return err
		}
		if !maps.Equal(table, want) {
			return errors.New("the topic does not replay to each order's last event")
		}
		if records <= orders*115/100 {
			fmt.Printf("%s holds %d records, and replays to each order's last event\n", latestTopic, records)
			return nil
		}
		time.Sleep(time.Second)
	}
}

// replay reads the compacted topic as a service would that rebuilds its view.
func replay(ctx context.Context, bootstrap string, ends map[int32]kadm.ListedOffset) (table map[string]string, records int, err error) {
	consumer, err := kgo.NewClient(kgo.SeedBrokers(bootstrap), kgo.ConsumeTopics(latestTopic))
	if err != nil {
		return nil, 0, err
	}
	defer consumer.Close()
	table = map[string]string{}
	for finished := 0; finished < len(ends); {
		fetches := consumer.PollFetches(ctx)
		if err := fetches.Err(); err != nil {
			return nil, 0, err
		}
		fetches.EachRecord(func(r *kgo.Record) {
			table[string(r.Key)] = string(r.Value)
			records++
			if r.Offset+1 == ends[r.Partition].Offset {
				finished++
			}
		})
	}
	return table, records, nil
}
