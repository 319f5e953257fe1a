package erasure

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/winnow/winnow/test/harness"
)

const (
	person = "ann@example.org"
	secret = "Ann's-home-address"
)

// receipt holds the fields that scripts rely on, spelt out here so that a
// renamed one fails.
type receipt struct {
	ID                 string     `json:"id"`
	State              string     `json:"state"`
	Topics             []string   `json:"topics"`
	Reference          string     `json:"reference"`
	RequestedBy        string     `json:"requested_by"`
	RequestedAt        time.Time  `json:"requested_at"`
	Keys               int        `json:"keys"`
	KeysFound          int        `json:"keys_found"`
	RecordsRemoved     int64      `json:"records_removed"`
	TombstonesExpireAt *time.Time `json:"tombstones_expire_at"`
	MissingBrokers     []int32    `json:"missing_brokers"`
	UncheckedBrokers   []int32    `json:"unchecked_brokers"`
	FormerDisks        []struct {
		Broker  int32 `json:"broker"`
		Awaited bool  `json:"awaited"`
	} `json:"former_disks"`
	Partitions []struct {
		Replicas []struct {
			Broker      int32      `json:"broker"`
			State       string     `json:"state"`
			ConfirmedAt *time.Time `json:"confirmed_at"`
		} `json:"replicas"`
	} `json:"partitions"`
}

func decode[T any](t *testing.T, text string) (value T) {
	t.Helper()
	if err := json.Unmarshal([]byte(text), &value); err != nil {
		t.Fatalf("%v in %q", err, text)
	}
	return value
}

// mustErase runs an erasure that must end complete.
func mustErase(t *testing.T, at *harness.Endpoint, args ...string) receipt {
	t.Helper()
	r := decode[receipt](t, at.CLI(append([]string{"erase", "--yes", "--json"}, args...)...).Output())
	expect(t, "the state", r.State, "complete")
	return r
}

func awaitState(t *testing.T, at *harness.Endpoint, id, state string) (r receipt) {
	t.Helper()
	harness.Eventually(t, func() error {
		result := at.CLI("receipts", id, "--json").Run()
		if json.Unmarshal([]byte(result.Stdout), &r) != nil || r.State != state {
			return fmt.Errorf("%+v", result)
		}
		return nil
	})
	return r
}

func expect(t *testing.T, what string, got, want any) {
	t.Helper()
	if fmt.Sprint(got) != fmt.Sprint(want) {
		t.Fatalf("%s: got %v, want %v", what, got, want)
	}
}

// scatter writes a batch in every codec to each partition, with the person's
// record between two others. It returns how many of the person's it wrote.
func scatter(at *harness.Endpoint, topic string, partitions int32) (written int64) {
	padding := strings.Repeat(" padding", 20) // so that compressing pays
	for i, codec := range []kgo.CompressionCodec{
		kgo.NoCompression(), kgo.GzipCompression(), kgo.SnappyCompression(), kgo.Lz4Compression(), kgo.ZstdCompression(),
	} {
		var records []*kgo.Record
		for p := range partitions {
			for _, r := range []*kgo.Record{
				harness.Record(fmt.Sprint("before", i), padding), harness.Record(person, secret+padding), harness.Record(fmt.Sprint("after", i), padding),
			} {
				r.Partition, r.Headers = p, []kgo.RecordHeader{{Key: "source", Value: []byte("web")}}
				records = append(records, r)
			}
			written++
		}
		at.ProduceWith([]kgo.Opt{kgo.ProducerBatchCompression(codec)}, topic, records...)
	}
	return written
}

// others describes in full every record of a topic that is not the person's.
func others(at *harness.Endpoint, topic string) (described []string) {
	for _, r := range at.ReadTopic(topic) {
		if string(r.Key) != person {
			described = append(described, fmt.Sprintf("%d %d %d %#v %#v %v", r.Partition, r.Offset, r.Timestamp.UnixMilli(), r.Key, r.Value, r.Headers))
		}
	}
	return described
}

func writeFile(t *testing.T, content string) string { return writeNamed(t, "keys.txt", content) }

func writeNamed(t *testing.T, name, content string) string {
	path := filepath.Join(t.TempDir(), name)
	harness.Check(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}
