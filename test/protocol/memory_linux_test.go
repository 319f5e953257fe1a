package protocol

import (
	"debug/buildinfo"
	"encoding/binary"
	"fmt"
	"os"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/winnow/winnow/test/harness"
)

func expectPeakBelow(t *testing.T, node *harness.Node, limitMiB int) {
	t.Helper()
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", node.PID()))
	harness.Check(t, err)
	_, rest, _ := strings.Cut(string(status), "VmHWM:")
	peakKiB, err := strconv.Atoi(strings.Fields(rest)[0])
	harness.Check(t, err)
	build, err := buildinfo.ReadFile(harness.Binary(t))
	harness.Check(t, err)
	if slices.Contains(build.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		limitMiB *= 5 // the race detector shadows every byte
	}
	t.Logf("the broker used %d MiB", peakKiB>>10)
	if peakKiB>>10 > limitMiB {
		t.Errorf("the broker used %d MiB, over %d", peakKiB>>10, limitMiB)
	}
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
	expectPeakBelow(t, node, 160)
}

func TestTheWidestAllowedRequestsFitInBoundedMemory(t *testing.T) {
	t.Parallel()
	node := harness.Start(t)
	wide := produceRequest(strings.Repeat("n", 249), nil)
	wide.Topics[0].Partitions = make([]kmsg.ProduceRequestTopicPartition, 249_000)
	conns := make([]*harness.Conn, 6)
	var reading sync.WaitGroup
	for i := range conns {
		conns[i] = harness.Dial(t, node.Addr)
		conns[i].Send(wide)
		reading.Go(func() {
			if resp, err := conns[i].Receive(wide); err != nil || produced(resp).ErrorCode != kerr.UnknownTopicOrPartition.Code {
				t.Errorf("request %d was not answered with its error: %v", i, err)
			}
		})
	}
	reading.Wait()
	expectPeakBelow(t, node, 384)
}
