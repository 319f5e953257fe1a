package quorum

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/winnow/winnow/internal/config"
	"github.com/winnow/winnow/internal/meta"
)

// entrance is how a voter's member may start.
type entrance int

const (
	// resume carries on from the member's own log.
	resume entrance = iota
	// found starts a new cluster of the configured voters.
	found
	// takeSeat fills a seat that nobody has yet sat in.
	takeSeat
	// askForSeat needs a new seat first.
	askForSeat
	// giveUpSeat needs the old seat removed first. A member that came back with
	// an empty log could vote twice, or for a leader that lacks what it had
	// acknowledged.
	giveUpSeat
)

// candidate is what a starting voter knows of itself.
type candidate struct {
	status
	url    string
	hasLog bool
}

func (c candidate) name() string { return strconv.Itoa(int(c.Node)) }

func (c candidate) seat(members []memberStatus) int {
	return slices.IndexFunc(members, func(m memberStatus) bool { return m.Name == c.name() || m.Name == "" && m.URL == c.url })
}

// judge decides from the voters' answers how c may start, and gives the members
// of the cluster that it would enter. Its error is a refusal, or a reason to
// ask again.
func (c candidate) judge(answers []answer) (entrance, []memberStatus, error) {
	var (
		majority             = len(answers)/2 + 1
		kin, foreign, blanks int
		newest               answer
		foreignID            string
		silent               []string
	)
	for _, a := range answers {
		if a.voter.ID == c.Node {
			if a.err == nil && a.Process != c.Process {
				return 0, nil, refusal{fmt.Errorf("another running voter has node.id=%d, at %s", c.Node, a.voter.Address)}
			}
			a.status, a.err = c.status, nil
		}
		switch {
		case a.err != nil:
			silent = append(silent, a.err.Error())
		case c.ClusterID != "" && a.ClusterID != "" && a.ClusterID != c.ClusterID:
			foreign, foreignID = foreign+1, a.ClusterID
		default:
			kin++
			if a.Blank {
				blanks++
			}
			if len(a.Members) > 0 && a.Index >= newest.Index {
				newest = a
			}
		}
	}
	switch {
	case len(answers)-foreign < majority:
		return 0, nil, refusal{meta.ForeignFolder(c.ClusterID, foreignID)}
	// Two clusters with the same voters look alike to etcd, so a member stays
	// silent until it knows that it is among its own.
	case c.hasLog && kin >= majority:
		return resume, nil, nil
	case !c.hasLog && len(newest.Members) > 0:
		return c.entranceTo(newest.Members), newest.Members, nil
	case !c.hasLog && c.Blank && blanks >= majority:
		return found, nil, nil
	}
	return 0, nil, errors.New(cmp.Or(strings.Join(silent, "; "), "too few of them hold this cluster's metadata"))
}

func (c candidate) entranceTo(members []memberStatus) entrance {
	switch seat := c.seat(members); {
	case seat < 0:
		return askForSeat
	case members[seat].Started:
		return giveUpSeat
	default:
		return takeSeat
	}
}

// admit waits until the member may start, changing etcd's membership if need
// be. It returns the cluster to join, or nil to resume or found one.
func (m *member) admit(ctx context.Context) (members []memberStatus, err error) {
	self := candidate{status: m.identity, url: m.url, hasLog: m.hasLog}
	err = poll(ctx, m.log, "waiting for a majority of "+config.QuorumVoters.Name, func(ctx context.Context) error {
		answers := m.voters.survey(ctx)
		m.othersHaveCluster = slices.ContainsFunc(answers, func(a answer) bool { return a.ClusterID != "" && a.Node != self.Node })
		way, current, err := self.judge(answers)
		if err != nil || way == resume || way == found {
			return err
		}
		if way == takeSeat {
			members = current
			return nil
		}
		if err := m.changeSeat(ctx, way, current, self.seat(current)); err != nil {
			return err
		}
		return errors.New("the membership is changing")
	})
	if members != nil {
		members[self.seat(members)].Name = self.name()
	}
	return members, err
}

func (m *member) changeSeat(ctx context.Context, way entrance, members []memberStatus, seat int) error {
	var others []string
	for i, member := range members {
		if i != seat {
			others = append(others, member.URL)
		}
	}
	client, err := dial(others, m.voters.clientTLS())
	if err != nil {
		return err
	}
	defer func() { _ = client.Close() }() // It has no more calls to lose.
	if way == giveUpSeat {
		if _, err = client.MemberRemove(ctx, members[seat].ID); err == nil {
			m.log.Warn("this voter's copy of the metadata is gone: it joins as a new member")
		}
	} else {
		_, err = client.MemberAdd(ctx, []string{m.url})
	}
	if err != nil {
		return fmt.Errorf("changing the membership: %w", err)
	}
	return nil
}

// tidyMembership makes etcd's membership match the settings: this voter's
// address, and, once all voters have the same list, the absence of others.
// With a rolling restart, the last voter to start does the latter.
func (m *member) tidyMembership(ctx context.Context) error {
	answers := m.voters.survey(ctx)
	unanimous := !slices.ContainsFunc(answers, func(a answer) bool {
		return len(a.Members) == 0 || !slices.Equal(a.Voters, m.identity.Voters)
	})
	for _, member := range m.members() {
		listed := slices.ContainsFunc(m.voters.list, func(v config.Voter) bool {
			return strconv.Itoa(int(v.ID)) == member.Name || m.voters.url(v) == member.URL
		})
		var err error
		switch {
		case member.ID == uint64(m.etcd.Load().Server.MemberID()) && member.URL != m.url:
			_, err = m.client.MemberUpdate(ctx, member.ID, []string{m.url})
		case unanimous && !listed:
			if _, err = m.client.MemberRemove(ctx, member.ID); err == nil {
				m.log.Info("removed a voter that is no longer listed", "node", member.Name)
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}
