package protocol

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/winnow/winnow/internal/batch"
	"github.com/winnow/winnow/internal/errcode"
	"github.com/winnow/winnow/test/harness"
)

// quick makes a compacted topic that cleans within moments.
var quick = []string{"cleanup.policy=compact", "max.compaction.lag.ms=200", "delete.retention.ms=200"}

// batchOf builds a batch from "key=value" pairs; a bare key is a tombstone.
func batchOf(producer *batch.Producer, pairs ...string) batch.Batch {
	builder := batch.Builder{Producer: producer}
	for _, pair := range pairs {
		if key, value, hasValue := strings.Cut(pair, "="); hasValue {
			builder.Add(time.Now().UnixMilli(), []byte(key), []byte(value))
		} else {
			builder.Add(time.Now().UnixMilli(), []byte(key), nil)
		}
	}
	return builder.Build()
}

func produceRequest(topic string, records []byte) *kmsg.ProduceRequest {
	return &kmsg.ProduceRequest{Version: 12, Acks: -1, TimeoutMillis: 60_000, Topics: []kmsg.ProduceRequestTopic{
		{Topic: topic, Partitions: []kmsg.ProduceRequestTopicPartition{{Records: records}}},
	}}
}

func produced(resp kmsg.Response) kmsg.ProduceResponseTopicPartition {
	return resp.(*kmsg.ProduceResponse).Topics[0].Partitions[0]
}

// produce appends a batch and returns its first offset.
func produce(t *testing.T, conn *harness.Conn, topic string, records batch.Batch) int64 {
	t.Helper()
	result := produced(conn.Call(produceRequest(topic, records)))
	harness.Check(t, errcode.FromResponse(result.ErrorCode, result.ErrorMessage))
	return result.BaseOffset
}

func fetchRequest(topic string, offset int64, maxBytes int32) *kmsg.FetchRequest {
	partition := kmsg.NewFetchRequestTopicPartition()
	partition.FetchOffset, partition.PartitionMaxBytes = offset, maxBytes
	req := kmsg.NewPtrFetchRequest()
	req.Version, req.ReplicaID, req.MaxBytes = 12, -1, maxBytes
	req.Topics = []kmsg.FetchRequestTopic{{Topic: topic, Partitions: []kmsg.FetchRequestTopicPartition{partition}}}
	return req
}

// fetchedBatches returns the batches of a response's first partition.
func fetchedBatches(t *testing.T, resp kmsg.Response) (batches []batch.Batch) {
	t.Helper()
	partition := resp.(*kmsg.FetchResponse).Topics[0].Partitions[0]
	harness.Check(t, kerr.ErrorForCode(partition.ErrorCode))
	if partition.RecordBatches == nil {
		t.Fatal("the records are null, which librdkafka cannot read")
	}
	for rest := partition.RecordBatches; len(rest) > 0; {
		b, err := batch.Parse(rest)
		harness.Check(t, err)
		harness.Check(t, b.Verify())
		batches, rest = append(batches, b), rest[b.Size():]
	}
	return batches
}

// recordsIn spells the records at or after an offset as "offset:key=value".
func recordsIn(t *testing.T, batches []batch.Batch, from int64) (records []string) {
	t.Helper()
	for _, b := range batches {
		for record, err := range b.Records() {
			if harness.Check(t, err); int64(record.Offset) >= from && !b.Control() {
				records = append(records, fmt.Sprintf("%d:%s=%s", record.Offset, record.Key, record.Value))
			}
		}
	}
	return records
}

func awaitRecords(t *testing.T, node *harness.Node, topic string, want ...string) {
	t.Helper()
	harness.Eventually(t, func() error {
		if got := harness.Describe(node.ReadWithMarkers(topic, 0)); !slices.Equal(got, want) {
			return fmt.Errorf("%s holds %v, want %v", topic, got, want)
		}
		return nil
	})
}

func expectError(t *testing.T, what string, code int16, message *string, want *kerr.Error, cause string) {
	t.Helper()
	if err := errcode.FromResponse(code, message); !errors.Is(err, want) || !strings.Contains(err.Error(), cause) {
		t.Errorf("%s: got error %d (%v), want %s naming %q", what, code, err, want.Message, cause)
	}
}
