package console

import (
	"encoding/json"
	"slices"
	"testing"

	"github.com/winnow/winnow/test/harness"
)

func wantSetting(t *testing.T, node *harness.Node, topic, name, want string) {
	t.Helper()
	described, err := node.Admin().DescribeTopicConfigs(t.Context(), topic)
	harness.Check(t, err)
	for _, c := range described[0].Configs {
		if c.Key == name && c.MaybeValue() == want {
			return
		}
	}
	t.Errorf("%s of %s is not %s", name, topic, want)
}

func wantRecords(t *testing.T, node *harness.Node, topic string, want ...string) {
	t.Helper()
	if got := harness.Describe(node.With(t).Read(topic, 0)); !slices.Equal(got, want) {
		t.Errorf("%s holds %q, want %q", topic, got, want)
	}
}

// wantReceipts compares the receipts' references, newest first.
func wantReceipts(t *testing.T, node *harness.Node, want ...string) {
	t.Helper()
	var list struct{ Receipts []struct{ Reference string } }
	_, body := node.Get("/api/v1/receipts")
	harness.Check(t, json.Unmarshal([]byte(body), &list))
	var got []string
	for _, receipt := range list.Receipts {
		got = append(got, receipt.Reference)
	}
	if !slices.Equal(got, want) {
		t.Fatalf("the receipts are %q, want %q", got, want)
	}
}
