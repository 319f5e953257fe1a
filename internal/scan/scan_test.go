package scan

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"reflect"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

// memoryTopic serves two records a page, and calls beforeRead before each.
type memoryTopic struct {
	logs       [][]Record
	ends       []int64
	beforeRead func()
}

func newMemoryTopic(partitions int32) *memoryTopic {
	return &memoryTopic{logs: make([][]Record, partitions), ends: make([]int64, partitions), beforeRead: func() {}}
}

func (m *memoryTopic) write(record Record) {
	record.Offset = m.ends[record.Partition]
	m.ends[record.Partition]++
	m.logs[record.Partition] = append(m.logs[record.Partition], record)
}

func (m *memoryTopic) compact(partition int32) {
	log := m.logs[partition]
	m.logs[partition] = slices.DeleteFunc(slices.Clone(log), func(old Record) bool {
		return slices.ContainsFunc(log, func(r Record) bool { return r.Offset > old.Offset && string(r.Key) == string(old.Key) })
	})
}

func (m *memoryTopic) Read(_ context.Context, partition int32, from int64) (Page, error) {
	m.beforeRead()
	page := Page{Next: m.ends[partition], End: m.ends[partition]}
	for _, record := range m.logs[partition] {
		if record.Offset < from {
			continue
		}
		if len(page.Records) == 2 {
			page.Next = record.Offset
			break
		}
		page.Records = append(page.Records, record)
	}
	return page, nil
}

func snapshotOf(t *rapid.T, topic *memoryTopic, memory int) map[string]string {
	got := map[string]string{}
	err := Snapshot(context.Background(), topic, int32(len(topic.logs)), memory, func(record Record) error {
		if _, twice := got[string(record.Key)]; twice {
			t.Fatalf("key %q came twice", record.Key)
		}
		got[string(record.Key)] = string(record.Value)
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	return got
}

func TestSnapshotMatchesAReplayInAnyMemory(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		const partitions = 3
		topic := newMemoryTopic(partitions)
		for i := range rapid.IntRange(0, 60).Draw(t, "records") {
			record := Record{
				Partition:   rapid.Int32Range(0, partitions-1).Draw(t, "partition"),
				TimestampMs: rapid.Int64Range(0, 5).Draw(t, "time"),
				Key:         []byte(rapid.StringMatching(`[a-h]?`).Draw(t, "key")),
			}
			if rapid.IntRange(0, 3).Draw(t, "kind") > 0 {
				record.Value = fmt.Append(nil, i)
			}
			topic.write(record)
		}

		latest := map[string]Record{}
		for _, log := range topic.logs {
			last := map[string]Record{}
			for _, record := range log {
				last[string(record.Key)] = record
			}
			for key, record := range last {
				if rival, ok := latest[key]; !ok || Newer(record, rival, partitions) {
					latest[key] = record
				}
			}
		}
		want := map[string]string{}
		for key, record := range latest {
			if record.Value != nil {
				want[key] = string(record.Value)
			}
		}
		if got := snapshotOf(t, topic, rapid.IntRange(0, 1000).Draw(t, "memory")); !maps.Equal(got, want) {
			t.Fatalf("got %v, want %v", got, want)
		}
	})
}

func TestSnapshotMissesNoKeyWhileTheCleanerRuns(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		const keys = "abcdefghij"
		topic := newMemoryTopic(1)
		for _, key := range keys {
			topic.write(Record{Key: []byte{byte(key)}, Value: []byte("old")})
		}
		topic.beforeRead = func() {
			if rapid.Bool().Draw(t, "overwrite") {
				topic.write(Record{Key: []byte{keys[rapid.IntRange(0, len(keys)-1).Draw(t, "key")]}, Value: []byte("new")})
				topic.compact(0)
			}
		}
		if got := snapshotOf(t, topic, rapid.IntRange(300, 2000).Draw(t, "memory")); len(got) != len(keys) {
			t.Fatalf("got only %v", got)
		}
	})
}

func TestRangeReachesAnEndThatHoldsNoRecord(t *testing.T) {
	topic := newMemoryTopic(1)
	topic.write(Record{})
	topic.ends[0] = 9
	next, err := Range(t.Context(), topic, 0, 0, math.MaxInt64, func(Record) error { return nil })
	if next != 9 || err != nil {
		t.Errorf("stopped at %d with %v, want 9", next, err)
	}
}

func TestHomePartitionIsKafkas(t *testing.T) {
	// Kafka's murmur2 of these keys is -973932308 and -790332482.
	for key, hash := range map[string]int32{"21": -973932308, "foobar": -790332482} {
		if got, want := HomePartition([]byte(key), 1000), hash&math.MaxInt32%1000; got != want {
			t.Errorf("%s goes to partition %d, want %d", key, got, want)
		}
	}
}

func TestRecordsSurviveJSON(t *testing.T) {
	data := rapid.OneOf(rapid.Just([]byte(nil)), rapid.Just([]byte("null")), rapid.Just([]byte{}), rapid.SliceOfN(rapid.Byte(), 1, 8))
	rapid.Check(t, func(t *rapid.T) {
		want := Record{Partition: 2, Offset: 7, TimestampMs: 9, Key: data.Draw(t, "key"), Value: data.Draw(t, "value")}
		if rapid.Bool().Draw(t, "header") {
			want.Headers = []Header{{Key: string(data.Draw(t, "name")), Value: data.Draw(t, "content")}}
		}
		encoded, err := json.Marshal(want)
		var got Record
		if err != nil || json.Unmarshal(encoded, &got) != nil || !reflect.DeepEqual(got, want) {
			t.Fatalf("%#v came back from %s as %#v", want, encoded, got)
		}
	})
}

func TestBadRecordsAreExplainedWithoutBeingQuoted(t *testing.T) {
	for input, want := range map[string]string{
		`{"key":"secret"}`:                     `"value" is missing`,
		`{"key":"secret","vaule":"x"}`:         `unknown field "vaule"`,
		`{"value":"secret","value_base64":""}`: "not both",
		`{"value_base64":"secret!"}`:           "not base64",
		`{"value":"secret"} {}`:                "more text follows",
		`{"value":"secret`:                     "incomplete",
		`{"value":"secret\ud800"}`:             "no character",
		`secret`:                               "invalid JSON at byte 1",
		`"secret"`:                             "expected a JSON object",
		`{"value":"x","partition":"secret"}`:   `"partition" cannot be this string`,
		`{"value":"x","headers":[{}]}`:         `header 1 has no "key"`,
	} {
		var record Record
		err := record.UnmarshalJSON([]byte(input))
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "secret") {
			t.Errorf("%s: got %v, want %s", input, err, want)
		}
	}
}

func FuzzRecordJSON(f *testing.F) {
	for _, seed := range []string{`{"key":1,"value":null}`, `{"value_base64":"/w==","headers":[{"key":"\ufffd"}]}`, `{"value":[{}],"partition":3}`} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, input []byte) {
		var first, second Record
		if first.UnmarshalJSON(input) != nil {
			return
		}
		encoded, err := json.Marshal(first)
		if err != nil || second.UnmarshalJSON(encoded) != nil || !reflect.DeepEqual(first, second) {
			t.Errorf("%#v came back from %s as %#v", first, encoded, second)
		}
	})
}
