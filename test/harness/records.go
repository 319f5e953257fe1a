package harness

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// Record returns a record for partition 0.
func Record(key, value string) *kgo.Record {
	return &kgo.Record{Key: []byte(key), Value: []byte(value)}
}

// Tombstone returns a record without a value for partition 0.
func Tombstone(key string) *kgo.Record { return &kgo.Record{Key: []byte(key)} }

// Describe spells records as "offset:key=value", and tombstones as "offset:key".
func Describe(records []*kgo.Record) []string {
	var described []string
	for _, r := range records {
		text := fmt.Sprintf("%d:%s", r.Offset, r.Key)
		if r.Value != nil {
			text += "=" + string(r.Value)
		}
		described = append(described, text)
	}
	return described
}

// Replay returns the table that a consumer of these records would hold.
func Replay(records []*kgo.Record) map[string]string {
	table := map[string]string{}
	for _, r := range records {
		if r.Value == nil {
			delete(table, string(r.Key))
		} else {
			table[string(r.Key)] = string(r.Value)
		}
	}
	return table
}

// Produce writes each record to its Partition with acks=all, and fills in the
// offsets. A partition's records go as one uncompressed batch, if they fit.
func (e *Endpoint) Produce(topic string, records ...*kgo.Record) {
	e.t.Helper()
	e.ProduceWith(nil, topic, records...)
}

// ProduceWith is Produce with options for the producer, which is a new one each time.
func (e *Endpoint) ProduceWith(opts []kgo.Opt, topic string, records ...*kgo.Record) {
	e.t.Helper()
	settled := make(placements, 2*len(records))
	client := e.newClient(slices.Concat([]kgo.Opt{
		kgo.WithHooks(settled),
		kgo.RecordPartitioner(kgo.ManualPartitioner()),
		kgo.ProducerBatchCompression(kgo.NoCompression()),
		kgo.ManualFlushing(),
		kgo.MaxBufferedRecords(len(records) + 1),
	}, opts))
	defer client.Close()
	ctx, cancel := context.WithTimeout(e.t.Context(), Patience)
	defer cancel()

	outcome := kgo.AbortingFirstErrPromise(client)
	for _, r := range records {
		r.Topic = topic
		client.Produce(ctx, r, outcome.Promise())
	}
	// A flush that began while records waited for metadata would split their batch.
	for range records {
		<-settled
	}
	Check(e.t, client.Flush(ctx))
	Check(e.t, outcome.Err())
}

// placements is signalled when a record joins a batch, and when it leaves the client.
type placements chan struct{}

func (p placements) OnProduceRecordPartitioned(*kgo.Record, int32) { p <- struct{}{} }
func (p placements) OnProduceRecordUnbuffered(*kgo.Record, error)  { p <- struct{}{} }

// Read returns a partition's records from its log start to its high watermark.
func (e *Endpoint) Read(topic string, partition int32) []*kgo.Record {
	e.t.Helper()
	return e.read(kgo.ProcessFetchPartitionOpts{Topic: topic, Partition: partition})
}

// ReadWithMarkers is Read with the commit and abort markers left in.
func (e *Endpoint) ReadWithMarkers(topic string, partition int32) []*kgo.Record {
	e.t.Helper()
	return e.read(kgo.ProcessFetchPartitionOpts{Topic: topic, Partition: partition, KeepControlRecords: true})
}

// ReadCommitted is Read up to the last stable offset, without aborted records.
func (e *Endpoint) ReadCommitted(topic string, partition int32) []*kgo.Record {
	e.t.Helper()
	return e.read(kgo.ProcessFetchPartitionOpts{Topic: topic, Partition: partition, IsolationLevel: kgo.ReadCommitted()})
}

// ReadTopic is ReadCommitted for each partition in turn.
func (e *Endpoint) ReadTopic(topic string) []*kgo.Record {
	e.t.Helper()
	var described kmsg.MetadataResponseTopic
	Eventually(e.t, func() (err error) {
		described, err = e.describe(topic)
		return err
	})
	var records []*kgo.Record
	for partition := range described.Partitions {
		records = append(records, e.ReadCommitted(topic, int32(partition))...)
	}
	return records
}

// read sends its own Fetch requests, because a consumer cannot tell the end of
// a log whose last records were cleaned away from a slow broker.
func (e *Endpoint) read(position kgo.ProcessFetchPartitionOpts) []*kgo.Record {
	e.t.Helper()
	topic, partition := position.Topic, position.Partition
	committed := position.IsolationLevel == kgo.ReadCommitted()
	var records []*kgo.Record
	var end int64
	position.Offset, end = e.Offsets(topic, partition)
	for position.Offset < end {
		e.atLeader(topic, partition, func(ctx context.Context, leader *kgo.Broker, topicID [16]byte) error {
			response, err := fetchRequest(topicID, position, committed).RequestWith(ctx, leader)
			if err != nil {
				return err
			}
			if len(response.Topics) == 0 {
				return fmt.Errorf("fetch answered with error code %d", response.ErrorCode)
			}
			answer := &response.Topics[0].Partitions[0]
			fetched, next := kgo.ProcessFetchPartition(position, answer, kgo.DefaultDecompressor(), nil)
			if errors.Is(fetched.Err, kerr.OffsetOutOfRange) {
				position.Offset, end = e.Offsets(topic, partition)
				records = nil
				return nil
			}
			if fetched.Err != nil {
				return fetched.Err
			}
			if committed {
				end = min(end, answer.LastStableOffset)
			}
			if next <= position.Offset && position.Offset < end {
				return fmt.Errorf("fetch at offset %d does not advance toward the end, %d", position.Offset, end)
			}
			records, position.Offset = append(records, fetched.Records...), next
			return nil
		})
	}
	return records
}

func fetchRequest(topicID [16]byte, position kgo.ProcessFetchPartitionOpts, committed bool) *kmsg.FetchRequest {
	wanted := kmsg.NewFetchRequestTopicPartition()
	wanted.Partition, wanted.FetchOffset, wanted.PartitionMaxBytes = position.Partition, position.Offset, 8<<20
	request := kmsg.NewPtrFetchRequest()
	request.Topics = []kmsg.FetchRequestTopic{{Topic: position.Topic, TopicID: topicID, Partitions: []kmsg.FetchRequestTopicPartition{wanted}}}
	if committed {
		request.IsolationLevel = 1
	}
	return request
}

// Poll returns what a consumer receives until it has at least count records.
func Poll(t T, client *kgo.Client, count int) []*kgo.Record {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), Patience)
	defer cancel()
	var records []*kgo.Record
	for len(records) < count {
		fetches := client.PollFetches(ctx)
		if err := fetches.Err(); err != nil {
			t.Fatalf("after %d of %d records: %v", len(records), count, err)
		}
		records = append(records, fetches.Records()...)
	}
	return records
}
