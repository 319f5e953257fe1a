//go:build interop

package metrics

import (
	"path/filepath"
	"testing"

	"github.com/winnow/winnow/test/harness"
)

func TestPromtoolAcceptsTheMetricsAndTheAlertRules(t *testing.T) {
	t.Parallel()
	node, _ := troubled(t)
	deploy := filepath.Join(harness.Root(t), "deploy")
	for _, check := range []*harness.Command{
		harness.NewCommand(t, "promtool", "check", "metrics").Stdin(scrape(t, node)),
		harness.NewCommand(t, "promtool", "check", "rules", filepath.Join(deploy, "alerts.yml")),
		harness.NewCommand(t, "promtool", "test", "rules", filepath.Join(deploy, "alerts_test.yml")),
	} {
		if result := check.Run(); result.ExitCode != 0 {
			t.Errorf("%s:\n%s%s", check, result.Stdout, result.Stderr)
		}
	}
}
