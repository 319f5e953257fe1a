//go:build interop

package interop

import (
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/winnow/winnow/internal/batch"
	"github.com/winnow/winnow/test/harness"
)

const smallDiskBytes = 24 << 20

// smallDisk is a node whose data folder is a small file system. That is mounted
// in the namespace of an idle process, needs no privilege, and goes with the test.
type smallDisk struct {
	*harness.Node
	t *testing.T
}

func startOnSmallDisk(t *testing.T) smallDisk {
	mountPoint := t.TempDir()
	script := fmt.Sprintf(`mount -t tmpfs -o size=%d small "$0" && echo mounted && exec sleep 600`, smallDiskBytes)
	holder := harness.NewCommand(t, "unshare", "--map-root-user", "--mount", "sh", "-c", script, mountPoint).Start()
	harness.Eventually(t, func() error {
		if !holder.Running() {
			t.Fatal("cannot mount a file system in a user namespace")
		}
		return difference("mounted\n", holder.Log())
	})
	node := harness.Winnow.NewNode(t, promptCleanup...)
	node.DataDir = fmt.Sprintf("/proc/%d/root%s", holder.PID(), mountPoint)
	node.Set("log.dirs=" + node.DataDir)
	node.Start()
	return smallDisk{node, t}
}

// fillUp takes every free byte, as another program might.
func (d smallDisk) fillUp() {
	err := os.WriteFile(filepath.Join(d.DataDir, rand.Text()), make([]byte, smallDiskBytes), 0o600)
	if !errors.Is(err, syscall.ENOSPC) {
		d.t.Fatalf("filling the disk gave %v", err)
	}
}

// write sends 100 KB without the retries of a client.
func (d smallDisk) write(topic, key string) error {
	var builder batch.Builder
	builder.Add(batch.NoTimestamp, []byte(key), []byte(strings.Repeat("x", 100_000)))
	request := kmsg.NewPtrProduceRequest()
	request.Version, request.Acks, request.TimeoutMillis = 9, -1, 30_000
	request.Topics = []kmsg.ProduceRequestTopic{{Topic: topic, Partitions: []kmsg.ProduceRequestTopicPartition{{Records: builder.Build()}}}}
	return kerr.ErrorForCode(harness.Dial(d.t, d.Addr).Call(request).(*kmsg.ProduceResponse).Topics[0].Partitions[0].ErrorCode)
}

// writeUntilRefused gives every key two values, and returns how many were taken.
func (d smallDisk) writeUntilRefused(topic string) (written int) {
	for ; written < 1000; written++ {
		err := d.write(topic, fmt.Sprint(written/2))
		if errors.Is(err, kerr.KafkaStorageError) {
			break
		}
		harness.Check(d.t, err)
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

func TestBrokerRestartsAndFreesADiskThatSomethingElseHasFilled(t *testing.T) {
	t.Parallel()
	const count = 60
	node := startOnSmallDisk(t)
	node.CreateTopic("events", 1, 1)
	for range count {
		harness.Check(t, node.write("events", "k"))
	}
	for _, signal := range []os.Signal{syscall.SIGKILL, syscall.SIGTERM} {
		node.fillUp()
		if err := node.write("events", "k"); !errors.Is(err, kerr.KafkaStorageError) {
			t.Fatalf("writing to the full disk gave %v", err)
		}
		node.Signal(signal)
		node.WaitExit() // with no room for the mark of a clean stop, the status is 1
		node.fillUp()
		node.Start()
		harness.Check(t, difference(count, len(node.Read("events", 0))))
	}

	node.fillUp()
	node.AlterTopic("events", "retention.ms=1")
	awaitRecords(t, node.Endpoint, "events")
	harness.Eventually(t, func() error { return node.write("events", "again") })
	if start, _ := node.Offsets("events", 0); start < count {
		t.Errorf("the log starts at %d", start)
	}
}
