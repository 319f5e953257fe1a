package config

import (
	"slices"
	"strconv"
	"strings"
)

// Unit is what a numeric setting measures.
type Unit int8

// The units that people may type in other words.
const (
	UnitNone Unit = iota
	UnitMilliseconds
	UnitBytes
)

// Unit tells from the name what the setting measures.
func (s *Setting) Unit() Unit {
	switch {
	case s.Kind != KindInt && s.Kind != KindLong && s.Kind != KindDouble:
		return UnitNone
	case strings.HasSuffix(s.Name, ".ms"):
		return UnitMilliseconds
	case strings.Contains(s.Name, ".bytes"), strings.HasSuffix(s.Name, ".buffer.size"), strings.HasSuffix(s.Name, ".throttled.rate"):
		return UnitBytes
	default:
		return UnitNone
	}
}

const unlimitedWord = "unlimited"

// noLimit returns the value that lifts the setting's limit, if it has one.
func (s *Setting) noLimit() (string, bool) {
	switch strings.TrimPrefix(s.Name, "log.") {
	case "retention.ms", "retention.bytes", "erasure.deadline.ms":
		return "-1", true
	case "max.compaction.lag.ms", "cleaner.max.compaction.lag.ms":
		return strconv.FormatInt(Unlimited, 10), true
	}
	return s.Default, s.Default == strconv.FormatInt(Unlimited, 10)
}

// FromHuman turns a value as a person types it (7d, 1GiB, unlimited, Compact)
// into the canonical one. Kafka's protocol takes only the latter.
func (s *Setting) FromHuman(text string) (string, error) {
	text = strings.TrimSpace(text)
	if value, ok := s.noLimit(); ok && slices.Contains([]string{unlimitedWord, "forever", "for ever", "off"}, strings.ToLower(text)) {
		return value, nil
	}
	if s.Choices != nil {
		return s.Canonical(s.matchChoices(text))
	}
	if _, err := parseDouble(text); err == nil || s.Unit() == UnitNone {
		return s.Canonical(text)
	}
	parse := ParseBytes
	if s.Unit() == UnitMilliseconds {
		parse = ParseDurationMs
	}
	n, err := parse(text)
	if err != nil {
		return "", s.refuse(text, err)
	}
	return s.Canonical(strconv.FormatInt(n, 10))
}

// matchChoices mends the letter case, and drops the brackets that kafka-configs
// users put around a list.
func (s *Setting) matchChoices(text string) string {
	items, _ := parseList(strings.Trim(text, "[]"))
	for i, item := range items {
		if at := slices.IndexFunc(s.Choices, func(c string) bool { return strings.EqualFold(c, item) }); at >= 0 {
			items[i] = s.Choices[at]
		}
	}
	return strings.Join(items, ",")
}

// ToHuman spells a canonical value in units where that loses nothing, so that
// FromHuman gives the same value back.
func (s *Setting) ToHuman(value string) string {
	if lifted, ok := s.noLimit(); ok && value == lifted {
		return unlimitedWord
	}
	n, err := parseInt64(value)
	if err != nil || n <= 0 || s.Unit() == UnitNone {
		return value
	}
	text := FormatBytes(n)
	if s.Unit() == UnitMilliseconds {
		text = FormatDurationMs(n)
	}
	if back, err := s.FromHuman(text); err != nil || back != value {
		return value
	}
	return text
}
