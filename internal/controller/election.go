package controller

import (
	"context"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/winnow/winnow/internal/errcode"
	"github.com/winnow/winnow/internal/meta"
)

// Election is a kind of election that an operator can ask for, numbered as in
// the ElectLeaders request.
type Election int8

const (
	// Preferred gives a partition to its first replica.
	Preferred Election = iota
	// Unclean stops an offline partition from waiting for absent replicas, and
	// elects the longest log at hand. It needs a replica that was in sync to the
	// end, unless the disks of all of those are known to be gone.
	Unclean
)

// ElectLeaders returns an error for each partition: ELECTION_NOT_NEEDED if it
// has the leader that the election would give it.
func (c *Controller) ElectLeaders(ctx context.Context, kind Election, partitions []meta.TopicPartition) []error {
	return c.updateAndSettle(ctx, each(partitions, func(d *meta.Draft, _ int, tp meta.TopicPartition) error {
		p, err := c.rules(d).editByName(tp)
		switch {
		case err != nil:
		case kind == Preferred:
			err = p.electPreferred()
		case kind == Unclean:
			err = p.electUnclean()
		default:
			err = errcode.New(kerr.InvalidRequest, "there is no election of type %d", kind)
		}
		p.save(d)
		return err
	})...)
}

func (p *partition) canLead(node int32) bool { return p.InSync(node) && p.active(node) }

func (p *partition) electPreferred() error {
	switch preferred := p.Replicas[0]; {
	case p.Leader == preferred:
		return errcode.New(kerr.ElectionNotNeeded, "the preferred replica, broker %d, leads already", preferred)
	case !p.canLead(preferred):
		return errcode.New(kerr.PreferredLeaderNotAvailable, "the preferred replica, broker %d, is not in sync", preferred)
	default:
		p.setLeader(preferred)
		return nil
	}
}

func (p *partition) electUnclean() error {
	if p.Leader != meta.NoNode {
		return errcode.New(kerr.ElectionNotNeeded, "broker %d leads the partition", p.Leader)
	}
	candidates := slices.Concat(p.Eligible, p.Unverified)
	if len(candidates) == 0 {
		candidates = p.Replicas
	}
	if !slices.ContainsFunc(candidates, p.heardFrom) {
		return errcode.New(kerr.EligibleLeadersNotAvailable,
			"the partition waits for one of brokers %v; if their disks are gone, unregister them or start them on empty ones",
			candidates)
	}
	longest := p.longestLog()
	// New records must not land below bounds that were set on a longer log.
	p.PurgedOffset, p.StartOffset = min(p.PurgedOffset, longest.Offset), min(p.StartOffset, longest.Offset)
	p.Eligible, p.Unverified = nil, nil
	p.restartFrom(longest.Node)
	return nil
}
