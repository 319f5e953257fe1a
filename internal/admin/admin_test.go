package admin_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/winnow/winnow/internal/admin"
	"github.com/winnow/winnow/internal/scan"
	"github.com/winnow/winnow/winnowtest"
)

const day = 24 * time.Hour

// broker reaches the service through a real broker's HTTP API.
type broker struct {
	*winnowtest.Broker
	t *testing.T
}

func start(t *testing.T, settings ...string) broker {
	return broker{winnowtest.Start(t, settings...), t}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func call[Out any](b broker, line string, in any) (out Out) {
	b.t.Helper()
	body, err := json.Marshal(in)
	must(b.t, err)
	method, path, _ := strings.Cut(line, " ")
	request, err := http.NewRequestWithContext(b.t.Context(), method, b.URL()+"/api/v1"+path, bytes.NewReader(body))
	must(b.t, err)
	response, err := http.DefaultClient.Do(request)
	must(b.t, err)
	answer, err := io.ReadAll(response.Body)
	must(b.t, err)
	must(b.t, response.Body.Close())
	if response.StatusCode >= http.StatusMultipleChoices {
		b.t.Fatalf("%s: %s", line, answer)
	}
	must(b.t, json.Unmarshal(answer, &out))
	return out
}

// create takes settings as "name=value name=value".
func (b broker) create(topic, settings string) {
	b.t.Helper()
	wanted := admin.NewTopic{Name: topic, Settings: map[string]string{}}
	for setting := range strings.FieldsSeq(settings) {
		name, value, _ := strings.Cut(setting, "=")
		wanted.Settings[name] = value
	}
	call[any](b, "POST /topics", wanted)
}

// write makes a tombstone of an empty value.
func (b broker) write(topic, key, value string) scan.Record {
	b.t.Helper()
	record := scan.Record{Partition: scan.Unset, TimestampMs: scan.Unset, Key: []byte(key)}
	if value != "" {
		record.Value = []byte(value)
	}
	return call[scan.Record](b, "POST /topics/"+topic+"/records", record)
}

func (b broker) topic(name string) admin.Topic { return call[admin.Topic](b, "GET /topics/"+name, nil) }

func (b broker) commit(group, topic string, offset int64) {
	b.t.Helper()
	client, err := kgo.NewClient(kgo.SeedBrokers(b.Addr()))
	must(b.t, err)
	defer client.Close()
	var position kadm.Offsets
	position.AddOffset(topic, 0, offset, -1)
	for giveUp := time.Now().Add(time.Minute); kadm.NewClient(client).CommitAllOffsets(b.t.Context(), group, position) != nil; {
		if time.Sleep(10 * time.Millisecond); time.Now().After(giveUp) {
			b.t.Fatal("the group got no coordinator")
		}
	}
}

func offsetsOf(records []scan.Record) (offsets []int64) {
	for _, record := range records {
		offsets = append(offsets, record.Offset)
	}
	return offsets
}

func TestBrowsingCrossesGaps(t *testing.T) {
	t.Parallel()
	b := start(t)
	b.create("users", "cleanup.policy=compact max.compaction.lag.ms=1h")
	b.write("users", "a", "1")
	b.write("users", "b", "1")
	b.Advance(time.Minute)
	midway := b.Now().UnixMilli()
	for range 20 {
		b.write("users", "c", "1")
	}
	b.write("users", "d", "")
	b.Advance(time.Hour)

	for query, want := range map[string]string{
		"":                                    "0 [0 1 21 22] 23",
		"limit=2":                             "0 [0 1] 21",
		"offset=5&limit=1":                    "5 [21] 22",
		"offset=-1&limit=3":                   "1 [1 21 22] 23",
		"offset=-1":                           "0 [0 1 21 22] 23",
		"offset=99":                           "23 [] 23",
		fmt.Sprint("timestamp_ms=", midway):   "21 [21 22] 23",
		fmt.Sprint("timestamp_ms=", 2*midway): "23 [] 23",
	} {
		page := call[admin.RecordPage](b, "GET /topics/users/records?"+query, nil)
		if got := fmt.Sprint(page.From, offsetsOf(page.Records), page.Next); got != want {
			t.Errorf("%s: from, offsets and next are %s, want %s", query, got, want)
		}
	}
}

func TestAPreviewSaysWhatTheChangeThenDoes(t *testing.T) {
	t.Parallel()
	b := start(t, "log.roll.ms=1h")
	b.create("plain", "")
	b.create("pinned", "retention.ms=7d")
	for range 4 {
		b.write("plain", "k", "v")
		b.write("pinned", "k", "v")
		b.Advance(day)
	}
	change := admin.Change{Set: map[string]string{"log.retention.ms": "2d 12h"}}
	before := b.topic("plain")
	preview := call[admin.Preview](b, "POST /cluster/settings/preview", change)
	want := []admin.ValueChange{{Name: "retention.ms", From: "7d", To: "2d 12h"}}
	if len(preview.Topics) != 1 || !slices.Equal(preview.Topics[0].Changes, want) || !slices.Equal(preview.Kept, []string{"pinned"}) {
		t.Fatalf("the preview is %+v", preview)
	}
	if b.Advance(time.Hour); b.topic("plain").Records != 4 {
		t.Fatal("the preview deleted records")
	}

	call[any](b, "PATCH /cluster/settings", change)
	b.Advance(time.Hour)
	if after := b.topic("plain"); preview.Records != 2 || after.Records != 2 || before.Bytes-after.Bytes != preview.Bytes || b.topic("pinned").Records != 4 {
		t.Errorf("%+v was previewed, and the topic went from %+v to %+v", preview, before.TopicSummary, after.TopicSummary)
	}
	settings := call[struct{ Settings []admin.Setting }](b, "GET /topics/pinned/settings", nil).Settings
	if retention := settings[1]; retention.Human != "7d" || retention.Inherited != "2d 12h" || !retention.Overridden || retention.Source != "topic" {
		t.Errorf("retention is described as %+v", retention)
	}
}

func TestAPreviewCountsWhatADeadlineCutsOutOfASegment(t *testing.T) {
	t.Parallel()
	b := start(t)
	b.create("events", "")
	for range 6 {
		b.Advance(day)
		b.write("events", "k", "v")
	}
	change := admin.Change{Set: map[string]string{"retention.ms": "2d 12h", "erasure.deadline.ms": "1h"}}
	preview := call[admin.Preview](b, "POST /topics/events/settings/preview", change)
	call[any](b, "PATCH /topics/events/settings", change)
	if b.Advance(2 * time.Hour); preview.Records < 3 || preview.Records > 4 || b.topic("events").Records != 3 {
		t.Errorf("%d of 6 records were to go, and %d are left", preview.Records, b.topic("events").Records)
	}
}

func TestPagesAndHistoriesEndAtTheirLimits(t *testing.T) {
	t.Parallel()
	b := start(t, "log.flush.before.ack=never")
	b.create("events", "")
	for range 4 {
		b.write("events", "large", strings.Repeat("v", 800<<10))
	}
	for range 101 {
		b.write("events", "busy", "v")
	}
	if page := call[admin.RecordPage](b, "GET /topics/events/records", nil); len(page.Records) != 3 || page.Next != 3 {
		t.Errorf("a page of large records has the offsets %v, and goes on at %d", offsetsOf(page.Records), page.Next)
	}
	history := call[admin.KeyHistory](b, "POST /topics/events/history", map[string]string{"key": "busy"})
	if len(history.Versions) != 100 || !history.Truncated || history.Versions[0].Record.Offset != 104 {
		t.Errorf("the history has %d versions: %q", len(history.Versions), history.Sentences)
	}
}

func TestAGroupIsWarnedBeforeItLosesRecords(t *testing.T) {
	t.Parallel()
	b := start(t, "offsets.retention.minutes=100000")
	b.create("users", "cleanup.policy=compact,delete retention.ms=3d max.compaction.lag.ms=1h delete.retention.ms=1d")
	b.write("users", "a", "1")
	b.write("users", "b", "")
	b.commit("slow", "users", 0)
	b.commit("done", "users", 2)

	groups := call[admin.GroupList](b, "GET /groups", nil).Groups
	if done := groups[0]; done.Lag != 0 || done.Warning != "" {
		t.Errorf("the group that has read everything: %+v", done)
	}
	slow := groups[1].Positions[0]
	if groups[1].Lag != 2 || !strings.Contains(groups[1].Warning, "unread tombstones") {
		t.Fatalf("the slow group: %+v", groups[1])
	}
	for _, step := range []struct {
		at      time.Time
		records int64
	}{
		{slow.LosesTombstonesAt.Add(-time.Minute), 2}, {slow.LosesTombstonesAt.Add(time.Minute), 1},
		{slow.LosesRecordsAt.Add(-time.Minute), 1}, {slow.LosesRecordsAt.Add(10 * time.Minute), 0},
	} {
		if b.Advance(step.at.Sub(b.Now())); b.topic("users").Records != step.records {
			t.Fatalf("at %s the topic holds %d records, want %d; the forecast was %+v", step.at, b.topic("users").Records, step.records, slow)
		}
	}
	if warning := call[admin.Group](b, "GET /groups/slow", nil).Warning; warning != "It has missed 2 offsets that went before it read them." {
		t.Errorf("afterwards the warning is %q", warning)
	}
}
