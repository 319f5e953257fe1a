package faults

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sys/unix"

	"github.com/winnow/winnow/test/harness"
)

// hang makes the next opening of a file for writing wait until release is called,
// or for the 45 s after which Linux breaks a lease.
func hang(t *testing.T, path string) (release func()) {
	file, err := os.OpenFile(path, os.O_CREATE|os.O_RDONLY, 0o600)
	harness.Check(t, err)
	_, err = unix.FcntlInt(file.Fd(), unix.F_SETLEASE, unix.F_RDLCK)
	harness.Check(t, err)
	release = func() { _ = file.Close() }
	t.Cleanup(release)
	return release
}

func TestHungDiskDelaysOnlyItsOwnPartitions(t *testing.T) {
	t.Parallel()
	// Each folder gets more partitions than the cleaner has workers for one.
	const partitions, soon = 40, 15 * time.Second
	node := harness.Winnow.NewNode(t)
	hung, healthy := filepath.Join(node.Dir, "hung"), filepath.Join(node.Dir, "healthy")
	node.Set("log.dirs=" + hung + "," + healthy)
	node.Start()
	node.CreateTopic(topic, partitions, 1, "cleanup.policy=compact")

	var stuck, free []*kgo.Record
	var releases []func()
	for partition := range int32(partitions) {
		record := &kgo.Record{Partition: partition, Key: []byte("<person>"), Value: []byte("<secret>")}
		folder := filepath.Join(hung, fmt.Sprint(topic, "-", partition))
		if _, err := os.Stat(folder); err != nil {
			free = append(free, record)
			continue
		}
		stuck = append(stuck, record)
		releases = append(releases, hang(t, filepath.Join(folder, "00000000000000000001.log.pending")))
	}
	node.Produce(topic, stuck...)
	node.AlterTopic(topic, "max.compaction.lag.ms=500")
	harness.Within(t, soon, func() error {
		_, metrics := node.Get("/metrics")
		return mentions(metrics, `winnow_cleanup_overdue_cause{cause="slow_disk"}`)
	})
	wantMention(t, node.CLI("explain", topic).Output(), "its disk is slow or does not answer")

	// A write that hangs holds its partition, which the next change of settings also needs.
	producer := node.Client(kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.DefaultProduceTopic(topic))
	producer.Produce(t.Context(), &kgo.Record{Partition: stuck[0].Partition, Key: []byte("other")}, nil)
	node.Produce(topic, free...)
	node.AlterTopic(topic, "delete.retention.ms=500")
	node.Produce(topic, tombstonesFor(free)...)
	harness.Within(t, soon, func() error { return noFiles(harness.FindInDir(t, healthy, "<person>")) })
	if len(harness.FindInDir(t, hung, "<secret>")) != len(stuck) {
		t.Error("the hung folder has changed")
	}

	for _, release := range releases {
		release()
	}
	node.Produce(topic, tombstonesFor(stuck)...)
	harness.Eventually(t, func() error { return noFiles(node.Find("<person>")) })
}

func tombstonesFor(records []*kgo.Record) (tombstones []*kgo.Record) {
	for _, r := range records {
		tombstones = append(tombstones, &kgo.Record{Partition: r.Partition, Key: r.Key})
	}
	return tombstones
}
