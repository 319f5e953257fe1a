package config

import (
	"maps"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/winnow/winnow/internal/errcode"
)

// Scope is the kind of resource that a set of live values belongs to.
type Scope int8

// The scopes.
const (
	ScopeTopic Scope = iota
	ScopeBroker
	ScopeCluster
)

// Find returns the setting that a name means in this scope, or nil.
func (s Scope) Find(name string) *Setting {
	if s == ScopeTopic {
		return FindTopic(name)
	}
	return FindBroker(name)
}

// Op is an operation, numbered as in IncrementalAlterConfigs.
type Op int8

// The operations.
const (
	OpSet Op = iota
	OpDelete
	OpAppend
	OpSubtract
)

// Change is one operation on one setting. Value is nil only for OpDelete.
type Change struct {
	Name  string
	Op    Op
	Value *string
}

// Apply returns a resource's overrides after the changes, leaving current as
// it is. The caller checks the result with ValidateTopic or ValidateDynamic.
func Apply(scope Scope, current Values, changes []Change) (Values, error) {
	next := make(Values, len(current)+len(changes))
	maps.Copy(next, current)
	seen := make(map[string]bool, len(changes))
	for _, c := range changes {
		if seen[c.Name] {
			return nil, errcode.New(kerr.InvalidRequest, "%.200q is changed twice in one request", c.Name)
		}
		seen[c.Name] = true
		if c.Value == nil && c.Op != OpDelete {
			return nil, errcode.New(kerr.InvalidRequest, "%.200q needs a value; delete it to return to the default", c.Name)
		}
	}
	for _, c := range changes {
		switch c.Op {
		case OpSet:
			next[c.Name] = *c.Value
		case OpDelete:
			delete(next, c.Name)
		case OpAppend, OpSubtract:
			if err := editList(scope, next, c); err != nil {
				return nil, err
			}
		default:
			return nil, errcode.New(kerr.InvalidRequest, "%.200q: there is no operation %d", c.Name, c.Op)
		}
	}
	return next, nil
}

// Replace is Apply for the old AlterConfigs, which drops every override that it
// does not name. Winnow's own stay, as a tool that is unaware of one has not
// asked to turn it off.
func Replace(scope Scope, current Values, changes []Change) (Values, error) {
	kept := Values{}
	for name, value := range current {
		if s := scope.Find(name); s != nil && s.Own {
			kept[name] = value
		}
	}
	return Apply(scope, kept, changes)
}

// editList starts from the override, else from the built-in default: as in
// Kafka, never from the broker's value.
func editList(scope Scope, values Values, c Change) error {
	s := scope.Find(c.Name)
	if s == nil {
		return unknownSetting(scope, c.Name)
	}
	if s.Kind != KindList {
		return errcode.New(kerr.InvalidConfig, "%s is not a list, so it can only be set or deleted", c.Name)
	}
	start, overridden := values[c.Name]
	if !overridden {
		start = s.Default
	}
	items, _ := parseList(strings.TrimSpace(start))
	operands, _ := parseList(strings.TrimSpace(*c.Value))
	for _, operand := range operands {
		switch at := slices.Index(items, operand); {
		case c.Op == OpAppend && at < 0:
			items = append(items, operand)
		case c.Op == OpSubtract && at >= 0:
			items = slices.Delete(items, at, at+1)
		}
	}
	values[c.Name] = strings.Join(items, ",")
	return nil
}

// ValidateTopic checks l.Topic, alone and together with the broker's values.
func ValidateTopic(l Layers) error {
	for _, name := range slices.Sorted(maps.Keys(l.Topic)) {
		s := FindTopic(name)
		if s == nil {
			return unknownSetting(ScopeTopic, name)
		}
		if _, err := s.Canonical(l.Topic[name]); err != nil {
			return errcode.New(kerr.InvalidConfig, "%w", err)
		}
	}
	if err := l.TopicSettings().checkConsistent(); err != nil {
		return errcode.New(kerr.InvalidConfig, "%w", err)
	}
	return nil
}

// ValidateDynamic checks l.Broker for ScopeBroker or l.Cluster for
// ScopeCluster, alone and together with the other layers. Kafka answers a bad
// broker value with INVALID_REQUEST, unlike a bad topic value.
func ValidateDynamic(scope Scope, l Layers) error {
	values := l.Broker
	if scope == ScopeCluster {
		values = l.Cluster
	}
	for _, name := range slices.Sorted(maps.Keys(values)) {
		s := FindBroker(name)
		switch {
		case s == nil:
			return unknownSetting(scope, name)
		case s.Update == OnRestart:
			return errcode.New(kerr.InvalidRequest, "%s cannot change while the broker runs%s", name, liveTwinHint(s))
		}
		if _, err := s.Canonical(values[name]); err != nil {
			return errcode.New(kerr.InvalidRequest, "%w", err)
		}
	}
	if err := l.WithTopic(nil).TopicSettings().checkConsistent(); err != nil {
		return errcode.New(kerr.InvalidRequest, "as the default of topics, %w", err)
	}
	return nil
}

func liveTwinHint(s *Setting) string {
	if live := liveTwin(s); live != nil {
		return "; set " + live.Name + " instead"
	}
	return "; put it in the properties file and restart"
}

// liveTwin returns the live setting that s stands in for, or nil.
func liveTwin(s *Setting) *Setting {
	for _, live := range brokerTable {
		if live.Update != OnRestart && slices.ContainsFunc(live.synonyms, func(o synonym) bool { return o.Setting == s }) {
			return live
		}
	}
	return nil
}

func unknownSetting(scope Scope, name string) error {
	if err := RefuseUnused(scope, name); err != nil {
		return err
	}
	kind := "broker"
	if scope == ScopeTopic {
		kind = "topic"
	}
	return errcode.New(kerr.InvalidConfig, "%.200q is not a %s setting%s", name, kind, suggestion(scope, name))
}
