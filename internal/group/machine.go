// Package group coordinates consumer groups and keeps their committed offsets.
//
// A group speaks either the classic protocol, in which the members meet at a
// barrier and one of them assigns the partitions, or the consumer protocol
// (KIP-848), in which the coordinator assigns them and moves each member
// towards its target by heartbeats. Both store their state in
// __consumer_offsets, in Kafka's formats.
package group

import (
	"iter"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/winnow/winnow/internal/errcode"
	"github.com/winnow/winnow/internal/journal"
	"github.com/winnow/winnow/internal/meta"
)

// Limits that no setting changes.
const (
	maxGroupsPerPartition = 50_000
	maxMembers            = 20_000
	// maxGroupBytes bounds a classic group's subscriptions, and its assignments.
	// Both go into a single record.
	maxGroupBytes = 16 << 20
	// maxNameBytes keeps ids within the 16-bit lengths of the stored formats.
	maxNameBytes = 32_000
)

// settings are the broker settings that the state machines obey.
type settings struct {
	minSession, maxSession time.Duration
	initialDelay           time.Duration
	maxClassicSize         int

	consumerSession, consumerHeartbeat time.Duration
	maxConsumerSize                    int
	assignors                          []string // the first is the default
	mayUpgrade, mayDowngrade           bool

	retentionMs      int64
	maxMetadataBytes int
}

// catalog is what the state machines know about topics.
type catalog interface {
	byName(name string) (topic, bool)
	byID(id meta.TopicID) (topic, bool)
	names() iter.Seq[string]
}

type topic struct {
	name       string
	id         meta.TopicID
	partitions int32
}

// Client is the sender of a request.
type Client struct {
	ID   string
	Host string
	// MayDescribe limits what the client's regular expression can match.
	MayDescribe func(topic string) bool
}

// machine holds the groups of one partition of the offsets topic.
type machine struct {
	settings settings
	topics   catalog
	newID    func() string

	timers journal.Timers
	groups map[string]*group

	// topicsVersion rises whenever a topic is created, grown or deleted.
	topicsVersion uint64
	// commits numbers offset records in log order.
	commits uint64
	// transactions lists, by producer id, the groups in which it has pending offsets.
	transactions map[int64]map[string]*group
	// guards watch for a producer's marker while its transaction is being verified.
	guards map[int64]*guard
}

// group is the state behind one group id. Exactly one of classic and consumer
// is set. A group that only stores offsets is a classic one with no protocol type.
type group struct {
	id       string
	classic  *classicGroup
	consumer *consumerGroup

	offsets offsets
	pending map[int64]offsets // by producer id, until its transaction ends
}

func newMachine(s settings, topics catalog, newID func() string) *machine {
	return &machine{
		settings:      s,
		topics:        topics,
		newID:         newID,
		groups:        map[string]*group{},
		topicsVersion: 1,
		transactions:  map[int64]map[string]*group{},
		guards:        map[int64]*guard{},
	}
}

// Timers implements journal.Machine.
func (m *machine) Timers() *journal.Timers { return &m.timers }

// Resume gives every member a whole session in which to find this coordinator.
func (m *machine) Resume(s *journal.Step) {
	for id, g := range sorted(m.groups) {
		if g.consumer != nil {
			g.consumer.resume(s)
			continue
		}
		g.classic.resume(s)
		if g.classic.protocolType == "" && !g.hasOffsets() {
			delete(m.groups, id)
		}
	}
	m.topicsDeleted(s)
}

// ensure returns a group, creating an empty one if need be.
func (m *machine) ensure(id string) *group {
	g := m.groups[id]
	if g == nil {
		g = &group{id: id, offsets: offsets{}, pending: map[int64]offsets{}}
		g.classic = newClassicGroup(m, id)
		m.groups[id] = g
	}
	return g
}

// create is ensure on a client's behalf, within the limit on groups.
func (m *machine) create(id string) (*group, error) {
	if m.groups[id] == nil && len(m.groups) >= maxGroupsPerPartition {
		return nil, errcode.New(kerr.PolicyViolation,
			"this partition of %s already holds the limit of %d groups", Topic, maxGroupsPerPartition)
	}
	return m.ensure(id), nil
}

// find returns a group that must exist.
func (m *machine) find(id string) (*group, error) {
	if g := m.groups[id]; g != nil {
		return g, nil
	}
	return nil, errcode.New(kerr.GroupIDNotFound, "group %q does not exist", id)
}

// deleteGroup removes a group that has no members, and its offsets.
func (m *machine) deleteGroup(s *journal.Step, id string) error {
	g, err := m.find(id)
	if err != nil {
		return err
	}
	if !g.empty() {
		return errcode.New(kerr.NonEmptyGroup, "group %q still has members", id)
	}
	g.dropOffsets(s, func(meta.TopicPartition, offset) bool { return true })
	g.dropMembership(s)
	delete(m.groups, id)
	return nil
}

func (g *group) empty() bool {
	if g.consumer != nil {
		return len(g.consumer.members) == 0
	}
	return g.classic.state == stateEmpty
}

// dropMembership deletes all that is stored about the group but its offsets.
// The caller then replaces or forgets the group.
func (g *group) dropMembership(s *journal.Step) {
	if g.consumer != nil {
		g.consumer.dissolve(s)
	} else {
		g.classic.dissolve(s)
	}
	g.classic, g.consumer = nil, nil
}

// memberID makes up a member id that starts with a name its owner will recognise.
func (m *machine) memberID(name string) string {
	suffix := "-" + m.newID()
	return name[:min(len(name), maxNameBytes-len(suffix))] + suffix
}

// sorted ranges over a map by key, so that a history always writes the same
// records. The loop may delete entries.
func sorted[V any](items map[string]V) iter.Seq2[string, V] {
	return func(yield func(string, V) bool) {
		for _, key := range slices.Sorted(maps.Keys(items)) {
			if item, ok := items[key]; ok && !yield(key, item) {
				return
			}
		}
	}
}

// checkNames refuses a request with a name that could not be stored.
func checkNames(names ...string) error {
	for _, name := range names {
		if len(name) > maxNameBytes {
			return errcode.New(kerr.InvalidRequest, "a name of %d bytes is over the limit of %d", len(name), maxNameBytes)
		}
	}
	return nil
}

func millis(ms int32) time.Duration { return time.Duration(ms) * time.Millisecond }

// text reads a nullable string for which null and empty mean the same.
func text(s *string) string {
	if s == nil {
		return ""
	}
	return *s
}

// nullable is the inverse of text.
func nullable(s string) *string {
	if s == "" {
		return nil
	}
	return &s
}
