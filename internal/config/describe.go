package config

import (
	"maps"
	"slices"
)

// Entry describes a setting's effective value.
type Entry struct {
	*Setting
	// Name is the setting's name, with any listener prefix.
	Name string
	// Value is nil for a null or secret value.
	Value  *string
	Source Source
	// Synonyms lists every value on offer, strongest first.
	Synonyms []Synonym
}

// Synonym is the value that one source gives, under the name it uses.
type Synonym struct {
	Name string
	// Value is nil for a secret.
	Value  *string
	Source Source
}

// ReadOnly reports whether changing the setting takes a restart.
func (e Entry) ReadOnly() bool { return !e.topic && e.Update == OnRestart }

// DescribeTopic describes every topic setting, by name.
func (l Layers) DescribeTopic() []Entry { return l.describeAll(TopicTable()) }

// DescribeBroker describes every broker setting, by name, and then those that
// are set for one listener.
func (l Layers) DescribeBroker() []Entry {
	entries := l.describeAll(BrokerTable())
	for _, name := range slices.Sorted(maps.Keys(l.Static)) {
		if s := FindBroker(name); s != nil && s.Name != name {
			entries = append(entries, describeOne(s, name, l.Static[name], SourceStatic))
		}
	}
	return entries
}

// DescribeCluster describes the live defaults that have been set, by name.
func (l Layers) DescribeCluster() []Entry {
	var entries []Entry
	for _, name := range slices.Sorted(maps.Keys(l.Cluster)) {
		if s := FindBroker(name); s != nil {
			entries = append(entries, describeOne(s, name, l.Cluster[name], SourceCluster))
		}
	}
	return entries
}

func (l Layers) describeAll(table []*Setting) []Entry {
	entries := make([]Entry, 0, len(table))
	for _, s := range table {
		if e := l.Describe(s); !s.Hidden || e.Source != SourceDefault {
			entries = append(entries, e)
		}
	}
	return entries
}

// Describe describes one setting.
func (l Layers) Describe(s *Setting) Entry {
	e := Entry{Setting: s, Name: s.Name}
	var value string
	if value, e.Source = l.effective(s); s.HasDefault || e.Source != SourceDefault {
		e.Value = s.shown(value)
	}
	for c := range l.candidates(s) {
		if c.source == SourceTopic && e.Source == SourceTopic {
			c.value = value // Kafka spells a topic's own value canonically, and the others as given.
		}
		e.Synonyms = append(e.Synonyms, Synonym{c.from.Name, s.shown(c.value), c.source})
	}
	return e
}

func describeOne(s *Setting, name, value string, source Source) Entry {
	shown := s.shown(value)
	return Entry{Setting: s, Name: name, Value: shown, Source: source, Synonyms: []Synonym{{name, shown, source}}}
}

func (s *Setting) shown(value string) *string {
	if s.Sensitive() {
		return nil
	}
	return &value
}
