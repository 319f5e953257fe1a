package config

import (
	"fmt"
	"strings"
	"testing"
)

func TestDefaultsAreValidAndExplained(t *testing.T) {
	for _, s := range append(TopicTable(), BrokerTable()...) {
		if !strings.HasSuffix(s.Help, ".") {
			t.Errorf("%s has no sentence of help", s.Name)
		}
		if !s.HasDefault {
			continue
		}
		if got, err := s.Canonical(s.Default); err != nil || got != s.Default {
			t.Errorf("%s: the default %q reads as %q, %v", s.Name, s.Default, got, err)
		}
		if got, err := s.FromHuman(s.ToHuman(s.Default)); err != nil || got != s.Default {
			t.Errorf("%s: the default %q comes back from human units as %q, %v", s.Name, s.Default, got, err)
		}
	}
}

func TestPrecedence(t *testing.T) {
	var l Layers
	check := func(wantMs int64, wantSource Source) {
		t.Helper()
		if got := l.TopicSettings().RetentionMs; got != wantMs {
			t.Errorf("retention is %d, want %d", got, wantMs)
		}
		if got := l.Describe(RetentionMs.Setting).Source; got != wantSource {
			t.Errorf("source is %v, want %v", got, wantSource)
		}
	}
	check(604_800_000, SourceDefault)
	l.Static = Values{"log.retention.hours": "-5"}
	check(-1, SourceStatic)
	l.Static["log.retention.minutes"] = "2"
	check(120_000, SourceStatic)
	l.Static["log.retention.ms"] = "4"
	check(4, SourceStatic)
	l.Cluster = Values{"log.retention.ms": "3"}
	check(3, SourceCluster)
	l.Broker = Values{"log.retention.ms": "2"}
	check(2, SourceBroker)
	l.Topic = Values{"retention.ms": " 1 "}
	check(1, SourceTopic)

	var got []string
	for _, s := range l.Describe(RetentionMs.Setting).Synonyms {
		got = append(got, fmt.Sprintf("%v:%s", s.Source, s.Name))
	}
	want := "topic:retention.ms broker:log.retention.ms cluster:log.retention.ms static:log.retention.ms " +
		"static:log.retention.minutes static:log.retention.hours default:log.retention.hours"
	if strings.Join(got, " ") != want {
		t.Errorf("synonyms are %v, want %s", got, want)
	}
}

func TestCleanupPolicySpellings(t *testing.T) {
	for policy, want := range map[string][2]bool{
		"delete": {false, true}, "compact": {true, false}, "": {false, false},
		"compact,delete": {true, true}, "delete , compact": {true, true},
	} {
		got := Layers{Topic: Values{"cleanup.policy": policy}}.TopicSettings()
		if [2]bool{got.Compact, got.Delete} != want {
			t.Errorf("%q: compact %v, delete %v", policy, got.Compact, got.Delete)
		}
	}
}

func TestInternalSegmentBytesWinsAndIsListedOnlyWhenSet(t *testing.T) {
	plain, tiny := Layers{}, Layers{Topic: Values{"internal.segment.bytes": "100"}}
	if got := tiny.TopicSettings().SegmentBytes; got != 100 {
		t.Errorf("segments hold %d bytes, want 100", got)
	}
	if a, b := len(plain.DescribeTopic()), len(tiny.DescribeTopic()); b != a+1 {
		t.Errorf("%d settings are listed without it and %d with it", a, b)
	}
}

func TestForListenerPrefersTheNarrowestName(t *testing.T) {
	l := Layers{Static: Values{"x": "all", "listener.name.in.x": "listener", "listener.name.in.plain.x": "mechanism"}}
	for want, got := range map[string]Layers{
		"all": l.ForListener("OUT", "PLAIN"), "listener": l.ForListener("IN"), "mechanism": l.ForListener("IN", "PLAIN"),
	} {
		if got.Static["x"] != want {
			t.Errorf("got %q, want %q", got.Static["x"], want)
		}
	}
}

func TestDoublesAreSpelledAsKafkaDoes(t *testing.T) {
	for value, want := range map[string]string{"1": "1.0", "0": "0.0", ".01": "0.01", "0.0001": "1.0E-4", "0.00025": "2.5E-4"} {
		if got, err := MinCleanableDirtyRatio.Canonical(value); got != want {
			t.Errorf("%s became %q, %v; want %s", value, got, err, want)
		}
	}
}

func TestTheDefaultMaximumLagFollowsTheMinimum(t *testing.T) {
	const week = 7 * dayMs
	for _, c := range []struct {
		name   string
		layers Layers
		want   int64
	}{
		{"nothing set", Layers{}, week},
		{"a topic's minimum", Layers{Topic: Values{"min.compaction.lag.ms": "2592000000"}}, 30*dayMs + week},
		{"the file's minimum", Layers{Static: Values{"log.cleaner.min.compaction.lag.ms": "1000"}}, 1000 + week},
		{"a minimum without end", Layers{Topic: Values{"min.compaction.lag.ms": "9223372036854775807"}}, Unlimited},
		{"a topic's own maximum", Layers{Topic: Values{"max.compaction.lag.ms": "5"}}, 5},
		{"no limit, on purpose", Layers{Cluster: Values{"log.cleaner.max.compaction.lag.ms": "9223372036854775807"}}, Unlimited},
	} {
		if err := ValidateTopic(c.layers); err != nil {
			t.Errorf("%s: %v", c.name, err)
		}
		got, shown := c.layers.TopicSettings().MaxCompactionLagMs, *c.layers.Describe(MaxCompactionLagMs.Setting).Value
		if got != c.want || shown != fmt.Sprint(c.want) {
			t.Errorf("%s: the maximum lag is %d and is shown as %s, want %d", c.name, got, shown, c.want)
		}
	}
}

func TestWritesAreSyncedByDefault(t *testing.T) {
	if got := (Layers{}).TopicSettings().FlushBeforeAck; got != FlushAlways {
		t.Errorf("flush.before.ack defaults to %s", got)
	}
}
