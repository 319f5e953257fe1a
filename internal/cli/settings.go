package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/winnow/winnow/internal/config"
)

// target is what a setting belongs to. The cluster's name is empty.
type target struct {
	scope config.Scope
	name  string
}

func (t target) String() string {
	switch t.scope {
	case config.ScopeTopic:
		return "topic " + t.name
	case config.ScopeBroker:
		return "broker " + t.name
	}
	return "the cluster's defaults"
}

func (t target) resourceType() kmsg.ConfigResourceType {
	if t.scope == config.ScopeTopic {
		return kmsg.ConfigResourceTypeTopic
	}
	return kmsg.ConfigResourceTypeBroker
}

// source is how a broker labels values that were set on this target itself.
func (t target) source() string {
	switch t.scope {
	case config.ScopeTopic:
		return config.SourceTopic.String()
	case config.ScopeBroker:
		return config.SourceBroker.String()
	}
	return config.SourceCluster.String()
}

// setting is a value as a broker describes it. A secret's is nil.
type setting struct {
	Name   string  `json:"name"`
	Value  *string `json:"value"`
	Source string  `json:"source"`
	human  string
}

func newSetting(scope config.Scope, name string, value *string, source config.Source) setting {
	s := setting{Name: name, Value: value, Source: source.String(), human: "(not set)"}
	if value != nil {
		s.human = *value
		if known := scope.Find(name); known != nil {
			s.human = known.ToHuman(*value)
		}
	} else if source != config.SourceDefault {
		s.human = "(hidden)"
	}
	return s
}

func findSetting(settings []setting, name string) (setting, bool) {
	at := slices.IndexFunc(settings, func(s setting) bool { return s.Name == name })
	if at < 0 {
		return setting{}, false
	}
	return settings[at], true
}

func printSettings(cmd *cobra.Command, settings []setting) error {
	if len(settings) == 0 {
		return nil
	}
	out := newTable(cmd, "SETTING", "VALUE", "SOURCE")
	for _, s := range settings {
		out.row(s.Name, cmp.Or(s.human, "(empty)"), s.Source)
	}
	return out.flush()
}

// addSetFlag adds a repeatable name=value flag. It answers to both --config,
// Kafka's word, and --set.
func addSetFlag(flags *pflag.FlagSet, into *[]string, name string) {
	flags.StringArrayVarP(into, name, "c", nil, "a setting as `name=value`, such as retention.ms=7d (repeatable)")
	flags.SetNormalizeFunc(func(_ *pflag.FlagSet, given string) pflag.NormalizedName {
		if given == "config" || given == "set" {
			given = name
		}
		return pflag.NormalizedName(given)
	})
}

// nextAssignment finds where "a=1,b=2", as Kafka's tools take it, goes on to the
// next setting. A list such as "compact,delete" has no such place.
var nextAssignment = regexp.MustCompile(`,\s*[a-z]+(\.[a-z0-9]+)+\s*=`)

// parseAssignments reads name=value arguments, leaving the values as typed.
func parseAssignments(assignments []string) (config.Values, error) {
	values := config.Values{}
	for _, rest := range assignments {
		for more := true; more; {
			assignment := rest
			if next := nextAssignment.FindStringIndex(rest); next != nil {
				assignment, rest = rest[:next[0]], rest[next[0]+1:]
			} else {
				more = false
			}
			name, value, ok := strings.Cut(assignment, "=")
			if name = strings.TrimSpace(name); !ok || name == "" {
				return nil, usagef("%q is not a setting: write name=value", assignment)
			}
			if _, twice := values[name]; twice {
				return nil, usagef("%s is given twice", name)
			}
			values[name] = value
		}
	}
	return values, nil
}

// fromHuman turns typed values into the ones that the protocol takes. A name
// that Winnow does not know passes as it is, for the broker may be Kafka.
func fromHuman(scope config.Scope, typed config.Values) (config.Values, error) {
	values := config.Values{}
	for _, name := range slices.Sorted(maps.Keys(typed)) {
		if err := checkScope(scope, name); err != nil {
			return nil, err
		}
		values[name] = typed[name]
		if known := scope.Find(name); known != nil {
			value, err := known.FromHuman(typed[name])
			if err != nil {
				return nil, err
			}
			values[name] = value
		}
	}
	return values, nil
}

// checkScope catches a topic's name for a setting used on a broker, and the
// reverse. Kafka would store the former and ignore it.
func checkScope(scope config.Scope, name string) error {
	if scope.Find(name) != nil {
		return nil
	}
	for _, topicSetting := range config.TopicTable() {
		switch brokerName := topicSetting.BrokerName(); {
		case scope == config.ScopeTopic && name == brokerName:
			return fmt.Errorf("%s is a broker's setting; a topic calls it %s", name, topicSetting.Name)
		case scope != config.ScopeTopic && name == topicSetting.Name && brokerName != "":
			return fmt.Errorf("%s is a topic's setting: name the topic, or use %s for the default of all topics", name, brokerName)
		}
	}
	return nil
}

func (s *session) describeSettings(ctx context.Context, targets ...target) (map[string][]setting, map[string]error, error) {
	request := kmsg.NewPtrDescribeConfigsRequest()
	for _, t := range targets {
		request.Resources = append(request.Resources, kmsg.DescribeConfigsRequestResource{ResourceType: t.resourceType(), ResourceName: t.name})
	}
	response, err := request.RequestWith(ctx, s.kafka)
	if err != nil {
		return nil, nil, err
	}
	settings, failures := map[string][]setting{}, map[string]error{}
	for _, resource := range response.Resources {
		t := target{targets[0].scope, resource.ResourceName}
		failures[t.name] = refusal(t.String(), kerr.ErrorForCode(resource.ErrorCode), text(resource.ErrorMessage))
		for _, c := range resource.Configs {
			settings[t.name] = append(settings[t.name], newSetting(t.scope, c.Name, c.Value, config.Source(c.Source)))
		}
		slices.SortFunc(settings[t.name], func(a, b setting) int { return cmp.Compare(a.Name, b.Name) })
	}
	return settings, failures, nil
}

func text(message *string) string {
	if message == nil {
		return ""
	}
	return *message
}

// visibleTopicSettings leaves out topics whose settings the user may not see.
func (s *session) visibleTopicSettings(ctx context.Context, topics []string) (map[string][]setting, error) {
	const topicsPerRequest = 1000
	all := map[string][]setting{}
	for chunk := range slices.Chunk(topics, topicsPerRequest) {
		var targets []target
		for _, topic := range chunk {
			targets = append(targets, target{config.ScopeTopic, topic})
		}
		settings, _, err := s.describeSettings(ctx, targets...)
		if err != nil {
			return nil, err
		}
		maps.Copy(all, settings)
	}
	return all, nil
}

// settings returns a target's values, by name. For the cluster, a broker tells
// only of those that have been set live.
func (s *session) settings(ctx context.Context, t target) ([]setting, error) {
	settings, failures, err := s.describeSettings(ctx, t)
	return append([]setting{}, settings[t.name]...), errors.Join(err, failures[t.name])
}

// effectiveSettings is settings, but completes the cluster's defaults with what
// a broker has from its properties file or built in.
func (s *session) effectiveSettings(ctx context.Context, t target) ([]setting, error) {
	settings, err := s.settings(ctx, t)
	if err != nil || t.scope != config.ScopeCluster {
		return settings, err
	}
	brokers, err := s.admin.ListBrokers(ctx)
	if err != nil || len(brokers) == 0 {
		return settings, err
	}
	inherited, err := s.settings(ctx, target{config.ScopeBroker, fmt.Sprint(brokers[0].NodeID)})
	for _, other := range inherited {
		known := config.FindBroker(other.Name)
		if _, listed := findSetting(settings, other.Name); !listed && known != nil && known.Update == config.ClusterWide {
			settings = append(settings, other)
		}
	}
	resolveSynonyms(settings, inherited)
	slices.SortFunc(settings, func(a, b setting) int { return cmp.Compare(a.Name, b.Name) })
	return settings, err
}

// resolveSynonyms gives a default such as log.retention.ms, which is null while
// log.retention.hours decides, the value that it stands for.
func resolveSynonyms(defaults, broker []setting) {
	layers := config.Layers{Static: config.Values{}}
	for _, s := range broker {
		if s.Value != nil && s.Source == config.SourceStatic.String() {
			layers.Static[s.Name] = *s.Value
		}
	}
	for _, row := range config.TopicTable() {
		if at := slices.IndexFunc(defaults, func(s setting) bool { return s.Name == row.BrokerName() && s.Value == nil }); at >= 0 {
			entry := layers.Describe(row)
			defaults[at] = newSetting(config.ScopeCluster, row.BrokerName(), entry.Value, entry.Source)
		}
	}
}
