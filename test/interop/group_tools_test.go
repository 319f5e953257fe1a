//go:build interop

package interop

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/winnow/winnow/test/harness"
)

func TestConsoleConsumersShareATopicAndResumeAfterARestart(t *testing.T) {
	t.Parallel()
	for _, protocol := range []string{"classic", "consumer"} {
		t.Run(protocol, func(t *testing.T) {
			t.Parallel()
			node := harness.Subject().Start(t, "group.consumer.min.heartbeat.interval.ms=200", "group.consumer.heartbeat.interval.ms=500")
			node.CreateTopic("jobs", 4, 1)
			member := func(group string) *harness.Process {
				return node.Tool("kafka-console-consumer", "--topic", "jobs", "--from-beginning", "--group", group,
					"--command-property", "group.protocol="+protocol, "--command-property", "auto.commit.interval.ms=200").Start()
			}
			groups := func(args ...string) string { return node.Tool("kafka-consumer-groups", args...).Output() }
			first, second, auditor := member("workers"), member("workers"), member("audit")
			harness.Eventually(t, func() error {
				return difference([]string{"2", "2"}, column(groups("--describe", "--group", "workers", "--members"), "#PARTITIONS"))
			})

			early := writeJobs(node.Endpoint, "jobs", 4, "early")
			awaitJobs(t, early, first, second)
			awaitJobs(t, early, auditor)
			harness.Check(t, difference(len(early)/2, len(jobsDone(first))))
			awaitNoLag(t, node.Endpoint, "workers", "jobs")
			awaitNoLag(t, node.Endpoint, "audit", "jobs")
			auditor.Stop()

			node.Restart()
			late := writeJobs(node.Endpoint, "jobs", 4, "late")
			awaitJobs(t, slices.Concat(early, late), first, second)
			first.Stop()
			second.Stop()
			harness.Check(t, difference([]string{"0", "0", "0", "0"}, column(groups("--describe", "--group", "workers"), "LAG")))
			harness.Check(t, difference([]string{"5", "5", "5", "5"}, column(groups("--describe", "--group", "audit"), "LAG")))
			awaitJobs(t, late, member("audit"))

			requireMentions(t, groups("--list", "--state", "Empty", "--type", protocol), "workers")
			groups("--reset-offsets", "--group", "workers", "--topic", "jobs", "--shift-by", "-3", "--execute")
			groups("--delete-offsets", "--group", "workers", "--topic", "jobs:0")
			harness.Check(t, difference([]string{"3", "3", "3"}, column(groups("--describe", "--group", "workers"), "LAG")))
			groups("--delete", "--group", "workers")
			harness.Check(t, difference([]string{"audit"}, strings.Fields(groups("--list"))))
		})
	}
}

// writeJobs writes five records to each partition and returns their values.
func writeJobs(brokers *harness.Endpoint, topic string, partitions int32, label string) []string {
	var records []*kgo.Record
	var jobs []string
	for i := range 5 * partitions {
		job := fmt.Sprintf("job-%s-%02d", label, i)
		jobs = append(jobs, job)
		records = append(records, &kgo.Record{Partition: i % partitions, Key: []byte("k"), Value: []byte(job)})
	}
	brokers.Produce(topic, records...)
	return jobs
}

// awaitJobs waits until the consumers together have printed each job once.
func awaitJobs(t *testing.T, want []string, consumers ...*harness.Process) {
	t.Helper()
	harness.Eventually(t, func() error { return difference(want, jobsDone(consumers...)) })
}

func jobsDone(consumers ...*harness.Process) []string {
	var jobs []string
	for _, consumer := range consumers {
		jobs = append(jobs, jobName.FindAllString(consumer.Log(), -1)...)
	}
	slices.Sort(jobs)
	return jobs
}

var jobName = regexp.MustCompile(`job-\w+-\d+`)

func awaitNoLag(t *testing.T, brokers *harness.Endpoint, group, topic string) {
	t.Helper()
	harness.Eventually(t, func() error {
		ends, endsErr := brokers.Admin().ListEndOffsets(t.Context(), topic)
		committed, err := brokers.Admin().FetchOffsets(t.Context(), group)
		ends.Each(func(end kadm.ListedOffset) {
			if at := committed[topic][end.Partition].At; at != end.Offset {
				err = errors.Join(err, fmt.Errorf("%s is at %d of %d in partition %d", group, at, end.Offset, end.Partition))
			}
		})
		return errors.Join(endsErr, err)
	})
}

// column returns one column of the table that a tool printed.
func column(output, heading string) []string {
	var cells []string
	index := -1
	for line := range strings.Lines(output) {
		fields := strings.Fields(line)
		if index < 0 {
			index = slices.Index(fields, heading)
		} else if index < len(fields) {
			cells = append(cells, fields[index])
		}
	}
	return cells
}
