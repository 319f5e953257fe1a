package config

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
)

const environmentPrefix = "WINNOW_"

// Startup is what a broker is started with.
type Startup struct {
	// Values holds the settings that Winnow knows, checked and canonical.
	Values Values
	// Ignored names the rest, sorted, each with a suggestion where it looks mistyped.
	Ignored []string
}

// Load merges, weakest first, a properties file (none if path is empty),
// WINNOW_* variables from environ, and key=value overrides.
func Load(path string, environ, overrides []string) (Startup, error) {
	given := Values{}
	set := func(name, value string) { given[strings.ToLower(strings.TrimSpace(name))] = value }
	if path != "" {
		file, err := ReadProperties(path)
		if err != nil {
			return Startup{}, err
		}
		for _, name := range slices.Sorted(maps.Keys(file)) {
			set(name, file[name])
		}
	}
	// One underscore is a dot, two an underscore, three a dash.
	toName := strings.NewReplacer("___", "-", "__", "_", "_", ".")
	for _, variable := range environ {
		if rest, ok := strings.CutPrefix(variable, environmentPrefix); ok {
			name, value, _ := strings.Cut(rest, "=")
			set(toName.Replace(name), value)
		}
	}
	for _, override := range overrides {
		name, value, ok := strings.Cut(override, "=")
		if !ok || strings.TrimSpace(name) == "" {
			return Startup{}, fmt.Errorf("--override %.200q is not key=value", override)
		}
		set(name, value)
	}
	return Check(given)
}

// Check sorts start-up values into known and ignored ones, and checks the former.
func Check(given Values) (Startup, error) {
	startup := Startup{Values: Values{}}
	for _, name := range slices.Sorted(maps.Keys(given)) {
		s, value := FindBroker(name), strings.TrimSpace(given[name])
		switch {
		case s == nil && value != "" && concernsSecurity(name):
			return Startup{}, fmt.Errorf("%s is a security setting that Winnow cannot honour; remove it to start without it%s",
				name, suggestion(ScopeBroker, name))
		case s == nil:
			startup.Ignored = append(startup.Ignored, ignoredName(name))
		case value == "" && !s.HasDefault && (s.Kind == KindString || s.Kind == KindList || s.Sensitive()):
			// Templates leave optional settings empty.
		default:
			canonical, err := s.FromHuman(liftNegativeRetention(name, value))
			if err != nil {
				return Startup{}, err
			}
			startup.Values[name] = canonical
		}
	}
	layers := Layers{Static: startup.Values}
	if len(LogDirs.In(layers)) == 0 {
		return Startup{}, errors.New("log.dirs names no folder")
	}
	if _, err := layers.Endpoints(); err != nil {
		return Startup{}, err
	}
	return startup, layers.TopicSettings().checkConsistent()
}

// liftNegativeRetention follows Kafka, where any negative time in the file means -1.
func liftNegativeRetention(name, value string) string {
	if ms, err := parseInt64(value); err == nil && ms < 0 && name == RetentionMs.BrokerName() {
		return "-1"
	}
	return value
}

func ignoredName(name string) string {
	if meant := meantName(ScopeBroker, name); meant != "" {
		return name + " (did you mean " + meant + "?)"
	}
	return name
}

// concernsSecurity reports whether ignoring a setting could leave the broker
// more open than its owner believes.
func concernsSecurity(name string) bool {
	return slices.ContainsFunc([]string{
		"ssl.", "sasl.", "security.", "authorizer.", "principal.", "delegation.token.", listenerPrefix,
		"super.users", "allow.everyone", "config.providers", "connections.max.reauth.ms",
		"create.topic.policy.", "alter.config.policy.",
	}, func(prefix string) bool { return strings.HasPrefix(name, prefix) })
}
