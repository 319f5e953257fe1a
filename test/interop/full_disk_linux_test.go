//go:build interop

package interop

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/winnow/winnow/internal/batch"
	"github.com/winnow/winnow/test/harness"
)

// smallDisk is a node whose data folder is a file system of 24 MiB. That is
// mounted in a namespace of the broker's own, and goes with the process.
type smallDisk struct {
	*harness.Node
	t    *testing.T
	conn *harness.Conn
}

func startOnSmallDisk(t *testing.T) smallDisk {
	node := harness.Winnow.NewNode(t, promptCleanup...)
	harness.Check(t, os.Mkdir(node.DataDir, 0o700))
	node.Wrapper = []string{
		"unshare", "--map-root-user", "--mount", "sh", "-c", `mount -t tmpfs -o size=24m small "$0" && exec "$@"`, node.DataDir,
	}
	node.Start()
	return smallDisk{node, t, harness.Dial(t, node.Addr)}
}

// write sends 100 KB without the retries of a client.
func (d smallDisk) write(topic, key string) error {
	var builder batch.Builder
	builder.Add(batch.NoTimestamp, []byte(key), []byte(strings.Repeat("x", 100_000)))
	request := kmsg.NewPtrProduceRequest()
	request.Version, request.Acks, request.TimeoutMillis = 9, -1, 30_000
	request.Topics = []kmsg.ProduceRequestTopic{{Topic: topic, Partitions: []kmsg.ProduceRequestTopicPartition{{Records: builder.Build()}}}}
	return kerr.ErrorForCode(d.conn.Call(request).(*kmsg.ProduceResponse).Topics[0].Partitions[0].ErrorCode)
}

// writeUntilRefused gives every key two values, and returns how many were taken.
func (d smallDisk) writeUntilRefused(topic string) (written int) {
	for ; written < 1000; written++ {
		if err := d.write(topic, fmt.Sprint(written/2)); errors.Is(err, kerr.KafkaStorageError) {
			break
		} else {
			harness.Check(d.t, err)
		}
	}
	if got := len(d.Read(topic, 0)); got != written {
		d.t.Fatalf("read %d records on the full disk, of %d", got, written)
	}
	return written
}

func TestFullDiskLeavesRoomToCompactAndRecoversByItself(t *testing.T) {
	t.Parallel()
	node := startOnSmallDisk(t)
	node.CreateTopic("state", 1, 1, "cleanup.policy=compact", "min.cleanable.dirty.ratio=1")
	written := node.writeUntilRefused("state")
	if written < 180 || written > 250 {
		t.Fatalf("the disk took %d records", written)
	}
	requireMentions(t, node.Log(), "the disk is full")

	node.AlterTopic("state", "max.compaction.lag.ms=500")
	harness.Eventually(t, func() error { return difference((written+1)/2, len(node.Read("state", 0))) })
	harness.Eventually(t, func() error { return node.write("state", "again") })
}

func TestRetentionFreesADiskThatSomethingElseHasFilled(t *testing.T) {
	t.Parallel()
	node := startOnSmallDisk(t)
	node.CreateTopic("events", 1, 1, "retention.ms=5000")
	for range 60 {
		harness.Check(t, node.write("events", "k"))
	}
	filler := fmt.Sprintf("/proc/%d/root%s/filler", node.PID(), node.DataDir)
	if err := os.WriteFile(filler, make([]byte, 24<<20), 0o600); !errors.Is(err, syscall.ENOSPC) {
		t.Fatalf("filling the disk gave %v", err)
	}
	if err := node.write("events", "k"); !errors.Is(err, kerr.KafkaStorageError) {
		if start, _ := node.Offsets("events", 0); start == 0 {
			t.Fatalf("writing to the full disk gave %v", err)
		}
	}
	harness.Eventually(t, func() error {
		start, _ := node.Offsets("events", 0)
		return difference(true, start >= 60)
	})
	harness.Eventually(t, func() error { return node.write("events", "again") })
}
