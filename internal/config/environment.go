package config

import "strings"

// variablePrefixes are those of the variables that hold settings, weakest
// first: Apache's and Confluent's images, Bitnami's, and Winnow's own.
var variablePrefixes = []string{sharedPrefix, "KAFKA_CFG_", ownPrefix}

const ownPrefix = "WINNOW_"

// sharedPrefix also starts variables that are no settings, such as KAFKA_HOME,
// a client's KAFKA_SASL_USERNAME or Kubernetes' KAFKA_PORT.
const sharedPrefix = "KAFKA_"

// In a variable's name one underscore is a dot, two an underscore, three a dash.
var variableToName = strings.NewReplacer("___", "-", "__", "_", "_", ".")

// variable is an environment variable that is meant as a setting.
type variable struct{ name, setting, value string }

// settingVariables picks those out of an environment, weakest first.
func settingVariables(environ []string) []variable {
	var found []variable
	for _, prefix := range variablePrefixes {
		for _, entry := range environ {
			name, value, _ := strings.Cut(entry, "=")
			rest, ok := strings.CutPrefix(name, prefix)
			setting := strings.ToLower(variableToName.Replace(rest))
			// Compose writes an empty value for a variable that is unset. It must not
			// blank the file's authorizer, say.
			unset := prefix != ownPrefix && strings.TrimSpace(value) == ""
			if ok && !unset && (prefix != sharedPrefix || looksLikeSetting(setting)) {
				found = append(found, variable{name, setting, value})
			}
		}
	}
	return found
}

// looksLikeSetting reports whether a name is a broker setting of Winnow or of
// Kafka, or a near miss of one that its owner should hear about.
func looksLikeSetting(name string) bool {
	if FindBroker(name) != nil || isUnusedKafkaSetting(name) || strings.HasPrefix(name, listenerPrefix) {
		return true
	}
	return !concernsSecurity(name) && meantName(ScopeBroker, name) != ""
}
