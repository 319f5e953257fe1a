package config

import (
	"errors"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
)

func wantRefusal(t *testing.T, err error, code *kerr.Error, words string) {
	t.Helper()
	if !errors.Is(err, code) || !strings.Contains(err.Error(), words) {
		t.Errorf("got %v; want %s with %q", err, code.Message, words)
	}
}

func TestListOperations(t *testing.T) {
	values := Values(nil)
	for _, step := range []struct {
		op            Op
		operand, want string
	}{
		{OpAppend, "compact", "delete,compact"},
		{OpAppend, "compact", "delete,compact"},
		{OpSubtract, "delete", "compact"},
		{OpSubtract, "delete", "compact"},
		{OpSubtract, "compact", ""},
		{OpAppend, "compact,delete", "compact,delete"},
	} {
		var err error
		values, err = Apply(ScopeTopic, values, []Change{{"cleanup.policy", step.op, &step.operand}})
		if got, ok := values["cleanup.policy"]; err != nil || !ok || got != step.want {
			t.Fatalf("%+v gave %q, %v", step, got, err)
		}
	}
}

func TestRefusedChangesLeaveTheValuesAlone(t *testing.T) {
	current := Values{"retention.ms": "5"}
	set := Change{"retention.ms", OpSet, new("6")}
	for _, tc := range []struct {
		second Change
		code   *kerr.Error
		words  string
	}{
		{set, kerr.InvalidRequest, "twice"},
		{Change{"segment.ms", OpSet, nil}, kerr.InvalidRequest, "needs a value"},
		{Change{"segment.ms", OpAppend, new("1")}, kerr.InvalidConfig, "not a list"},
		{Change{"nope", OpAppend, new("1")}, kerr.InvalidConfig, "not a topic setting"},
		{Change{"segment.ms", 9, new("1")}, kerr.InvalidRequest, "no operation 9"},
	} {
		_, err := Apply(ScopeTopic, current, []Change{set, tc.second})
		wantRefusal(t, err, tc.code, tc.words)
	}
	if current["retention.ms"] != "5" {
		t.Errorf("the values became %v", current)
	}
}

func TestValidateTopic(t *testing.T) {
	cluster := Values{"log.cleaner.min.compaction.lag.ms": "1000"}
	for setting, words := range map[string]string{
		"retention.ms=-2":                         "at least -1",
		"retention.ms=7d":                         "whole number",
		"retension.ms=1":                          "did you mean retention.ms?",
		"log.cleanup.policy=compact":              "did you mean cleanup.policy?",
		"cleanup.policy=Compact":                  "not one of compact, delete",
		"cleanup.policy=compact,,delete":          "not one of",
		"segment.bytes=4294967296":                "beyond 2147483647",
		"min.cleanable.dirty.ratio=NaN":           "must be a number",
		"min.cleanable.dirty.ratio=1.5":           "from 0 to 1",
		"max.compaction.lag.ms=999":               "must not be above",
		"erasure.deadline.ms=999":                 "must not be below",
		"unclean.leader.election.enable=TRUE":     "brings deleted ones back",
		"leader.replication.throttled.replicas=1": "partition:broker",
	} {
		name, value, _ := strings.Cut(setting, "=")
		wantRefusal(t, ValidateTopic(Layers{Topic: Values{name: value}, Cluster: cluster}), kerr.InvalidConfig, words)
	}
	good := Values{"retention.ms": "-1", "erasure.deadline.ms": "1000", "unclean.leader.election.enable": "False"}
	if err := ValidateTopic(Layers{Topic: good, Cluster: cluster}); err != nil {
		t.Error(err)
	}
}

func TestValidateDynamic(t *testing.T) {
	validate := func(name, value string) error {
		return ValidateDynamic(ScopeCluster, Layers{Cluster: Values{name: value}})
	}
	wantRefusal(t, validate("log.retention.hours", "1"), kerr.InvalidRequest, "set log.retention.ms instead")
	wantRefusal(t, validate("node.id", "2"), kerr.InvalidRequest, "restart")
	wantRefusal(t, validate("log.cleanup.policy", "shred"), kerr.InvalidRequest, "not one of")
	wantRefusal(t, validate("cleanup.policy", "compact"), kerr.InvalidConfig, "did you mean log.cleanup.policy?")
	if err := validate("log.cleanup.policy", "compact"); err != nil {
		t.Error(err)
	}
}
