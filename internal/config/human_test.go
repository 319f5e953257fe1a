package config

import (
	"strconv"
	"strings"
	"testing"
)

func TestFromHuman(t *testing.T) {
	for setting, want := range map[string]string{
		"retention.ms=7d":                  "604800000",
		"retention.ms= 1H 30m ":            "5400000",
		"retention.ms=1.5 days":            "129600000",
		"retention.ms=Forever":             "-1",
		"retention.ms=250":                 "250",
		"retention.bytes=1GiB":             "1073741824",
		"retention.bytes=500 mb":           "500000000",
		"max.compaction.lag.ms=unlimited":  "9223372036854775807",
		"erasure.deadline.ms=off":          "-1",
		"cleanup.policy=[Compact, DELETE]": "compact,delete",
		"cleanup.policy=":                  "",
	} {
		name, text, _ := strings.Cut(setting, "=")
		if got, err := FindTopic(name).FromHuman(text); err != nil || got != want {
			t.Errorf("%s: got %q, %v; want %q", setting, got, err, want)
		}
	}
}

func TestAmbiguousQuantitiesAreRefused(t *testing.T) {
	for _, setting := range []string{
		"retention.ms=6M", "retention.ms=1 month", "retention.ms=1,000", "retention.ms=1.000", "retention.ms=0.5ms",
		"retention.ms=", "retention.ms=-1d", "retention.ms=9999999999999y", "retention.ms=1GiB", "retention.ms=1d 2",
		"retention.bytes=1G", "retention.bytes=7d", "segment.ms=unlimited",
	} {
		name, text, _ := strings.Cut(setting, "=")
		if got, err := FindTopic(name).FromHuman(text); err == nil || !strings.Contains(err.Error(), name) {
			t.Errorf("%s: got %q, %v; want an error that names the setting", setting, got, err)
		}
	}
}

func TestFormatting(t *testing.T) {
	for got, want := range map[string]string{
		FormatDurationMs(0): "0ms", FormatDurationMs(1500): "1s 500ms", FormatDurationMs(7 * dayMs): "7d",
		FormatDurationMs(dayMs + hourMs + 1): "1d 1h", FormatDurationMs(dayMs + 1): "1d",
		FormatBytes(0): "0 B", FormatBytes(1023): "1023 B", FormatBytes(3 << 19): "1.5 MiB", FormatBytes(1 << 30): "1 GiB",
		RetentionMs.ToHuman("-1"): "unlimited", MaxMessageBytes.ToHuman("1048588"): "1048588",
	} {
		if got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func FuzzQuantities(f *testing.F) {
	for _, seed := range []string{"7d", "1h30m", "1.5 GiB", "-1", "9223372036854775807", "1e9", "0.0000001y"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		for _, s := range []*Setting{RetentionMs.Setting, RetentionBytes.Setting} {
			value, err := s.FromHuman(text)
			if err != nil {
				continue
			}
			if _, err := strconv.ParseInt(value, 10, 64); err != nil {
				t.Fatalf("%q became %q", text, value)
			}
			if back, err := s.FromHuman(s.ToHuman(value)); back != value {
				t.Fatalf("%q came back as %q, %v", value, back, err)
			}
		}
	})
}
