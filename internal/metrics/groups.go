package metrics

import (
	"context"
	"time"

	"github.com/winnow/winnow/internal/admin"
)

// groupsTimeout leaves room within Prometheus's default scrape timeout of 10 s.
const groupsTimeout = 7 * time.Second

// collectGroups reports on the controller alone: a group's lag is a figure of
// the whole cluster, and should be counted once.
func (c collector) collectGroups(out *sink) {
	if !c.Controller.Stats().Active {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), groupsTimeout)
	defer cancel()
	list, err := c.Admin.Groups(ctx, admin.System)
	out.flag("group_figures_complete", "1 if every broker answered for the group figures.", err == nil && len(list.Unreachable) == 0)
	now := c.Clock.Now()
	for _, group := range list.Groups {
		out.with("group", group.ID).gauge("group_members", "Members of a consumer group.", float64(len(group.Members)))
		for topic, r := range readingsByTopic(group.Positions) {
			out := out.with("group", group.ID, "topic", topic)
			out.gauge("group_lag_offsets", "Offsets between the group's commits and the ends of the topic's partitions.", float64(r.lag))
			out.gauge("group_lost_offsets", "Offsets that were deleted before the group read them.", float64(r.lost))
			if r.losesAt != nil {
				out.gauge("group_time_to_loss_seconds", "Time until an unread record or tombstone goes, if the group reads no more.",
					max(0, r.losesAt.Sub(now).Seconds()))
			}
		}
	}
}

// reading is how far a group is through one topic.
type reading struct {
	lag, lost int64
	losesAt   *time.Time
}

func readingsByTopic(positions []admin.Position) map[string]reading {
	topics := map[string]reading{}
	for _, p := range positions {
		r := topics[p.Topic]
		r.lag += p.Lag
		r.lost += p.LostOffsets
		for _, at := range []*time.Time{p.LosesRecordsAt, p.LosesTombstonesAt} {
			if at != nil && (r.losesAt == nil || at.Before(*r.losesAt)) {
				r.losesAt = at
			}
		}
		topics[p.Topic] = r
	}
	return topics
}
