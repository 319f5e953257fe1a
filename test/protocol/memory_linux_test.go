package protocol

import (
	"encoding/binary"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/winnow/winnow/test/harness"
)

func peakMiB(t *testing.T, node *harness.Node) int {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", node.PID()))
	harness.Check(t, err)
	_, rest, _ := strings.Cut(string(status), "VmHWM:")
	kib, err := strconv.Atoi(strings.Fields(rest)[0])
	harness.Check(t, err)
	return kib >> 10
}

// A broker that let kmsg size its slices from these counts would need gigabytes.
func TestHugeDeclaredCountsAreDroppedInLittleMemory(t *testing.T) {
	t.Parallel()
	node := harness.Start(t)
	noTopics := new(kmsg.RequestFormatter).AppendRequest(nil, &kmsg.ProduceRequest{Version: 8, Acks: -1}, 1)[4:]
	header := noTopics[:len(noTopics)-4]
	for _, count := range []uint32{60_000_000, 10_000_000} {
		body := make([]byte, 60<<20)
		copy(body, binary.BigEndian.AppendUint32(slices.Clone(header), count))
		conn := harness.Dial(t, node.Addr)
		_, _ = conn.Write(framed(body)) // the broker hangs up part-way
		conn.ExpectClosed()
	}
	// Here the count lies at the end, behind a batch.
	hidden := produceRequest("clicks", make([]byte, 50<<20))
	hidden.Topics = append(hidden.Topics, kmsg.ProduceRequestTopic{Partitions: make([]kmsg.ProduceRequestTopicPartition, 600_000)})
	conn := harness.Dial(t, node.Addr)
	conn.Send(hidden)
	conn.ExpectClosed()

	node.WaitReady()
	if peak := peakMiB(t, node); peak > 160 {
		t.Errorf("the broker used %d MiB", peak)
	}
}
