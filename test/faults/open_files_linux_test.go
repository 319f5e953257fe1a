package faults

import (
	"net"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/winnow/winnow/test/harness"
)

func TestMorePartitionsAndConnectionsThanOpenFiles(t *testing.T) {
	t.Parallel()
	const partitions = 400
	node := harness.Winnow.NewNode(t)
	node.Wrapper = []string{"sh", "-c", `ulimit -n 256 && exec "$@"`, "sh"}
	node.Start()
	node.CreateTopic("wide", partitions, 1)
	producer := node.Client(kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.RecordDeliveryTimeout(harness.Patience))
	writeToAll := func() {
		records := make([]*kgo.Record, partitions)
		for i := range records {
			records[i] = &kgo.Record{Topic: "wide", Partition: int32(i), Value: []byte("v")}
		}
		harness.Check(t, producer.ProduceSync(t.Context(), records...).FirstErr())
	}
	writeToAll()

	var crowd []net.Conn
	for range 300 {
		crowd = append(crowd, harness.Dial(t, node.Addr))
	}
	harness.Dial(t, node.Addr).ExpectClosed()
	writeToAll()
	for _, conn := range crowd {
		harness.Check(t, conn.Close())
	}

	node.Restart()
	harness.Poll(t, node.Client(kgo.ConsumeTopics("wide")), 2*partitions)
	if log := node.Log(); strings.Contains(log, "too many open files") || !strings.Contains(log, "the limit of open files") {
		t.Error("the broker ran out of descriptors, or did not say what limits its connections")
	}
}
