package erase

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/winnow/winnow/internal/batch"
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
	// Ends holds, by index in Partitions, the offset after the tombstones.
	Ends map[int]batch.Offset `json:"ends,omitempty"`
	// Confirmed is set when all replicas have confirmed and the key set is deleted.
	Confirmed bool `json:"confirmed,omitempty"`

	// proposals are the fences that do not count yet, by index in Partitions.
	proposals map[int]*proposal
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

// Resume carries on with the pending orders, and deletes any key set that a
// crash has left without one.
func (m *machine) Resume(s *journal.Step) {
	for _, id := range slices.Sorted(maps.Keys(m.keys)) {
		if o := m.pending[id]; o == nil || o.Confirmed {
			m.deleteKeys(s, id)
		}
	}
	for _, id := range slices.Sorted(maps.Keys(m.pending)) {
		s.Then(func() { m.drive(id) })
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
	o.enlistReplicas(m.image(), s.NowMs)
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
		m.pending[o.ID], o.proposals = o, map[int]*proposal{}
		if o.Ends == nil {
			o.Ends = map[int]batch.Offset{}
		}
	}
}

// replicasChanged notes the replicas that have been added. One that is then
// removed again stays on the receipt until it confirms that its copy is gone.
func (m *machine) replicasChanged(s *journal.Step) {
	for _, o := range m.pending {
		if !o.Confirmed && o.enlistReplicas(m.image(), s.NowMs) {
			o.store(s)
		}
	}
}

func (o *order) enlistReplicas(image *meta.Image, nowMs int64) (changed bool) {
	for i := range o.Partitions {
		p := &o.Partitions[i]
		state := p.target().in(image)
		if state == nil {
			state = new(meta.Partition)
		}
		for _, broker := range state.Replicas {
			if p.replica(broker) == nil {
				p.Replicas, changed = append(p.Replicas, ReplicaReceipt{Broker: broker, State: Pending}), true
			}
		}
		for j, r := range p.Replicas {
			if r.State == Pending && image.Broker(r.Broker) == nil && !state.HasReplica(r.Broker) {
				p.Replicas[j], changed = ReplicaReceipt{Broker: r.Broker, State: Unregistered, ConfirmedAt: moment(nowMs)}, true
			}
		}
	}
	return changed
}

// plan is what can be done for an order now.
type plan struct {
	fences []byte           // to be in the metadata before any task starts
	tasks  map[int32][]task // by broker
	keys   keySet
	// confirmed: nothing is left but to sweep the key set and complete.
	confirmed bool
}

func (m *machine) plan(s *journal.Step, id string) plan {
	o, image := m.pending[id], m.image()
	if o.Confirmed {
		return plan{confirmed: true}
	}
	if o.enlistReplicas(image, s.NowMs) {
		o.store(s)
	}
	if confirmed, total := o.Progress(); confirmed == total {
		o.Confirmed, o.Found, o.Ends, o.Blocked = true, nil, nil, false
		o.store(s)
		m.deleteKeys(s, id)
		return plan{confirmed: true}
	}
	next := plan{fences: o.fences(), tasks: map[int32][]task{}}
	keys := m.keySet(id)
	for i := range o.Partitions {
		if keys.size() != o.Keys {
			// Sweeping with the rest would confirm keys that were never looked for.
			o.Partitions[i].WaitingFor = "the order's digests are damaged; erase the keys again"
			continue
		}
		o.planPartition(i, image, next.tasks)
	}
	next.keys, o.Blocked = keys, len(next.tasks) == 0
	return next
}

func (o *order) planPartition(index int, image *meta.Image, tasks map[int32][]task) {
	p := &o.Partitions[index]
	assign := func(broker int32, t task) {
		t.Index, t.Target, t.End = index, p.target(), o.Ends[index]
		switch {
		case broker == meta.NoNode:
			p.WaitingFor = "the partition has no leader"
		case !image.Live(broker):
			p.WaitingFor = fmt.Sprintf("broker %d is down", broker)
		case len(tasks[broker]) < maxTasksPerCall:
			tasks[broker] = append(tasks[broker], t)
		}
	}
	if !slices.ContainsFunc(p.Replicas, func(r ReplicaReceipt) bool { return r.State == Pending }) {
		p.WaitingFor = ""
		return
	}
	state := p.target().in(image)
	switch {
	case state != nil && p.Fence == nil:
		assign(state.Leader, task{Kind: taskFence, NoTombstone: o.NoTombstone, Proposal: o.proposals[index]})
	case state != nil && !p.confirmedBy(state.Leader):
		assign(state.Leader, task{Kind: taskSweep, Fence: p.Fence})
	default:
		for _, r := range p.Replicas {
			if r.State == Pending {
				assign(r.Broker, task{Kind: taskSweep, Fence: p.Fence})
			}
		}
	}
}

// record takes in what a broker did, and reports whether the order advanced.
func (m *machine) record(s *journal.Step, id string, broker int32, tasks []task, done *report) (advanced bool) {
	o := m.pending[id]
	o.Found.merge(done.Found)
	o.KeysFound = o.Found.count()
	for i, t := range tasks {
		p, result := &o.Partitions[t.Index], done.Results[i]
		p.WaitingFor = result.Problem
		switch {
		case t.Kind == taskFence && result.Problem != "":
			o.proposals[t.Index] = result.Proposal
		case t.Kind == taskFence:
			p.Fence, p.Records, p.Tombstones = &result.Proposal.Fence, result.Proposal.Records, result.Proposal.Tombstones
			o.Ends[t.Index], advanced = result.Proposal.End, true
		case result.Problem == "":
			*p.replica(broker) = ReplicaReceipt{Broker: broker, State: result.State, ConfirmedAt: moment(s.NowMs)}
			if expiry := moment(result.HorizonMs); p.Tombstones > 0 && result.HorizonMs > 0 &&
				(o.TombstonesExpireAt == nil || expiry.After(*o.TombstonesExpireAt)) {
				o.TombstonesExpireAt = expiry
			}
			advanced = true
		}
	}
	if advanced {
		o.store(s)
	}
	return advanced
}

func (m *machine) complete(s *journal.Step, id string) {
	o := m.pending[id]
	o.State, o.CompletedAt = Complete, moment(s.NowMs)
	for i := range o.Partitions {
		o.Partitions[i].WaitingFor = ""
	}
	o.store(s)
	delete(m.pending, id)
}

// Query selects receipts. Fields that are empty select all.
type Query struct {
	ID        string `json:"id"`
	Topic     string `json:"topic"`
	Reference string `json:"reference"`
	State     string `json:"state"`
	// Before is the id of a receipt: only older ones are selected.
	Before string `json:"before"`
	Limit  int    `json:"limit"`
}

// maxPartitionsPerPage keeps a page of large receipts within one call between brokers.
const maxPartitionsPerPage = 50_000

// receipts returns a page, newest first. Only an empty page means the end.
func (m *machine) receipts(q Query) (page []Receipt) {
	if q.ID != "" {
		if o := m.orders[q.ID]; o != nil {
			page = append(page, o.snapshot())
		}
		return page
	}
	newestFirst := func(a, b *order) int { return cmp.Or(b.RequestedAt.Compare(a.RequestedAt), cmp.Compare(b.ID, a.ID)) }
	var selected []*order
	for _, o := range m.orders {
		if (q.Topic == "" || slices.Contains(o.Topics, q.Topic)) && (q.Reference == "" || o.Reference == q.Reference) &&
			(q.State == "" || o.State == q.State) && (q.Before == "" || m.orders[q.Before] != nil && newestFirst(m.orders[q.Before], o) < 0) {
			selected = append(selected, o)
		}
	}
	slices.SortFunc(selected, newestFirst)
	partitions := 0
	for _, o := range selected {
		if partitions += len(o.Partitions); partitions > maxPartitionsPerPage || q.Limit > 0 && len(page) == q.Limit {
			break
		}
		page = append(page, o.snapshot())
	}
	return page
}
