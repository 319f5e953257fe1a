// Package config is the table of settings: their names, defaults, ranges and
// help, Kafka's order of precedence, and the ways a broker is given them.
package config

import (
	"maps"
	"slices"
	"strings"
)

// Kind is a setting's type, numbered as DescribeConfigs reports it.
type Kind int8

// The kinds of setting.
const (
	KindBool     Kind = 1
	KindString   Kind = 2
	KindInt      Kind = 3
	KindShort    Kind = 4
	KindLong     Kind = 5
	KindDouble   Kind = 6
	KindList     Kind = 7
	KindPassword Kind = 9
)

// Update says how a broker setting can be changed.
type Update int8

// The ways to change a broker setting.
const (
	// OnRestart settings come only from the properties file, the environment
	// and --override.
	OnRestart Update = iota
	// ClusterWide settings also change live, for one broker or as the default of all.
	ClusterWide
)

// Setting is one row of the table. It is immutable once the package is initialised.
type Setting struct {
	Name    string
	Kind    Kind
	Help    string
	Default string
	// HasDefault is false for a setting that is null until someone sets it.
	HasDefault bool
	// Choices lists the allowed values (of each item, for a list); nil allows any.
	Choices []string
	// Range says in words which numbers are allowed; it may be empty.
	Range  string
	Update Update
	// Hidden settings work, but are listed only where they have been set.
	Hidden bool
	// Own marks a protection that Kafka lacks, and so its tools do not know.
	Own bool

	topic       bool
	perListener bool
	checks      []func(value string) error
	// adjust, if set, turns a value that Kafka accepts and Winnow cannot use
	// into the one that it acts as.
	adjust func(value string) string
	// derive, if set, works the default out from other settings. Default is
	// its result while those are at their own defaults.
	derive func(Layers) string
	// synonyms are the broker settings that stand in for this one, strongest first.
	synonyms []synonym
}

// synonym is a broker setting whose value, times scale, stands in for another.
type synonym struct {
	*Setting
	scale int64
}

// The table is filled by the declarations in the settings_*.go files.
var (
	topicTable  = map[string]*Setting{}
	brokerTable = map[string]*Setting{}
)

func register(s *Setting) {
	table := brokerTable
	if s.topic {
		table = topicTable
	}
	if table[s.Name] != nil {
		panic("config: " + s.Name + " is declared twice")
	}
	table[s.Name] = s
}

// TopicTable returns every topic setting, by name.
func TopicTable() []*Setting { return sortedByName(topicTable) }

// BrokerTable returns every broker setting, by name.
func BrokerTable() []*Setting { return sortedByName(brokerTable) }

func sortedByName(table map[string]*Setting) []*Setting {
	return slices.SortedFunc(maps.Values(table), func(a, b *Setting) int {
		return strings.Compare(a.Name, b.Name)
	})
}

// FindTopic returns the topic setting of that name, or nil.
func FindTopic(name string) *Setting { return topicTable[name] }

// FindBroker returns the broker setting of that name, or nil. It sees through
// the prefixes "listener.name.<listener>." and "listener.name.<listener>.<mechanism>.".
func FindBroker(name string) *Setting {
	rest, prefixed := strings.CutPrefix(name, listenerPrefix)
	if !prefixed {
		return brokerTable[name]
	}
	for range 2 {
		_, rest, _ = strings.Cut(rest, ".")
		if s := brokerTable[rest]; s != nil && s.perListener {
			return s
		}
	}
	return nil
}

const listenerPrefix = "listener.name."

// BrokerName returns the broker setting that gives this topic setting its
// default, or "" if there is none.
func (s *Setting) BrokerName() string {
	if !s.topic || len(s.synonyms) == 0 {
		return ""
	}
	return s.synonyms[0].Name
}

// inForce returns what a canonical value acts as.
func (s *Setting) inForce(value string) string {
	if s.adjust == nil {
		return value
	}
	return s.adjust(value)
}

// Sensitive reports whether the value must never be shown or logged.
func (s *Setting) Sensitive() bool { return s.Kind == KindPassword }
