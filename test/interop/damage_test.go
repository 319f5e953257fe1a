//go:build interop

package interop

import (
	"bytes"
	"os"
	"testing"

	"github.com/winnow/winnow/test/harness"
)

func TestJavaAndLibrdkafkaStopAtDamageAndCanSeekPastIt(t *testing.T) {
	t.Parallel()
	node := harness.Winnow.Start(t)
	node.CreateTopic("events", 1, 1)
	for _, value := range []string{"before", "<lost>", "after"} {
		node.Produce("events", harness.Record("k", value))
	}
	node.Stop()
	segment := harness.FindInDir(t, node.DataDir, "<lost>")[0]
	data, err := os.ReadFile(segment)
	harness.Check(t, err)
	harness.Check(t, os.WriteFile(segment, bytes.Replace(data, []byte("<lost>"), []byte("<LOST>"), 1), 0o600))
	node.Start()

	java := func(offset string, args ...string) *harness.Command {
		return node.Tool("kafka-console-consumer", append([]string{"--topic", "events", "--partition", "0", "--offset", offset}, args...)...)
	}
	kcat := func(offset string) *harness.Command {
		return harness.NewCommand(t, "kcat", "-b", node.Addr, "-C", "-t", "events", "-p", "0", "-o", offset, "-e")
	}
	for cause, command := range map[string]*harness.Command{"error code 87": java("0"), "failed to validate record": kcat("0")} {
		result := command.Run()
		requireMentions(t, result.Stderr, cause)
		if result.Stdout != "before\n" {
			t.Errorf("%s printed %q", command, result.Stdout)
		}
	}
	requireMentions(t, java("2", "--max-messages", "1").Output(), "after")
	requireMentions(t, kcat("2").Output(), "after")
}
