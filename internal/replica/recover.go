package replica

import (
	"slices"

	"github.com/winnow/winnow/internal/batch"
	"github.com/winnow/winnow/internal/meta"
	"github.com/winnow/winnow/internal/storage"
)

// Recover opens the logs on disk without taking any role, so that a broker does
// its slow recovery before it joins the cluster and can be elected. Apply tries
// a log that failed again.
//
// It returns the copies that are less than the metadata counts on. Were one of
// them elected, the other replicas would drop what it lacks.
func (m *Manager) Recover(image *meta.Image) []meta.Loss {
	layers := m.layers(image)
	inParallel(m.opts.Store.List(), func(folder storage.Folder) {
		t := topicOf(image, folder)
		if !m.hosts(t, folder.Partition) {
			return
		}
		if _, err := m.openLog(folder.TopicPartition, t.ID, settingsOf(t, layers, m.opts.NodeID)); err != nil {
			m.opts.Logger.Error("a log did not recover", "partition", folder.TopicPartition, "error", err)
		}
	})
	return m.losses(image)
}

// topicOf returns the topic that a folder belongs to, or nil.
func topicOf(image *meta.Image, folder storage.Folder) *meta.Topic {
	t := image.Topic(folder.Topic)
	if lostID := folder.TopicID == (meta.TopicID{}); t == nil || (folder.TopicID != t.ID && !lostID) {
		return nil
	}
	return t
}

func (m *Manager) losses(image *meta.Image) (losses []meta.Loss) {
	m.mu.RLock()
	defer m.mu.RUnlock()
	var missing []meta.TopicPartition
	for _, t := range image.Topics() {
		for i, state := range t.Partitions {
			if !state.CountsOn(m.opts.NodeID) {
				continue
			}
			tp := meta.TopicPartition{Topic: t.Name, Partition: int32(i)}
			opened, found := m.logs[tp]
			if !found {
				missing = append(missing, tp)
			}
			if !found || opened.err != nil || opened.log.LostData() {
				losses = append(losses, meta.Loss{TopicID: t.ID, Partition: tp.Partition, Total: !found})
			}
		}
	}
	if len(missing) > 0 {
		m.opts.Logger.Warn("partitions have no folder: they are copied again",
			"count", len(missing), "first", missing[0])
	}
	return losses
}

// LogEnd returns the last leader epoch and the end offset of the local copy of
// a partition, for choosing a leader among replicas that all stopped uncleanly.
// The offset is -1 while the log cannot be opened. It works from Recover on.
func (m *Manager) LogEnd(tp meta.TopicPartition, id meta.TopicID) (batch.Epoch, batch.Offset) {
	m.mu.RLock()
	opened := m.logs[tp]
	m.mu.RUnlock()
	switch {
	case opened.topic != id:
		return noEpoch, 0
	case opened.err != nil:
		return noEpoch, -1
	}
	log := opened.log
	offsets := log.Offsets()
	if offsets.Start == offsets.End {
		return log.LatestEpoch(), offsets.End
	}
	// Offsets that were lost from the end must not win an election.
	end := offsets.End
	for _, damage := range slices.Backward(log.Damage()) {
		if damage.Next >= end {
			end = min(end, damage.First)
		}
	}
	if end <= offsets.Start {
		return noEpoch, end
	}
	return log.EpochAt(end - 1), end
}
