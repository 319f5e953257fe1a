package settings

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/winnow/winnow/internal/config"
	"github.com/winnow/winnow/internal/meta"
	"github.com/winnow/winnow/test/harness"
)

func TestTheOldAlterConfigsLeavesWinnowsProtectionsAlone(t *testing.T) {
	t.Parallel()
	node := harness.Start(t, "log.flush.before.ack=never")
	node.CreateTopic("own", 1, 1, "erasure.deadline.ms=60000", "flush.before.ack=always", "segment.ms=5000")
	node.CreateTopic("inherits", 1, 1)
	node.CLI("config", "set", "log.erasure.deadline.ms=1h").Output()
	node.CLI("config", "set", "--broker", "1", "log.flush.before.ack=auto").Output()
	check := func(responses kadm.AlterConfigsResponses, err error) {
		t.Helper()
		harness.Check(t, err)
		harness.Check(t, responses[0].Err)
	}

	check(node.Admin().AlterTopicConfigsState(t.Context(), changes("retention.ms=1000"), "own"))
	check(node.Admin().AlterBrokerConfigsState(t.Context(), changes("message.max.bytes=2000")))
	check(node.Admin().AlterBrokerConfigsState(t.Context(), changes("log.retention.bytes=5000000"), 1))
	requireSettings(t, node, "own", "erasure.deadline.ms=60000", "flush.before.ack=always", "retention.ms=1000", "segment.ms=604800000")
	requireSettings(t, node, "inherits", "erasure.deadline.ms=3600000", "flush.before.ack=auto", "max.message.bytes=2000")

	check(node.Admin().AlterTopicConfigsState(t.Context(), changes("erasure.deadline.ms=-1"), "own"))
	requireSettings(t, node, "own", "erasure.deadline.ms=-1")
}

func TestASettingThatOnlyKafkaHasIsCalledSo(t *testing.T) {
	t.Parallel()
	node := harness.Start(t)
	const words = "is a Kafka setting that Winnow has no use for"
	requireRefusal(t, node.CLI("config", "set", "--broker", "1", "background.threads=4"), words)
	requireRefusal(t, node.CLI("config", "set", "num.io.threads=4"), words)
	requireRefusal(t, node.CLI("config", "set", "background.music=on"), "is not a broker setting")
}

var coordinatorTopics = []string{meta.OffsetsTopic, meta.TransactionsTopic}

var safeSettings = []string{"cleanup.policy=compact", "delete.retention.ms=86400000", "flush.before.ack=always"}

func createCoordinatorTopics(t *testing.T, node *harness.Node) {
	harness.Check(t, node.Admin().FindGroupCoordinators(t.Context(), "g").Error())
	harness.Check(t, node.Admin().FindTxnCoordinators(t.Context(), "t").Error())
}

func TestInternalTopicsRefuseSettingsThatLoseState(t *testing.T) {
	t.Parallel()
	node := harness.Start(t)
	createCoordinatorTopics(t, node)
	for _, topic := range coordinatorTopics {
		for _, setting := range []string{
			"cleanup.policy=delete", "cleanup.policy=compact,delete", "cleanup.policy=", "delete.retention.ms=1000", "flush.before.ack=never",
		} {
			altered, err := node.Admin().AlterTopicConfigs(t.Context(), changes(setting), topic)
			harness.Check(t, err)
			requireMentions(t, altered[0].ErrMessage, "internal topic "+topic+" must keep")
		}
		requireRefusal(t, node.CLI("config", "reset", "--topic", topic, "cleanup.policy"), "must keep cleanup.policy=compact")
		replaced, err := node.Admin().AlterTopicConfigsState(t.Context(), changes("segment.ms=5000"), topic)
		harness.Check(t, err)
		requireMentions(t, replaced[0].ErrMessage, "must keep cleanup.policy=compact")
		requireSettings(t, node, topic, safeSettings...)

		node.AlterTopic(topic, "segment.ms=5000", "delete.retention.ms=172800000")
	}
}

func TestInternalTopicsDoNotInheritDefaultsThatLoseState(t *testing.T) {
	t.Parallel()
	node := harness.Start(t, "log.flush.before.ack=never")
	node.CLI("config", "set", "log.cleaner.delete.retention.ms=0").Output()

	_, err := node.Admin().CreateTopic(t.Context(), 1, 1, map[string]*string{"cleanup.policy": new("delete")}, meta.OffsetsTopic)
	if !errors.Is(err, kerr.InvalidConfig) {
		t.Errorf("creating %s under delete gave %v", meta.OffsetsTopic, err)
	}
	node.CreateTopic(meta.OffsetsTopic, 1, 1)
	createCoordinatorTopics(t, node)
	node.CreateTopic("users", 1, 1, "cleanup.policy=compact")
	node.Produce("users", harness.Record("u1", "Ann"))
	node.CLI("erase", "users", "--key", "u1", "--yes").Output()
	for _, topic := range append(coordinatorTopics, meta.ErasuresTopic) {
		requireSettings(t, node, topic, safeSettings...)
	}
}

func TestAnInternalTopicsStoredSettingsAreRepairedBeforeTheyDelete(t *testing.T) {
	t.Parallel()
	node := harness.Start(t, "log.retention.check.interval.ms=10", "offsets.topic.num.partitions=1")
	node.CreateTopic("orders", 1, 1)
	var offsets kadm.Offsets
	offsets.AddOffset("orders", 0, 42, -1)
	harness.Check(t, node.Admin().CommitAllOffsets(t.Context(), "billing", offsets))
	node.CreateTopic("clock", 1, 1)
	node.Produce("clock", harness.Record("k", "younger than the commit"))
	node.Stop()
	editMetadata(t, node, func(d *meta.Draft) {
		d.SetTopicSettings(meta.OffsetsTopic, config.Values{"cleanup.policy": "delete", "retention.ms": "1"})
		d.SetTopicSettings("clock", config.Values{"retention.ms": "1"})
	})

	node.Start()
	harness.Within(t, 10*time.Second, func() error {
		if start, _ := node.Offsets("clock", 0); start == 0 {
			return errors.New("retention has not run")
		}
		return nil
	})
	node.Restart()
	requireSettings(t, node, meta.OffsetsTopic, safeSettings...)
	requireMentions(t, node.Log(), "old.cleanup.policy=delete", "new.cleanup.policy=compact")
	harness.Eventually(t, func() error {
		fetched, err := node.Admin().FetchOffsets(t.Context(), "billing")
		if got := fetched["orders"][0].At; err == nil && got != 42 {
			return fmt.Errorf("the group's offset is %d", got)
		}
		return err
	})
}
