//go:build interop && interopfull

package interop

import (
	"path/filepath"
	"slices"
	"testing"

	"github.com/winnow/winnow/test/harness"
)

func TestKafkaClusterIsImportedIntoOneNode(t *testing.T) {
	for _, release := range []string{"3.9.1", "4.4.0"} {
		t.Run(release, func(t *testing.T) { importCluster(t, release) })
	}
}

func importCluster(t *testing.T, release string) {
	settings := append([]string{"log.retention.hours=-1", "metadata.log.max.record.bytes.between.snapshots=5000"}, promptCleanup...)
	kafka := harness.Kafka.NewCluster(t, 3, settings...)
	for _, node := range kafka.Nodes {
		node.Release = release
	}
	kafka.Start()
	writeSomeOfEverything(t, kafka.Endpoint, 3)
	kafka.CreateTopic("spread", 3, 1)
	kafka.CreateTopic("late", 1, 3)
	want := visibleState(t, kafka.Endpoint)

	// The first to stop misses a write. The last cannot stop cleanly, having no quorum.
	kafka.Nodes[0].Stop()
	kafka.Produce("late", harness.Record("k", "v"))
	kafka.Nodes[1].Stop()
	kafka.Nodes[2].Kill()

	winnow := harness.Winnow.NewNode(t)
	command := []string{"import", "--into", winnow.DataDir, "--properties", filepath.Join(kafka.Nodes[0].Dir, "server.properties"), kafka.Nodes[0].DataDir}
	requireRefusal(t, harness.CLI(t, command...), "no given folder holds an in-sync copy of", "brokers 2 and 3")
	output := harness.CLI(t, slices.Concat(command, []string{kafka.Nodes[1].DataDir, kafka.Nodes[2].DataDir})...).Output()
	requireMentions(t, output, "Imported 6 topics", "did not stop cleanly")
	requireMentions(t, harness.CLI(t, "inspect", kafka.Nodes[1].DataDir).Output(), "All checksums are good.")

	winnow.Start()
	got := visibleState(t, winnow.Endpoint)
	// A replica cleans when it pleases, so a copy may be less compacted than its leader was.
	winnow.CLI("compact", "profiles").Output()
	got["profiles"] = visibleState(t, winnow.Endpoint)["profiles"]
	harness.Check(t, difference(want, got))
	harness.Check(t, difference([]string{"0:k=v"}, harness.Describe(winnow.Read("late", 0))))
	carryOn(t, winnow)
}
