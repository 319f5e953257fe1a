package group

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/winnow/winnow/internal/errcode"
	"github.com/winnow/winnow/internal/journal"
	"github.com/winnow/winnow/internal/regex"
)

// patternLifetime is how long a change of rights can go unnoticed by a regular expression.
const patternLifetime = time.Minute

// pattern is the topics that a regular expression matched.
type pattern struct {
	regex         string
	topics        []string // sorted
	topicsVersion uint64
	matchedAt     time.Time
}

// unmatchedError asks the caller to fill in a pattern's topics and repeat the
// heartbeat, which has changed nothing.
type unmatchedError struct{ *pattern }

func (unmatchedError) Error() string { return "the regular expression has yet to be matched" }

// withMatching repeats a heartbeat for as long as it asks for a match. Matching
// takes as long as the client's expression makes it, so it is done between the
// machine's turns, where it holds up no other member.
func withMatching(ctx context.Context, topics catalog, client Client, beat func(*pattern) (heartbeatResponse, error)) (heartbeatResponse, error) {
	var fresh *pattern
	for {
		resp, err := beat(fresh)
		unmatched, ok := errors.AsType[unmatchedError](err)
		if !ok {
			return resp, err
		}
		fresh = unmatched.pattern
		if err := fresh.match(ctx, topics, client); err != nil {
			return resp, err
		}
	}
}

// match finds the topics, with the rights of the client that uses the expression.
func (p *pattern) match(ctx context.Context, topics catalog, client Client) error {
	compiled, err := regex.Whole(p.regex)
	if err != nil {
		return err
	}
	for name := range topics.names() {
		if ctx.Err() != nil {
			return errcode.New(kerr.CoordinatorNotAvailable, "matching the subscription: %w", ctx.Err())
		}
		if compiled.MatchString(name) && client.MayDescribe(name) {
			p.topics = append(p.topics, name)
		}
	}
	slices.Sort(p.topics)
	return nil
}

// checkMatched returns an unmatchedError if the heartbeat's sender uses an
// expression whose topics are out of date, unless fresh has them.
func (m *machine) checkMatched(s *journal.Step, req *heartbeatRequest, fresh *pattern) error {
	expression := text(req.SubscribedTopicRegex)
	var known *pattern
	if owner := m.groups[req.Group]; owner != nil && owner.consumer != nil {
		g := owner.consumer
		if member := cmp.Or(g.members[req.MemberID], g.instances[text(req.InstanceID)]); member != nil && req.SubscribedTopicRegex == nil {
			expression = member.regex
		}
		known = g.patterns[expression]
	}
	current := known != nil && known.topicsVersion == m.topicsVersion && s.Now.Sub(known.matchedAt) < patternLifetime
	if expression == "" || current || fresh != nil && fresh.regex == expression {
		return nil
	}
	return unmatchedError{&pattern{regex: expression, topicsVersion: m.topicsVersion, matchedAt: s.Now}}
}

// setPattern takes in a member's fresh match, and reports whether its topics changed.
func (g *consumerGroup) setPattern(s *journal.Step, member *consumerMember, fresh *pattern) bool {
	if fresh == nil || fresh.regex != member.regex {
		return false
	}
	old := g.patterns[fresh.regex]
	g.patterns[fresh.regex] = fresh
	if old != nil && slices.Equal(old.topics, fresh.topics) {
		return false
	}
	s.Put(memberKey(recordPattern, g.id, fresh.regex), fresh.encode(s.NowMs))
	return true
}

func (g *consumerGroup) dropUnusedPatterns(s *journal.Step) {
	used := map[string]bool{}
	for _, member := range g.members {
		used[member.regex] = true
	}
	for expression := range sorted(g.patterns) {
		if !used[expression] {
			delete(g.patterns, expression)
			s.Delete(memberKey(recordPattern, g.id, expression))
		}
	}
}
