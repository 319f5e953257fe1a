package faults

import (
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/winnow/winnow/test/harness"
)

func halve(data []byte) []byte { return data[:len(data)/2] }
func empty([]byte) []byte      { return nil }

func flipMiddle(data []byte) []byte {
	data[len(data)/2] ^= 2
	return data
}

func TestDamageToTheFilesBesideTheSegmentsLosesNoRecord(t *testing.T) {
	t.Parallel()
	const count = 1000
	node := withRecords(t, count)
	for _, harm := range []func([]byte) []byte{flipMiddle, halve, empty} {
		node.Stop()
		var paths []string
		for _, name := range []string{"winnow.watermarks", "winnow.seen", ".kafka_cleanshutdown"} {
			paths = append(paths, filepath.Join(node.DataDir, name))
		}
		for _, ending := range []string{"partition.metadata", ".summary", ".snapshot", "index", "leader-epoch-checkpoint"} {
			paths = append(paths, filesOf(t, node, ending)...)
		}
		for _, path := range paths {
			edit(t, path, harm)
		}
		node.Start()
		wantRecords(t, node, count, 0, 0)
	}
}

func TestDamagedMetadataStopsTheStartAndDeletesNothing(t *testing.T) {
	t.Parallel()
	const count = 100
	node := withRecords(t, count)
	node.Stop()
	for name, cause := range map[string]string{"metadata.db": "metadata", "meta.properties": "meta.properties", "winnow.format": "winnow.format"} {
		path := filepath.Join(node.DataDir, name)
		original, err := os.ReadFile(path)
		harness.Check(t, err)
		for _, harm := range []func(){func() { edit(t, path, empty) }, func() { harness.Check(t, os.Remove(path)) }} {
			harm()
			wantRefusal(t, node, cause)
		}
		harness.Check(t, os.WriteFile(path, original, 0o600))
	}
	node.Start()
	wantRecords(t, node, count, 0, 0)
}

func TestDamagedLogStartTakesOnePartitionOfflineUntilItIsRemoved(t *testing.T) {
	t.Parallel()
	node := withRecords(t, 100)
	node.CreateTopic("other", 1, 1)
	var below kadm.Offsets
	below.AddOffset(topic, 0, 40, -1)
	deleted, err := node.Admin().DeleteRecords(t.Context(), below)
	harness.Check(t, errors.Join(err, deleted.Error()))
	node.Stop()
	state := filesOf(t, node, "winnow.state")[0]
	edit(t, state, flipMiddle)
	wantMention(t, harness.CLI(t, "inspect", node.DataDir).Run().Stdout, "winnow.state: the file is damaged")

	node.Start()
	awaitLogged(t, node, "winnow.state: the file is damaged")
	node.Produce("other", harness.Record("k", "v"))
	harness.Check(t, os.Remove(state))
	if start, end := node.Offsets(topic, 0); start != 40 || end != 100 {
		t.Errorf("the log runs from %d to %d", start, end)
	}
}

func TestPartitionRemovedFromAStoppedBrokerIsReported(t *testing.T) {
	t.Parallel()
	node := withRecords(t, 100)
	node.Stop()
	harness.Check(t, os.RemoveAll(node.PartitionDir(topic, 0)))
	node.Start()
	awaitLogged(t, node, "records that were here at the last stop are gone")
}
