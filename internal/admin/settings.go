package admin

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/winnow/winnow/internal/auth"
	"github.com/winnow/winnow/internal/config"
	"github.com/winnow/winnow/internal/controller"
	"github.com/winnow/winnow/internal/erase"
	"github.com/winnow/winnow/internal/errcode"
)

// Setting is a topic's setting or, under its broker name, the cluster's default for it.
type Setting struct {
	Name string `json:"name"`
	// Value is as Kafka's protocol has it, and Human in units such as 7d.
	Value  string `json:"value"`
	Human  string `json:"human"`
	Source string `json:"source"`
	// Overridden says that it is set at this level. Inherited is what a reset would give.
	Overridden bool   `json:"overridden"`
	Inherited  string `json:"inherited"`

	Help    string   `json:"help"`
	Choices []string `json:"choices"`
	List    bool     `json:"list"`
	Unit    string   `json:"unit"`
	// Cleanup says that it governs what is kept and for how long.
	Cleanup bool `json:"cleanup"`
}

// cleanupSettings is in the order in which people decide on them.
var cleanupSettings = []*config.Setting{
	config.CleanupPolicy.Setting, config.RetentionMs.Setting, config.RetentionBytes.Setting, config.ErasureDeadlineMs.Setting,
	config.MaxCompactionLagMs.Setting, config.MinCompactionLagMs.Setting, config.DeleteRetentionMs.Setting,
	config.MinCleanableDirtyRatio.Setting, config.SegmentMs.Setting, config.SegmentBytes.Setting,
}

var unitNames = map[config.Unit]string{config.UnitMilliseconds: "ms", config.UnitBytes: "bytes"}

// Change is a change of settings, with values as a person types them.
type Change struct {
	Set   map[string]string `json:"set"`
	Reset []string          `json:"reset"`
}

// level is a topic's settings or, if topic is empty, the cluster's defaults.
type level struct {
	topic  string
	layers config.Layers
}

func (s *Service) level(who auth.Identity, name string, op auth.Operation) (level, error) {
	if name == "" {
		layers := s.opts.Controller.Layers()
		layers.Broker = nil // What this one broker overrides is no default of the cluster.
		return level{layers: layers}, s.check(who, op, auth.Cluster())
	}
	topic, err := s.topic(who, name, op)
	if err != nil {
		return level{}, err
	}
	if op == auth.AlterConfigs && name == erase.Topic {
		return level{}, errcode.New(kerr.InvalidTopicException, "the settings of %s are fixed: it keeps the receipts, and must forget the digests", name)
	}
	return level{name, s.opts.Controller.TopicLayers(topic)}, nil
}

func (l level) scope() config.Scope {
	if l.topic == "" {
		return config.ScopeCluster
	}
	return config.ScopeTopic
}

// own returns the layer that holds the level's values.
func (l *level) own() *config.Values {
	if l.topic == "" {
		return &l.layers.Cluster
	}
	return &l.layers.Topic
}

// Settings lists a topic's settings or, for "", the cluster's defaults: those
// of cleanup first. It needs DescribeConfigs.
func (s *Service) Settings(_ context.Context, who auth.Identity, topic string) ([]Setting, error) {
	l, err := s.level(who, topic, auth.DescribeConfigs)
	if err != nil {
		return nil, err
	}
	return l.settings(), nil
}

func (l level) settings() []Setting {
	reset := l
	*reset.own() = nil
	rows := slices.Clone(cleanupSettings)
	for _, row := range config.TopicTable() {
		if _, set := l.layers.Topic[row.Name]; !slices.Contains(rows, row) && (set || !row.Hidden) {
			rows = append(rows, row)
		}
	}

	var settings []Setting
	for _, row := range rows {
		name := row.Name
		if l.topic == "" {
			if name = row.BrokerName(); name == "" || config.FindBroker(name).Update != config.ClusterWide {
				continue
			}
		}
		entry := l.layers.Describe(row)
		_, overridden := (*l.own())[name]
		settings = append(settings, Setting{
			Name: name, Value: valueOf(entry), Human: row.ToHuman(valueOf(entry)), Source: entry.Source.String(),
			Overridden: overridden, Inherited: row.ToHuman(valueOf(reset.layers.Describe(row))),
			Help: row.Help, Choices: listOf(row.Choices), List: row.Kind == config.KindList, Unit: unitNames[row.Unit()],
			Cleanup: slices.Contains(cleanupSettings, row),
		})
	}
	return settings
}

func valueOf(entry config.Entry) string { return *cmp.Or(entry.Value, new("")) }

// AlterSettings makes all of a change or none of it. It needs AlterConfigs.
func (s *Service) AlterSettings(ctx context.Context, who auth.Identity, topic string, change Change) error {
	l, err := s.level(who, topic, auth.AlterConfigs)
	if err == nil {
		_, err = s.alter(s.withCaller(ctx, who), l, change, false)
	}
	return err
}

// alter returns the level's own values after the change.
func (s *Service) alter(ctx context.Context, l level, change Change, validateOnly bool) (config.Values, error) {
	set, problems := fromHuman(l.scope(), change.Set)
	var changes []config.Change
	for _, name := range slices.Sorted(maps.Keys(set)) {
		changes = append(changes, config.Change{Name: name, Op: config.OpSet, Value: new(set[name])})
	}
	for _, name := range change.Reset {
		if l.scope().Find(name) == nil {
			problems[name] = unknownSetting(l.scope(), name)
		}
		changes = append(changes, config.Change{Name: name, Op: config.OpDelete})
	}
	if err := problems.orNil(); err != nil {
		return nil, err
	}

	var result config.Values
	var edit controller.Edit = func(current config.Values) (_ config.Values, err error) {
		result, err = config.Apply(l.scope(), current, changes)
		return result, err
	}
	var err error
	if l.topic == "" {
		err = s.opts.Controller.AlterClusterSettings(ctx, edit, validateOnly)
	} else {
		err = s.opts.Controller.AlterTopicSettings(ctx, l.topic, edit, validateOnly)
	}
	for _, c := range changes {
		if err != nil && !errcode.Kind(err).Retriable && strings.Contains(err.Error(), c.Name) {
			return nil, fieldErrors{c.Name: err} // Two settings conflict, and this is one of them.
		}
	}
	return result, err
}

func fromHuman(scope config.Scope, typed map[string]string) (config.Values, fieldErrors) {
	values, problems := config.Values{}, fieldErrors{}
	for name, text := range typed {
		setting := scope.Find(name)
		if setting == nil {
			problems[name] = unknownSetting(scope, name)
		} else if value, err := setting.FromHuman(text); err != nil {
			problems[name] = errcode.New(kerr.InvalidConfig, "%w", err)
		} else {
			values[name] = value
		}
	}
	return values, problems
}

func unknownSetting(scope config.Scope, name string) error {
	return cmp.Or(config.RefuseUnused(scope, name), errcode.New(kerr.InvalidConfig, "there is no setting %.200q here", name))
}
