package config

import (
	"iter"
	"maps"
	"math"
	"strconv"
	"strings"
)

// Values maps setting names to their text. Once shared, it is never modified.
type Values map[string]string

// Source is where a value comes from, numbered as DescribeConfigs reports it.
type Source int8

// The sources, strongest first.
const (
	SourceTopic   Source = 1
	SourceBroker  Source = 2
	SourceCluster Source = 3
	SourceStatic  Source = 4
	SourceDefault Source = 5
)

// String returns the source's name in JSON and tables.
func (s Source) String() string {
	switch s {
	case SourceTopic:
		return "topic"
	case SourceBroker:
		return "broker"
	case SourceCluster:
		return "cluster"
	case SourceStatic:
		return "static"
	default:
		return "default"
	}
}

// Layers holds the values that apply to one topic on one broker, strongest
// first. Any layer may be nil.
type Layers struct {
	// Topic holds the topic's overrides, under topic names.
	Topic Values
	// Broker holds this broker's live overrides.
	Broker Values
	// Cluster holds the live defaults of all brokers.
	Cluster Values
	// Static holds what the broker was started with.
	Static Values
	// Imported holds defaults from the properties file of the Kafka that the
	// data came from. They count as static, beneath the broker's own file.
	Imported Values
}

// WithTopic returns the layers with a topic's overrides on top.
func (l Layers) WithTopic(overrides Values) Layers {
	l.Topic = overrides
	return l
}

// ForListener returns the layers as one listener sees them: values named
// "listener.name.<listener>.x" replace those named x. Pass a SASL mechanism as
// well to see "listener.name.<listener>.<mechanism>.x".
func (l Layers) ForListener(listener string, mechanism ...string) Layers {
	prefix := listenerPrefix
	for _, part := range append([]string{listener}, mechanism...) {
		prefix += strings.ToLower(part) + "."
		l.Broker, l.Cluster, l.Static = l.Broker.lift(prefix), l.Cluster.lift(prefix), l.Static.lift(prefix)
	}
	return l
}

func (v Values) lift(prefix string) Values {
	lifted := maps.Clone(v)
	for name, value := range v {
		if rest, ok := strings.CutPrefix(name, prefix); ok {
			lifted[rest] = value
		}
	}
	return lifted
}

// candidate is a value that one layer offers for a setting.
type candidate struct {
	from   synonym
	value  string
	source Source
}

// candidates yields every value on offer for s, strongest first. As in Kafka,
// built-in defaults are listed only if its first broker-level name has a value.
func (l Layers) candidates(s *Setting) iter.Seq[candidate] {
	return func(yield func(candidate) bool) {
		own, names := synonym{s, 1}, s.synonyms
		if !s.topic {
			names = append([]synonym{own}, names...)
		} else if value, ok := l.Topic[s.Name]; ok && !yield(candidate{own, value, SourceTopic}) {
			return
		}
		listDefaults := len(names) > 0 && names[0].HasDefault
		for i, layer := range [...]Values{l.Broker, l.Cluster, l.Static, l.Imported} {
			for j, name := range names {
				value, ok := layer[name.Name]
				listDefaults = listDefaults || ok && j == 0
				if ok && !yield(candidate{name, value, min(SourceBroker+Source(i), SourceStatic)}) {
					return
				}
			}
		}
		for _, name := range names {
			if listDefaults && name.HasDefault && !yield(candidate{name, l.defaultOf(name.Setting), SourceDefault}) {
				return
			}
		}
	}
}

// effective returns the canonical value of s and its source. Values are checked
// before they are stored; one that a later release refuses is passed over.
func (l Layers) effective(s *Setting) (string, Source) {
	for c := range l.candidates(s) {
		if c.source == SourceDefault {
			break
		}
		value, err := c.from.Canonical(c.value)
		if err != nil {
			continue
		}
		if c.from.Setting != s {
			value = c.from.scaled(c.from.inForce(value))
		}
		return value, c.source
	}
	return l.defaultOf(s), SourceDefault
}

func (l Layers) defaultOf(s *Setting) string {
	if s.derive != nil {
		return s.derive(l)
	}
	return s.Default
}

// scaled converts minutes or hours to milliseconds. Both fit 32 bits, so the
// product cannot overflow; any negative time means "for ever".
func (s synonym) scaled(value string) string {
	if s.scale == 1 {
		return value
	}
	n, _ := parseInt64(value)
	return strconv.FormatInt(max(n*s.scale, -1), 10)
}

// Unlimited is the value of a lag, interval or rate that has no bound.
const Unlimited = math.MaxInt64
