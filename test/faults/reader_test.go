package faults

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/winnow/winnow/test/harness"
)

func TestConsumerThatStopsReadingKeepsNothingOnTheDisk(t *testing.T) {
	t.Parallel()
	node := harness.Start(t, "log.retention.check.interval.ms=200")
	node.CreateTopic(topic, 1, 1)
	for range 30 {
		node.Produce(topic, harness.Record("k", strings.Repeat("<secret>", 100_000)))
	}

	// The response is far larger than the socket's buffers, and only its first bytes are read.
	fetch := kmsg.NewPtrFetchRequest()
	fetch.Version, fetch.MaxBytes = 11, 50<<20
	partition := kmsg.NewFetchRequestTopicPartition()
	partition.PartitionMaxBytes = fetch.MaxBytes
	fetch.Topics = []kmsg.FetchRequestTopic{{Topic: topic, Partitions: []kmsg.FetchRequestTopicPartition{partition}}}
	conn := harness.Dial(t, node.Addr)
	conn.Send(fetch)
	_, err := conn.Read(make([]byte, 100))
	harness.Check(t, err)

	node.AlterTopic(topic, "retention.ms=1")
	// The broker would wait far longer than this for the consumer.
	harness.Within(t, harness.Patience/6, func() error {
		if files := node.Find("<secret>"); len(files) > 0 {
			return fmt.Errorf("the records are still in %q", files)
		}
		return nil
	})

	harness.Check(t, conn.SetReadDeadline(time.Now().Add(harness.Patience)))
	if n, err := io.Copy(io.Discard, conn); errors.Is(err, os.ErrDeadlineExceeded) || n >= 20<<20 {
		t.Errorf("the response was not cut short: %d more bytes came, and then %v", n, err)
	}
}
