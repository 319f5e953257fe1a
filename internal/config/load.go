package config

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// Startup is what a broker is started with.
type Startup struct {
	// Values holds the settings that Winnow knows, checked and canonical.
	Values Values
	// Ignored names the rest, sorted, each with a suggestion where it looks mistyped.
	Ignored []string
	// Variables names the environment variables that gave a value, sorted.
	Variables []string
}

// Load merges, weakest first, a properties file (none if path is empty), the
// variables in environ that name a setting, and key=value overrides.
func Load(path string, environ, overrides []string) (Startup, error) {
	given, variables := Values{}, map[string]string{}
	if path != "" {
		file, err := ReadProperties(path)
		if err != nil {
			return Startup{}, err
		}
		for _, name := range slices.Sorted(maps.Keys(file)) {
			given[strings.ToLower(name)] = file[name]
		}
	}
	for _, v := range settingVariables(environ) {
		given[v.setting], variables[v.setting] = v.value, v.name
	}
	for _, override := range overrides {
		name, value, ok := strings.Cut(override, "=")
		name = strings.ToLower(strings.TrimSpace(name))
		if !ok || name == "" {
			return Startup{}, fmt.Errorf("--override %.200q is not key=value", override)
		}
		given[name] = value
		delete(variables, name)
	}
	return check(given, variables)
}

// Check sorts start-up values into known and ignored ones, and checks the former.
func Check(given Values) (Startup, error) { return check(given, nil) }

// check is told which variable, if any, each value came from.
func check(given Values, variables map[string]string) (Startup, error) {
	startup := Startup{Values: Values{}}
	blame := func(name string, err error) error {
		if variables[name] != "" {
			return fmt.Errorf("the variable %s: %w", variables[name], err)
		}
		return err
	}
	for _, name := range slices.Sorted(maps.Keys(given)) {
		if err := startup.add(name, strings.TrimSpace(given[name])); err != nil {
			return Startup{}, blame(name, err)
		}
		if _, known := startup.Values[name]; known && variables[name] != "" {
			startup.Variables = append(startup.Variables, variables[name])
		}
	}
	slices.Sort(startup.Variables)

	layers := Layers{Static: startup.Values}
	if RetentionMs.In(layers) == 0 {
		// Hours or minutes of 0 are harmless while a finer unit is set.
		name := layers.Describe(RetentionMs.Setting).Synonyms[0].Name
		return Startup{}, blame(name, FindBroker(name).refuse("0", errZeroRetention))
	}
	if len(LogDirs.In(layers)) == 0 {
		return Startup{}, errors.New("log.dirs names no folder")
	}
	if _, err := layers.Endpoints(); err != nil {
		return Startup{}, err
	}
	return startup, layers.TopicSettings().checkConsistent()
}

func (st *Startup) add(name, value string) error {
	s := FindBroker(name)
	if s == nil {
		return st.ignore(name, value)
	}
	if value == "" && !s.HasDefault && (s.Kind == KindString || s.Kind == KindList || s.Sensitive()) {
		return nil // Templates leave optional settings empty.
	}
	canonical, err := s.FromHuman(value)
	st.Values[name] = canonical
	return err
}

// ignore refuses a setting without which the broker would protect less than its owner believes.
func (st *Startup) ignore(name, value string) error {
	meant := meantName(ScopeBroker, name)
	switch {
	case value != "" && concernsSecurity(name):
		return fmt.Errorf("%s is a security setting that Winnow cannot honour; remove it to start without it%s",
			name, suggestion(ScopeBroker, name))
	case value != "" && meant != "" && FindBroker(meant).Own:
		return fmt.Errorf("%s is not a broker setting, so it would protect nothing; write %s", name, meant)
	case meant != "":
		name += " (did you mean " + meant + "?)"
	}
	st.Ignored = append(st.Ignored, name)
	return nil
}

// concernsSecurity reports whether ignoring a setting could leave the broker
// more open than its owner believes.
func concernsSecurity(name string) bool {
	if isUnusedKafkaSetting(name) {
		name, _ = withoutListener(name) // One listener's thread count is no security setting.
	}
	return slices.ContainsFunc([]string{
		"ssl.", "sasl.", "security.", "authorizer.", "principal.", "delegation.token.", listenerPrefix,
		"super.users", "allow.everyone", "config.providers", "connections.max.reauth.ms",
		"create.topic.policy.", "alter.config.policy.",
	}, func(prefix string) bool { return strings.HasPrefix(name, prefix) })
}
