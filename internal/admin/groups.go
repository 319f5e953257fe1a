package admin

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/winnow/winnow/internal/auth"
	"github.com/winnow/winnow/internal/batch"
	"github.com/winnow/winnow/internal/errcode"
	"github.com/winnow/winnow/internal/group"
	"github.com/winnow/winnow/internal/meta"
	"github.com/winnow/winnow/internal/policy"
	"github.com/winnow/winnow/internal/words"
)

// GroupList is the groups that the caller may see, by id.
type GroupList struct {
	Groups      []Group `json:"groups"`
	Unreachable []int32 `json:"unreachable"`
}

// Group is a consumer group.
type Group struct {
	ID        string     `json:"id"`
	Type      string     `json:"type"`
	State     string     `json:"state"`
	Members   []Member   `json:"members"`
	Positions []Position `json:"positions"`
	Lag       int64      `json:"lag"`
	// Warning says what the group has lost unread, or will if it stands still.
	Warning string `json:"warning"`
}

// Member is a member of a group.
type Member struct {
	ID         string     `json:"id"`
	InstanceID string     `json:"instance_id"`
	ClientID   string     `json:"client_id"`
	ClientHost string     `json:"client_host"`
	Assignment []Assigned `json:"assignment"`
}

// Assigned is a member's share of one topic.
type Assigned struct {
	Topic      string  `json:"topic"`
	Partitions []int32 `json:"partitions"`
}

// Position is where a group stands in a partition.
type Position struct {
	Group     string `json:"group"`
	Topic     string `json:"topic"`
	Partition int32  `json:"partition"`
	Offset    int64  `json:"offset"`
	// EndOffset is -1, and the rest zero, if the partition's leader did not answer.
	EndOffset int64 `json:"end_offset"`
	// Lag and LostOffsets count offsets, which may be more than there are records.
	Lag         int64 `json:"lag"`
	LostOffsets int64 `json:"lost_offsets"`
	// When the first unread record expires, and the first unread tombstone goes.
	LosesRecordsAt    *time.Time `json:"loses_records_at"`
	LosesTombstonesAt *time.Time `json:"loses_tombstones_at"`
}

// Groups lists the groups on which the caller has Describe, with their positions
// in the topics on which it has Describe.
func (s *Service) Groups(ctx context.Context, who auth.Identity) (GroupList, error) {
	return s.findGroups(ctx, who, func(_, _ string) bool { return true }), nil
}

// Group needs Describe on the group.
func (s *Service) Group(ctx context.Context, who auth.Identity, id string) (Group, error) {
	if err := s.check(who, auth.Describe, auth.Group(id)); err != nil {
		return Group{}, err
	}
	list := s.findGroups(ctx, who, func(group, _ string) bool { return group == id })
	if at := slices.IndexFunc(list.Groups, func(g Group) bool { return g.ID == id }); at >= 0 {
		return list.Groups[at], nil
	}
	if len(list.Unreachable) > 0 {
		return Group{}, errcode.New(kerr.GroupIDNotFound, "no broker that answered has group %.200q; %s did not answer", id, words.Numbered("broker", list.Unreachable))
	}
	return Group{}, errcode.New(kerr.GroupIDNotFound, "group %.200q does not exist", id)
}

// findGroups lists every group that who may see, with the positions that are wanted.
func (s *Service) findGroups(ctx context.Context, who auth.Identity, wanted func(group, topic string) bool) GroupList {
	byNode, unreachable := gather(ctx, s, s.groups, s.allNodes(), struct{}{})
	hidden := func(topic string) bool { return !s.allowed(who, auth.Describe, auth.Topic(topic)) }
	groups := map[string]Group{} // During a failover two nodes may have the same group.
	for _, found := range byNode {
		for _, g := range found {
			if !s.allowed(who, auth.Describe, auth.Group(g.ID)) {
				continue
			}
			g.Positions = slices.DeleteFunc(g.Positions, func(p Position) bool { return !wanted(g.ID, p.Topic) || hidden(p.Topic) })
			for i := range g.Members {
				g.Members[i].Assignment = slices.DeleteFunc(g.Members[i].Assignment, func(a Assigned) bool { return hidden(a.Topic) })
			}
			groups[g.ID] = g
		}
	}
	list := GroupList{Groups: listOf(slices.Collect(maps.Values(groups))), Unreachable: unreachable}
	slices.SortFunc(list.Groups, func(a, b Group) int { return cmp.Compare(a.ID, b.ID) })

	s.measure(ctx, list)
	for i, g := range list.Groups {
		standing := standingOf(g.Positions)
		list.Groups[i].Lag, list.Groups[i].Warning = standing.Lag, standing.warning(s.opts.Clock.NowMs())
	}
	return list
}

// measure has each partition's leader fill in the groups' positions.
func (s *Service) measure(ctx context.Context, list GroupList) {
	ctx, cancel := context.WithTimeout(ctx, listingTimeout)
	defer cancel()
	image := s.opts.Controller.Image()
	asked, places := map[int32][]Position{}, map[int32][]*Position{}
	for _, g := range list.Groups {
		for i, p := range g.Positions {
			placed := image.Partition(meta.TopicPartition{Topic: p.Topic, Partition: p.Partition})
			if placed != nil && placed.Leader != meta.NoNode && !slices.Contains(list.Unreachable, placed.Leader) {
				asked[placed.Leader], places[placed.Leader] = append(asked[placed.Leader], p), append(places[placed.Leader], &g.Positions[i])
			}
		}
	}
	answers, _ := s.losses.callEach(ctx, asked)
	for node, measured := range answers {
		for i := range min(len(measured), len(places[node])) {
			*places[node][i] = measured[i]
		}
	}
}

func (s *Service) lossesHere(_ context.Context, positions []Position) ([]Position, error) {
	nowMs := s.opts.Clock.NowMs()
	for i := range positions {
		p := &positions[i]
		status, ok := s.status(meta.TopicPartition{Topic: p.Topic, Partition: p.Partition})
		if !ok {
			continue
		}
		start := int64(status.State.Start)
		p.EndOffset = int64(status.State.HighWatermark)
		p.Lag, p.LostOffsets = max(0, p.EndOffset-max(p.Offset, start)), max(0, start-p.Offset)
		if p.Lag > 0 {
			recordMs, tombstoneMs := policy.LossTimes(status.State, status.Settings, batch.Offset(max(p.Offset, start)), nowMs)
			p.LosesRecordsAt, p.LosesTombstonesAt = instant(recordMs), instant(tombstoneMs)
		}
	}
	return positions, nil
}

func (s *Service) groupsHere(ctx context.Context, _ struct{}) ([]Group, error) {
	summaries, err := s.opts.Groups.Snapshot(ctx)
	var groups []Group
	for _, summary := range summaries {
		g := Group{ID: summary.ID, Type: summary.Type, State: summary.State, Members: []Member{}, Positions: []Position{}}
		for _, member := range summary.Members {
			g.Members = append(g.Members, Member{member.ID, member.InstanceID, member.ClientID, member.ClientHost, assignmentOf(member)})
		}
		for _, committed := range summary.Offsets {
			if committed.Offset >= 0 {
				g.Positions = append(g.Positions, Position{Group: g.ID, Topic: committed.Topic, Partition: committed.Partition, Offset: int64(committed.Offset), EndOffset: -1})
			}
		}
		groups = append(groups, g)
	}
	return groups, err
}

func assignmentOf(member group.MemberSummary) []Assigned {
	assignment := []Assigned{}
	for _, tp := range slices.SortedFunc(slices.Values(member.Assignment), meta.TopicPartition.Compare) {
		if len(assignment) == 0 || assignment[len(assignment)-1].Topic != tp.Topic {
			assignment = append(assignment, Assigned{Topic: tp.Topic})
		}
		last := &assignment[len(assignment)-1]
		last.Partitions = append(last.Partitions, tp.Partition)
	}
	return assignment
}

// standing is the sum of a group's positions, with the earliest of their losses.
type standing Position

func standingOf(positions []Position) (total standing) {
	for _, p := range positions {
		total.Lag += p.Lag
		total.LostOffsets += p.LostOffsets
		total.LosesRecordsAt = earlier(total.LosesRecordsAt, p.LosesRecordsAt)
		total.LosesTombstonesAt = earlier(total.LosesTombstonesAt, p.LosesTombstonesAt)
	}
	return total
}

// warning is empty if the group has lost nothing and can wait for ever.
func (g standing) warning(nowMs int64) string {
	var risks []string
	if g.LosesRecordsAt != nil {
		risks = append(risks, "unread records at "+words.Moment(max(nowMs, g.LosesRecordsAt.UnixMilli()), nowMs))
	}
	if g.LosesTombstonesAt != nil {
		risks = append(risks, "unread tombstones at "+words.Moment(max(nowMs, g.LosesTombstonesAt.UnixMilli()), nowMs))
	}
	lost := fmt.Sprintf("It has missed %s that went before it read them.", words.Count(g.LostOffsets, "offset"))
	risk := "Unless it reads on, it loses " + words.List(risks) + "."
	switch {
	case g.LostOffsets > 0 && len(risks) > 0:
		return lost + " " + risk
	case g.LostOffsets > 0:
		return lost
	case len(risks) > 0:
		return risk
	}
	return ""
}
