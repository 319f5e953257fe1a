package config

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// Warnings returns a sentence for each broker value that does not act as it reads.
func (l Layers) Warnings() []string {
	var warnings []string
	for _, layer := range []Values{l.Broker, l.Cluster, l.Static} {
		for _, name := range slices.Sorted(maps.Keys(layer)) {
			s := FindBroker(name)
			if s == nil {
				continue
			}
			value, err := s.Canonical(layer[name])
			if err != nil {
				warnings = append(warnings, fmt.Sprintf("a stored value is not used, and winnow config reset removes it: %v", err))
			} else if actual := s.inForce(value); actual != value {
				warnings = append(warnings, fmt.Sprintf("%s=%s acts as %s", name, value, actual))
			}
		}
	}
	if MaxConnections.In(l) == 0 {
		warnings = append(warnings, "max.connections=0 refuses every client")
	}
	if MaxConnectionsPerIP.In(l) == 0 && len(l.ConnectionLimitsByHost()) == 0 {
		warnings = append(warnings, "max.connections.per.ip=0 refuses every client until max.connections.per.ip.overrides names some")
	}
	return warnings
}

// Outranking returns the live values, as name=value, that displace a different
// one that the broker was started with.
func (l Layers) Outranking() string {
	file := Layers{Static: l.Static}
	return l.listChosen(func(s *Setting, value string, source Source) bool {
		given, from := file.effective(s)
		return source < SourceStatic && from == SourceStatic && given != value
	})
}

// ImportedInForce returns the imported defaults, as name=value, that nothing displaces.
func (l Layers) ImportedInForce() string {
	own := l
	own.Imported = nil
	return l.listChosen(func(s *Setting, value string, source Source) bool {
		without, from := own.effective(s)
		return source == SourceStatic && from == SourceDefault && without != value
	})
}

// listChosen lists the chosen broker settings with their effective values. A
// setting that only stands in for another is listed as that other.
func (l Layers) listChosen(chosen func(s *Setting, value string, source Source) bool) string {
	var pairs []string
	for _, s := range BrokerTable() {
		value, source := l.effective(s)
		if liveTwin(s) == nil && !s.Sensitive() && chosen(s, value, source) {
			pairs = append(pairs, s.Name+"="+value)
		}
	}
	return strings.Join(pairs, ", ")
}
