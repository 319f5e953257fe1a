package admin

import (
	"context"
	"maps"
	"math"
	"slices"

	"github.com/winnow/winnow/internal/auth"
	"github.com/winnow/winnow/internal/config"
	"github.com/winnow/winnow/internal/meta"
	"github.com/winnow/winnow/internal/policy"
)

// Preview is what a change of settings would do.
type Preview struct {
	Topics []TopicEffect `json:"topics"`
	// Kept names the topics that set a changed default themselves, and keep their own value.
	Kept []string `json:"kept"`
	// Bytes and Records total the topics'.
	Bytes       int64   `json:"bytes"`
	Records     int64   `json:"records"`
	Unreachable []int32 `json:"unreachable"`
}

// TopicEffect is what a change would do to one topic.
type TopicEffect struct {
	Topic   string        `json:"topic"`
	Changes []ValueChange `json:"changes"`
	// Bytes and Records are what retention would delete at once, from one copy.
	// Where that cuts into a segment, they are estimates.
	Bytes   int64 `json:"bytes"`
	Records int64 `json:"records"`
	// StartsCompacting says that each key's older values would go as well.
	StartsCompacting bool      `json:"starts_compacting"`
	Before           Lifetimes `json:"before"`
	After            Lifetimes `json:"after"`
}

// ValueChange is a change of one effective value, in human units.
type ValueChange struct {
	Name string `json:"name"`
	From string `json:"from"`
	To   string `json:"to"`
}

// proposal is the values that a topic or, without one, the cluster would have.
type proposal struct {
	Topic  string        `json:"topic"`
	Values config.Values `json:"values"`
}

func (p proposal) covers(topic *meta.Topic) bool { return p.Topic == "" || p.Topic == topic.Name }

func (p proposal) applyTo(layers config.Layers) config.Layers {
	l := level{p.Topic, layers}
	*l.own() = p.Values
	return l.layers
}

// expiry is what one replica would lose.
type expiry struct {
	Topic     string `json:"topic"`
	Partition int32  `json:"partition"`
	Bytes     int64  `json:"bytes"`
	Records   int64  `json:"records"`
}

// PreviewSettings checks a change as AlterSettings would, and changes nothing.
// It tells only of topics on which the caller has DescribeConfigs.
func (s *Service) PreviewSettings(ctx context.Context, who auth.Identity, topic string, change Change) (Preview, error) {
	l, err := s.level(who, topic, auth.AlterConfigs)
	if err != nil {
		return Preview{}, err
	}
	values, err := s.alter(ctx, l, change, true)
	if err != nil {
		return Preview{}, err
	}
	proposed := proposal{topic, values}
	byNode, unreachable := gather(ctx, s, s.expiry, s.allNodes(), proposed)
	worst := map[meta.TopicPartition]expiry{}
	for _, expiries := range byNode {
		for _, e := range expiries {
			if tp := (meta.TopicPartition{Topic: e.Topic, Partition: e.Partition}); e.Bytes > worst[tp].Bytes {
				worst[tp] = e
			}
		}
	}

	preview := Preview{Topics: []TopicEffect{}, Kept: []string{}, Unreachable: unreachable}
	changed := changedRows(l, change)
	for _, candidate := range s.opts.Controller.Image().Topics() {
		if !proposed.covers(candidate) || topic == "" && candidate.Internal() || !s.allowed(who, auth.DescribeConfigs, auth.Topic(candidate.Name)) {
			continue
		}
		before := s.opts.Controller.TopicLayers(candidate)
		if topic == "" && slices.ContainsFunc(changed, func(row *config.Setting) bool { return before.Describe(row).Source == config.SourceTopic }) {
			preview.Kept = append(preview.Kept, candidate.Name)
		}
		effect := effectOn(candidate, before, proposed.applyTo(before), changed, worst)
		if len(effect.Changes) > 0 {
			preview.Topics = append(preview.Topics, effect)
			preview.Bytes += effect.Bytes
			preview.Records += effect.Records
		}
	}
	return preview, nil
}

// changedRows returns the topic settings that a change names.
func changedRows(l level, change Change) []*config.Setting {
	names := append(slices.Collect(maps.Keys(change.Set)), change.Reset...)
	return slices.DeleteFunc(slices.Clone(config.TopicTable()), func(row *config.Setting) bool {
		if l.topic == "" {
			return !slices.Contains(names, row.BrokerName())
		}
		return !slices.Contains(names, row.Name)
	})
}

func effectOn(topic *meta.Topic, before, after config.Layers, rows []*config.Setting, losses map[meta.TopicPartition]expiry) TopicEffect {
	old, proposed := policySettings(before), policySettings(after)
	effect := TopicEffect{Topic: topic.Name, StartsCompacting: proposed.Compact && !old.Compact, Before: lifetimesOf(old), After: lifetimesOf(proposed)}
	for _, row := range rows {
		if from, to := valueOf(before.Describe(row)), valueOf(after.Describe(row)); from != to {
			effect.Changes = append(effect.Changes, ValueChange{row.Name, row.ToHuman(from), row.ToHuman(to)})
		}
	}
	for number := range topic.Partitions {
		loss := losses[meta.TopicPartition{Topic: topic.Name, Partition: int32(number)}]
		effect.Bytes += loss.Bytes
		effect.Records += loss.Records
	}
	return effect
}

func (s *Service) expiryHere(_ context.Context, proposed proposal) ([]expiry, error) {
	var expiries []expiry
	nowMs := s.opts.Clock.NowMs()
	for _, topic := range s.opts.Controller.Image().Topics() {
		if !proposed.covers(topic) {
			continue
		}
		settings := policySettings(proposed.applyTo(s.opts.Controller.TopicLayers(topic)))
		for number := range int32(len(topic.Partitions)) {
			if status, ok := s.status(meta.TopicPartition{Topic: topic.Name, Partition: number}); ok {
				if loss := expiredNow(status.State, settings, nowMs); loss.Bytes > 0 {
					expiries = append(expiries, expiry{topic.Name, number, loss.Bytes, loss.Records})
				}
			}
		}
	}
	return expiries, nil
}

// expiredNow adds to the whole segments that retention would delete what a cut into
// the next would, and the single records that a deadline would. It takes a
// segment's records to be of one size, and evenly spread in time.
func expiredNow(state policy.State, settings policy.Settings, nowMs int64) policy.Loss {
	loss := policy.Expired(state, settings, nowMs)
	rest := policy.State{Segments: state.Segments[loss.Segments:], End: state.End}
	if len(rest.Segments) == 0 {
		return loss
	}
	cut, _ := policy.CutOf(rest, settings, nowMs)
	for i := range rest.Segments {
		segment, share := &rest.Segments[i], 0.0
		if settings.HasExpired(segment, nowMs) || i == cut.Segment && cut.Expired {
			share = shareBefore(segment, nowMs-settings.RetentionMs)
		}
		if i == cut.Segment && cut.Bytes > 0 {
			share = max(share, float64(cut.Bytes)/float64(segment.Bytes))
		}
		loss.Records += int64(math.Ceil(share * float64(segment.Records)))
		loss.Bytes += int64(math.Ceil(share * float64(segment.Bytes)))
	}
	return loss
}

// shareBefore is for a segment that has some record from before cutoffMs.
func shareBefore(segment *policy.Summary, cutoffMs int64) float64 {
	oldestMs, newestMs := segment.AgeStartMs(segment.MinTimestampMs), segment.AgeStartMs(segment.MaxTimestampMs)
	if oldestMs < cutoffMs && cutoffMs < newestMs {
		return float64(cutoffMs-oldestMs) / float64(newestMs-oldestMs)
	}
	return 1
}
