package groups

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/winnow/winnow/internal/batch"
	"github.com/winnow/winnow/test/harness"
)

// eachVersion runs a test with a client that adds its own partitions and keeps
// its epoch, and with one that speaks version 2 of the transaction protocol.
func eachVersion(t *testing.T, test func(*testing.T, []kgo.Opt)) {
	t.Parallel()
	for name, version := range map[string][]kgo.Opt{"version1": {kgo.MaxVersions(kversion.V3_6_0())}, "version2": nil} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, version)
		})
	}
}

func transactional(at *harness.Endpoint, id string, version []kgo.Opt, opts ...kgo.Opt) *kgo.Client {
	return at.Client(slices.Concat(version, opts, []kgo.Opt{
		kgo.TransactionalID(id), kgo.DefaultProduceTopic("ledger"), kgo.RecordPartitioner(kgo.ManualPartitioner()),
	})...)
}

// begin opens a transaction and writes value to both partitions of the ledger.
func begin(t *testing.T, client *kgo.Client, value string) {
	t.Helper()
	harness.Check(t, client.BeginTransaction())
	harness.Check(t, client.ProduceSync(t.Context(), &kgo.Record{Value: []byte(value)}, &kgo.Record{Partition: 1, Value: []byte(value)}).FirstErr())
}

// awaitLedger waits until nothing is open and the committed values are these.
func awaitLedger(t *testing.T, at *harness.Endpoint, want string) {
	t.Helper()
	harness.Eventually(t, func() error {
		var values []string
		for _, r := range at.ReadTopic("ledger") {
			values = append(values, string(r.Value))
		}
		if got := strings.Join(values, " "); got != want {
			return fmt.Errorf("the ledger holds %q, want %q", got, want)
		}
		if open := openTransactions(t, at); open > 0 {
			return fmt.Errorf("%d partitions have a transaction open", open)
		}
		return nil
	})
}

func openTransactions(t *testing.T, at *harness.Endpoint) (open int) {
	client := at.Client()
	defer client.Close()
	described, err := kadm.NewClient(client).DescribeProducers(t.Context(), kadm.TopicsSet{"ledger": {0: {}, 1: {}}})
	harness.Check(t, err)
	described.EachProducer(func(p kadm.DescribedProducer) {
		if p.CurrentTxnStartOffset >= 0 {
			open++
		}
	})
	return open
}

func TestOnlyCommittedTransactionsAreReadAndAnOpenOneSurvivesACrash(t *testing.T) {
	eachVersion(t, func(t *testing.T, version []kgo.Opt) {
		node := harness.Start(t)
		node.CreateTopic("ledger", 2, 1)
		client := transactional(node.Endpoint, "teller", version)
		begin(t, client, "a")
		harness.Check(t, client.EndTransaction(t.Context(), kgo.TryCommit))
		begin(t, client, "b")
		harness.Check(t, client.EndTransaction(t.Context(), kgo.TryAbort))
		begin(t, client, "c")

		node.Kill()
		node.Start()
		admin := kadm.NewClient(node.Client()) // the shared one would trip over its dead connections
		described, err := admin.DescribeTransactions(t.Context(), "teller")
		harness.Check(t, err)
		listed, err := admin.ListTransactions(t.Context(), nil, []string{"Ongoing"})
		harness.Check(t, err)
		if d := described["teller"]; d.State != "Ongoing" || len(d.Topics["ledger"]) != 2 || len(listed) != 1 || openTransactions(t, node.Endpoint) != 2 {
			t.Fatalf("described as %+v, listed as %+v", d, listed)
		}
		if records := node.ReadTopic("ledger"); len(records) != 2 {
			t.Fatalf("read %v before the commit", harness.Describe(records))
		}

		harness.Check(t, client.EndTransaction(t.Context(), kgo.TryCommit))
		node.Kill() // perhaps before the markers
		node.Start()
		awaitLedger(t, node.Endpoint, "a c a c")
	})
}

func TestANewProducerFencesTheOldAndAbortsItsTransaction(t *testing.T) {
	eachVersion(t, func(t *testing.T, version []kgo.Opt) {
		node := harness.Start(t)
		node.CreateTopic("ledger", 2, 1)
		zombie, successor := transactional(node.Endpoint, "teller", version), transactional(node.Endpoint, "teller", version)
		begin(t, zombie, "old")
		begin(t, successor, "new")
		wantError(t, zombie.EndTransaction(t.Context(), kgo.TryCommit), kerr.ProducerFenced)
		harness.Check(t, successor.EndTransaction(t.Context(), kgo.TryCommit))
		awaitLedger(t, node.Endpoint, "new new")
	})
}

func TestAnAbandonedTransactionTimesOut(t *testing.T) {
	eachVersion(t, func(t *testing.T, version []kgo.Opt) {
		node := harness.Start(t)
		node.CreateTopic("ledger", 2, 1)
		client := transactional(node.Endpoint, "teller", version, kgo.TransactionTimeout(2*time.Second))
		harness.Check(t, client.BeginTransaction())
		harness.Check(t, client.ProduceSync(t.Context(), kgo.StringRecord("abandoned")).FirstErr())
		node.Produce("ledger", harness.Record("k", "plain"))
		awaitLedger(t, node.Endpoint, "plain")
		if client.EndTransaction(t.Context(), kgo.TryCommit) == nil {
			t.Fatal("the commit succeeded after the timeout")
		}
	})
}

func TestALateWriteCannotOpenATransaction(t *testing.T) {
	eachVersion(t, func(t *testing.T, version []kgo.Opt) {
		node := harness.Start(t)
		node.CreateTopic("ledger", 2, 1)
		client := transactional(node.Endpoint, "teller", version)
		begin(t, client, "a")
		id, epoch, err := client.ProducerID(t.Context())
		harness.Check(t, err)
		harness.Check(t, client.EndTransaction(t.Context(), kgo.TryCommit))

		late := batch.Builder{Producer: &batch.Producer{ID: id, Epoch: epoch, BaseSequence: 1, Transactional: true}}
		late.Add(time.Now().UnixMilli(), nil, []byte("late"))
		topics, err := node.Admin().ListTopics(t.Context(), "ledger")
		harness.Check(t, err)
		awaitLedger(t, node.Endpoint, "a a")
		resp, err := (&kmsg.ProduceRequest{TransactionID: new("teller"), Acks: -1, TimeoutMillis: 10_000, Topics: []kmsg.ProduceRequestTopic{{
			Topic: "ledger", TopicID: topics["ledger"].ID, Partitions: []kmsg.ProduceRequestTopicPartition{{Records: late.Build()}},
		}}}).RequestWith(t.Context(), client.Broker(int(node.ID)))
		harness.Check(t, err)
		want := kerr.InvalidProducerEpoch
		if version != nil {
			want = kerr.InvalidTxnState
		}
		wantError(t, kerr.ErrorForCode(resp.Topics[0].Partitions[0].ErrorCode), want)
		awaitLedger(t, node.Endpoint, "a a")
	})
}

func TestAnAdministratorAbortsATransactionOnItsPartitions(t *testing.T) {
	t.Parallel()
	node := harness.Start(t)
	node.CreateTopic("ledger", 2, 1)
	client := transactional(node.Endpoint, "teller", nil, kgo.TransactionTimeout(10*time.Minute))
	begin(t, client, "hanging")
	node.Produce("ledger", harness.Record("k", "plain"))
	id, epoch, err := client.ProducerID(t.Context())
	harness.Check(t, err)
	_, err = node.Admin().WriteTxnMarkers(t.Context(), kadm.TxnMarkers{ProducerID: id, ProducerEpoch: epoch, Topics: kadm.TopicsSet{"ledger": {0: {}, 1: {}}}})
	harness.Check(t, err)
	awaitLedger(t, node.Endpoint, "plain")
}

// copyExactlyOnce moves count records from "in" to the ledger, a few to each
// transaction. It aborts every third, and calls disturb inside each.
func copyExactlyOnce(t *testing.T, at *harness.Endpoint, version []kgo.Opt, count int64, disturb func(round int)) {
	var session *kgo.GroupTransactSession
	restart := func() {
		var err error
		session, err = kgo.NewGroupTransactSession(append(slices.Clone(version),
			kgo.SeedBrokers(at.Seeds()...), kgo.TransactionalID("copier"), kgo.ConsumerGroup("copier"), kgo.InstanceID("copier"),
			kgo.ConsumeTopics("in"), kgo.FetchMaxWait(100*time.Millisecond), kgo.MetadataMinAge(50*time.Millisecond),
			kgo.HeartbeatInterval(100*time.Millisecond), kgo.RecordPartitioner(kgo.ManualPartitioner()))...)
		harness.Check(t, err)
	}
	restart()
	defer func() { session.Close() }()
	ctx, cancel := context.WithTimeout(t.Context(), harness.Patience)
	defer cancel()
	for round, copied := 0, int64(0); copied < count; round++ {
		wait, stop := context.WithTimeout(ctx, time.Second)
		records := session.PollRecords(wait, 4).Records()
		stop()
		harness.Check(t, ctx.Err())
		err := session.Begin()
		for _, r := range records {
			err = errors.Join(err, session.ProduceSync(ctx, &kgo.Record{Topic: "ledger", Partition: r.Partition, Value: r.Value}).FirstErr())
		}
		disturb(round)
		if _, failure := session.End(ctx, kgo.TransactionEndTry(err == nil && round%3 != 1)); failure != nil {
			session.Close()
			restart()
		}
		copied, _ = committed(t, at, "copier") // nothing counts while the coordinator is away
	}
}

func fillInput(at *harness.Endpoint, replicas int16, perPartition int) (want string) {
	at.CreateTopic("in", 2, replicas)
	at.CreateTopic("ledger", 2, replicas)
	var values []string
	var records []*kgo.Record
	for i := range 2 * perPartition {
		values = append(values, strconv.Itoa(i))
		records = append(records, &kgo.Record{Partition: int32(i / perPartition), Value: []byte(values[i])})
	}
	at.Produce("in", records...)
	return strings.Join(values, " ")
}

func TestOffsetsCommitWithTheirTransactionAcrossACrash(t *testing.T) {
	eachVersion(t, func(t *testing.T, version []kgo.Opt) {
		node := harness.Start(t, quick...)
		want := fillInput(node.Endpoint, 1, 10)
		copyExactlyOnce(t, node.Endpoint, version, 20, func(round int) {
			if round == 2 {
				node.Kill()
				node.Start()
			}
		})
		awaitLedger(t, node.Endpoint, want)
	})
}
