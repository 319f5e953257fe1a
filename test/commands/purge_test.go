package commands

import (
	"context"
	"sync"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/winnow/winnow/test/harness"
)

func TestPurgeEmptiesWhatDeleteRecordsMayNot(t *testing.T) {
	t.Parallel()
	node := harness.Start(t)
	node.CreateTopic("users", 1, 1, "cleanup.policy=compact")
	node.Produce("users", harness.Record("u1", "private-value"))

	request := kmsg.NewPtrDeleteRecordsRequest()
	request.Topics = []kmsg.DeleteRecordsRequestTopic{{Topic: "users", Partitions: []kmsg.DeleteRecordsRequestTopicPartition{{Offset: -1}}}}
	if code := node.Request(request).(*kmsg.DeleteRecordsResponse).Topics[0].Partitions[0].ErrorCode; code != kerr.PolicyViolation.Code {
		t.Errorf("DeleteRecords answered %d", code)
	}
	node.CLI("purge", "users", "--yes").Output()
	node.Kill()
	if files := node.Find("private-value"); len(files) > 0 {
		t.Errorf("the value is in %q", files)
	}
	node.Start()
	if start, end := node.Offsets("users", 0); start != 1 || end != 1 {
		t.Errorf("after a crash the log spans %d to %d", start, end)
	}
}

func TestAPurgeLeavesNothingBehindWhileTheTopicIsWritten(t *testing.T) {
	t.Parallel()
	node := harness.Start(t)
	node.CreateTopic("history", 1, 1, "retention.ms=-1")
	writer := node.Client(kgo.DefaultProduceTopic("history"), kgo.ProducerLinger(0))
	writing, stop := context.WithCancel(t.Context())
	var writers sync.WaitGroup
	defer writers.Wait()
	defer stop()
	writers.Go(func() {
		for writing.Err() == nil {
			writer.ProduceSync(writing, harness.Record("k", "later"))
		}
	})
	for range 3 {
		node.Produce("history", harness.Record("k", "private-value"))
		node.CLI("purge", "history", "--yes").Output()
		if files := node.Find("private-value"); len(files) > 0 {
			t.Fatalf("the value is in %q", files)
		}
	}
}
