//go:build interop

package console

import (
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/winnow/winnow/test/harness"
)

func TestSwitchOneTopicToCompactAndBack(t *testing.T) {
	node := harness.Start(t)
	node.CreateTopic("users", 1, 1)
	node.CreateTopic("clicks", 1, 1)
	b := openBrowser(t, node)

	b.visit("/")
	b.press("Topics")
	b.press("users")
	b.press("Modify")
	b.fill("cleanup.policy", "Compact:")
	b.press("Review changes")
	b.expect("#review", "delete → compact", "older values")
	wantSetting(t, node, "users", "cleanup.policy", "delete")

	b.fill("confirm", "users")
	b.press("Save changes")
	b.expect("main", "were saved")
	wantSetting(t, node, "users", "cleanup.policy", "compact")
	wantSetting(t, node, "clicks", "cleanup.policy", "delete")

	b.tick("reset:cleanup.policy")
	b.press("Review changes")
	b.press("Save changes")
	wantSetting(t, node, "users", "cleanup.policy", "delete")
}

func TestSwitchTheClusterDefaultAndKeepAnOverride(t *testing.T) {
	node := harness.Start(t)
	node.CreateTopic("follows", 1, 1)
	node.CreateTopic("overrides", 1, 1, "cleanup.policy=delete")
	b := openBrowser(t, node)

	b.visit("/settings")
	b.fill("log.cleanup.policy", "Compact:")
	b.press("Review changes")
	b.expect("#review table", "follows")
	b.expect("#kept", "overrides")
	b.fill("confirm", "cluster")
	b.press("Save changes")

	wantSetting(t, node, "follows", "cleanup.policy", "compact")
	wantSetting(t, node, "overrides", "cleanup.policy", "delete")
}

func TestShorterRetentionShowsWhatWouldGo(t *testing.T) {
	node := harness.Start(t)
	node.CreateTopic("clicks", 1, 1)
	node.Produce("clicks", &kgo.Record{Value: []byte("old"), Timestamp: time.Now().Add(-72 * time.Hour)})
	b := openBrowser(t, node)

	b.visit("/topics/clicks/settings")
	b.fill("retention.ms", "6 months")
	b.fill("retention.bytes", "1GiB")
	b.press("Review changes")
	b.expect(`[data-setting="retention.ms"] .problem`, "is not a duration")
	if got := b.value("retention.ms") + "," + b.value("retention.bytes"); got != "6 months,1GiB" {
		t.Errorf("the form came back with %s", got)
	}

	b.fill("retention.ms", "1d")
	b.press("Review changes")
	b.expect("#review", "1 record", "would be deleted at once")
	b.press("Save changes")
	b.expect("#confirm-note", "Type “clicks” to confirm")
	wantSetting(t, node, "clicks", "retention.ms", "604800000")

	b.fill("confirm", "clicks")
	b.press("Save changes")
	wantSetting(t, node, "clicks", "retention.ms", "86400000")
	wantSetting(t, node, "clicks", "retention.bytes", "1073741824")
}

func TestCompactNow(t *testing.T) {
	node := harness.Start(t)
	node.CreateTopic("users", 1, 1, "cleanup.policy=compact")
	node.Produce("users", harness.Record("u1", "Ann"), harness.Record("u2", "Bob"), harness.Record("u1", "Ann K."), harness.Tombstone("u3"))
	b := openBrowser(t, node)

	b.visit("/topics/users")
	b.press("Compact now")
	b.expect("#live", "Compacted", "4 → 3")
	wantRecords(t, node, "users", "1:u2=Bob", "2:u1=Ann K.", "3:u3")

	b.press("Records")
	b.press("Oldest")
	b.expect("table", "No record at offset 0", "Ann K.", "tombstone")
}

func TestEraseAKey(t *testing.T) {
	node := harness.Start(t)
	node.CreateTopic("history", 1, 1, "retention.ms=-1")
	node.Produce("history", harness.Record("person-17", "secret one"), harness.Record("other", "stays"), harness.Record("person-17", "secret two"))
	b := openBrowser(t, node)

	b.visit("/topics/history")
	b.press("Erase a key")
	b.fill("keys", "person-17")
	b.fill("reference", "ticket <b>42</b>")
	b.press("Dry run")
	b.expect("#review", "2 records")
	b.fill("confirm", "histroy")
	b.press("Erase")
	b.expect("#confirm-note", "Nothing was changed")
	wantRecords(t, node, "history", "0:person-17=secret one", "1:other=stays", "2:person-17=secret two")

	b.fill("confirm", "history")
	b.press("Erase")
	b.expect("#state", "complete")
	b.expect("#removed", "2")
	b.expect(".facts", "ticket <b>42</b>")
	wantRecords(t, node, "history", "1:other=stays")
	for _, needle := range []string{"person-17", "secret"} {
		if files := node.Find(needle); len(files) > 0 {
			t.Errorf("%q is still in %v", needle, files)
		}
	}
	status, receipt := node.Get(evaluate[string](b, `document.querySelector("a[download]").pathname`))
	if status != 200 || !strings.Contains(receipt, `"records_removed"`) {
		t.Errorf("the download is %d %s", status, receipt)
	}
}

func TestMarkupInRecordsStaysText(t *testing.T) {
	const key, value = `<script>document.title="owned"</script>`, `"><img src=x onerror=alert(1)>`
	node := harness.Start(t)
	node.CreateTopic("users", 1, 1, "cleanup.policy=compact")
	b := openBrowser(t, node)

	b.visit("/topics/users/write")
	b.fill("key", key)
	b.fill("value", value)
	b.press("Write")
	wantRecords(t, node, "users", "0:"+key+"="+value)
	b.expect("table", key, value)

	b.press("History")
	b.expect("#latest", value)
	if got := b.value("key"); got != key {
		t.Errorf("the key came back as %q", got)
	}
	if evaluate[bool](b, `!!document.querySelector("main script, main img") || location.href.includes("script")`) {
		t.Error("the record became markup, or reached the URL")
	}

	b.visit("/topics/users/write")
	b.fill("key", key)
	b.tick("tombstone")
	b.press("Write")
	wantRecords(t, node, "users", "0:"+key+"="+value, "1:"+key)
}

func TestCreateGrowPurgeAndDeleteATopic(t *testing.T) {
	node := harness.Start(t)
	b := openBrowser(t, node)

	b.visit("/new-topic")
	b.fill("name", "user profiles")
	b.fill("retention.ms", "3d")
	b.press("Create topic")
	b.expect("#name-note .problem", "name")
	b.fill("name", "profiles")
	b.press("Create topic")
	wantSetting(t, node, "profiles", "retention.ms", "259200000")
	node.Produce("profiles", harness.Record("k", "v"))

	b.press("Manage")
	b.fill("partitions", "3")
	b.press("Add partitions")
	b.expect("main", "3 partitions")

	b.press("Manage")
	b.press("Purge topic")
	wantRecords(t, node, "profiles", "0:k=v")
	b.fill("confirm_purge", "profiles")
	b.press("Purge topic")
	wantRecords(t, node, "profiles")

	b.visit("/topics/profiles/manage")
	b.fill("confirm_delete", "profiles")
	b.press("Delete topic")
	topics, err := kadm.NewClient(node.Client()).ListTopics(t.Context())
	harness.Check(t, err)
	if len(topics) > 0 {
		t.Errorf("%v are left", topics.Names())
	}
}
