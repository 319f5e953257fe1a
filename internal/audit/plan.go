package audit

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/winnow/winnow/internal/config"
	"github.com/winnow/winnow/internal/policy"
	"github.com/winnow/winnow/internal/words"
)

// DefaultSampleBytes is how much of a topic a plan reads.
const DefaultSampleBytes = 1 << 30

const dayMs = 24 * 3600 * 1000

// Proposal is a change of settings to plan for.
type Proposal struct {
	// Settings holds canonical values under their topic names.
	Settings config.Values
	// AsDefaults changes the cluster's defaults, which a topic's overrides shield it from.
	AsDefaults bool
	// SampleBytes is how much of each topic to read.
	SampleBytes int64
	// Price is what a GiB costs a month, or 0.
	Price float64
}

// Forecast is what a proposal would do. Its totals are those of Topics.
type Forecast struct {
	Broker Broker          `json:"broker"`
	Topics []TopicForecast `json:"topics"`
	// Kept names the topics that keep their own value of a changed default.
	Kept []string `json:"kept"`

	DeleteNow Amount   `json:"delete_now"`
	Unseen    []string `json:"unseen"`
}

// Amount is data in one copy of a topic.
type Amount struct {
	Records int64 `json:"records"`
	Bytes   int64 `json:"bytes"`
}

func (a *Amount) add(records, bytes float64) {
	a.Records += int64(math.Round(records))
	a.Bytes += int64(math.Round(bytes))
}

// TopicForecast is what a proposal would do to one topic.
type TopicForecast struct {
	Topic   string        `json:"topic"`
	Changes []ValueChange `json:"changes"`
	// Holds is the topic today, and DeleteNow what the next cleaning would remove of it.
	Holds       Amount `json:"holds"`
	DeleteNow   Amount `json:"delete_now"`
	BytesPerDay int64  `json:"bytes_per_day"`

	Before Outlook `json:"before"`
	After  Outlook `json:"after"`

	Groups []GroupLoss `json:"groups"`
	// SampledShare is the part of the offsets that was read, from 0 to 1.
	SampledShare float64  `json:"sampled_share"`
	Notes        []string `json:"notes"`
}

// ValueChange is a change of one effective value, in human units.
type ValueChange struct {
	Name string `json:"name"`
	From string `json:"from"`
	To   string `json:"to"`
}

// Outlook is a topic in the long run, at the observed rate. Nil is no limit.
type Outlook struct {
	// DiskBytes counts every replica.
	DiskBytes *int64 `json:"disk_bytes"`
	// MonthlyCost is also nil without a price.
	MonthlyCost *float64 `json:"monthly_cost"`
	// ReplayMs is how far back every record can surely be read.
	ReplayMs *int64 `json:"replay_ms"`
}

// GroupLoss is what a group has not read of what retention would delete now.
type GroupLoss struct {
	Group         string `json:"group"`
	UnreadRecords int64  `json:"unread_records"`
}

// Plan estimates a proposal's effect on each of the cluster's topics that it reaches.
func Plan(ctx context.Context, cluster *Cluster, proposal Proposal) (Forecast, error) {
	forecast := Forecast{Broker: cluster.Broker, Topics: []TopicForecast{}, Kept: []string{}, Unseen: append([]string{}, cluster.Unseen...)}
	if _, set := proposal.Settings[config.ErasureDeadlineMs.Name]; set && cluster.Broker == Kafka {
		return forecast, errors.New("only Winnow has erasure.deadline.ms, and this is Apache Kafka")
	}
	for _, topic := range cluster.Topics {
		changes := maps.Clone(proposal.Settings)
		if proposal.AsDefaults {
			maps.DeleteFunc(changes, func(name, _ string) bool { return topic.Overrides[name] })
			if len(changes) < len(proposal.Settings) {
				forecast.Kept = append(forecast.Kept, topic.Name)
			}
			maps.DeleteFunc(changes, func(name, value string) bool { return topic.Settings[name] == value })
			if len(changes) == 0 {
				continue
			}
		}
		planned, err := cluster.planTopic(ctx, topic, changes, proposal)
		if err != nil && (!proposal.AsDefaults || ctx.Err() != nil) {
			return forecast, fmt.Errorf("topic %s: %w", topic.Name, err)
		} else if err != nil {
			forecast.Unseen = append(forecast.Unseen, fmt.Sprintf("Topic %s is left out: %s.", topic.Name, err))
			continue
		}
		forecast.Topics = append(forecast.Topics, planned)
		forecast.DeleteNow.Records += planned.DeleteNow.Records
		forecast.DeleteNow.Bytes += planned.DeleteNow.Bytes
	}
	return forecast, nil
}

// topicPlan adds up a topic's partitions.
type topicPlan struct {
	TopicForecast
	before, after rules
	positions     []Position

	// These are indexed by before and after.
	diskBytes, replayMs [2]float64

	unread           map[string]float64
	behind           map[string]bool
	offsets, covered float64
	rateOverMs       int64
	activeBytes      int64
	keyless          bool
}

func (c *Cluster) planTopic(ctx context.Context, topic Topic, changes config.Values, proposal Proposal) (TopicForecast, error) {
	if topic.Settings == nil {
		return TopicForecast{}, errors.New("its settings could not be read (that needs DescribeConfigs on the topic)")
	}
	values := maps.Clone(topic.Settings)
	if c.Broker == Winnow && topic.DefaultMaxLag {
		delete(values, config.MaxCompactionLagMs.Name) // so that it follows the minimum lag
	}
	t := topicPlan{before: c.rules(values), positions: topic.Groups, unread: map[string]float64{}, behind: map[string]bool{}, replayMs: [2]float64{math.Inf(1), math.Inf(1)}}
	t.after = t.before.with(changes)
	if t.after.MinCompactionLagMs > t.after.MaxCompactionLagMs {
		return TopicForecast{}, errors.New("min.compaction.lag.ms would be above max.compaction.lag.ms, which the broker refuses")
	}
	t.TopicForecast = TopicForecast{Topic: topic.Name, Changes: []ValueChange{}, Groups: []GroupLoss{}, Notes: []string{}}
	for _, name := range slices.Sorted(maps.Keys(changes)) {
		if setting := config.FindTopic(name); topic.Settings[name] != changes[name] {
			t.Changes = append(t.Changes, ValueChange{name, setting.ToHuman(topic.Settings[name]), setting.ToHuman(changes[name])})
		}
	}

	youngMs := int64(math.MaxInt64)
	if t.after.MinCompactionLagMs > 0 {
		youngMs = c.NowMs - t.after.MinCompactionLagMs
	}
	var bytes int64
	for _, p := range topic.Partitions {
		bytes += p.Bytes
	}
	for _, p := range topic.Partitions {
		budget := proposal.SampleBytes / int64(len(topic.Partitions))
		if bytes <= proposal.SampleBytes {
			budget = max(budget, p.Bytes)
		}
		prof, err := readProfile(ctx, topic.Records, p, budget, youngMs)
		if err != nil {
			return TopicForecast{}, fmt.Errorf("its records could not be read: %s", whyUnread(err))
		}
		t.add(prof)
	}
	return t.finish(proposal.Price), nil
}

func (t *topicPlan) add(p *profile) {
	nowMs := t.after.cluster.NowMs
	records, bytes := p.sum(p.Start, p.End)
	t.Holds.add(records, bytes)
	t.offsets, t.covered = t.offsets+float64(p.End-p.Start), t.covered+p.share*float64(p.End-p.Start)

	state := p.segments(t.before)
	start := int64(policy.Expired(state, t.after.Settings, nowMs).Start)
	if !t.after.onKafka() {
		start = p.cut(start, t.after)
	}
	for _, position := range t.positions {
		if position.Partition == p.Number && position.Offset < p.End {
			unread, _ := p.sum(position.Offset, start)
			t.unread[position.Group] += unread
			t.behind[position.Group] = true
		}
	}

	keptRecords, keptBytes := p.sum(start, p.End)
	if t.after.Compact {
		liveRecords, liveBytes := p.latest(start, true)
		for _, s := range p.slices {
			if s.first < start {
				continue
			}
			liveRecords, liveBytes = liveRecords+s.youngRecords, liveBytes+s.youngBytes
			if !t.after.onKafka() {
				liveRecords, liveBytes = liveRecords+s.keylessRecords, liveBytes+s.keylessBytes
			}
		}
		t.keyless = t.keyless || p.keyless
		keptRecords, keptBytes = min(keptRecords, liveRecords), min(keptBytes, liveBytes)
		t.activeBytes += state.Segments[len(state.Segments)-1].Bytes
	}
	t.DeleteNow.add(records-keptRecords, bytes-keptBytes)

	rate, overMs := p.bytesPerMs(nowMs)
	t.rateOverMs = max(t.rateOverMs, overMs)
	_, liveBytes := p.latest(p.Start, false)
	t.BytesPerDay += int64(rate * dayMs)
	for i, r := range []rules{t.before, t.after} {
		t.diskBytes[i] += float64(p.Replicas) * r.steadyBytes(rate, bytes, liveBytes)
		t.replayMs[i] = min(t.replayMs[i], r.replayMs(rate))
	}
}

func (t *topicPlan) finish(price float64) TopicForecast {
	for i, outlook := range []*Outlook{&t.Before, &t.After} {
		outlook.DiskBytes, outlook.ReplayMs = finite(t.diskBytes[i]), finite(t.replayMs[i])
		if outlook.DiskBytes != nil && price > 0 {
			outlook.MonthlyCost = new(t.diskBytes[i] / (1 << 30) * price)
		}
	}
	for _, group := range slices.Sorted(maps.Keys(t.unread)) {
		if unread := int64(math.Round(t.unread[group])); unread > 0 {
			t.Groups = append(t.Groups, GroupLoss{group, unread})
		}
	}
	t.SampledShare = 1
	if t.covered < t.offsets {
		t.SampledShare = t.covered / t.offsets
		t.note("The figures rest on %.1f%% of the offsets, read in evenly spaced windows.", 100*t.SampledShare)
	}
	if t.rateOverMs > 0 && t.rateOverMs < dayMs {
		t.note("The rate, and so the long run, rests on only %s of writing.", words.Span(t.rateOverMs))
	}
	if t.after.Compact {
		t.noteCompaction()
	}
	return t.TopicForecast
}

func (t *topicPlan) note(format string, args ...any) {
	t.Notes = append(t.Notes, fmt.Sprintf(format, args...))
}

func (t *topicPlan) noteCompaction() {
	if t.keyless && t.after.onKafka() {
		t.note("Compaction deletes the records that have no key, and the broker will refuse new ones.")
	} else if t.keyless {
		t.note("Compaction leaves the records that have no key, and the broker will refuse new ones.")
	}
	if t.activeBytes > 0 && t.DeleteNow.Records > 0 {
		when := "by segment.ms, the maximum lag or 'winnow compact'"
		if t.after.onKafka() {
			when = "which on Kafka takes a new write"
		}
		t.note("About %s is in active segments, and is compacted only once they close, %s.", config.FormatBytes(t.activeBytes), when)
	}
	if len(t.behind) > 0 && !t.before.Compact {
		t.note("Of what they have not read, these groups would see only the latest value of each key: %s.", words.List(slices.Sorted(maps.Keys(t.behind))))
	}
	t.note("The long run assumes that the number of keys stays as it is.")
}

func finite(amount float64) *int64 {
	if amount >= math.MaxInt64/2 {
		return nil
	}
	return new(int64(amount))
}
