package settings

import (
	"errors"
	"path/filepath"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/winnow/winnow/internal/meta"
	"github.com/winnow/winnow/internal/meta/boltstore"
	"github.com/winnow/winnow/test/harness"
)

func requireMentions(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Fatalf("%q is missing from:\n%s", part, text)
		}
	}
}

// requireNoStart launches a node that must exit, with the cause in its last line.
func requireNoStart(t *testing.T, node *harness.Node, cause ...string) {
	t.Helper()
	node.Launch()
	harness.Eventually(t, func() error {
		if node.Running() && !strings.Contains(node.Log(), "is ready") {
			return errors.New("the node is starting")
		}
		return nil
	})
	if node.Running() {
		t.Fatalf("the node started, and should have said %q", cause)
	}
	lines := strings.Split(strings.TrimSpace(node.Log()), "\n")
	requireMentions(t, lines[len(lines)-1], cause...)
}

func requireRefusal(t *testing.T, command *harness.Command, cause ...string) {
	t.Helper()
	result := command.Run()
	if result.ExitCode == 0 {
		t.Fatalf("%s succeeded", command)
	}
	requireMentions(t, result.Stderr, cause...)
}

// requireSettings checks a topic's effective values, given as name=value.
func requireSettings(t *testing.T, node *harness.Node, topic string, want ...string) {
	t.Helper()
	described, err := node.Admin().DescribeTopicConfigs(t.Context(), topic)
	harness.Check(t, err)
	harness.Check(t, described[0].Err)
	values := map[string]string{}
	for _, c := range described[0].Configs {
		values[c.Key] = c.MaybeValue()
	}
	for _, setting := range want {
		if name, value, _ := strings.Cut(setting, "="); values[name] != value {
			t.Errorf("%s has %s=%s, want %s", topic, name, values[name], value)
		}
	}
}

func changes(settings ...string) []kadm.AlterConfig {
	var all []kadm.AlterConfig
	for _, setting := range settings {
		name, value, _ := strings.Cut(setting, "=")
		all = append(all, kadm.AlterConfig{Name: name, Value: &value})
	}
	return all
}

// editMetadata stores in a stopped node what an earlier release would have accepted.
func editMetadata(t *testing.T, node *harness.Node, edit func(*meta.Draft)) {
	t.Helper()
	store, err := boltstore.Open(filepath.Join(node.DataDir, boltstore.FileName))
	harness.Check(t, err)
	defer func() { harness.Check(t, store.Close()) }()
	content, err := meta.ReadAll(t.Context(), store)
	harness.Check(t, err)
	image, err := new(meta.Image).Apply(content)
	harness.Check(t, err)
	draft := meta.NewDraft(image, 0)
	edit(draft)
	txn, err := draft.Txn()
	harness.Check(t, err)
	_, err = store.Commit(t.Context(), txn)
	harness.Check(t, err)
}
