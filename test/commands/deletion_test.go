package commands

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/winnow/winnow/test/harness"
)

func aged(age time.Duration, key string) *kgo.Record {
	return &kgo.Record{Key: []byte(key), Value: []byte(strings.Repeat("v", 100)), Timestamp: time.Now().Add(-age)}
}

func wantResult(t *testing.T, command *harness.Command, status int, phrase string) {
	t.Helper()
	result := command.Run()
	if result.ExitCode != status || !strings.Contains(result.Stdout+result.Stderr, phrase) {
		t.Errorf("%s: got %+v, want status %d and %q", command, result, status, phrase)
	}
}

func wantSetting(t *testing.T, node *harness.Node, topic, name, want string) {
	t.Helper()
	harness.Eventually(t, func() error {
		if got := node.CLI("config", "get", "--topic", topic, name).Output(); got != want+"\n" {
			return fmt.Errorf("%s of %s is %q, want %s", name, topic, got, want)
		}
		return nil
	})
}

// This passes on Kafka too.
func TestAChangeOfSettingsThatDeletesRecordsNeedsConsent(t *testing.T) {
	t.Parallel()
	const day = 24 * time.Hour
	node := harness.Subject().Start(t, "log.retention.hours=240")
	node.CreateTopic("old", 1, 1)
	node.Produce("old", aged(3*day, "a"), aged(3*day, "b"))
	node.CreateTopic("pinned", 1, 1, "retention.ms=-1", "cleanup.policy=delete")
	node.Produce("pinned", aged(11*day, "a"))
	node.CreateTopic("versions", 1, 1)
	node.Produce("versions", aged(0, "a"), aged(0, "a"), aged(0, "a"), &kgo.Record{Value: []byte("no key")})
	node.CreateTopic("history", 1, 1, "cleanup.policy=compact", "min.compaction.lag.ms=604800000")
	node.Produce("history", aged(3*day, "a"), aged(2*day, "a"))
	node.CreateTopic("older", 1, 1)
	node.Produce("older", aged(9*day, "a"))
	node.CreateTopic("empty", 1, 1)
	run := func(command string) *harness.Command { return node.CLI(strings.Fields(command)...) }

	for command, says := range map[string]string{
		"config set --topic old retention.ms=30":                           "2 records",
		"config set --topic old retention.bytes=0":                         "From old, retention",
		"topic alter old --partitions 2 --config retention.ms=1d":          "2 records",
		"config set --topic older retention.ms=8d":                         "1 record",
		"config reset --topic pinned retention.ms":                         "1 record",
		"topic alter pinned --reset retention.ms":                          "1 record",
		"config set log.retention.ms=1d":                                   "From old, retention",
		"config set --broker 1 log.retention.ms=1d":                        "up to 2 records older than 1d",
		"config set --broker 1 log.retention.bytes=100":                    "of its oldest records",
		"config set log.cleanup.policy=compact":                            "From versions, compaction would now delete 2 overwritten values",
		"config set --topic history min.compaction.lag.ms=1d":              "1 overwritten value",
		"config set --topic history cleanup.policy=delete retention.ms=1d": "2 records",
		"topic delete old":                                                 "add --yes",
	} {
		wantResult(t, run(command), 2, says)
	}
	wantSetting(t, node, "old", "retention.ms", "864000000")
	wantResult(t, run("topic describe old"), 0, "has 1 partition")

	for _, harmless := range []string{
		"config set --topic old retention.ms=4d retention.bytes=1GiB segment.ms=1d",
		"config set --topic old cleanup.policy=compact",
		"config set --topic older retention.ms=unlimited",
		"config set --topic history min.compaction.lag.ms=4d retention.ms=1",
		"config set --topic empty retention.ms=1 retention.bytes=0",
		"config set log.retention.ms=2d",
		"config set --broker 1 log.retention.ms=1d log.retention.bytes=1GiB",
		"config reset --broker 1 log.retention.ms",
	} {
		run(harmless).Output()
	}
	run("config reset --topic pinned retention.ms --yes").Output()
	wantSetting(t, node, "pinned", "retention.ms", "172800000")
}

func TestAQuestionAtATerminalIsAboutTheTopicThatThenChanges(t *testing.T) {
	t.Parallel()
	node := harness.Start(t)
	create := func() {
		node.CreateTopic("clicks", 1, 1)
		node.Produce("clicks", aged(time.Hour, "a"))
	}
	create()
	shorten := []string{"config", "set", "--topic", "clicks", "retention.ms=30"}
	ask := func(args ...string) *harness.Dialogue {
		dialogue := node.CLI(args...).AtTerminal()
		dialogue.Expect(`Type "clicks" to go ahead`)
		return dialogue
	}
	declined := ask(shorten...)
	declined.Expect("From clicks, retention would now delete 1 record (")
	if status := declined.Answer("no"); status != 1 {
		t.Errorf("after a refusal the status is %d", status)
	}

	for _, args := range [][]string{shorten, {"topic", "delete", "clicks"}, {"purge", "clicks"}} {
		dialogue := ask(args...)
		node.CLI("topic", "delete", "clicks", "--yes").Output()
		create()
		if status := dialogue.Answer("clicks"); status != 1 {
			t.Fatalf("%q acted on a namesake, with status %d", args, status)
		}
		dialogue.Expect("since the question")
	}
	wantSetting(t, node, "clicks", "retention.ms", "604800000")

	if status := ask(shorten...).Answer("clicks"); status != 0 {
		t.Errorf("after consent the status is %d", status)
	}
	wantSetting(t, node, "clicks", "retention.ms", "30")
}

func TestWhatCannotBeCountedIsNotTakenForNothing(t *testing.T) {
	t.Parallel()
	cluster := harness.StartCluster(t, 3)
	cluster.CreateTopic("lonely", 3, 1)
	cluster.Node(3).Stop()
	up := cluster.Node(1)
	harness.Eventually(t, func() error {
		topics, err := up.Admin().ListTopics(t.Context(), "lonely")
		leaderless := false
		topics.EachPartition(func(p kadm.PartitionDetail) { leaderless = leaderless || p.Leader < 0 })
		if !leaderless {
			return fmt.Errorf("the topic is %+v (%w)", topics, err)
		}
		return nil
	})
	for _, change := range []string{"retention.ms=1d", "retention.bytes=1GiB", "cleanup.policy=compact"} {
		wantResult(t, up.CLI("config", "set", "--topic", "lonely", change), 2, "is not known: partition")
	}
	up.CLI("config", "set", "--topic", "lonely", "retention.ms=30d").Output()
}
