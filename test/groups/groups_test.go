package groups

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/winnow/winnow/test/harness"
)

func TestGroupsReadIndependentlyShareAndResumeAfterACrash(t *testing.T) {
	eachProtocol(t, func(t *testing.T, protocol []kgo.Opt) {
		node := harness.Start(t, quick...)
		node.CreateTopic("clicks", 4, 1)
		ann, bob := consume(t, node.Endpoint, "billing", "clicks", protocol...), consume(t, node.Endpoint, "billing", "clicks", protocol...)
		audit := consume(t, node.Endpoint, "audit", "clicks", protocol...)
		awaitSharing(t, 4, ann, bob)

		first := spread(node.Endpoint, "clicks", 4, "first")
		awaitValues(t, first, ann, bob)
		awaitValues(t, first, audit)
		awaitCommitted(t, node.Endpoint, "billing", 8)
		audit.close()

		node.Kill()
		node.Start()
		second := spread(node.Endpoint, "clicks", 4, "second")
		awaitValues(t, slices.Concat(first, second), ann, bob)
		awaitValues(t, second, consume(t, node.Endpoint, "audit", "clicks", protocol...))

		bob.close()
		awaitSharing(t, 4, ann)
	})
}

func TestAStaticMemberRestartsWithoutDisturbingTheOthers(t *testing.T) {
	eachProtocol(t, func(t *testing.T, protocol []kgo.Opt) {
		node := harness.Start(t, quick...)
		node.CreateTopic("clicks", 4, 1)
		start := func(instance string) *consumer {
			return consume(t, node.Endpoint, "g", "clicks", append(slices.Clone(protocol), kgo.InstanceID(instance))...)
		}
		ann, bob := start("ann"), start("bob")
		awaitSharing(t, 4, ann, bob)
		awaitValues(t, spread(node.Endpoint, "clicks", 4, "v"), ann, bob)
		_, _, lossesBefore := ann.state()
		_, held, _ := bob.state()

		bob.close()
		bob = start("bob")
		awaitSharing(t, 4, ann, bob)
		_, _, losses := ann.state()
		if _, holds, _ := bob.state(); !slices.Equal(holds, held) || losses != lossesBefore {
			t.Fatalf("bob went from %v to %v, and ann gave up %d partitions", held, holds, losses-lossesBefore)
		}
	})
}

func TestARollingRestartChangesAGroupsProtocolAndBack(t *testing.T) {
	t.Parallel()
	node := harness.Start(t, quick...)
	node.CreateTopic("clicks", 4, 1)
	start := func(protocol string) *consumer {
		return consume(t, node.Endpoint, "g", "clicks", protocols[protocol]...)
	}
	all := []*consumer{start("eager"), start("eager")}
	var written []string
	for i, step := range []struct{ restartAs, listed string }{
		{"consumer", "g consumer Stable"}, {"consumer", "g consumer Stable"}, {"eager", "g consumer Stable"}, {"eager", "g classic Stable"},
	} {
		all[i].close()
		all = append(all, start(step.restartAs))
		awaitListed(t, node.Endpoint, step.listed)
		awaitSharing(t, 4, all[i+1:]...)
		written = append(written, spread(node.Endpoint, "clicks", 4, fmt.Sprint("step", i, "-"))...)
		awaitValues(t, written, all...)
	}
}

func TestARegularExpressionPicksUpNewTopics(t *testing.T) {
	t.Parallel()
	node := harness.Start(t, quick...)
	node.CreateTopic("orders.eu", 1, 1)
	node.CreateTopic("refunds", 1, 1)
	c := consume(t, node.Endpoint, "g", `orders\..*`, kgo.ServerSideBalancer(), kgo.ConsumeRegex(), kgo.MetadataMaxAge(200*time.Millisecond))
	spread(node.Endpoint, "refunds", 1, "refund")
	values := spread(node.Endpoint, "orders.eu", 1, "eu")
	awaitValues(t, values, c)
	node.CreateTopic("orders.us", 1, 1)
	awaitValues(t, append(values, spread(node.Endpoint, "orders.us", 1, "us")...), c)
}

func TestAdministeringAGroup(t *testing.T) {
	t.Parallel()
	node := harness.Start(t, quick...)
	admin, ctx := node.Admin(), t.Context()
	node.CreateTopic("clicks", 2, 1)
	node.CreateTopic("views", 1, 1)
	c := consume(t, node.Endpoint, "g", "clicks", kgo.ClientID("reader"))
	awaitValues(t, spread(node.Endpoint, "clicks", 2, "v"), c)

	described, err := admin.DescribeGroups(ctx, "g")
	harness.Check(t, err)
	if g := described["g"]; g.State != "Stable" || g.Members[0].ClientID != "reader" || len(g.AssignedPartitions()["clicks"]) != 2 {
		t.Fatalf("described as %+v", g)
	}
	var rewind kadm.Offsets
	rewind.AddOffset("clicks", 0, 1, -1)
	rewind.AddOffset("views", 0, 10, -1)
	wantError(t, admin.CommitAllOffsets(ctx, "g", rewind), kerr.UnknownMemberID)
	_, err = admin.DeleteGroup(ctx, "g")
	wantError(t, err, kerr.NonEmptyGroup)

	c.close()
	harness.Check(t, admin.CommitAllOffsets(ctx, "g", rewind))
	awaitCommitted(t, node.Endpoint, "g", 1+2+10)

	_, err = admin.DeleteTopic(ctx, "views")
	harness.Check(t, err)
	node.CreateTopic("views", 1, 1)
	_, err = admin.DeleteOffsets(ctx, "g", kadm.TopicsSet{"clicks": {1: {}}})
	harness.Check(t, err)
	node.Restart()
	awaitCommitted(t, node.Endpoint, "g", 1)

	awaitListed(t, node.Endpoint, "g classic Empty")
	_, err = admin.DeleteGroup(ctx, "g")
	harness.Check(t, err)
	node.Restart()
	awaitListed(t, node.Endpoint, "")
}

func TestOffsetsSurviveTheCompactionOfTheirTopic(t *testing.T) {
	t.Parallel()
	node := harness.Start(t, "offsets.topic.num.partitions=1", "log.cleaner.max.compaction.lag.ms=200")
	node.CreateTopic("clicks", 1, 1)
	for offset := range int64(50) {
		var offsets kadm.Offsets
		offsets.AddOffset("clicks", 0, offset+1, -1)
		harness.Check(t, node.Admin().CommitAllOffsets(t.Context(), "g", offsets))
	}
	harness.Eventually(t, func() error {
		if records := node.Read("__consumer_offsets", 0); len(records) != 1 {
			return fmt.Errorf("%d records are left", len(records))
		}
		return nil
	})
	node.Kill()
	node.Start()
	awaitCommitted(t, node.Endpoint, "g", 50)
}

func TestInternalTopicsKeepTombstonesWhateverTheClustersDefault(t *testing.T) {
	t.Parallel()
	node := harness.Start(t, "log.cleaner.delete.retention.ms=0")
	harness.Check(t, node.Admin().FindGroupCoordinators(t.Context(), "g").Error())
	harness.Check(t, node.Admin().FindTxnCoordinators(t.Context(), "t").Error())
	for _, topic := range []string{"__consumer_offsets", "__transaction_state"} {
		described, err := node.Admin().DescribeTopicConfigs(t.Context(), topic)
		harness.Check(t, err)
		if !slices.ContainsFunc(described[0].Configs, func(c kadm.Config) bool {
			return c.Key == "delete.retention.ms" && c.MaybeValue() == "86400000"
		}) {
			t.Errorf("%s has %+v", topic, described[0].Configs)
		}
	}
}

func TestAGroupThatARequestRepeatsIsAnsweredOnce(t *testing.T) {
	t.Parallel()
	node := harness.Start(t)
	node.CreateTopic("clicks", 1, 1)
	var offsets kadm.Offsets
	offsets.AddOffset("clicks", 0, 7, -1)
	harness.Check(t, node.Admin().CommitAllOffsets(t.Context(), "g", offsets))
	conn, repeated := harness.Dial(t, node.Addr), slices.Repeat([]string{"g"}, 1000)
	fetch := func(groups ...kmsg.OffsetFetchRequestGroup) []kmsg.OffsetFetchResponseGroup {
		return conn.Call(&kmsg.OffsetFetchRequest{Version: 8, Groups: groups}).(*kmsg.OffsetFetchResponse).Groups
	}
	wanted := kmsg.OffsetFetchRequestGroup{Group: "g", Topics: []kmsg.OffsetFetchRequestGroupTopic{{Topic: "clicks", Partitions: make([]int32, 1000)}}}
	refused := fetch(wanted, wanted)
	wantError(t, kerr.ErrorForCode(refused[0].ErrorCode), kerr.InvalidRequest)
	answers := []int{
		len(refused), len(fetch(wanted)[0].Topics[0].Partitions),
		len(conn.Call(&kmsg.DescribeGroupsRequest{Groups: repeated}).(*kmsg.DescribeGroupsResponse).Groups),
		len(conn.Call(&kmsg.ConsumerGroupDescribeRequest{Groups: repeated}).(*kmsg.ConsumerGroupDescribeResponse).Groups),
		len(conn.Call(&kmsg.DescribeTransactionsRequest{TransactionalIDs: repeated}).(*kmsg.DescribeTransactionsResponse).TransactionStates),
	}
	if slices.Min(answers) != 1 || slices.Max(answers) != 1 {
		t.Fatalf("the requests got %v answers", answers)
	}
}
