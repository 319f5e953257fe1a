package erasure

import (
	"fmt"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/winnow/winnow/test/harness"
)

func TestACompleteErasureLeavesNoTraceEvenIfTheBrokerIsKilledAtOnce(t *testing.T) {
	t.Parallel()
	node := harness.Start(t)
	node.CreateTopic("history", 2, 1, "retention.ms=-1")
	written := scatter(node.Endpoint, "history", 2)
	_, err := node.Admin().CreatePartitions(t.Context(), 1, "history")
	harness.Check(t, err)
	written += scatter(node.Endpoint, "history", 3)
	before := others(node.Endpoint, "history")

	counted := decode[struct{ Records int64 }](t, node.CLI("erase", "history", "--key", person, "--dry-run", "--json").Output())
	expect(t, "the dry run's count", counted.Records, written)
	expect(t, "partitions that hold the value after the dry run", len(node.Find(secret)), 3)

	r := mustErase(t, node.Endpoint, "history", "--key", person, "--reference", "DSR-7")
	node.Kill()
	expect(t, "files with the value", node.Find(secret), []string{})
	expect(t, "files with the key", node.Find(person), []string{})
	expect(t, "the receipt", []any{r.RecordsRemoved, r.RequestedBy, r.Reference, r.TombstonesExpireAt == nil}, []any{written, "User:ANONYMOUS", "DSR-7", true})

	node.Start()
	expect(t, "the other records", others(node.Endpoint, "history"), before)
	listed := decode[struct{ Receipts []receipt }](t, node.CLI("receipts", "--json").Output()).Receipts
	if len(listed) != 1 || !reflect.DeepEqual(listed[0], r) {
		t.Fatalf("after a restart the receipts are %+v, want %+v", listed, r)
	}
	if text := node.CLI("receipts").Output() + node.CLI("receipts", r.ID).Output(); strings.Count(text, "DSR-7") != 2 {
		t.Fatalf("the list and the receipt read:\n%s", text)
	}

	expect(t, "a search that finds nothing", node.CLI("receipts", "--reference", "DSR-8").Output(), "No receipt matches.\n")
	expect(t, "the status for an unknown --before", node.CLI("receipts", "--before", "unknown").Run().ExitCode, 1)
	if result := node.CLI("erase", "history", "--key", person, "--yes").Run(); result.ExitCode != 0 || !strings.Contains(result.Stderr, "1 of 1 key had no record") {
		t.Fatalf("erasing again: %+v", result)
	}

	node.Produce("history", harness.Record(person, "a new customer"))
	expect(t, "a later write", harness.Replay(node.ReadTopic("history"))[person], "a new customer")
}

func TestConsumersOfACompactedTopicGetATombstoneThatThenExpires(t *testing.T) {
	t.Parallel()
	node := harness.Start(t)
	node.CreateTopic("users", 2, 1, "cleanup.policy=compact", "delete.retention.ms=3000")
	node.Produce("users", harness.Record(person, secret), harness.Record("bob", "1"))
	following := node.Client(kgo.ConsumeTopics("users"))
	harness.Poll(t, following, 2)

	r := mustErase(t, node.Endpoint, "users", "--key", person)
	expect(t, "files with the value", node.Find(secret), []string{})
	expect(t, "what a consumer gets", harness.Describe(harness.Poll(t, following, 1)), []string{"2:" + person})
	harness.Eventually(t, func() error {
		if files := node.Find(person); len(files) > 0 {
			return fmt.Errorf("the key is in %v", files)
		}
		return nil
	})
	if early := time.Until(*r.TombstonesExpireAt); early > 0 {
		t.Fatalf("the tombstone went %v before the receipt said", early)
	}
}

func TestAKeysFileFromWindowsErasesInEveryMatchingTopic(t *testing.T) {
	t.Parallel()
	node := harness.Start(t)
	for _, topic := range []string{"orders.eu", "orders.us", "old.orders.eu"} {
		node.CreateTopic(topic, 1, 1)
		node.Produce(topic, harness.Record("u0", "v"), harness.Record("bob", "v"), harness.Record("u99999", "v"), harness.Record("\x00\xff", "v"))
	}
	var file strings.Builder
	file.WriteString("\ufeff")
	for i := range 100_000 {
		fmt.Fprintf(&file, "u%d\r\n", i)
	}
	r := mustErase(t, node.Endpoint, "--pattern", `orders\..*`, "--keys-file", writeFile(t, file.String()))
	expect(t, "the receipt", []any{r.Topics, r.Keys, r.KeysFound, r.RecordsRemoved}, []any{[]string{"orders.eu", "orders.us"}, 100_000, 2, 4})

	mustErase(t, node.Endpoint, "orders.eu", "--hex", "--key", "00FF")
	expect(t, "what is left", harness.Describe(node.Read("orders.eu", 0)), []string{"1:bob=v"})
	expect(t, "records in a topic that does not match", len(node.Read("old.orders.eu", 0)), 4)
}

func TestBadRequestsAreRefusedBeforeAnythingChanges(t *testing.T) {
	t.Parallel()
	node := harness.Start(t)
	node.CreateTopic("users", 1, 1)
	node.Produce("users", harness.Record(person, secret))
	for _, c := range []struct {
		args []string
		exit int
		want string
	}{
		{[]string{"users", "--key", person}, 2, "add --yes"},
		{[]string{"users", "--yes"}, 2, "keys-file"},
		{[]string{"--yes", "--key", person}, 2, "TOPIC or --pattern"},
		{[]string{"users", "--yes", "--key", ""}, 2, "--key is empty"},
		{[]string{"users", "--yes", "--key", person, "--hex"}, 2, "hexadecimal"},
		{[]string{"user", "--yes", "--key", person}, 1, "topic user does not exist"},
		{[]string{"__consumer_offsets", "--yes", "--key", person}, 1, "internal"},
		{[]string{"--pattern", "*s", "--yes", "--key", person}, 1, "not a regular expression"},
		{[]string{"--pattern", "use", "--yes", "--key", person}, 1, "no topic's whole name matches"},
		{[]string{"users", "--yes", "--key", person, "--reference", person}, 1, "one of the keys"},
		{[]string{"users", "--yes", "--keys-file", writeFile(t, "\r\n")}, 1, "no keys"},
		{[]string{"users", "--yes", "--keys-file", writeFile(t, person+"\n"+person+" \n")}, 1, "line 2 begins or ends with white space"},
		{[]string{"users", "--yes", "--keys-file", filepath.Join(t.TempDir(), "absent")}, 1, "no such file"},
		{[]string{"users", "--yes", "--keys-file", t.TempDir()}, 1, "is a directory"},
	} {
		result := node.CLI(append([]string{"erase"}, c.args...)...).Run()
		if result.ExitCode != c.exit || !strings.Contains(result.Stderr, c.want) || strings.Contains(result.Stderr, person) {
			t.Errorf("%q: got %+v, want status %d and %q", c.args, result, c.exit, c.want)
		}
	}
	expect(t, "the records", len(node.Read("users", 0)), 1)
	expect(t, "the receipts", node.CLI("receipts").Output(), "There are no receipts.\n")
}

func TestTheCommandWaitsThroughAnOpenTransactionAndACrash(t *testing.T) {
	t.Parallel()
	node := harness.Start(t)
	node.CreateTopic("users", 1, 1)
	producer := node.Client(kgo.TransactionalID("signup"), kgo.DefaultProduceTopic("users"))
	harness.Check(t, producer.BeginTransaction())
	harness.Check(t, producer.ProduceSync(t.Context(), harness.Record(person, secret), harness.Record("bob", "1")).FirstErr())

	command := node.CLI("erase", "users", "--key", person, "--yes").Start()
	harness.Eventually(t, func() error {
		if !strings.Contains(command.Log(), "a transaction is still open") {
			return fmt.Errorf("it has printed %q", command.Log())
		}
		return nil
	})
	if got := node.CLI("explain", "users").Output(); !strings.Contains(got, "An erasure is pending on broker 1") {
		t.Fatalf("explain says:\n%s", got)
	}
	node.Kill()
	node.Start()
	harness.Check(t, producer.EndTransaction(t.Context(), kgo.TryCommit))
	expect(t, "the exit status", command.Wait(), 0)
	expect(t, "files with the value", node.Find(secret), []string{})
	expect(t, "what is left", harness.Describe(node.ReadCommitted("users", 0)), []string{"1:bob=1"})
}

func TestAConfirmedPatternCoversTheTopicsThatTheQuestionNamed(t *testing.T) {
	t.Parallel()
	node := harness.Start(t)
	create := func(topic string) {
		node.CreateTopic(topic, 1, 1)
		node.Produce(topic, harness.Record(person, secret))
	}
	create("orders.eu")
	asked := node.CLI("erase", "--pattern", "orders.*", "--key", person).AtTerminal()
	asked.Expect("1 record from orders.eu", "to go ahead")
	create("orders.us")
	expect(t, "the exit status", asked.Answer("orders.*"), 0)
	expect(t, "the records", []int{len(node.Read("orders.eu", 0)), len(node.Read("orders.us", 0))}, []int{0, 1})

	asked = node.CLI("erase", "orders.us", "--key", person).AtTerminal()
	asked.Expect("to go ahead")
	_, err := node.Admin().DeleteTopic(t.Context(), "orders.us")
	harness.Check(t, err)
	create("orders.us")
	expect(t, "the exit status for a namesake", asked.Answer("orders.us"), 1)
	asked.Expect("deleted since the dry run")
	expect(t, "its records", len(node.Read("orders.us", 0)), 1)
}
