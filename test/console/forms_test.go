package console

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/winnow/winnow/test/harness"
)

const erased = "Every replica has confirmed"

func createWithPeople(node *harness.Node, topics ...string) {
	for _, topic := range topics {
		node.CreateTopic(topic, 1, 1)
		node.Produce(topic, harness.Record("ann", "1"), harness.Record("bob", "2"))
	}
}

func recreate(t *testing.T, node *harness.Node, topic string) {
	t.Helper()
	_, err := node.Admin().DeleteTopic(t.Context(), topic)
	harness.Check(t, err)
	createWithPeople(node, topic)
}

func TestAnEditAfterTheDryRunErasesNobodyUntilANewOneIsConfirmed(t *testing.T) {
	t.Parallel()
	node := harness.Start(t)
	createWithPeople(node, "users", "orders")
	dryRun := func() *page {
		return open(t, node, "/erasure").fill("topic", "users").fill("keys", "ann").fill("reference", "DSR-1").press("Dry run")
	}
	for field, text := range map[string]string{"topic": "orders", "pattern": "on", "keys": "bob", "reference": "DSR-2", "no_tombstone": "on"} {
		dryRun().fill(field, text).fill("confirm", "users").press("Erase").expect("edited after its dry run")
	}
	wantReceipts(t, node)

	again := dryRun().fill("keys", "bob").fill("reference", "DSR-2").fill("confirm", "users").press("Erase")
	again.press("Erase").expect("Type “users” to confirm. Nothing was changed")
	again.fill("confirm", "users").press("Erase").await(erased)
	wantReceipts(t, node, "DSR-2")
	wantRecords(t, node, "users", "0:ann=1")
}

func TestAPatternErasesInTheTopicsThatItsDryRunListed(t *testing.T) {
	t.Parallel()
	node := harness.Start(t)
	createWithPeople(node, "orders.eu", "orders.us")
	dryRun := func(pattern string) *page {
		return open(t, node, "/erasure").fill("topic", pattern).fill("pattern", "on").fill("keys", "ann").press("Dry run")
	}
	review := dryRun("orders.*").expect("found in orders.eu, orders.us,")
	createWithPeople(node, "orders.uk")
	review.fill("confirm", "orders.*").press("Erase").await(erased)
	wantRecords(t, node, "orders.eu", "1:bob=2")
	wantRecords(t, node, "orders.us", "1:bob=2")
	wantRecords(t, node, "orders.uk", "0:ann=1", "1:bob=2")

	dryRun("*orders").expect("not a regular expression")
}

func TestNoFormActsOnATopicThatWasCreatedAgainSinceItsPage(t *testing.T) {
	t.Parallel()
	node := harness.Start(t)
	for name, c := range map[string]struct {
		prepare func(t *testing.T, topic string) *page
		button  string
	}{
		"erase": {func(t *testing.T, topic string) *page {
			return open(t, node, "/erasure").fill("topic", topic).fill("keys", "ann").press("Dry run").fill("confirm", topic)
		}, "Erase"},
		"purge": {func(t *testing.T, topic string) *page {
			return open(t, node, "/topics/"+topic+"/manage").fill("confirm_purge", topic)
		}, "Purge topic"},
		"delete": {func(t *testing.T, topic string) *page {
			return open(t, node, "/topics/"+topic+"/manage").fill("confirm_delete", topic)
		}, "Delete topic"},
		"grow": {func(t *testing.T, topic string) *page {
			return open(t, node, "/topics/"+topic+"/manage").fill("partitions", "2")
		}, "Add partitions"},
		"write": {func(t *testing.T, topic string) *page {
			return open(t, node, "/topics/"+topic+"/write").fill("value", "3")
		}, "Write"},
		"settings": {func(t *testing.T, topic string) *page {
			return open(t, node, "/topics/"+topic+"/settings").fill("retention.ms", "1d").press("Review changes")
		}, "Save changes"},
		"defaults": {func(t *testing.T, _ string) *page {
			return open(t, node, "/settings").fill("log.retention.ms", "1d").press("Review changes")
		}, "Save changes"},
	} {
		t.Run(name, func(t *testing.T) {
			createWithPeople(node, name)
			filled := c.prepare(t, name)
			recreate(t, node, name)
			if after := filled.press(c.button); after.status == http.StatusOK {
				t.Fatalf("it was done: %s", after.text())
			} else {
				after.expect("so nothing was")
			}
			wantRecords(t, node, name, "0:ann=1", "1:bob=2")
			wantSetting(t, node, name, "retention.ms", "604800000")
			open(t, node, "/topics/"+name+"/manage").expect("has 1 partition.")
		})
	}
	wantReceipts(t, node)
}

func TestSettingsAreSavedOnlyAsTheirReviewShowedThem(t *testing.T) {
	t.Parallel()
	node := harness.Start(t)
	createWithPeople(node, "users")
	const stale = "has changed since its review"

	review := open(t, node, "/topics/users/settings").fill("retention.ms", "1d").press("Review changes")
	review = review.fill("retention.ms", "30d").press("Save changes").expect(stale, "7d → 30d")
	wantSetting(t, node, "users", "retention.ms", "604800000")
	review.press("Save changes").expect("were saved")
	wantSetting(t, node, "users", "retention.ms", "2592000000")

	// The defaults come to reach a topic with old records that the review did not list.
	createWithPeople(node, "recent")
	review = open(t, node, "/settings").fill("log.cleanup.policy", "compact,delete").fill("log.retention.ms", "1d").press("Review changes")
	node.CreateTopic("archive", 1, 1)
	node.Produce("archive", &kgo.Record{Value: []byte("old"), Timestamp: time.Now().Add(-72 * time.Hour)})
	review.fill("confirm", "cluster").press("Save changes").expect(stale, "archive", "1 record")
	wantSetting(t, node, "archive", "retention.ms", "604800000")

	node.CreateTopic("history", 1, 1, "cleanup.policy=compact", "min.compaction.lag.ms=86400000")
	open(t, node, "/topics/history/settings").fill("min.compaction.lag.ms", "1h").press("Review changes").
		expect("Each key's older values", "Type “history” to confirm")
}

func TestAFormThatIsSentAgainActsOnce(t *testing.T) {
	t.Parallel()
	node := harness.Start(t)
	open(t, node, "/new-topic").fill("name", "users").pressThrice("Create topic")

	for range 2 {
		open(t, node, "/topics/users/write").fill("key", "ann").fill("value", "1").pressThrice("Write")
	}
	wantRecords(t, node, "users", "0:ann=1", "1:ann=1")

	open(t, node, "/erasure").fill("topic", "users").fill("keys", "ann").fill("reference", "DSR-1").press("Dry run").
		fill("confirm", "users").pressThrice("Erase").await(erased)
	wantReceipts(t, node, "DSR-1")

	open(t, node, "/topics/users/settings").fill("retention.ms", "1d").press("Review changes").pressThrice("Save changes")

	purge := open(t, node, "/topics/users/manage").fill("confirm_purge", "users")
	purge.pressThrice("Purge topic")
	node.Produce("users", harness.Record("bob", "2"))
	purge.press("Purge topic")
	wantRecords(t, node, "users", "2:bob=2")

	open(t, node, "/topics/users/manage").fill("partitions", "2").pressThrice("Add partitions")
	open(t, node, "/topics/users/manage").fill("confirm_delete", "users").pressThrice("Delete topic")
}

func TestOneDryRunMakesOneReceiptThroughAnyBroker(t *testing.T) {
	t.Parallel()
	cluster := harness.StartCluster(t, 3)
	cluster.CreateTopic("users", 1, 3)
	cluster.CreateTopic("lonely", 3, 1)
	cluster.Produce("users", harness.Record("ann", "1"))
	first := cluster.Node(1)
	_, form := open(t, first, "/erasure").fill("topic", "users").fill("keys", "ann").fill("reference", "DSR-1").press("Dry run").
		fill("confirm", "users").submission("Erase")
	for _, node := range cluster.Nodes {
		_, err := load(t, http.MethodPost, node.URL("/erasure"), form)
		harness.Check(t, err)
	}
	wantReceipts(t, first, "DSR-1")

	// What a silent broker holds is not shown as nothing.
	cluster.Node(3).Stop()
	open(t, first, "/topics/lonely/manage").await("how many is not known")
	harness.Eventually(t, func() error {
		text := open(t, first, "/topics/lonely/settings").fill("retention.ms", "1d").press("Review changes").text()
		if !strings.Contains(text, "How much would be deleted at once is not known") {
			return fmt.Errorf("the review is: %s", text)
		}
		return nil
	})
}

func TestRowsOfASpreadsheetInTheEraseForm(t *testing.T) {
	t.Parallel()
	node := harness.Start(t)
	createWithPeople(node, "users")
	review := open(t, node, "/erasure").fill("topic", "users").fill("reference", "DSR-1").
		fill("keys", "Name\tCustomer\r\nAnn Lee\tann\r\nCy\tcy\r\n").press("Dry run")
	review = review.fill("confirm", "users").press("Erase").expect("No key was found", "lines 1 to 3", "name the column")
	wantReceipts(t, node)

	review.fill("column", "client").press("Dry run").expect(`No column is named "client"; line 1 has "Name", "Customer"`)
	review.fill("column", "customer").press("Dry run").expect("1 of 2 keys", "Nothing matched line 3").
		fill("confirm", "users").press("Erase").await(erased)
	wantRecords(t, node, "users", "1:bob=2")

	open(t, node, "/erasure").fill("topic", "users").fill("keys", "ann").fill("reference", "DSR-2").press("Dry run").
		fill("allow_no_match", "on").fill("confirm", "users").press("Erase").await(erased)
	wantReceipts(t, node, "DSR-2", "DSR-1")
}
