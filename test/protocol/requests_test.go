package protocol

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/winnow/winnow/test/harness"
)

func TestPipelinedRequestsAreAppliedAndAnsweredInOrder(t *testing.T) {
	t.Parallel()
	node := harness.Start(t)
	node.CreateTopic("clicks", 1, 1)
	conn, producer := harness.Dial(t, node.Addr), newProducer(t, node)
	const count = 200
	var want []string
	for i := range int32(count) {
		producer.BaseSequence = i
		conn.Send(produceRequest("clicks", batchOf(producer, fmt.Sprint("k=", i))))
		want = append(want, fmt.Sprint(i, ":k=", i))
	}
	fetch := fetchRequest("clicks", 0, 1<<20)
	conn.Send(fetch)

	for i := range int64(count) {
		resp, err := conn.Receive(produceRequest("", nil))
		if harness.Check(t, err); produced(resp).ErrorCode != 0 || produced(resp).BaseOffset != i {
			t.Fatalf("response %d: %+v", i, produced(resp))
		}
	}
	resp, err := conn.Receive(fetch)
	if harness.Check(t, err); !slices.Equal(recordsIn(t, fetchedBatches(t, resp), 0), want) {
		t.Error("the fetch does not see all that was written before it")
	}
}

func TestRecordsRoundTripAtEveryVersion(t *testing.T) {
	t.Parallel()
	node := harness.Start(t)
	created, err := node.Admin().CreateTopic(t.Context(), 1, 1, nil, "clicks")
	harness.Check(t, err)
	conn := harness.Dial(t, node.Addr)
	var want []string
	for version := int16(3); version <= 13; version++ {
		pair := fmt.Sprint(version, "=", strings.Repeat("v", 10_000))
		req := produceRequest("clicks", batchOf(nil, pair))
		req.Version, req.Topics[0].TopicID = version, created.ID
		want = append(want, fmt.Sprint(produced(conn.Call(req)).BaseOffset, ":", pair))
	}
	for version := int16(4); version <= 18; version++ {
		req := fetchRequest("clicks", 0, 1<<20)
		req.Version, req.Topics[0].TopicID = version, created.ID
		if got := recordsIn(t, fetchedBatches(t, conn.Call(req)), 0); !slices.Equal(got, want) {
			t.Errorf("Fetch version %d returns %d other records", version, len(got))
		}
	}
}

func TestALongPollEndsWithARecordAndDoesNotDelayAStop(t *testing.T) {
	t.Parallel()
	node := harness.Start(t)
	node.CreateTopic("clicks", 1, 1)
	conn := harness.Dial(t, node.Addr)
	poll := fetchRequest("clicks", 0, 1<<20)
	poll.MinBytes, poll.MaxWaitMillis = 1, math.MaxInt32
	conn.Send(poll)
	node.Produce("clicks", harness.Record("k", "v"))
	resp, err := conn.Receive(poll)
	if harness.Check(t, err); !slices.Equal(recordsIn(t, fetchedBatches(t, resp), 0), []string{"0:k=v"}) {
		t.Errorf("got %+v", resp)
	}

	poll.Topics[0].Partitions[0].FetchOffset = 1
	conn.Send(poll)
	node.Stop()
}

func TestAFetchSessionCarriesOnlyPartitionsThatChanged(t *testing.T) {
	t.Parallel()
	const partitions = 1000
	node := harness.Start(t)
	node.CreateTopic("wide", partitions, 1)
	conn := harness.Dial(t, node.Addr)
	req := fetchRequest("wide", 0, 1<<20)
	req.SessionEpoch, req.Topics[0].Partitions = 0, slices.Repeat(req.Topics[0].Partitions, partitions)
	for i := range req.Topics[0].Partitions {
		req.Topics[0].Partitions[i].Partition = int32(i)
	}
	full := conn.Call(req).(*kmsg.FetchResponse)
	if full.SessionID == 0 || len(full.Topics[0].Partitions) != partitions {
		t.Fatalf("session %d with %d partitions", full.SessionID, len(full.Topics[0].Partitions))
	}

	req.SessionID, req.SessionEpoch, req.Topics = full.SessionID, 1, nil
	if quiet := conn.Call(req).(*kmsg.FetchResponse); quiet.ErrorCode != 0 || len(quiet.Topics) > 0 {
		t.Errorf("while quiet: error %d and %d topics", quiet.ErrorCode, len(quiet.Topics))
	}
	node.Produce("wide", &kgo.Record{Partition: 777, Value: []byte("v")})
	req.SessionEpoch++
	if changed := conn.Call(req).(*kmsg.FetchResponse).Topics[0].Partitions; len(changed) != 1 || changed[0].Partition != 777 {
		t.Errorf("after one write: %d partitions", len(changed))
	}
	if stale := conn.Call(req).(*kmsg.FetchResponse); stale.ErrorCode != kerr.InvalidFetchSessionEpoch.Code {
		t.Errorf("a repeated epoch: error %d", stale.ErrorCode)
	}
}

func TestLogDirsShowEachPartitionsSize(t *testing.T) {
	t.Parallel()
	node := harness.Start(t)
	node.CreateTopic("clicks", 2, 1)
	records := batchOf(nil, "k=v")
	produce(t, harness.Dial(t, node.Addr), "clicks", records)
	dirs, err := node.Admin().DescribeBrokerLogDirs(t.Context(), node.ID, nil)
	harness.Check(t, err)
	if partitions := dirs[node.DataDir].Topics["clicks"]; len(partitions) != 2 || partitions[0].Size != int64(len(records)) || partitions[1].Size != 0 {
		t.Errorf("got %+v", dirs)
	}
}
