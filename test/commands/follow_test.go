package commands

import (
	"strings"
	"testing"

	"github.com/winnow/winnow/test/harness"
)

func TestFollowingCarriesOnAcrossRestartsAndPrintsEachRecordOnce(t *testing.T) {
	t.Parallel()
	node := harness.Start(t)
	node.CreateTopic("clicks", 1, 1)
	node.Produce("clicks", harness.Record("k", "<1>"))
	followers := []*harness.Process{
		node.CLI("consume", "clicks", "--follow").Start(),
		node.CLI("consume", "clicks", "--follow", "--group", "readers").Start(),
		node.CLI("consume", "clicks", "--follow", "--group", "late", "--from", "-1").Start(),
	}
	for _, follower := range followers {
		awaitOutput(t, follower, "<1>")
	}
	node.Kill()
	// A member learns at its next heartbeat that its coordinator is gone.
	awaitOutput(t, followers[1], "Waiting to join group readers again")
	node.Start()
	node.Produce("clicks", harness.Record("k", "<2>"), harness.Record("k", "<3>"))
	for _, follower := range followers {
		awaitOutput(t, follower, "<3>")
		wantStop(t, follower, 0)
		if output := follower.Log(); strings.Count(output, "k\t<") != 3 {
			t.Errorf("it printed:\n%s", output)
		}
	}
	if again := node.CLI("consume", "clicks", "--group", "readers").Output(); again != "" {
		t.Errorf("the group has yet to read %q", again)
	}
}
