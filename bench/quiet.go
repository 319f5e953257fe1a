package main

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/winnow/winnow/test/harness"
)

func init() {
	register(Row{Name: "quiet", Order: 60, Title: "Quiet partitions with deadlines", WinnowOnly: true, Extra: true, Measure: quiet})
}

const (
	// maxQuietTopics is for a size of 1 GiB or more; a smaller size has fewer.
	maxQuietTopics, quietPartitions = 100, 100

	quietDeadline = 2 * time.Second
	quietIdle     = time.Minute
	// quietNotice lets a change of retention reach every partition before it bites.
	quietNotice = 10 * time.Second

	expiringValue, lastingValue = "soon-to-expire", "here-to-stay"
)

func quietTopic(i int) string { return fmt.Sprint("quiet-", i) }

// quiet gives every partition an old record, in one batch with a younger one,
// so that each must be rewritten when the old ones expire together.
func quiet(b *Bench) {
	topics := int(min(max(maxQuietTopics*b.Bytes>>30, 1), maxQuietTopics))
	node := b.NewNode()
	node.Unset("log.flush.before.ack")
	node.Start()
	old := time.Now().Add(-time.Hour)
	for i := range topics {
		node.CreateTopic(quietTopic(i), quietPartitions, 1, fmt.Sprint("erasure.deadline.ms=", quietDeadline.Milliseconds()))
		var records []*kgo.Record
		for partition := range int32(quietPartitions) {
			records = append(records,
				&kgo.Record{Partition: partition, Value: []byte(expiringValue), Timestamp: old},
				&kgo.Record{Partition: partition, Value: []byte(lastingValue)})
		}
		node.Produce(quietTopic(i), records...)
	}
	b.Report("partitions", float64(topics*quietPartitions), "")
	b.awaitRest(node)
	cpuBefore := b.CPUSeconds(node)
	time.Sleep(quietIdle)
	b.Report("idle CPU", (b.CPUSeconds(node)-cpuBefore)/quietIdle.Seconds()*100, "% of a core")
	b.Report("memory", b.ResidentMiB(node), "MiB")
	files, err := os.ReadDir(fmt.Sprintf("/proc/%d/fd", node.PID()))
	harness.Check(b, err)
	b.Report("open files", float64(len(files)), "")

	began := time.Now()
	node.Stop()
	b.Report("stop", time.Since(began).Seconds(), "s")
	b.Report("start after a clean stop", timeToServe(node, topics), "s")
	b.Report("start after a clean stop: CPU", b.CPUSeconds(node), "s")
	node.Kill()
	b.Report("start after kill -9", timeToServe(node, topics), "s")
	b.awaitRest(node)
	b.expireTogether(node, topics, old)
}

func (b *Bench) expireTogether(node *harness.Node, topics int, old time.Time) {
	expiry := time.Now().Add(quietNotice)
	retention := kadm.AlterConfig{Name: "log.retention.ms", Value: new(fmt.Sprint(expiry.Sub(old).Milliseconds()))}
	responses, err := node.Admin().AlterBrokerConfigs(b.Context(), []kadm.AlterConfig{retention})
	harness.Check(b, err)
	harness.Check(b, responses[0].Err)
	time.Sleep(time.Until(expiry))
	cpuBefore := b.CPUSeconds(node)
	for i := range topics {
		for partition := range int32(quietPartitions) {
			b.awaitExpired(node.PartitionDir(quietTopic(i), partition))
		}
	}
	b.Report("all due together: the last is late by", max(time.Since(expiry)-quietDeadline, 0).Seconds(), "s")
	b.Report("all due together: CPU", b.CPUSeconds(node)-cpuBefore, "s")
	b.Report("all due together: peak memory", b.PeakMiB(node), "MiB")
}

// awaitRest waits for a second in which the broker does next to nothing.
func (b *Bench) awaitRest(node *harness.Node) {
	harness.Eventually(b, func() error {
		before := b.CPUSeconds(node)
		time.Sleep(time.Second)
		if used := b.CPUSeconds(node) - before; used > 0.05 {
			return fmt.Errorf("the broker still uses %.2f of a core", used)
		}
		return nil
	})
}

func timeToServe(node *harness.Node, topics int) (seconds float64) {
	began := time.Now()
	node.Start()
	node.Offsets(quietTopic(topics-1), quietPartitions-1)
	return time.Since(began).Seconds()
}

// awaitExpired waits until a partition's segments hold the younger record alone.
func (b *Bench) awaitExpired(dir string) {
	harness.Within(b, 5*time.Minute, func() error {
		segments, err := filepath.Glob(filepath.Join(dir, "*.log*"))
		var all []byte
		for i := 0; err == nil && i < len(segments); i++ {
			var content []byte
			content, err = os.ReadFile(segments[i])
			all = append(all, content...)
		}
		if err == nil && (bytes.Contains(all, []byte(expiringValue)) || !bytes.Contains(all, []byte(lastingValue))) {
			err = fmt.Errorf("%s does not hold just the younger record", dir)
		}
		return err
	})
}
