package protocol

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/winnow/winnow/internal/batch"
	"github.com/winnow/winnow/test/harness"
)

// The figures in this file are those of docs/limits.md.

func TestABatchIsBoundedOnceDecompressed(t *testing.T) {
	t.Parallel()
	node := harness.Start(t)
	node.CreateTopic("clicks", 1, 1)
	node.CreateTopic("small", 1, 1, "max.decompressed.message.bytes=1000")
	zeros := func(records, valueBytes int) batch.Batch {
		builder, value := batch.Builder{Codec: batch.Zstd}, make([]byte, valueBytes)
		for range records {
			builder.Add(time.Now().UnixMilli(), nil, value)
		}
		return builder.Build()
	}
	const checksumAt, checkedFrom, lastOffsetDeltaAt, countAt = 17, 21, 23, 57
	countless := batchOf(nil, "k=v")
	binary.BigEndian.PutUint32(countless[lastOffsetDeltaAt:], 1<<22)
	binary.BigEndian.PutUint32(countless[countAt:], 1<<22+1)
	binary.BigEndian.PutUint32(countless[checksumAt:], crc32.Checksum(countless[checkedFrom:], crc32.MakeTable(crc32.Castagnoli)))

	conn := harness.Dial(t, node.Addr)
	for cause, req := range map[string]*kmsg.ProduceRequest{
		"more than 134217728 bytes once decompressed": produceRequest("clicks", zeros(1, 128<<20)),
		"the limit is 4194304":                        produceRequest("clicks", countless),
		"max.decompressed.message.bytes is 1000":      produceRequest("small", zeros(2, 1001)),
	} {
		result := produced(conn.Call(req))
		expectError(t, cause, result.ErrorCode, result.ErrorMessage, kerr.InvalidRecord, cause)
	}
	produce(t, conn, "small", zeros(100, 900))
}

func TestResponsesAreBounded(t *testing.T) {
	t.Parallel()
	node := harness.Start(t, "fetch.max.bytes=2500")
	node.CreateTopic("clicks", 1, 1)
	conn := harness.Dial(t, node.Addr)
	for _, size := range []int{5000, 1000, 1000, 1000} {
		produce(t, conn, "clicks", batchOf(nil, "k="+strings.Repeat("v", size)))
	}
	for offset, want := range []int{1, 2} {
		if got := fetchedBatches(t, conn.Call(fetchRequest("clicks", int64(offset), math.MaxInt32))); len(got) != want {
			t.Errorf("a fetch from offset %d got %d batches, want %d", offset, len(got), want)
		}
	}

	wide := produceRequest("missing", nil)
	wide.Topics[0].Partitions = make([]kmsg.ProduceRequestTopicPartition, 1001)
	results := conn.Call(wide).(*kmsg.ProduceResponse).Topics[0].Partitions
	if results[999].ErrorMessage == nil || results[1000].ErrorMessage != nil || results[1000].ErrorCode != kerr.UnknownTopicOrPartition.Code {
		t.Errorf("the last error with a message and the first without are %+v and %+v", results[999], results[1000])
	}
}

func TestAWideFetchDoesNotWaitLong(t *testing.T) {
	t.Parallel()
	node := harness.Start(t)
	node.CreateTopic("clicks", 1, 1)
	poll := fetchRequest("clicks", 0, 1<<20)
	poll.MinBytes, poll.MaxWaitMillis = 1, math.MaxInt32
	poll.Topics[0].Partitions = slices.Repeat(poll.Topics[0].Partitions, 5000)
	if got := fetchedBatches(t, harness.Dial(t, node.Addr).Call(poll)); len(got) > 0 {
		t.Errorf("got %d batches from an empty topic", len(got))
	}
}

func TestFetchSessionsHoldABoundedNumberOfPartitions(t *testing.T) {
	t.Parallel()
	conn := harness.Dial(t, harness.Start(t).Addr)
	req := fetchRequest("missing", 0, 1<<20)
	req.SessionEpoch, req.Topics[0].Partitions = 0, slices.Repeat(req.Topics[0].Partitions, 167_000)
	for i := range req.Topics[0].Partitions {
		req.Topics[0].Partitions[i].Partition = int32(i)
	}
	for i, wantSession := range []bool{true, true, false} {
		if resp := conn.Call(req).(*kmsg.FetchResponse); resp.ErrorCode != 0 || (resp.SessionID != 0) != wantSession {
			t.Errorf("fetch %d got session %d and error %d", i, resp.SessionID, resp.ErrorCode)
		}
	}
}

func createTopics(conn *harness.Conn, partitions int32, names ...string) []kmsg.CreateTopicsResponseTopic {
	req := &kmsg.CreateTopicsRequest{Version: 7}
	for _, name := range names {
		req.Topics = append(req.Topics, kmsg.CreateTopicsRequestTopic{Topic: name, NumPartitions: partitions, ReplicationFactor: 1})
	}
	return conn.Call(req).(*kmsg.CreateTopicsResponse).Topics
}

func numbered(count int) (names []string) {
	for i := range count {
		names = append(names, fmt.Sprint("topic-", i))
	}
	return names
}

func TestTopicsAndPartitionsAreBounded(t *testing.T) {
	t.Parallel()
	node := harness.Start(t, "cluster.max.partitions=3100")
	conn := harness.Dial(t, node.Addr)
	for cause, tc := range map[string]struct {
		results []kmsg.CreateTopicsResponseTopic
		want    *kerr.Error
	}{
		"249":                    {createTopics(conn, 1, strings.Repeat("n", 250)), kerr.InvalidTopicException},
		"10000":                  {createTopics(conn, 10_001, "wide"), kerr.PolicyViolation},
		"cluster.max.partitions": {createTopics(conn, 3101, "wide"), kerr.PolicyViolation},
		"at most 10000 topics":   {createTopics(conn, 1, numbered(10_001)...), kerr.PolicyViolation},
	} {
		expectError(t, cause, tc.results[0].ErrorCode, tc.results[0].ErrorMessage, tc.want, cause)
	}

	longest := strings.Repeat("n", 249)
	harness.Check(t, kerr.ErrorForCode(createTopics(conn, 2001, longest)[0].ErrorCode))
	page := conn.Call(&kmsg.DescribeTopicPartitionsRequest{ResponsePartitionLimit: math.MaxInt32}).(*kmsg.DescribeTopicPartitionsResponse)
	if len(page.Topics) != 1 || len(page.Topics[0].Partitions) != 2000 || page.NextCursor == nil {
		t.Errorf("a page holds %d topics, and ends at %+v", len(page.Topics), page.NextCursor)
	}
}

func TestOneMetadataRequestCreatesABoundedNumberOfTopics(t *testing.T) {
	t.Parallel()
	conn := harness.Dial(t, harness.Start(t).Addr)
	req := &kmsg.MetadataRequest{Version: 12, AllowAutoTopicCreation: true}
	for _, name := range numbered(1001) {
		req.Topics = append(req.Topics, kmsg.MetadataRequestTopic{Topic: &name})
	}
	lastError := func() error { return kerr.ErrorForCode(conn.Call(req).(*kmsg.MetadataResponse).Topics[1000].ErrorCode) }
	if err := lastError(); !errors.Is(err, kerr.UnknownTopicOrPartition) {
		t.Errorf("the topic past the limit: %v", err)
	}
	harness.Eventually(t, lastError)
}

func TestGroupsAndTransactionsAreBounded(t *testing.T) {
	t.Parallel()
	node := harness.Start(t, "group.max.size=1", "group.consumer.max.size=1", "offsets.topic.num.partitions=1")
	node.CreateTopic("clicks", 1, 1)
	join := func(group string, assignors, metadataBytes int) int16 {
		req := &kmsg.JoinGroupRequest{
			Group: group, SessionTimeoutMillis: 60_000, RebalanceTimeoutMillis: 60_000, ProtocolType: "test",
			InstanceID: new(fmt.Sprint("instance-", time.Now().UnixNano())),
			Protocols:  slices.Repeat([]kmsg.JoinGroupRequestProtocol{{Name: "range", Metadata: make([]byte, metadataBytes)}}, assignors),
		}
		return node.Request(req).(*kmsg.JoinGroupResponse).ErrorCode
	}
	subscribe := func(group, member string, topics ...string) int16 {
		req := kmsg.NewPtrConsumerGroupHeartbeatRequest()
		req.Group, req.MemberID, req.RebalanceTimeoutMillis = group, member, 60_000
		req.SubscribedTopicNames, req.Topics = topics, []kmsg.ConsumerGroupHeartbeatRequestTopic{}
		return node.Request(req).(*kmsg.ConsumerGroupHeartbeatResponse).ErrorCode
	}
	commit := func(metadataBytes int) int16 {
		req := kmsg.NewPtrOffsetCommitRequest()
		req.Version, req.Group = 8, "committing"
		req.Topics = []kmsg.OffsetCommitRequestTopic{{
			Topic: "clicks", Partitions: []kmsg.OffsetCommitRequestTopicPartition{{Metadata: new(strings.Repeat("m", metadataBytes))}},
		}}
		return harness.Dial(t, node.Addr).Call(req).(*kmsg.OffsetCommitResponse).Topics[0].Partitions[0].ErrorCode
	}
	begin := func(id string, timeout time.Duration) int16 {
		req := kmsg.NewPtrInitProducerIDRequest()
		req.TransactionalID, req.TransactionTimeoutMillis = &id, int32(timeout.Milliseconds())
		return node.Request(req).(*kmsg.InitProducerIDResponse).ErrorCode
	}

	longest := strings.Repeat("n", 32_000)
	for _, atLimit := range []func() int16{
		func() int16 { return join(longest, 64, 1) },
		func() int16 { return subscribe("consumers", "first", "clicks") },
		func() int16 { return commit(4096) },
		func() int16 { return begin(longest, 15*time.Minute) },
	} {
		harness.Eventually(t, func() error { return kerr.ErrorForCode(atLimit()) })
	}
	for what, tc := range map[string]struct {
		code int16
		want *kerr.Error
	}{
		"a group id":              {join(longest+"n", 1, 1), kerr.InvalidGroupID},
		"assignors":               {join("many", 65, 1), kerr.InconsistentGroupProtocol},
		"members' metadata":       {join("large", 1, 16<<20+1), kerr.GroupMaxSizeReached},
		"group.max.size":          {join(longest, 1, 1), kerr.GroupMaxSizeReached},
		"group.consumer.max.size": {subscribe("consumers", "second", "clicks"), kerr.GroupMaxSizeReached},
		"subscribed names":        {subscribe("wide", "first", slices.Repeat([]string{longest[:249]}, 17_000)...), kerr.InvalidRequest},
		"an offset's metadata":    {commit(4097), kerr.OffsetMetadataTooLarge},
		"a transactional id":      {begin(longest+"n", time.Minute), kerr.InvalidRequest},
		"a transaction's timeout": {begin("slow", 15*time.Minute+time.Millisecond), kerr.InvalidTransactionTimeout},
	} {
		expectError(t, what, tc.code, nil, tc.want, "")
	}
}

func TestSettingsPastALimitStopStartUp(t *testing.T) {
	t.Parallel()
	var voters []string
	for id := range 10 {
		voters = append(voters, fmt.Sprintf("%d@127.0.0.1:%d", id+1, id+1))
	}
	for cause, setting := range map[string]string{
		"the limit is 9":     "controller.quorum.voters=" + strings.Join(voters, ","),
		"the limit is 32767": "super.users=User:" + strings.Repeat("n", 32_767),
		"1 MiB":              "comment=" + strings.Repeat("n", 1<<20),
	} {
		node := harness.Winnow.NewNode(t, setting)
		node.Launch()
		if code := node.WaitExit(); code != 1 || !strings.Contains(node.Log(), cause) {
			t.Errorf("exit code %d, and the log should have %q:\n%.1000s", code, cause, node.Log())
		}
	}
}
