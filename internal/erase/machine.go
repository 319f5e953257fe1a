package erase

import (
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/winnow/winnow/internal/errcode"
	"github.com/winnow/winnow/internal/journal"
	"github.com/winnow/winnow/internal/meta"
)

const maxPendingOrders = 10_000

// machine holds every order, pending or complete.
type machine struct {
	image func() *meta.Image
	// drive starts carrying out an order.
	drive func(id string)

	timers  journal.Timers
	orders  map[string]*order
	pending map[string]*order
	// keys holds each pending order's key set, in the pieces in which it is stored.
	keys map[string]map[int]keySet
}

// order is a receipt and what is needed to complete it.
type order struct {
	Receipt
	NoTombstone bool   `json:"no_tombstone,omitempty"`
	Found       bitset `json:"found,omitempty"`
	// Accepted holds the fences that count, by index in Partitions.
	Accepted map[int]*proposal `json:"accepted,omitempty"`
	// Confirmed is set when no replica is awaited any more and the key set is deleted.
	Confirmed bool `json:"confirmed,omitempty"`

	// attempts are the latest at the fences that do not count yet, by index in Partitions.
	attempts map[int]result
	// disksRevision is that of the former disks that were last enlisted.
	disksRevision meta.Revision
}

func newMachine(image func() *meta.Image) *machine {
	return &machine{
		image:  image,
		orders: map[string]*order{}, pending: map[string]*order{}, keys: map[string]map[int]keySet{},
	}
}

// Timers implements journal.Machine.
func (m *machine) Timers() *journal.Timers { return &m.timers }

// Expire implements journal.Machine: receipts are kept for ever.
func (m *machine) Expire(*journal.Step) {}

// Resume carries on with the pending orders, and deletes any key set or fences
// that a crash has left without one.
func (m *machine) Resume(s *journal.Step) {
	for _, id := range slices.Sorted(maps.Keys(m.keys)) {
		if o := m.pending[id]; o == nil || o.Confirmed {
			m.deleteKeys(s, id)
		}
	}
	for _, id := range slices.Sorted(maps.Keys(m.pending)) {
		s.Then(func() { m.drive(id) })
	}
	for _, record := range m.image().Records(fencesNamespace) {
		if m.pending[record.Key] == nil {
			s.Then(func() { m.drive(record.Key) })
		}
	}
}

// submission is an order as it travels to the coordinator. Its sender chooses
// the id, so that sending it again does no harm.
type submission struct {
	ID          string   `json:"id"`
	Targets     []target `json:"targets"`
	Keys        keySet   `json:"keys"`
	RequestedBy string   `json:"requested_by"`
	Reference   string   `json:"reference"`
	NoTombstone bool     `json:"no_tombstone"`
}

func (m *machine) submit(s *journal.Step, sub *submission) (Receipt, error) {
	if o := m.orders[sub.ID]; o != nil {
		return o.snapshot(), nil
	}
	if len(m.pending) >= maxPendingOrders {
		return Receipt{}, errcode.New(kerr.PolicyViolation, "%d erasures are pending, which is the limit", len(m.pending))
	}
	o := &order{NoTombstone: sub.NoTombstone, Receipt: Receipt{
		ID: sub.ID, State: Pending, Topics: topicsOf(sub.Targets), Reference: sub.Reference,
		RequestedBy: sub.RequestedBy, RequestedAt: *moment(s.NowMs), Keys: sub.Keys.size(),
	}}
	for _, t := range sub.Targets {
		o.Partitions = append(o.Partitions, PartitionReceipt{Topic: t.Topic, TopicID: t.TopicID, Partition: t.Partition})
	}
	o.enlistReplicas(m.image())
	if slices.ContainsFunc(o.Partitions, func(p PartitionReceipt) bool { return len(p.Replicas) == 0 }) {
		return Receipt{}, errcode.New(kerr.UnknownTopicOrPartition, "a topic has just been deleted")
	}
	m.add(o)
	m.storeKeys(s, o.ID, sub.Keys) // first, so that no stored order lacks its keys
	o.store(s)
	s.Then(func() { m.drive(sub.ID) })
	return o.snapshot(), nil
}

func topicsOf(targets []target) (names []string) {
	for _, t := range targets {
		names = append(names, t.Topic)
	}
	return slices.Compact(names)
}

func (m *machine) add(o *order) {
	m.orders[o.ID] = o
	delete(m.pending, o.ID)
	if o.State == Pending {
		m.pending[o.ID], o.attempts = o, map[int]result{}
		if o.Accepted == nil {
			o.Accepted = map[int]*proposal{}
		}
	}
}

// complete ends an order, and returns the brokers whose disks were not checked.
func (m *machine) complete(s *journal.Step, id string) (unchecked []int32) {
	o := m.pending[id]
	o.State, o.CompletedAt = Complete, moment(s.NowMs)
	for i := range o.Partitions {
		o.Partitions[i].WaitingFor = ""
	}
	o.store(s)
	delete(m.pending, id)
	return o.uncheckedBrokers()
}
