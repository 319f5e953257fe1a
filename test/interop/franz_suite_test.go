//go:build interop

package interop

import (
	"strings"
	"testing"

	"github.com/winnow/winnow/test/harness"
)

// The tests come from the module cache. Each pushes records through three
// levels of groups whose members keep joining and leaving, under six kinds of
// group, and fails on any record that is lost or repeated.
func TestFranzGoOwnGroupAndTransactionSuitesPass(t *testing.T) {
	t.Parallel()
	runFranzSuites(t, "KGO_TEST_RECORDS=20000")
}

func runFranzSuites(t *testing.T, env ...string) {
	node := harness.Subject().Start(t, "group.consumer.min.heartbeat.interval.ms=100", "group.consumer.heartbeat.interval.ms=200")
	suites := harness.NewCommand(t, "go", "test", "-count=1", "-vet=off", "-v", "-run", "^(TestGroupETL|TestTxnEtl)$", "github.com/twmb/franz-go/pkg/kgo")
	suites.Env = append([]string{"KGO_SEEDS=" + node.Addr, "KGO_TEST_RF=1", "KGO_LOG_LEVEL=none"}, env...)
	suites.Timeout = harness.InstallTimeout
	output := suites.Output()
	requireMentions(t, output, "--- PASS: TestGroupETL ", "--- PASS: TestTxnEtl ", "--- PASS: TestTxnEtl/sticky/848/static")
	if strings.Contains(output, "--- SKIP") {
		t.Fatalf("a suite was skipped:\n%s", output)
	}
}
