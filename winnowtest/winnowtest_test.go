package winnowtest_test

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"go.uber.org/goleak"

	"github.com/winnow/winnow/winnowtest"
)

const day = 24 * time.Hour

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func connect(t *testing.T, broker *winnowtest.Broker, options ...kgo.Opt) *kgo.Client {
	client, err := kgo.NewClient(append(options, kgo.SeedBrokers(broker.Addr()), kgo.AllowAutoTopicCreation(), kgo.DefaultProduceTopic("t"))...)
	check(t, err)
	t.Cleanup(client.Close)
	return client
}

func onDisk(t *testing.T, broker *winnowtest.Broker, words ...string) []string {
	segments, err := filepath.Glob(filepath.Join(broker.Dir(), "t-0", "*.log*"))
	check(t, err)
	var content []byte
	for _, segment := range segments {
		data, err := os.ReadFile(segment)
		check(t, err)
		content = append(content, data...)
	}
	return slices.DeleteFunc(words, func(word string) bool { return !bytes.Contains(content, []byte(word)) })
}

func TestAWeekOfRetentionPassesAtOnce(t *testing.T) {
	broker := winnowtest.Start(t)
	client := connect(t, broker)
	check(t, client.ProduceSync(t.Context(), kgo.StringRecord("old news")).FirstErr())

	for _, step := range []struct {
		by        time.Duration
		wantStart int64
	}{{7*day - time.Hour, 0}, {2 * time.Hour, 1}} {
		broker.Advance(step.by)
		starts, err := kadm.NewClient(client).ListStartOffsets(t.Context(), "t")
		check(t, err)
		if got := starts["t"][0].Offset; got != step.wantStart {
			t.Errorf("%v later the log starts at %d, want %d", step.by, got, step.wantStart)
		}
	}
	if left := onDisk(t, broker, "old news"); len(left) > 0 {
		t.Errorf("%q is still on the disk", left)
	}
}

func TestOneAdvanceRunsEveryCleaningOnTheWay(t *testing.T) {
	broker := winnowtest.Start(t, "log.cleanup.policy=compact", "log.cleaner.max.compaction.lag.ms=1d")
	check(t, connect(t, broker).ProduceSync(t.Context(),
		kgo.KeyStringRecord("ann-key", "ann-value"), kgo.KeyStringRecord("bob-key", "bob-value"),
		&kgo.Record{Key: []byte("ann-key")}).FirstErr())

	broker.Advance(2*day + time.Minute)
	if got := onDisk(t, broker, "ann-key", "ann-value", "bob-value"); !slices.Equal(got, []string{"bob-value"}) {
		t.Errorf("the disk holds %q", got)
	}
}

func TestAGroupReadsOnAcrossAnAdvance(t *testing.T) {
	broker := winnowtest.Start(t)
	client := connect(t, broker, kgo.ConsumerGroup("g"), kgo.ConsumeTopics("t"))
	var generations []int32
	for week := range 2 {
		value := fmt.Sprint("week ", week)
		check(t, client.ProduceSync(t.Context(), &kgo.Record{Value: []byte(value), Timestamp: broker.Now()}).FirstErr())
		if got := client.PollFetches(t.Context()).Records(); len(got) != 1 || string(got[0].Value) != value {
			t.Fatalf("read %v, want %q", got, value)
		}
		_, generation := client.GroupMetadata()
		generations = append(generations, generation)
		broker.Advance(8 * day)
	}
	if generations[0] != generations[1] {
		t.Errorf("the group rebalanced: generations %v", generations)
	}
}

func TestEtcdIsNotLinked(t *testing.T) {
	out, err := exec.CommandContext(t.Context(), "go", "list", "-deps", ".").Output()
	check(t, err)
	if deps := string(out); strings.Contains(deps, "go.etcd.io/etcd") || !strings.Contains(deps, "internal/server") {
		t.Errorf("winnowtest links:\n%s", deps)
	}
}

func TestACommaInTheTestsNameMakesNoSecondFolder(t *testing.T) {
	t.Run("compact,delete", func(t *testing.T) {
		dirs, err := kadm.NewClient(connect(t, winnowtest.Start(t))).DescribeBrokerLogDirs(t.Context(), 1, nil)
		check(t, err)
		if len(dirs) != 1 {
			t.Errorf("the broker has %d data folders", len(dirs))
		}
	})
}
