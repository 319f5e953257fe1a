package group

import (
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/winnow/winnow/internal/batch"
	"github.com/winnow/winnow/internal/journal"
	"github.com/winnow/winnow/internal/meta"
)

// Committed is a group's position in a partition.
type Committed struct {
	meta.TopicPartition
	Offset      batch.Offset // -1 if the group has none
	LeaderEpoch batch.Epoch
	Metadata    string
	CommittedMs int64
}

// Commit is a request to store positions.
type Commit struct {
	Group      string
	MemberID   string
	InstanceID string
	Generation int32 // or member epoch; -1 from outside the group
	// RetentionMs overrides the broker's retention if it is positive.
	RetentionMs int64
	// KnowsEpochs is set if the request is new enough for the consumer protocol.
	KnowsEpochs bool
	// Transaction is set if the offsets count only once that producer commits.
	Transaction *Transaction
	Offsets     []Committed
}

// Transaction names a producer's open transaction.
type Transaction struct {
	ID       string
	Producer journal.Producer
	// Add asks to add the group to the transaction, where older clients have
	// done so themselves.
	Add bool
}

// Fetch is a request to read positions.
type Fetch struct {
	Group       string
	MemberID    string
	MemberEpoch int32 // -1 from outside the group
	// Partitions is nil for every partition with an offset.
	Partitions []meta.TopicPartition
	// RequireStable refuses an offset that an open transaction may change.
	RequireStable bool
}

// Fetched is one partition's answer to a Fetch.
type Fetched struct {
	Committed
	Err error
}

type offset struct {
	Committed
	topicID  meta.TopicID // zero in records that older brokers wrote
	expireMs int64        // -1 unless the client chose a retention
	sequence uint64       // of its record, in log order
}

type offsets map[meta.TopicPartition]offset

func (o offsets) partitions() []meta.TopicPartition {
	return slices.SortedFunc(maps.Keys(o), meta.TopicPartition.Compare)
}

// commit stores offsets. It returns an error for each, or one for them all.
func (m *machine) commit(s *journal.Step, c *Commit) ([]error, error) {
	g, err := m.admitCommit(s, c)
	if err != nil {
		return nil, err
	}
	if c.Transaction != nil {
		s.Transaction = &c.Transaction.Producer
	}
	errs := make([]error, len(c.Offsets))
	for i, committed := range c.Offsets {
		t, exists := m.topics.byName(committed.Topic)
		switch {
		case !exists || committed.Partition < 0 || committed.Partition >= t.partitions:
			errs[i] = kerr.UnknownTopicOrPartition
		case len(committed.Metadata) > m.settings.maxMetadataBytes:
			errs[i] = kerr.OffsetMetadataTooLarge
		default:
			o := offset{Committed: committed, topicID: t.id, expireMs: -1}
			o.CommittedMs = s.NowMs
			if c.RetentionMs > 0 {
				o.expireMs = max(s.NowMs+c.RetentionMs, c.RetentionMs) // the sum may overflow
			}
			s.Put(offsetKey(g.id, o.TopicPartition), o.encode())
			m.setOffset(g, o, s.Transaction)
		}
	}
	return errs, nil
}

func (m *machine) admitCommit(s *journal.Step, c *Commit) (*group, error) {
	if c.Generation < 0 && m.groups[c.Group] == nil {
		return m.create(c.Group)
	}
	g, err := m.find(c.Group)
	switch {
	case err != nil:
		return nil, err
	case g.consumer != nil:
		return g, g.consumer.admitCommit(c)
	}
	return g, g.classic.admitCommit(s, c)
}

func (m *machine) setOffset(g *group, o offset, transaction *journal.Producer) {
	m.commits++
	o.sequence = m.commits
	if transaction == nil {
		g.offsets[o.TopicPartition] = o
		return
	}
	id := transaction.ID
	if g.pending[id] == nil {
		g.pending[id] = offsets{}
	}
	if m.transactions[id] == nil {
		m.transactions[id] = map[string]*group{}
	}
	g.pending[id][o.TopicPartition] = o
	m.transactions[id][g.id] = g
}

// EndTransaction implements journal.Transactional. Of two commits for one
// partition the later record wins, not the later marker, because that is the
// one which compaction keeps.
func (m *machine) EndTransaction(producerID int64, commit bool) {
	for _, g := range m.transactions[producerID] {
		for tp, o := range g.pending[producerID] {
			if commit && o.sequence > g.offsets[tp].sequence {
				g.offsets[tp] = o
			}
		}
		delete(g.pending, producerID)
	}
	delete(m.transactions, producerID)
	delete(m.guards, producerID)
}

// A guard closes the gap between asking the transaction coordinator whether a
// transaction is open and writing into it. A marker that arrives in between
// removes the guard; writing after it would open a transaction that nobody ends.
type guard struct{ _ byte } // not empty, so that each has its own address

func (m *machine) guard(producerID int64) *guard {
	if m.guards[producerID] == nil {
		m.guards[producerID] = new(guard)
	}
	return m.guards[producerID]
}

func (m *machine) fetch(f *Fetch) ([]Fetched, error) {
	g := m.groups[f.Group]
	if g == nil {
		g = &group{}
	}
	if g.consumer != nil {
		if err := g.consumer.admitFetch(f); err != nil {
			return nil, err
		}
	}
	partitions := f.Partitions
	if partitions == nil {
		partitions = slices.DeleteFunc(g.offsets.partitions(), func(tp meta.TopicPartition) bool {
			return m.orphaned(g.offsets[tp])
		})
	}
	fetched := make([]Fetched, len(partitions))
	for i, tp := range partitions {
		fetched[i].Committed = Committed{TopicPartition: tp, Offset: -1, LeaderEpoch: -1}
		if f.RequireStable && g.unstable(tp) {
			fetched[i].Err = kerr.UnstableOffsetCommit
		} else if o, ok := g.offsets[tp]; ok && !m.orphaned(o) {
			fetched[i].Committed = o.Committed
		}
	}
	return fetched, nil
}

func (g *group) unstable(tp meta.TopicPartition) bool {
	for _, pending := range g.pending {
		if _, ok := pending[tp]; ok {
			return true
		}
	}
	return false
}

func (g *group) hasOffsets() bool { return len(g.offsets) > 0 || len(g.pending) > 0 }

// orphaned reports whether the offset's topic is gone, or is a namesake now.
func (m *machine) orphaned(o offset) bool {
	t, exists := m.topics.byName(o.Topic)
	return !exists || o.topicID != meta.TopicID{} && o.topicID != t.id
}
