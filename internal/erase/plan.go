package erase

import (
	"fmt"
	"slices"

	"github.com/winnow/winnow/internal/journal"
	"github.com/winnow/winnow/internal/meta"
)

// replicasChanged notes the replicas that have been added. One that is then
// removed again stays on the receipt until it confirms that its copy is gone.
func (m *machine) replicasChanged(s *journal.Step) {
	for _, o := range m.pending {
		if !o.Confirmed && o.enlistReplicas(m.image()) {
			o.store(s)
		}
	}
}

// enlistReplicas puts every broker and former disk that may hold a copy on the receipt.
func (o *order) enlistReplicas(image *meta.Image) (changed bool) {
	changed = o.enlistFormerDisks(image)
	for i := range o.Partitions {
		p := &o.Partitions[i]
		state := p.target().in(image)
		if state == nil {
			state = new(meta.Partition)
		}
		for _, broker := range slices.Concat(state.Replicas, state.Departed) {
			if p.replica(broker) == nil {
				p.Replicas, changed = append(p.Replicas, ReplicaReceipt{Broker: broker, State: Pending}), true
			}
		}
		for j, r := range p.Replicas {
			switch holds := state.HasReplica(r.Broker); {
			case holds && (r.State == Removed || r.State == Unregistered):
				p.Replicas[j], changed = ReplicaReceipt{Broker: r.Broker, State: Pending}, true
			case !holds && r.Awaited() && image.Broker(r.Broker) == nil:
				p.Replicas[j], changed = ReplicaReceipt{Broker: r.Broker, State: Unregistered}, true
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
	// lost: there is no such order, and only its fences are left to delete.
	lost bool
}

func (m *machine) plan(s *journal.Step, id string) plan {
	o, image := m.pending[id], m.image()
	if o == nil || o.Confirmed {
		return plan{lost: o == nil, confirmed: o != nil}
	}
	if o.enlistReplicas(image) {
		o.store(s)
	}
	if !o.awaitsReplicas() {
		o.Confirmed, o.Found, o.Accepted, o.Blocked = true, nil, nil, false
		o.store(s)
		m.deleteKeys(s, id)
		return plan{confirmed: true}
	}
	keys := m.keySet(id)
	o.Blocked = true
	if keys.size() != o.Keys {
		// Sweeping with the rest would confirm keys that were never looked for,
		// and fences that nobody can clear would close the partitions for good.
		for i := range o.Partitions {
			o.Partitions[i].WaitingFor = "the order's digests are damaged; erase the keys again"
		}
		return plan{}
	}
	next := plan{fences: o.fences(), tasks: map[int32][]task{}, keys: keys}
	for i := range o.Partitions {
		o.planPartition(i, image, next.tasks)
	}
	return next
}

// planPartition adds a partition's tasks, and clears Blocked if any may succeed.
func (o *order) planPartition(index int, image *meta.Image, tasks map[int32][]task) {
	p := &o.Partitions[index]
	assign := func(broker int32, t task, hopeful bool) {
		t.Index, t.Target = index, p.target()
		switch {
		case broker == meta.NoNode:
			p.WaitingFor = "the partition has no leader"
		case !image.Live(broker):
			p.WaitingFor = fmt.Sprintf("broker %d is down", broker)
		default:
			o.Blocked = o.Blocked && !hopeful
			tasks[broker] = append(tasks[broker], t)
		}
	}
	awaited := slices.DeleteFunc(slices.Clone(p.Replicas), func(r ReplicaReceipt) bool { return !r.Awaited() })
	switch state := p.target().in(image); {
	case len(awaited) == 0:
		p.WaitingFor = ""
	case state != nil && p.Fence == nil:
		last, allUp := o.attempts[index], !slices.ContainsFunc(state.Replicas, func(b int32) bool { return !image.Live(b) })
		assign(state.Leader, task{Kind: taskFence, NoTombstone: o.NoTombstone, Proposal: last.Proposal}, allUp || !last.Uncommitted)
	case state != nil && !p.sweptBy(state.Leader):
		assign(state.Leader, task{Kind: taskSweep, Proposal: o.Accepted[index]}, true)
	default:
		for _, r := range awaited {
			assign(r.Broker, task{Kind: taskSweep, Proposal: o.Accepted[index], Damaged: r.State == Damaged}, r.State != Damaged)
		}
	}
}

// record takes in what a broker did, and reports whether the order advanced.
func (m *machine) record(s *journal.Step, id string, broker int32, tasks []task, done *report) (advanced bool) {
	o := m.pending[id]
	o.Found.merge(done.Found)
	o.KeysFound = o.Found.count()
	for i, t := range tasks {
		if t.Kind == taskFence {
			advanced = o.recordFence(t.Index, done.Results[i]) || advanced
		} else if t.Proposal == o.Accepted[t.Index] { // or else the fence was withdrawn meanwhile
			advanced = o.recordSweep(t.Index, broker, done.Results[i], s.NowMs) || advanced
		}
	}
	if advanced {
		o.store(s)
	}
	return advanced
}

func (o *order) recordFence(index int, done result) (advanced bool) {
	p := &o.Partitions[index]
	if p.WaitingFor = done.Problem; done.Problem != "" {
		o.attempts[index] = done
		return false
	}
	delete(o.attempts, index)
	o.Accepted[index] = done.Proposal
	p.Fence, p.Records, p.Tombstones = &done.Proposal.Fence, done.Proposal.Records, done.Proposal.Tombstones
	return true
}

func (o *order) recordSweep(index int, broker int32, done result, nowMs int64) (advanced bool) {
	p := &o.Partitions[index]
	p.WaitingFor = done.Problem
	if done.FenceLost {
		o.withdrawFence(index)
		return true
	}
	r := p.replica(broker)
	if done.State == "" || done.State == r.State {
		return false
	}
	if r.State = done.State; r.Confirmed() {
		r.ConfirmedAt = moment(nowMs)
	}
	if expiry := moment(done.HorizonMs); p.Tombstones > 0 && done.HorizonMs > 0 &&
		(o.TombstonesExpireAt == nil || expiry.After(*o.TombstonesExpireAt)) {
		o.TombstonesExpireAt = expiry
	}
	return true
}

// withdrawFence starts a partition over, because its leader has another log
// than the one that the fence was set in.
func (o *order) withdrawFence(index int) {
	p := &o.Partitions[index]
	p.Fence, p.Records, p.Tombstones = nil, 0, 0
	delete(o.Accepted, index)
	for i, r := range p.Replicas {
		if r.State == Erased || r.State == Damaged {
			p.Replicas[i] = ReplicaReceipt{Broker: r.Broker, State: Pending}
		}
	}
}
