package config

import "strings"

// maxTypos is how many edits away a name may be from the one suggested.
const maxTypos = 2

// suggestion returns "; did you mean x?" for a name that is mistyped or
// belongs to the other scope, or "".
func suggestion(scope Scope, name string) string {
	if meant := meantName(scope, strings.ToLower(strings.TrimSpace(name))); meant != "" {
		return "; did you mean " + meant + "?"
	}
	return ""
}

func meantName(scope Scope, name string) string {
	switch {
	case scope == ScopeTopic:
	case isUnusedKafkaSetting(name):
		return ""
	case strings.Contains(name, "erasure.deadline"): // in any unit
		return ErasureDeadlineMs.BrokerName()
	}
	for _, s := range topicTable {
		if scope == ScopeTopic && name != "" && s.BrokerName() == name {
			return s.Name
		}
		if scope != ScopeTopic && s.Name == name {
			return s.BrokerName()
		}
	}
	table := BrokerTable()
	if scope == ScopeTopic {
		table = TopicTable()
	}
	best, fewest := "", maxTypos+1
	for _, s := range table {
		if len(name) > len(s.Name)+maxTypos {
			continue
		}
		if edits := editDistance(name, s.Name); edits < fewest {
			best, fewest = s.Name, edits
		}
	}
	return best
}

func editDistance(a, b string) int {
	row := make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		diagonal := row[0]
		row[0] = i + 1
		for j := range len(b) {
			replace := diagonal
			if a[i] != b[j] {
				replace++
			}
			diagonal = row[j+1]
			row[j+1] = min(replace, row[j]+1, row[j+1]+1)
		}
	}
	return row[len(b)]
}
