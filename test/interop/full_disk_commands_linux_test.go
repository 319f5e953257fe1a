//go:build interop

package interop

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/winnow/winnow/test/harness"
)

func TestProduceAndExplainNameAFullDisk(t *testing.T) {
	t.Parallel()
	disk := startOnSmallDisk(t)
	disk.CreateTopic("clicks", 1, 1)
	disk.writeUntilRefused("clicks")

	producer := disk.CLI("produce", "clicks").Stdin(strings.Repeat("x", 200_000) + "\n").Start()
	harness.Eventually(t, func() error {
		if !strings.Contains(producer.Log(), "disk is full") && producer.Running() {
			return fmt.Errorf("it has printed %q", producer.Log())
		}
		return nil
	})
	producer.Signal(os.Interrupt)
	if status := producer.Wait(); status != 1 {
		t.Errorf("the status is %d", status)
	}
	requireMentions(t, producer.Log(), "interrupted: the broker's disk is full", disk.DataDir+" on broker 1 has", "0 records written")
	requireMentions(t, disk.CLI("explain", "clicks").Output(), "The disk of "+disk.DataDir+" on broker 1 is full")
}
