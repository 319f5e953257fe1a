package settings

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/winnow/winnow/internal/config"
	"github.com/winnow/winnow/internal/meta"
	"github.com/winnow/winnow/test/harness"
)

func TestARetentionOfZeroIsNoDefault(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"log.retention.ms", "log.retention.minutes", "log.retention.hours"} {
		requireNoStart(t, harness.Winnow.NewNode(t, name+"=0"), name, "-1 means no limit")
	}
	node := harness.Start(t, "log.retention.hours=0", "log.retention.ms=-1")
	requireRefusal(t, node.CLI("config", "set", "log.retention.ms=0"), "-1 means no limit")
	altered, err := node.Admin().AlterBrokerConfigs(t.Context(), changes("log.retention.ms=0"), 1)
	harness.Check(t, err)
	requireMentions(t, altered[0].ErrMessage, "-1 means no limit")
	node.CreateTopic("scratch", 1, 1, "retention.ms=0")
}

func TestAStoredValueThatIsNowRefusedIsPassedOver(t *testing.T) {
	t.Parallel()
	node := harness.Start(t)
	node.CreateTopic("orders", 1, 1)
	node.Stop()
	editMetadata(t, node, func(d *meta.Draft) { d.SetSettings(meta.NoNode, config.Values{"log.retention.ms": "0"}) })
	node.Start()
	requireSettings(t, node, "orders", "retention.ms=604800000")
	requireMentions(t, node.Log(), "a stored value is not used", "log.retention.ms")
	node.CLI("config", "set", "message.max.bytes=2MiB").Output()
	node.CLI("config", "reset", "log.retention.ms").Output()
}

func TestValuesThatKafkaAcceptsStartAndAreSafe(t *testing.T) {
	t.Parallel()
	node := harness.Start(t, "log.cleaner.threads=0", "log.cleaner.io.max.bytes.per.second=-1", "log.cleaner.dedupe.buffer.size=0",
		"offsets.topic.segment.bytes=1", "group.min.session.timeout.ms=0", "broker.session.timeout.ms=500",
		"listener.name.plaintext.num.network.threads=4")
	requireMentions(t, node.Log(), "log.cleaner.threads=0 acts as 1")
	harness.Check(t, node.Admin().FindGroupCoordinators(t.Context(), "g").Error())
	node.CreateTopic("users", 1, 1, "cleanup.policy=compact", "max.compaction.lag.ms=100")
	node.Produce("users", harness.Record("k", "old"), harness.Record("k", "new"))
	harness.Eventually(t, func() error {
		if records := node.Read("users", 0); len(records) != 1 {
			return fmt.Errorf("%d records are left", len(records))
		}
		return nil
	})
}

func TestNoConnectionsForEachAddressClosesThePort(t *testing.T) {
	t.Parallel()
	node := harness.Winnow.NewNode(t, "max.connections.per.ip=0")
	node.Launch()
	harness.Eventually(t, func() error {
		if node.Running() && !strings.Contains(node.Log(), "is ready") {
			return errors.New("the node is starting")
		}
		return nil
	})
	requireMentions(t, node.Log(), "is ready", "refuses every client until max.connections.per.ip.overrides")
	harness.Dial(t, node.Addr).ExpectClosed()
	if status, _ := node.Get("/readyz"); status != http.StatusOK {
		t.Errorf("/readyz answers %d", status)
	}
}

func TestKafkasVariablesAreRead(t *testing.T) {
	t.Parallel()
	for _, prefix := range []string{"KAFKA_", "KAFKA_CFG_"} {
		node := harness.Winnow.NewNode(t, "log.retention.hours=48")
		folder := filepath.Join(node.Dir, "from-the-variable")
		node.Env = []string{
			prefix + "LOG_RETENTION_HOURS=24", prefix + "LOG_DIRS=" + folder, prefix + "NUM_IO_THREADS=8",
			prefix + "MESSAGE_MAX_BYTES=2000", "WINNOW_MESSAGE_MAX_BYTES=3000", prefix + "SSL_KEY_PASSWORD=Pa55word",
			"KAFKA_HOME=/opt/kafka", "KAFKA_PORT=tcp://127.0.0.1:9092", "KAFKA_SASL_USERNAME=app", "KAFKA_SECURITY_PROTOCOL=SSL",
		}
		node.Start()
		node.CreateTopic("orders", 1, 1)
		requireSettings(t, node, "orders", "retention.ms=86400000", "max.message.bytes=3000")
		_, err := os.Stat(filepath.Join(folder, "orders-0"))
		harness.Check(t, err)
		requireMentions(t, node.Log(), prefix+"LOG_DIRS, "+prefix+"LOG_RETENTION_HOURS", "WINNOW_MESSAGE_MAX_BYTES", "num.io.threads")
		for _, absent := range []string{"Pa55word", "KAFKA_HOME", "sasl.username"} {
			if strings.Contains(node.Log(), absent) {
				t.Errorf("the log mentions %s", absent)
			}
		}
	}
}

func TestAnEmptyKafkaVariableLeavesTheFileInForce(t *testing.T) {
	t.Parallel()
	node := harness.Winnow.NewNode(t, "authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer")
	node.Env = []string{"KAFKA_AUTHORIZER_CLASS_NAME=", "KAFKA_CFG_AUTHORIZER_CLASS_NAME=", "KAFKA_LOG_DIRS=", "KAFKA_LOG_RETENTION_HOURS="}
	node.Start()
	if result := node.CLI("topic", "create", "orders").Run(); result.ExitCode != 1 {
		t.Errorf("an anonymous client was not refused: %+v", result)
	}
}

func TestABadVariableIsNamed(t *testing.T) {
	t.Parallel()
	for variable, cause := range map[string]string{
		"KAFKA_LOG_RETENTION_HOURS=0":            "-1 means no limit",
		"KAFKA_SASL_KERBEROS_SERVICE_NAME=kafka": "cannot honour",
		"KAFKA_ERASURE_DEADLINE_MS=1000":         "write log.erasure.deadline.ms",
	} {
		node := harness.Winnow.NewNode(t)
		node.Env = []string{variable}
		name, _, _ := strings.Cut(variable, "=")
		requireNoStart(t, node, name, cause)
	}
}

func TestAMisnamedProtectionStopsTheStart(t *testing.T) {
	t.Parallel()
	for setting, meant := range map[string]string{
		"erasure.deadline.ms=30d":        "log.erasure.deadline.ms",
		"log.erasure.deadline.hours=720": "log.erasure.deadline.ms",
		"flush.before.ack=always":        "log.flush.before.ack",
		"log.flush.before.acks=always":   "log.flush.before.ack",
	} {
		requireNoStart(t, harness.Winnow.NewNode(t, setting), "write "+meant)
	}
}

func TestImportNeedsToKnowKafkasDefaults(t *testing.T) {
	t.Parallel()
	into := filepath.Join(t.TempDir(), "data")
	requireRefusal(t, harness.CLI(t, "import", t.TempDir(), "--into", into), "--properties", "--kafka-defaults")

	file := filepath.Join(t.TempDir(), "controller.properties")
	harness.WriteProperties(t, file, map[string]string{"process.roles": "controller"})
	requireRefusal(t, harness.CLI(t, "import", t.TempDir(), "--into", into, "--properties", file), "a controller's file")
}
