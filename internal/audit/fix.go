package audit

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"sort"
	"strconv"
	"strings"
	"time"

	"github.com/winnow/winnow/internal/config"
)

// Fix is the way to meet the deadline.
type Fix struct {
	// Command applies Settings. Both are empty if no setting helps.
	Command  string        `json:"command"`
	Settings config.Values `json:"settings"`
	// Sufficient says that the topic passes afterwards.
	Sufficient bool   `json:"sufficient"`
	Note       string `json:"note"`
}

// settle returns the mildest change it can find under which r meets the
// deadline, or nil. It shortens retention.ms, which deletes data, last and least.
func (r rules) settle(deadlineMs int64) config.Values {
	changes, order := config.Values{}, []string(nil)
	for _, limit := range r.limits(deadlineMs) {
		if limit.currentMs > limit.atMostMs {
			changes[limit.name], order = strconv.FormatInt(limit.atMostMs, 10), append(order, limit.name)
		}
	}
	if !r.Compact && !r.Delete {
		changes[config.CleanupPolicy.Name] = "delete"
	}
	if !r.with(changes).meets(deadlineMs) {
		retention := func(ms int64) rules {
			changes[config.RetentionMs.Name] = strconv.FormatInt(ms, 10)
			return r.with(changes)
		}
		tooLong := sort.Search(int(deadlineMs), func(ms int) bool { return !retention(int64(ms)).meets(deadlineMs) })
		if tooLong <= 1 || !retention(roundDown(int64(tooLong-1))).meets(deadlineMs) {
			return nil
		}
	}
	for _, name := range order {
		without := maps.Clone(changes)
		if delete(without, name); r.with(without).meets(deadlineMs) {
			changes = without
		}
	}
	return changes
}

type limit struct {
	name                string
	currentMs, atMostMs int64
}

// limits gives each setting that lengthens a lifetime its share of the deadline.
// Those that are least welcome to change come first.
func (r rules) limits(deadlineMs int64) []limit {
	share := func(parts int64) int64 { return max(1, roundDown(deadlineMs/parts)) }
	return []limit{
		{config.MinCompactionLagMs.Name, r.MinCompactionLagMs, share(4)},
		{config.DeleteRetentionMs.Name, r.DeleteRetentionMs, share(4)},
		{config.TimestampAfterMaxMs.Name, r.TimestampAfterMaxMs, min(share(30), time.Hour.Milliseconds())},
		{config.SegmentMs.Name, r.SegmentMs, share(30)},
		{config.MaxCompactionLagMs.Name, r.MaxCompactionLagMs, share(2)},
		{config.ErasureDeadlineMs.Name, r.ErasureDeadlineMs, share(4)},
		{fileDeleteDelay, r.fileDelayMs, share(30)},
	}
}

// roundDown gives a length of time that people would choose: whole days, or
// whole units of the largest kind that leaves at least two.
func roundDown(ms int64) int64 {
	for _, unit := range []time.Duration{24 * time.Hour, time.Hour, time.Minute, time.Second} {
		if size := unit.Milliseconds(); ms >= 2*size || ms == size {
			return ms - ms%size
		}
	}
	return ms
}

// fix is for a topic whose settings miss the deadline.
func (r rules) fix(topic string, deadlineMs int64) *Fix {
	changes := r.settle(deadlineMs)
	fix := &Fix{Sufficient: changes != nil}
	switch _, shortens := changes[config.RetentionMs.Name]; {
	case shortens:
		fix.Note = "This deletes records older than " + config.FormatDurationMs(r.with(changes).RetentionMs) + "; 'winnow plan' shows how many."
	case changes != nil && !r.Compact && !r.Delete:
		fix.Note = "This starts deleting old records; 'winnow plan' shows how many."
	case changes != nil:
	case r.onKafka() && r.Compact && r.cluster.CleanerOff:
		fix.Note = "No topic setting can help while log.cleaner.enable is false on a broker."
	case r.onKafka() && r.Compact && !r.Delete:
		fix.Note = "No Kafka setting can bound this while the topic keeps its live keys, because a quiet partition is never compacted. " +
			"What helps is a job that writes to every partition regularly, or a broker that compacts by timer."
		if lagMs := max(roundDown(deadlineMs/2), r.MinCompactionLagMs, 1); r.MaxCompactionLagMs > lagMs {
			changes = config.Values{config.MaxCompactionLagMs.Name: strconv.FormatInt(lagMs, 10)}
			fix.Note += " The command bounds it for as long as writes keep coming."
		}
	default:
		fix.Note = "No topic setting can meet so short a deadline, for the brokers check retention only every " +
			config.FormatDurationMs(r.removalMs()-r.fileDelayMs) + " (log.retention.check.interval.ms)."
	}
	fix.Settings, fix.Command = config.Values{}, r.cluster.alterCommand(topic, changes)
	maps.Copy(fix.Settings, changes)
	return fix
}

// alterCommand uses the broker's own tool.
func (c *Cluster) alterCommand(topic string, changes config.Values) string {
	if len(changes) == 0 {
		return ""
	}
	var assignments []string
	for _, name := range slices.Sorted(maps.Keys(changes)) {
		value := changes[name]
		if c.Broker == Winnow {
			value = strings.ReplaceAll(config.FindTopic(name).ToHuman(value), " ", "")
		}
		assignments = append(assignments, name+"="+value)
	}
	words := []string{"kafka-configs.sh", "--alter", "--entity-type", "topics", "--entity-name", topic, "--add-config", strings.Join(assignments, ",")}
	if c.Broker == Winnow {
		words = append([]string{"winnow", "config", "set", "--topic", topic}, assignments...)
	}
	words = append(words, "--bootstrap-server", cmp.Or(c.Bootstrap, "localhost:9092"))
	if c.CommandConfig != "" {
		words = append(words, "--command-config", c.CommandConfig)
	}
	for i, word := range words {
		if !plainWord.MatchString(word) {
			words[i] = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
		}
	}
	return strings.Join(words, " ")
}

// plainWord matches what a shell takes as it is.
var plainWord = regexp.MustCompile(`^[A-Za-z0-9_.,:=/@-]+$`)
