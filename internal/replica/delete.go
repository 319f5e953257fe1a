package replica

import "github.com/winnow/winnow/internal/meta"

// deletion is the removal of one local partition.
type deletion struct {
	tp  meta.TopicPartition
	dir string
	// partition is nil if its log is not open.
	partition *Partition

	// The rest is the outcome.
	before role
	err    error
}

func (d *deletion) folder() string { return d.dir }

// strays returns what was deleted or moved while this broker, or its disk, was away.
func (m *Manager) strays(image *meta.Image) []meta.TopicPartition {
	var strays []meta.TopicPartition
	for _, folder := range m.opts.Store.List() {
		if m.lookup(folder.TopicPartition) == nil && !m.hosts(topicOf(image, folder), folder.Partition) {
			strays = append(strays, folder.TopicPartition)
		}
	}
	for _, p := range m.Partitions() {
		if !m.hosts(image.TopicByID(p.topic.id), p.index) {
			strays = append(strays, p.Name())
		}
	}
	return strays
}

// departed returns the partitions that a change to a topic takes from this broker.
func (m *Manager) departed(before, after *meta.Topic) []meta.TopicPartition {
	if before == nil {
		return nil
	}
	var departed []meta.TopicPartition
	for i := range int32(len(before.Partitions)) {
		if m.hosts(before, i) && !m.hosts(after, i) {
			departed = append(departed, meta.TopicPartition{Topic: before.Name, Partition: i})
		}
	}
	return departed
}

// delete needs applyMu.
func (m *Manager) delete(partitions []meta.TopicPartition) {
	var deletions []*deletion
	for _, tp := range partitions {
		deletions = append(deletions, &deletion{tp: tp, dir: m.opts.Store.DirOf(tp), partition: m.lookup(tp)})
		m.mu.Lock()
		delete(m.logs, tp)
		m.mu.Unlock()
	}
	applyOnDisks(m, deletions, m.deleteOne, m.concludeDeletions)
}

func (m *Manager) deleteOne(d *deletion) {
	if d.partition != nil {
		d.before = d.partition.role()
		d.partition.remove()
	}
	d.err = m.opts.Store.Delete(d.tp)
}

func (m *Manager) concludeDeletions(deletions []*deletion) {
	for _, d := range deletions {
		if d.partition != nil {
			m.forget(d.partition, d.before)
		}
		if d.err != nil {
			m.opts.Logger.Error("cannot delete a partition's folder; will try again", "partition", d.tp, "error", d.err)
			m.unfinished.Store(true)
		}
	}
}

// forget lets go of a partition that has been removed. It needs applyMu.
func (m *Manager) forget(p *Partition, before role) {
	m.mu.Lock()
	if m.partitions[p.Name()] == p {
		delete(m.partitions, p.Name())
		m.retired.add(p.traffic.snapshot())
	}
	m.mu.Unlock()
	m.announce(p, before)
}
