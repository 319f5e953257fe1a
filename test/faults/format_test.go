package faults

import (
	"archive/zip"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/winnow/winnow/test/harness"
)

// onKeptFolder prepares a node on a folder that format version 1 wrote. The
// archive must never be made again: every later version has to read it as it is.
func onKeptFolder(t *testing.T) *harness.Node {
	node := harness.Winnow.NewNode(t, "offsets.retention.minutes=2147483647", "allow.everyone.if.no.acl.found=true",
		"authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer")
	archive, err := zip.OpenReader("testdata/format-1.zip")
	harness.Check(t, err)
	harness.Check(t, os.CopyFS(node.DataDir, archive))
	harness.Check(t, archive.Close())
	return node
}

func TestFolderOfTheFirstFormatStillOpens(t *testing.T) {
	t.Parallel()
	node := onKeptFolder(t)
	wantMention(t, harness.CLI(t, "inspect", node.DataDir).Output(), "Winnow (format 1)")
	node.Start()
	for name, want := range map[string][]string{
		"profiles": {"1:u2=Bob", "2:u1=Ann K.", "4:u3", "5:u4=" + strings.Repeat("long ", 1000)},
		"payments": {"1:p2=kept", "5:p5=committed"},
	} {
		if got := harness.Describe(node.ReadCommitted(name, 0)); !slices.Equal(got, want) {
			t.Errorf("%s holds %q, want %q", name, got, want)
		}
	}
	wantKeptSettingsAndRights(t, node)
	positions, err := node.Admin().FetchOffsets(t.Context(), "billing")
	harness.Check(t, err)
	if position, _ := positions.Lookup("payments", 0); position.At != 2 {
		t.Errorf("the group is at %+v", position)
	}
	receipt := node.CLI("receipts", "gjxsonbjabt7onh6").Output()
	wantMention(t, receipt, "complete")
	wantMention(t, receipt, "ticket 7")
	wantMention(t, node.CLI("get", "profiles", "u1").Output(), "Ann K.")

	till := node.Client(kgo.TransactionalID("till"), kgo.DefaultProduceTopic("profiles"))
	harness.Check(t, till.BeginTransaction())
	harness.Check(t, till.ProduceSync(t.Context(), harness.Record("u2", "Bo")).FirstErr())
	harness.Check(t, till.EndTransaction(t.Context(), kgo.TryCommit))
	node.CLI("erase", "payments", "--key", "p2", "--yes").Output()
	harness.Eventually(t, func() error {
		node.CLI("compact", "profiles").Output()
		if files := append(node.Find("Bob"), node.Find("kept")...); len(files) > 0 {
			return fmt.Errorf("an overwritten or erased value is still in %q", files)
		}
		return nil
	})
	if log := node.Log(); strings.Contains(log, "rebuilt") || strings.Contains(log, "level=ERROR") {
		t.Error("the broker found fault with the folder")
	}
}

func wantKeptSettingsAndRights(t *testing.T, node *harness.Node) {
	topics, err := node.Admin().DescribeTopicConfigs(t.Context(), "profiles", "payments")
	harness.Check(t, err)
	var settings string
	for _, topic := range topics {
		for _, setting := range topic.Configs {
			settings += fmt.Sprintf("%s %s=%s\n", topic.Name, setting.Key, setting.MaybeValue())
		}
	}
	for _, want := range []string{"profiles cleanup.policy=compact", "payments max.message.bytes=500000", "payments retention.ms=-1"} {
		wantMention(t, settings, want)
	}
	users, err := node.Admin().DescribeUserSCRAMs(t.Context())
	if harness.Check(t, err); len(users["ann"].CredInfos) != 1 {
		t.Errorf("the users are %+v", users)
	}
	acls, err := node.Admin().DescribeACLs(t.Context(),
		kadm.NewACLs().Allow().AllowHosts().AnyResource().ResourcePatternType(kadm.ACLPatternAny).Operations(kadm.OpAny))
	harness.Check(t, err)
	wantMention(t, fmt.Sprint(acls[0].Described), "User:ann * TOPIC secrets")
}

func TestFolderOfANewerFormatIsRefused(t *testing.T) {
	t.Parallel()
	node := onKeptFolder(t)
	harness.Check(t, os.WriteFile(filepath.Join(node.DataDir, "winnow.format"), []byte("version=2\n"), 0o600))
	node.Launch()
	if status := node.WaitExit(); status != 1 {
		t.Errorf("the broker ended with status %d", status)
	}
	wantMention(t, node.Log(), "has format version 2")
}
