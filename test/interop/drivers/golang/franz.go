package main

import (
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

type franzDriver target

var franzCodecs = map[string]kgo.CompressionCodec{
	"none": kgo.NoCompression(), "gzip": kgo.GzipCompression(), "snappy": kgo.SnappyCompression(),
	"lz4": kgo.Lz4Compression(), "zstd": kgo.ZstdCompression(),
}

func (d franzDriver) produce(codec string, records []record) error {
	client, err := kgo.NewClient(kgo.SeedBrokers(d.bootstrap), kgo.ProducerBatchCompression(franzCodecs[codec]), kgo.ProducerLinger(200*time.Millisecond))
	if err != nil {
		return err
	}
	defer client.Close()
	var batch []*kgo.Record
	for _, r := range records {
		batch = append(batch, &kgo.Record{Topic: d.topic, Key: r.key, Value: r.value})
	}
	return client.ProduceSync(context.Background(), batch...).FirstErr()
}

func (d franzDriver) read(fetchBytes int, start, end int64) error {
	client, err := kgo.NewClient(kgo.SeedBrokers(d.bootstrap),
		kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{d.topic: {0: kgo.NewOffset().At(start)}}),
		kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.FetchMaxPartitionBytes(int32(fetchBytes)), kgo.FetchMaxWait(10*time.Millisecond))
	if err != nil {
		return err
	}
	defer client.Close()
	for position := start; position < end; {
		fetches := client.PollFetches(context.Background())
		if err := fetches.Err(); err != nil {
			return err
		}
		for _, r := range fetches.Records() {
			show(r.Offset, r.Key, r.Value)
			position = r.Offset + 1
		}
	}
	return nil
}

func (d franzDriver) group(name, protocol string, count int) error {
	opts := []kgo.Opt{kgo.SeedBrokers(d.bootstrap), kgo.ConsumerGroup(name), kgo.ConsumeTopics(d.topic)}
	if protocol == "consumer" {
		opts = append(opts, kgo.ServerSideBalancer())
	}
	client, err := kgo.NewClient(opts...)
	if err != nil {
		return err
	}
	defer client.Close()
	for count > 0 {
		fetches := client.PollFetches(context.Background())
		if err := fetches.Err(); err != nil {
			return err
		}
		fetches.EachRecord(func(r *kgo.Record) { show(r.Offset, r.Key, r.Value) })
		count -= fetches.NumRecords()
	}
	return client.CommitUncommittedOffsets(context.Background())
}
