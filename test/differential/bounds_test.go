//go:build interop

package differential

import (
	"fmt"
	"math"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/winnow/winnow/internal/config"
	"github.com/winnow/winnow/test/harness"
)

// refusedOnPurpose are the values that Kafka accepts and Winnow does not.
var refusedOnPurpose = []string{"log.cleaner.enable=false", "remote.storage.enable=true", "unclean.leader.election.enable=true"}

// acceptedOnPurpose are the settings that Kafka also holds against a second one,
// with the reason why Winnow need not.
var acceptedOnPurpose = map[string]string{
	"broker.id":                            "node.id wins",
	"connections.max.idle.ms":              "a failed login's delay is not idle time",
	"group.consumer.heartbeat.interval.ms": "groups cannot choose their own, so there are no outer bounds",
	"group.consumer.session.timeout.ms":    "the same",
	"log.cleaner.dedupe.buffer.size":       "too little memory makes a cleaning longer, not fail",
	"log.cleaner.threads":                  "the same; 0 acts as 1",
	"max.connections.per.ip":               "0 without overrides closes the port, with a warning",
	"queued.max.request.bytes":             "it is raised to socket.request.max.bytes",
	"replica.fetch.wait.max.ms":            "a follower's timeout starts after this wait",
	"replica.lag.time.max.ms":              "a follower that waits at the end of the log does not lag",
	"replica.socket.timeout.ms":            "it starts after replica.fetch.wait.max.ms",
}

func askKafka(t *testing.T, input string, args ...string) []string {
	source := filepath.Join(harness.Root(t), "test", "differential", "testdata", "Settings.java")
	return strings.Split(strings.TrimSpace(harness.Java(t, source, args...).Stdin(input).Output()), "\n")
}

func TestUnusedSettingsAreTheRestOfKafkas(t *testing.T) {
	t.Parallel()
	want := slices.DeleteFunc(askKafka(t, "", "names"), func(name string) bool { return config.FindBroker(name) != nil })
	list, err := os.ReadFile(filepath.Join(harness.Root(t), "internal", "config", "unused_kafka_settings.txt"))
	harness.Check(t, err)
	if diff := cmp.Diff(want, strings.Fields(string(list))); diff != "" {
		t.Errorf("(-Kafka +listed)\n%s", diff)
	}
}

// trial is one value of one setting.
type trial struct{ scope, name, value string }

func (p trial) onWinnow() error {
	if p.scope == "topic" {
		return config.ValidateTopic(config.Layers{Topic: config.Values{p.name: p.value}})
	}
	_, err := config.Check(config.Values{p.name: p.value})
	return err
}

// trialValues are the ends of each type, and the neighbours of each bound that either broker has.
func trialValues(s *config.Setting) []string {
	switch s.Kind {
	case config.KindBool:
		return []string{"true", "false", "1"}
	case config.KindString, config.KindList, config.KindPassword:
		return nil
	case config.KindDouble:
		return []string{"-1", "-0.1", "0", "0.5", "1", "1.1", "1e300"}
	}
	bounds := []int64{-2, 0, 4, 1 << 10, 1 << 20, math.MaxInt16, math.MaxInt32, math.MinInt32}
	for _, digits := range regexp.MustCompile(`-?\d+`).FindAllString(s.Range, -1) {
		bound, _ := strconv.ParseInt(digits, 10, 64)
		bounds = append(bounds, bound)
	}
	values := []string{"9223372036854775807", "9223372036854775808", "-9223372036854775808"}
	for _, bound := range bounds {
		values = append(values, fmt.Sprint(bound-1), fmt.Sprint(bound), fmt.Sprint(bound+1))
	}
	return values
}

func TestBoundsAreThoseOfKafkasValidators(t *testing.T) {
	t.Parallel()
	kafkas := askKafka(t, "", "names")
	var trials []trial
	var input strings.Builder
	for scope, table := range map[string][]*config.Setting{"topic": config.TopicTable(), "broker": config.BrokerTable()} {
		for _, s := range table {
			if s.Own || scope == "broker" && !slices.Contains(kafkas, s.Name) {
				continue
			}
			for _, value := range trialValues(s) {
				trials = append(trials, trial{scope, s.Name, value})
				fmt.Fprintf(&input, "%s\t%s\t%s\n", scope, s.Name, value)
			}
		}
	}
	answers := askKafka(t, input.String())
	if len(answers) != len(trials) {
		t.Fatalf("%d answers to %d trials", len(answers), len(trials))
	}

	for i, p := range trials {
		verdict, cause, _ := strings.Cut(answers[i], " ")
		err := p.onWinnow()
		switch {
		case verdict == "ok" && err != nil && !slices.Contains(refusedOnPurpose, p.name+"="+p.value):
			t.Errorf("Kafka accepts %v, and Winnow says %v", p, err)
		case verdict == "invalid" && err == nil,
			verdict == "inconsistent" && err == nil && acceptedOnPurpose[p.name] == "":
			t.Errorf("Winnow accepts %v, and Kafka says %s", p, cause)
		}
	}
}
