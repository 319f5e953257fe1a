package replica

import (
	"sync"
	"sync/atomic"

	"github.com/winnow/winnow/internal/batch"
	"github.com/winnow/winnow/internal/config"
	"github.com/winnow/winnow/internal/meta"
	"github.com/winnow/winnow/internal/storage"
)

// LeadershipFunc learns that this broker leads a partition, perhaps again under
// a new epoch, or no longer does. It may use the partition, but must neither
// block nor call Apply, OnLeadership or Close.
type LeadershipFunc func(p *Partition, epoch batch.Epoch, leading bool)

// OnLeadership calls fn for every change of leadership in a topic, in order,
// and at once for the partitions that this broker leads already.
func (m *Manager) OnLeadership(topic string, fn LeadershipFunc) {
	m.applyMu.Lock()
	defer m.applyMu.Unlock()
	m.listeners[topic] = append(m.listeners[topic], fn)
	for _, p := range m.Partitions() {
		if epoch, leading := p.Leadership(); leading && p.topic.name == topic {
			fn(p, epoch, true)
		}
	}
}

// Apply opens, deletes and reconfigures logs and takes roles as image says, and
// returns when that is done. An image older than the last is ignored. What a
// failing or stalled disk prevents is tried again in the background.
func (m *Manager) Apply(image *meta.Image) {
	m.applyMu.Lock()
	defer m.applyMu.Unlock()
	if previous := m.image.Load(); previous == nil || image.Revision() > previous.Revision() {
		m.apply(previous, image)
	}
}

// reapply goes over the whole image again if part of it is not in force.
func (m *Manager) reapply() {
	if !m.unfinished.Load() {
		return
	}
	m.applyMu.Lock()
	defer m.applyMu.Unlock()
	m.unfinished.Store(false)
	m.apply(nil, m.image.Load())
}

// assignment is the new state of one local partition.
type assignment struct {
	topic *topic
	index int32
	state *meta.Partition
	dir   string

	// The rest is the outcome.
	partition *Partition
	before    role
	err       error
}

func (a *assignment) folder() string { return a.dir }

// apply takes the step from previous to image. With no previous image it goes
// over everything, the folders on disk included.
func (m *Manager) apply(previous, image *meta.Image) {
	if m.running.Err() != nil {
		return
	}
	m.image.Store(image)
	reconfigured := previous == nil || image.SettingsChanged(previous)
	if reconfigured {
		m.limits.Store(limitsFrom(m.layers(image)))
	}
	var unwanted []meta.TopicPartition
	if previous == nil {
		unwanted = m.strays(image)
	}
	var changed []*meta.Topic
	for before, after := range image.ChangedTopics(previous) {
		unwanted = append(unwanted, m.departed(before, after)...)
		if after != nil {
			changed = append(changed, after)
		} else {
			delete(m.topics, before.ID)
		}
	}
	m.delete(unwanted)
	if reconfigured {
		changed = image.Topics()
	}
	var assignments []*assignment
	for _, t := range changed {
		assignments = m.appendAssignments(assignments, t)
	}
	applyOnDisks(m, assignments, m.assign, m.concludeAssignments)
}

// layers takes the defaults from the image that the topics come from. With later
// ones, a topic could run under a retention that it never had.
func (m *Manager) layers(image *meta.Image) config.Layers {
	return image.Layers(m.opts.NodeID, m.opts.Settings().Static)
}

func (m *Manager) hosts(t *meta.Topic, partition int32) bool {
	return t != nil && int(partition) < len(t.Partitions) && t.Partitions[partition].HasReplica(m.opts.NodeID)
}

// appendAssignments adds the partitions of t whose state or settings are new.
func (m *Manager) appendAssignments(assignments []*assignment, t *meta.Topic) []*assignment {
	local := m.topics[t.ID]
	if local == nil {
		local = newTopic(t)
		m.topics[t.ID] = local
	}
	settings := settingsOf(t, m.layers(m.image.Load()), m.opts.NodeID)
	old := local.settings.Swap(settings)
	reconfigured := old == nil || old.Topic != settings.Topic
	for i, state := range t.Partitions {
		if !state.HasReplica(m.opts.NodeID) {
			continue
		}
		tp := meta.TopicPartition{Topic: t.Name, Partition: int32(i)}
		p := m.lookup(tp)
		switch a := (&assignment{topic: local, index: int32(i), state: state, partition: p}); {
		case p == nil:
			a.dir = m.opts.Store.Place(tp, m.disks.isStalled)
			assignments = append(assignments, a)
		case p.topic.id != t.ID:
			// An earlier topic of this name waits for a stalled disk to be deleted.
		case reconfigured || !p.isAt(state):
			a.dir = p.log.Dir()
			assignments = append(assignments, a)
		}
	}
	return assignments
}

// applyOnDisks does the jobs of one image, and then calls conclude with them,
// under applyMu, which the caller holds. Jobs that a stalled disk holds up are
// concluded when they end, and the image is then applied again.
func applyOnDisks[J diskJob](m *Manager, jobs []J, do func(J), conclude func([]J)) {
	done, undone := runByFolder(m.disks, jobs, func(jobs []J) { inParallel(jobs, do) }, func(late []J) {
		m.applyMu.Lock()
		defer m.applyMu.Unlock()
		conclude(late)
		m.unfinished.Store(true)
	})
	conclude(done)
	if len(undone) > 0 {
		m.unfinished.Store(true)
	}
}

func (m *Manager) assign(a *assignment) {
	if a.partition == nil {
		a.partition, a.err = m.open(a)
		return
	}
	a.before = a.partition.role()
	a.err = a.partition.update(a.state)
}

func (m *Manager) concludeAssignments(assignments []*assignment) {
	for _, a := range assignments {
		if a.partition != nil {
			m.announce(a.partition, a.before)
		}
		if a.err == nil {
			continue
		}
		m.unfinished.Store(true)
		m.events.warnOffline.Do(func() {
			m.opts.Logger.Error("a partition is offline; will try again", "topic", a.topic.name, "partition", a.index, "error", a.err)
		})
		if a.state.InSync(m.opts.NodeID) && len(a.state.ISR) > 1 {
			m.reportOffline(a.topic, a.index)
		}
	}
}

// open returns the partition, if its log opens, and whatever keeps it offline.
func (m *Manager) open(a *assignment) (*Partition, error) {
	tp := meta.TopicPartition{Topic: a.topic.name, Partition: a.index}
	log, err := m.openLog(tp, a.topic.id, a.topic.settings.Load())
	if err != nil {
		return nil, err
	}
	p := newPartition(m, a.topic, a.index, log, a.state)
	err = p.update(a.state)
	m.mu.Lock()
	defer m.mu.Unlock()
	m.partitions[tp] = p
	return p, err
}

// openedLog is the outcome of opening a partition's log.
type openedLog struct {
	topic meta.TopicID
	log   *storage.Log
	err   error
}

func (m *Manager) openLog(tp meta.TopicPartition, id meta.TopicID, settings *topicSettings) (*storage.Log, error) {
	log, err := m.opts.Store.OpenLog(tp, id, settings.log)
	m.mu.Lock()
	defer m.mu.Unlock()
	m.logs[tp] = openedLog{topic: id, log: log, err: err}
	return log, err
}

// announce tells the topic's listeners if p's role differs from before.
func (m *Manager) announce(p *Partition, before role) {
	now := p.role()
	if now == before || (!now.leading && !before.leading) {
		return
	}
	for _, fn := range m.listeners[p.topic.name] {
		fn(p, now.epoch, now.leading)
	}
}

// inParallel does disk work for several partitions at once, and waits for it.
func inParallel[T any](items []T, do func(T)) {
	if len(items) == 1 {
		do(items[0])
		return
	}
	var next atomic.Int64
	var workers sync.WaitGroup
	for range min(len(items), diskConcurrency) {
		workers.Go(func() {
			for i := next.Add(1); i <= int64(len(items)); i = next.Add(1) {
				do(items[i-1])
			}
		})
	}
	workers.Wait()
}
