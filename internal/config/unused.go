package config

import (
	_ "embed"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/winnow/winnow/internal/errcode"
)

// unusedList names the broker settings of Kafka 4.4 that are not in the table.
// A test in test/differential holds it against Kafka's own definitions.
//
//go:embed unused_kafka_settings.txt
var unusedList string

var unusedKafkaSettings = strings.Fields(unusedList)

// RefuseUnused returns an error if a name is one of those, and otherwise nil.
func RefuseUnused(scope Scope, name string) error {
	if scope == ScopeTopic || !isUnusedKafkaSetting(name) {
		return nil
	}
	return errcode.New(kerr.InvalidConfig, "%.200q is a Kafka setting that Winnow has no use for", name)
}

// isUnusedKafkaSetting reports whether Kafka has a broker setting and Winnow
// does not, or does not take it for one listener as it is named here.
func isUnusedKafkaSetting(name string) bool {
	rest, prefixed := withoutListener(name)
	return slices.Contains(unusedKafkaSettings, rest) || prefixed && brokerTable[rest] != nil
}

// withoutListener strips "listener.name.<listener>." from a name that has it.
func withoutListener(name string) (rest string, prefixed bool) {
	if rest, prefixed = strings.CutPrefix(name, listenerPrefix); prefixed {
		_, rest, _ = strings.Cut(rest, ".")
	}
	return rest, prefixed
}
