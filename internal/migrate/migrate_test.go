package migrate

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/winnow/winnow/internal/batch"
	"github.com/winnow/winnow/internal/config"
	"github.com/winnow/winnow/internal/meta"
	"github.com/winnow/winnow/internal/storage"
	"github.com/winnow/winnow/internal/vfs"
)

// These tests cover what one real Kafka, in test/interop, does not show:
// several brokers, and folders that are wrong in some way.

var eventsID = meta.TopicID{1}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func appendNodes(dst []byte, nodes ...int32) []byte {
	dst = kbin.AppendCompactArrayLen(dst, len(nodes))
	for _, node := range nodes {
		dst = kbin.AppendInt32(dst, node)
	}
	return dst
}

func frame(kind byte) []byte { return []byte{frameVersion, kind, 0} }

// eventsOn describes a topic of one partition, all of whose replicas are in sync.
func eventsOn(nodes ...int32) [][]byte {
	partition := kbin.AppendUuid(kbin.AppendInt32(frame(partitionRecord), 0), eventsID)
	partition = appendNodes(appendNodes(appendNodes(appendNodes(partition, nodes...), nodes...)))
	return [][]byte{
		kbin.AppendUuid(kbin.AppendCompactString(frame(topicRecord), "events"), eventsID),
		append(partition, make([]byte, 13)...),
	}
}

func inSync(nodes ...int32) []byte { return changeNodes(0, nodes...) }

func changeNodes(tag byte, nodes ...int32) []byte {
	list := appendNodes(nil, nodes...)
	change := kbin.AppendUuid(kbin.AppendInt32(frame(partitionChangeRecord), 0), eventsID)
	return append(append(change, 1, tag, byte(len(list))), list...)
}

func setting(kind int8, resource, name, value string) []byte {
	record := kbin.AppendInt8(frame(configRecord), kind)
	for _, text := range []string{resource, name, value} {
		record = kbin.AppendCompactString(record, text)
	}
	return record
}

func denial(principal string) []byte {
	record := kbin.AppendCompactString(append(kbin.AppendUuid(frame(aclRecord), eventsID), byte(kmsg.ACLResourceTypeTopic)), "events")
	record = kbin.AppendCompactString(append(record, byte(kmsg.ACLResourcePatternTypeLiteral)), principal)
	return append(kbin.AppendCompactString(record, "*"), byte(kmsg.ACLOperationAll), byte(kmsg.ACLPermissionTypeDeny))
}

// logOf gives each value a batch of its own, dated a month ago.
func logOf(values ...[]byte) []byte {
	var log []byte
	for offset, value := range values {
		var builder batch.Builder
		builder.Add(time.Now().AddDate(0, -1, 0).UnixMilli(), []byte("key"), value)
		b := builder.Build()
		b.SetBaseOffset(batch.Offset(offset))
		b.SetLeaderEpoch(1)
		log = append(log, b...)
	}
	return log
}

const (
	metadataLog = "__cluster_metadata-0/00000000000000000000.log"
	eventsLog   = "events-0/00000000000000000000.log"
)

// broker writes the folder of a node whose copy of the topic has that many records.
func broker(t *testing.T, node, records int, metadata ...[]byte) string {
	dir := t.TempDir()
	put(t, dir, "meta.properties", fmt.Appendf(nil, "version=1\ncluster.id=abc\nnode.id=%d\n", node))
	put(t, dir, metadataLog, logOf(metadata...))
	put(t, dir, "events-0/partition.metadata", fmt.Appendf(nil, "version: 0\ntopic_id: %s", eventsID))
	put(t, dir, eventsLog, logOf(slices.Repeat([][]byte{[]byte("value")}, records)...))
	return dir
}

func put(t *testing.T, dir, name string, data []byte) string {
	path := filepath.Join(dir, name)
	must(t, os.MkdirAll(filepath.Dir(path), 0o700))
	must(t, os.WriteFile(path, data, 0o600))
	return dir
}

func optionsFor(t *testing.T, sources ...string) Options {
	return Options{Sources: sources, Into: filepath.Join(t.TempDir(), "data"), NodeID: -1}
}

func TestLongestInSyncCopyIsTakenByTheNewestMetadata(t *testing.T) {
	old := eventsOn(1, 2, 3)
	newest := append(slices.Clone(old), inSync(2, 3), setting(topicResource, "events", "retention.ms", "-1"),
		frame(beginTransactionRecord), setting(topicResource, "events", "retention.ms", "1"), frame(abortTransactionRecord))
	result, err := Import(t.Context(), optionsFor(t, broker(t, 1, 9, old...), broker(t, 2, 4, newest...), broker(t, 3, 5, old...)))
	must(t, err)
	if topic := result.Topics[0]; topic.Records != 5 || topic.Settings["retention.ms"] != "-1" || result.NodeID != 1 {
		t.Errorf("got %+v", result)
	}
}

func TestAWholeCopyIsPreferredToADamagedOne(t *testing.T) {
	metadata, records := eventsOn(1, 2), logOf(slices.Repeat([][]byte{[]byte("value")}, 4)...)
	damaged := func(node int) string {
		half := len(records) / 2
		closed := slices.Clone(records[:half])
		closed[70] ^= 1
		return put(t, put(t, broker(t, node, 0, metadata...), eventsLog, closed), "events-0/00000000000000000002.log", records[half:])
	}
	for want, sources := range map[bool][]string{false: {damaged(1), broker(t, 2, 4, metadata...)}, true: {damaged(1), damaged(2)}} {
		result, err := Import(t.Context(), optionsFor(t, sources...))
		must(t, err)
		if noted := strings.Contains(strings.Join(result.Notes, " "), "damaged"); noted != want || !want && result.Topics[0].Records != 4 {
			t.Errorf("got %+v", result)
		}
	}
}

func TestDeletionThatOnlyOneCopyKnowsOfIsKept(t *testing.T) {
	metadata := append(eventsOn(1, 2), inSync(1))
	stoppedFirst := put(t, broker(t, 2, 4, metadata...), "log-start-offset-checkpoint", []byte("0\n1\nevents 0 3\n"))
	result, err := Import(t.Context(), optionsFor(t, broker(t, 1, 5, metadata...), stoppedFirst))
	must(t, err)
	if start, err := storage.ReadLogStart(vfs.OS, filepath.Join(result.Into, "events-0")); start != 3 || err != nil {
		t.Errorf("the log starts at %d: %v", start, err)
	}
}

func TestEligibleReplicaIsTrustedUntilKafkaClearsIt(t *testing.T) {
	metadata := append(eventsOn(1, 2), inSync(2), changeNodes(6, 1))
	_, err := Import(t.Context(), optionsFor(t, broker(t, 1, 1, metadata...)))
	must(t, err)
	cleared := append(slices.Clone(metadata), kbin.AppendCompactString(frame(clearEligibleRecord), ""))
	if _, err := Import(t.Context(), optionsFor(t, broker(t, 1, 1, cleared...))); err == nil || !strings.Contains(err.Error(), "on broker 2") {
		t.Errorf("got %v", err)
	}
}

func TestWhatIsLeftOutOrAboutToExpireIsNoted(t *testing.T) {
	source := broker(t, 1, 3, append(eventsOn(1), setting(topicResource, "events", "message.format.version", "3.0"), frame(delegationTokenRecord))...)
	result, err := Import(t.Context(), optionsFor(t, source))
	must(t, err)
	for _, want := range []string{"message.format.version is left out", "did not stop cleanly", "Delegation tokens", "on its defaults", "retention will delete 3 records"} {
		if notes := strings.Join(result.Notes, "\n"); !strings.Contains(notes, want) {
			t.Errorf("%q is missing from:\n%s", want, notes)
		}
	}

	options := optionsFor(t, source)
	options.Static, err = ReadDefaults(put(t, t.TempDir(), "p", []byte("\ufefflog.retention.hours = -1\r\nssl.unknown=1\r\n")) + "/p")
	must(t, err)
	if result, err = Import(t.Context(), options); err != nil || result.Topics[0].ExpiredRecords > 0 {
		t.Errorf("with Kafka's own defaults: %+v, %v", result, err)
	}
}

func TestOnlyAStricterLiveMinInSyncOutranksALaterFile(t *testing.T) {
	later := config.Values{"min.insync.replicas": "2"}
	for _, c := range []struct {
		file, live string
		want       int
	}{{"1", "1", 2}, {"3", "3", 2}, {"3", "1", 2}, {"1", "3", 3}} {
		m := newMetadata()
		must(t, m.apply(setting(brokerResource, "", "min.insync.replicas", c.live)))
		layers, err := (&importer{Options: Options{Static: config.Values{"min.insync.replicas": c.file}}}).defaults(m)
		must(t, err)
		layers.Static = later
		if got := config.MinInSyncReplicas.In(layers); got != c.want {
			t.Errorf("%+v: got %d", c, got)
		}
	}
}

func TestRefusalNamesTheCauseAndLeavesNothing(t *testing.T) {
	with := func(records ...[]byte) string { return broker(t, 1, 1, append(eventsOn(1, 2), records...)...) }
	damaged := logOf(eventsOn(1)...)
	damaged[70] ^= 1
	legacy := logOf([]byte("value"))
	legacy[16] = 1
	for want, sources := range map[string][]string{
		"events-0 (last in sync on broker 2)": {with(inSync(2))},
		"the settings of events-0":            {broker(t, 1, 1)},
		"position 0 is damaged":               {put(t, with(), metadataLog, damaged)},
		"offsets 0 to 0 are missing":          {put(t, with(), metadataLog, logOf(nil, nil)[len(logOf(nil)):])},
		"newer than 4.4":                      {with([]byte{frameVersion, configRecord, 9})},
		"retention.ms":                        {with(setting(topicResource, "events", "retention.ms", "soon"))},
		"remote storage":                      {with(setting(topicResource, "events", "remote.storage.enable", "true"))},
		"differ in log.retention.ms":          {with(setting(brokerResource, "2", "log.retention.ms", "5")), broker(t, 2, 1)},
		"to cluster xyz":                      {with(), put(t, with(), "meta.properties", []byte("version=1\ncluster.id=xyz\nnode.id=2"))},
		"is not UTF-8":                        {with(denial("User:zo\xeb"))},
		"KRaft":                               {put(t, with(), "meta.properties", []byte("version=0\nbroker.id=1"))},
		"has no meta.properties":              {t.TempDir()},
		"being compacted":                     {put(t, with(), eventsLog+".swap", nil)},
		"0.10 or older":                       {put(t, with(), eventsLog, legacy)},
	} {
		options := optionsFor(t, sources...)
		if _, err := Import(t.Context(), options); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error that says %q", err, want)
		}
		if _, err := os.Stat(options.Into); err == nil {
			t.Errorf("%s: the target was created", want)
		}
	}
}

func TestImportThatStopsHalfwayIsUndone(t *testing.T) {
	source := broker(t, 1, 1, eventsOn(1)...)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	options := Options{Sources: []string{source}, Into: t.TempDir(), Progress: func(int64, int64) { cancel() }}
	_, err := Import(ctx, options)
	if left, _ := os.ReadDir(options.Into); err == nil || len(left) > 0 {
		t.Errorf("got %v, and left %v", err, left)
	}

	options.Into, options.Static = filepath.Join(source, "new", "data"), config.Values{}
	if _, err := Import(t.Context(), options); err == nil || !strings.Contains(err.Error(), "must stay unchanged") {
		t.Errorf("importing into the source gave %v", err)
	}
}

func FuzzMetadataRecord(f *testing.F) {
	for _, record := range append(eventsOn(1, 2), inSync(1), setting(brokerResource, "", "a", "b"), frame(endTransactionRecord),
		denial("User:ann"), frame(quotaRecord), frame(scramUserRecord)) {
		f.Add(record)
	}
	f.Fuzz(func(t *testing.T, record []byte) {
		m := newMetadata()
		for _, known := range eventsOn(1, 2) {
			must(t, m.apply(known))
		}
		if err := m.apply(record); err == nil && len(m.sortedTopics()) > 2 {
			t.Errorf("one record made %d topics", len(m.topics))
		}
	})
}
