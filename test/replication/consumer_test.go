package replication

import (
	"fmt"
	"io"
	"net"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/winnow/winnow/test/harness"
)

func TestConsumerThatStopsReadingKeepsNoSegmentOnTheDisk(t *testing.T) {
	t.Parallel()
	node := harness.Start(t, "log.retention.check.interval.ms=200")
	node.CreateTopic("events", 1, 1)
	// Far more than the sockets can buffer.
	for range 32 {
		node.Produce("events", harness.Record("k", strings.Repeat("secret ", 100_000)))
	}

	conn, err := new(net.Dialer).DialContext(t.Context(), "tcp", node.Addr)
	harness.Check(t, err)
	defer func() { harness.Check(t, conn.Close()) }()
	everything := kmsg.NewFetchRequestTopicPartition()
	everything.PartitionMaxBytes = 50 << 20
	req := kmsg.NewPtrFetchRequest()
	req.Version, req.Topics = 11, []kmsg.FetchRequestTopic{{Topic: "events", Partitions: []kmsg.FetchRequestTopicPartition{everything}}}
	_, err = conn.Write(kmsg.NewRequestFormatter().AppendRequest(nil, req, 1))
	harness.Check(t, err)
	_, err = io.ReadFull(conn, make([]byte, 1000))
	harness.Check(t, err)

	// The limit is well short of the write deadline, which would also free the segment.
	node.AlterTopic("events", "retention.ms=1")
	harness.Within(t, 8*time.Second, func() error {
		if files := node.Find("secret"); len(files) > 0 {
			return fmt.Errorf("the records are still in %v", files)
		}
		return nil
	})

	// The answer cannot be completed, so it must be cut short rather than padded.
	harness.Check(t, conn.SetReadDeadline(time.Now().Add(harness.Patience)))
	if received, err := io.Copy(io.Discard, conn); received > 20<<20 || os.IsTimeout(err) {
		t.Errorf("the consumer went on to get %d bytes and %v", received, err)
	}
}
