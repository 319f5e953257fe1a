package config

import (
	"errors"
	"fmt"
	"math"
	"strconv"
)

// Key is a setting whose value is read as a T.
type Key[T any] struct {
	*Setting
	parse func(string) (T, error)
}

// In returns the setting's effective value: T's zero value if it is null.
func (k Key[T]) In(l Layers) T {
	text, _ := l.effective(k.Setting)
	value, _ := k.parse(k.inForce(text)) // effective returns only text that parses
	return value
}

// SetIn reports whether any layer sets the setting.
func (k Key[T]) SetIn(l Layers) bool {
	_, source := l.effective(k.Setting)
	return source != SourceDefault
}

// option refines a declaration.
type option func(*Setting)

func declare[T any](kind Kind, parse func(string) (T, error), name, def, help string, options []option) Key[T] {
	s := &Setting{Name: name, Kind: kind, Help: help, Default: def, HasDefault: true}
	for _, apply := range options {
		apply(s)
	}
	register(s)
	return Key[T]{s, parse}
}

func boolSetting(name string, def bool, help string, options ...option) Key[bool] {
	return declare(KindBool, parseBool, name, strconv.FormatBool(def), help, options)
}

func shortSetting(name string, def int, help string, options ...option) Key[int] {
	return declare(KindShort, strconv.Atoi, name, strconv.Itoa(def), help, options)
}

func intSetting(name string, def int, help string, options ...option) Key[int] {
	return declare(KindInt, strconv.Atoi, name, strconv.Itoa(def), help, options)
}

func longSetting(name string, def int64, help string, options ...option) Key[int64] {
	return declare(KindLong, parseInt64, name, strconv.FormatInt(def, 10), help, options)
}

func doubleSetting(name string, def float64, help string, options ...option) Key[float64] {
	return declare(KindDouble, parseDouble, name, formatDouble(def), help, options)
}

func stringSetting(name, def, help string, options ...option) Key[string] {
	return declare(KindString, parseString, name, def, help, options)
}

func listSetting(name, def, help string, options ...option) Key[[]string] {
	return declare(KindList, parseList, name, def, help, options)
}

func passwordSetting(name, help string, options ...option) Key[string] {
	return declare(KindPassword, parseString, name, "", help, append(options, noDefault))
}

func noDefault(s *Setting)   { s.Default, s.HasDefault = "", false }
func hidden(s *Setting)      { s.Hidden = true }
func own(s *Setting)         { s.Own = true }
func clusterWide(s *Setting) { s.Update = ClusterWide }

// perListener lets "listener.name.<listener>." prefix the name; see Layers.ForListener.
func perListener(s *Setting) { s.perListener = true }

func defaultFrom(derive func(Layers) string) option {
	return func(s *Setting) { s.derive = derive }
}

func oneOf(choices ...string) option {
	return func(s *Setting) { s.Choices = choices }
}

// checkedBy adds a check of the value in its canonical spelling. Its error
// follows the name and value, as in "x=1: the cause".
func checkedBy(check func(value string) error) option {
	return func(s *Setting) { s.checks = append(s.checks, check) }
}

// onlyDefault refuses every value but the default, for the given reason.
func onlyDefault(reason string) option {
	return func(s *Setting) {
		s.Range = "only " + s.Default
		checkedBy(func(value string) error {
			if value != s.Default {
				return errors.New(reason)
			}
			return nil
		})(s)
	}
}

func atLeast(least float64) option {
	return inRange(least, math.Inf(1), "at least "+formatBound(least))
}

func between(least, most float64) option {
	return inRange(least, most, fmt.Sprintf("from %s to %s", formatBound(least), formatBound(most)))
}

func formatBound(bound float64) string { return strconv.FormatFloat(bound, 'f', -1, 64) }

func inRange(least, most float64, words string) option {
	return func(s *Setting) {
		s.Range = words
		checkedBy(func(value string) error {
			if n, _ := parseDouble(value); n < least || n > most {
				return errors.New("must be " + words)
			}
			return nil
		})(s)
	}
}

// actsAsAtLeast accepts lower values, as Kafka does, and uses least for them.
func actsAsAtLeast(least int64) option {
	return adjusted(fmt.Sprintf("a value below %d acts as that", least), func(n int64) int64 { return max(n, least) })
}

// actsAsBetween accepts other values, as Kafka does, and uses the nearest bound for them.
func actsAsBetween(least, most int64) option {
	words := fmt.Sprintf("a value outside %d to %d acts as the nearest of the two", least, most)
	return adjusted(words, func(n int64) int64 { return min(max(n, least), most) })
}

func adjusted(words string, adjust func(int64) int64) option {
	return func(s *Setting) {
		if s.Range != "" {
			s.Range += "; "
		}
		s.Range += words
		s.adjust = func(value string) string {
			n, err := parseInt64(value)
			if err != nil { // the setting is null
				return value
			}
			return strconv.FormatInt(adjust(n), 10)
		}
	}
}

// topicOnly declares a topic setting that no broker setting stands in for.
func topicOnly(s *Setting) { s.topic = true }

// inherits declares a topic setting along with its live broker twin, which
// takes the type and checks declared so far: it comes after them.
// Fallbacks are read at start-up only, and count while the twin is null.
func inherits(brokerName string, fallbacks ...synonym) option {
	return func(s *Setting) {
		twin := *s
		twin.Name, twin.Update, twin.synonyms = brokerName, ClusterWide, fallbacks
		twin.Help = "The default of the topic setting " + s.Name + "."
		if len(fallbacks) > 0 {
			noDefault(&twin)
		}
		register(&twin)
		s.topic = true
		s.synonyms = append([]synonym{{&twin, 1}}, fallbacks...)
	}
}

// onBroker follows inherits, and gives the broker twin bounds of its own.
func onBroker(options ...option) option {
	return func(s *Setting) {
		twin := s.synonyms[0].Setting
		twin.checks, twin.Range = nil, ""
		for _, apply := range options {
			apply(twin)
		}
	}
}

// orElse names an older setting that counts while this one is not set.
func orElse(older *Setting) option {
	return func(s *Setting) { s.synonyms = append(s.synonyms, synonym{older, 1}) }
}
