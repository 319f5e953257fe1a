package admin

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/winnow/winnow/internal/auth"
	"github.com/winnow/winnow/internal/config"
	"github.com/winnow/winnow/internal/meta"
	"github.com/winnow/winnow/internal/policy"
	"github.com/winnow/winnow/internal/words"
)

// Explanation is a topic's cleanup in plain sentences, beside the figures behind them.
type Explanation struct {
	Topic
	// Settings are those that govern cleanup.
	Settings []Setting `json:"settings"`
	Sections []Section `json:"sections"`
}

// Section is sentences on one subject. A Warning asks for attention.
type Section struct {
	Title     string   `json:"title"`
	Sentences []string `json:"sentences"`
	Warning   bool     `json:"warning"`
}

// Explain needs Describe and DescribeConfigs on the topic.
func (s *Service) Explain(ctx context.Context, who auth.Identity, name string) (Explanation, error) {
	topic, err := s.topic(who, name, auth.Describe, auth.DescribeConfigs)
	if err != nil {
		return Explanation{}, err
	}
	layers := s.opts.Controller.TopicLayers(topic)
	full := s.describe(ctx, who, topic)
	return Explanation{
		Topic:    full,
		Settings: slices.DeleteFunc(level{name, layers}.settings(), func(s Setting) bool { return !s.Cleanup }),
		Sections: explainer{
			Topic: full, settings: policySettings(layers), nowMs: full.Now.UnixMilli(),
			erasing: s.owingErasure(topic), grown: len(topic.Growths()) > 0,
		}.sections(),
	}, nil
}

// owingErasure lists the brokers that have yet to carry out an erasure in a topic.
func (s *Service) owingErasure(topic *meta.Topic) []int32 {
	image := s.opts.Controller.Image()
	return slices.DeleteFunc(holders(topic), func(node int32) bool {
		for number, p := range topic.Partitions {
			if p.HasReplica(node) && s.gate.Owes(image, topic.ID, int32(number), node) {
				return false
			}
		}
		return true
	})
}

type explainer struct {
	Topic
	settings policy.Settings
	nowMs    int64
	// erasing are the brokers that owe an erasure.
	erasing []int32
	// grown says that the topic has gained partitions.
	grown bool
}

func (e explainer) sections() []Section {
	return slices.DeleteFunc([]Section{
		{Title: "Needs attention", Sentences: e.warnings(), Warning: true},
		{Title: "Policy", Sentences: e.policy()},
		{Title: "What it holds", Sentences: e.contents()},
		{Title: "What happens next", Sentences: e.duties()},
		{Title: "How long data can stay", Sentences: e.lifetimes()},
		{Title: "Groups", Sentences: e.groups()},
	}, func(s Section) bool { return len(s.Sentences) == 0 })
}

func (e explainer) policy() (p prose) {
	s := e.settings
	if s.Compact {
		p.say("Compaction keeps the latest record of each key. A tombstone deletes its key, and stays readable for %s after the first compaction that sees it.",
			config.FormatDurationMs(s.DeleteRetentionMs))
		if s.MinCompactionLagMs > 0 {
			p.say("A record is not compacted until it is %s old.", config.FormatDurationMs(s.MinCompactionLagMs))
		}
	}
	if s.ExpiresByTime() {
		p.say("A segment is deleted once its newest record is %s old.", config.FormatDurationMs(s.RetentionMs))
	}
	if s.Delete && s.RetentionBytes >= 0 {
		p.say("A partition's oldest segments are deleted as long as %s remains.", config.FormatBytes(s.RetentionBytes))
	}
	if len(p) == 0 {
		p.say("The topic keeps every record for ever.")
	}
	if s.ErasureDeadlineMs >= 0 {
		p.say("A record that is expired, overwritten, deleted or aborted is off the disk within %s, whatever the segment sizes.",
			config.FormatDurationMs(s.ErasureDeadlineMs))
	}
	return p
}

func (e explainer) contents() (p prose) {
	if e.Records == 0 {
		p.say("The topic holds no records.")
		return p
	}
	var segments int
	var offsets int64
	for _, partition := range e.Details {
		segments += partition.SegmentCount
		offsets += partition.EndOffset - partition.StartOffset
	}
	p.say("The topic holds %s, %s among them: %s in %s.", words.Count(e.Records, "record"), words.Count(e.Tombstones, "tombstone"),
		config.FormatBytes(e.Bytes), words.Count(segments, "segment"))
	if offsets > e.Records {
		p.say("Its offsets span %s. The difference was removed, or marks the ends of transactions.", words.Number(offsets))
	} else if offsets < e.Records {
		p.say("Some lie below the log start: no client can read them, and they are on the disk until their segment is swept or deleted.")
	}
	if e.DiskBytes > e.Bytes {
		p.say("All replicas together take %s.", config.FormatBytes(e.DiskBytes))
	}
	if e.OldestRecordAt != nil {
		p.say("The oldest record is dated %s.", moment(e.OldestRecordAt, e.nowMs))
	}
	if e.settings.Compact {
		p.say("The dirty ratio, the share of closed segments not yet compacted, is %.0f%% in the dirtiest partition. Above %.0f%% compaction starts early.",
			100*e.DirtyRatio, 100*e.settings.MinCleanableDirtyRatio)
	}
	return p
}

// duties tells of each kind of duty once, at its earliest.
func (e explainer) duties() (p prose) {
	type kind struct {
		text string
		hold policy.Hold
	}
	var first []Duty
	partitions := map[kind][]int32{}
	for _, partition := range e.Details {
		first = append(first, partition.Duties...)
		for _, duty := range partition.Duties {
			partitions[kind{duty.Text, duty.Hold}] = append(partitions[kind{duty.Text, duty.Hold}], duty.Partition)
		}
	}
	if running := e.where(func(p Partition) bool { return p.Running != nil }); len(running) > 0 {
		p.say("The cleaner is at work on %s.", words.Numbered("partition", running))
	}
	slices.SortStableFunc(first, func(a, b Duty) int { return a.StartsAt.Compare(b.StartsAt) })
	for _, duty := range first {
		all, untold := partitions[kind{duty.Text, duty.Hold}]
		if !untold {
			continue
		}
		delete(partitions, kind{duty.Text, duty.Hold})
		p = append(p, e.dutySentence(duty, len(all)-1))
	}
	if len(p) == 0 {
		p.say("Nothing is due until more is written.")
	}
	return p
}

func (e explainer) dutySentence(duty Duty, others int) string {
	when := "At " + moment(&duty.StartsAt, e.nowMs)
	if duty.StartsAt.UnixMilli() <= e.nowMs {
		when = "As soon as it can"
	}
	sentence := fmt.Sprintf("%s, partition %d will %s.", when, duty.Partition, duty.Text)
	if duty.DueAt != nil && duty.DueAt.Sub(duty.StartsAt) >= time.Second && duty.OverdueMs == 0 {
		sentence += " That is promised by " + moment(duty.DueAt, e.nowMs) + "."
	}
	if duty.Hold != "" {
		sentence += " It is held back because " + duty.Hold.Describe() + "."
	}
	if others > 0 {
		sentence += " The same is ahead for " + words.Count(others, "other partition") + "."
	}
	return sentence
}

func (e explainer) lifetimes() (p prose) {
	longest := e.Lifetimes
	switch {
	case longest.RecordMs != nil:
		p.say("Any record is off the disk at most %s after it arrives.", words.AtMost(*longest.RecordMs))
	case e.settings.Compact:
		p.say("The latest value of a key stays until it is overwritten or deleted.")
	default:
		p.say("A record can stay for ever, because no retention.ms applies.")
	}
	if !e.settings.Compact {
		if longest.RecordMs != nil && e.settings.ErasureDeadlineMs < 0 {
			p.say("That is more than retention.ms because a record waits for the newest one in its segment. erasure.deadline.ms would bound the wait.")
		}
		return p
	}
	if longest.OverwrittenMs == nil {
		p.say("An overwritten value or a deleted key can stay for ever, because only the dirty ratio starts a compaction. " +
			"Give max.compaction.lag.ms a limit, or set erasure.deadline.ms to bound that.")
		return p
	}
	p.say("An overwritten value is off the disk at most %s after the newer record arrives.", words.AtMost(*longest.OverwrittenMs))
	if longest.DeletedKeyMs != nil {
		p.say("A deleted key is off the disk at most %s after its tombstone arrives.", words.AtMost(*longest.DeletedKeyMs))
	} else {
		p.say("A deleted key stays for ever in its tombstone, because delete.retention.ms has no limit.")
	}
	if e.grown {
		p.say("The topic has gained partitions, so some keys have moved. The value that such a key left behind stays until the key is deleted. " +
			"Its tombstone is then forwarded there, and does not go before that.")
	}
	return p
}

func (e explainer) groups() (p prose) {
	byGroup := map[string][]Position{}
	for _, position := range e.Groups {
		byGroup[position.Group] = append(byGroup[position.Group], position)
	}
	for _, id := range slices.Sorted(maps.Keys(byGroup)) {
		standing := standingOf(byGroup[id])
		warning := standing.warning(e.nowMs)
		switch {
		case slices.ContainsFunc(byGroup[id], func(p Position) bool { return p.EndOffset < 0 }):
			p.say("Group %q cannot be measured, because a partition's leader did not answer.", id)
		case standing.Lag == 0 && warning == "":
			p.say("Group %q has read everything.", id)
		default:
			p.say("Group %q is %s behind. %s", id, words.Count(standing.Lag, "offset"), cmp.Or(warning, "Nothing that it has not read is due to expire."))
		}
	}
	return p
}

func (e explainer) where(holds func(Partition) bool) (numbers []int32) {
	for _, partition := range e.Details {
		if holds(partition) {
			numbers = append(numbers, partition.Partition)
		}
	}
	return numbers
}

func (e explainer) warnings() (p prose) {
	if len(e.Unreachable) > 0 {
		p.say("There is no answer from %s. Whatever a stopped broker holds stays on its disk until it runs again.", words.Numbered("broker", e.Unreachable))
	}
	if missing := e.where(func(p Partition) bool { return p.Broker == meta.NoNode }); len(missing) > 0 {
		p.say("The figures here leave out %s, of which no replica answered.", words.Numbered("partition", missing))
	}
	if len(e.erasing) > 0 {
		p.say("An erasure is pending on %s, and a broker that has been away serves no reads until it has erased. "+
			"'winnow receipts --state pending' lists the receipts, which say what they wait for.", words.Numbered("broker", e.erasing))
	}
	p = slices.Concat(p, e.fullDisks(), e.lateness())

	var expired, nullTexts, damaged int64
	for _, partition := range e.Details {
		expired, nullTexts, damaged = expired+partition.ExpiredOnArrival, nullTexts+partition.NullTexts, damaged+partition.DamagedBytes
	}
	if expired > 0 {
		p.say("%s arrived already older than retention.ms since the broker started, and so could be deleted at once. "+
			"Check for timestamps in seconds instead of milliseconds, or for a backfill; message.timestamp.type=LogAppendTime dates records on arrival.",
			words.Count(expired, "record"))
	}
	if nullTexts > 0 && e.settings.Compact {
		p.say("The value of %s is the text null, which deletes nothing: a tombstone has no value at all.", words.Count(nullTexts, "record"))
	}
	if damaged > 0 {
		p.say("%s of the topic cannot be read, and reads that depend on it fail. With another replica in sync it is repaired; "+
			"otherwise 'winnow drop-damage' lists it and gives it up.", config.FormatBytes(damaged))
	}
	const clockSkew = time.Minute
	ahead := e.where(func(p Partition) bool { return p.NewestRecordAt != nil && p.NewestRecordAt.Sub(e.Now) > clockSkew })
	if len(ahead) > 0 && e.settings.ExpiresByTime() && e.settings.ErasureDeadlineMs < 0 {
		p.say("A record dated in the future keeps its segment and all later ones past retention.ms, in %s. Under erasure.deadline.ms it could not.",
			words.Numbered("partition", ahead))
	}
	return p
}

func (e explainer) fullDisks() (p prose) {
	told := map[FullDisk]bool{}
	for _, partition := range e.Details {
		for _, disk := range partition.FullDisks {
			if !told[disk] {
				p.say("The disk of %s on broker %d is full, so it refuses writes until space is freed. Reading and cleaning go on.", disk.Path, disk.Broker)
			}
			told[disk] = true
		}
	}
	return p
}

// lateness tells of the worst overdue duty, and of a failure that may become one.
func (e explainer) lateness() (p prose) {
	var overdue []Duty
	var failing *Duty
	for _, partition := range e.Details {
		overdue = append(overdue, partition.Overdue...)
		if partition.NextDuty != nil && partition.NextDuty.Failure != "" {
			failing = partition.NextDuty
		}
	}
	if len(overdue) > 0 {
		worst := slices.MaxFunc(overdue, func(a, b Duty) int { return cmp.Compare(a.OverdueMs, b.OverdueMs) })
		p.say("Cleaning is overdue on %s. The worst is partition %d on broker %d, which is %s late because %s.", words.Count(len(overdue), "replica"),
			worst.Partition, worst.Broker, words.Span(worst.OverdueMs), cmp.Or(worst.Hold, policy.Busy).Describe())
	}
	if failing != nil {
		p.say("The last cleaning of partition %d on broker %d failed and will be tried again: %s.", failing.Partition, failing.Broker, failing.Failure)
	}
	return p
}
