package controller

import "github.com/winnow/winnow/internal/meta"

// Stats describes the cluster as this broker sees it.
type Stats struct {
	// Active is set on the elected controller.
	Active    bool
	InSession bool

	LiveBrokers, DownBrokers int

	Topics, Partitions        int
	OfflinePartitions         int
	UnderReplicatedPartitions int
	Reassignments             int

	// RestartedEmpty counts the partitions whose only copy this broker found gone.
	RestartedEmpty int64

	// Commits counts this broker's transactions, and Conflicts its lost races.
	Commits, Conflicts int64
}

// Stats takes a snapshot.
func (c *Controller) Stats() Stats {
	m := c.Image()
	s := Stats{
		Active:      m.ControllerID() == c.opts.NodeID && c.InSession(),
		InSession:   c.InSession(),
		LiveBrokers: len(m.LiveBrokers()),
		Topics:      len(m.Topics()),
		Partitions:  m.PartitionCount(),
		Commits:     c.committer.commits.Load(),
		Conflicts:   c.committer.conflicts.Load(),
	}
	s.RestartedEmpty = c.restartedEmpty.Load()
	s.DownBrokers = len(m.Brokers()) - s.LiveBrokers
	for _, t := range m.Topics() {
		for _, p := range t.Partitions {
			if p.Leader == meta.NoNode {
				s.OfflinePartitions++
			}
			if len(p.ISR) < len(p.Replicas)-len(p.Adding) {
				s.UnderReplicatedPartitions++
			}
			if p.Reassigning() {
				s.Reassignments++
			}
		}
	}
	return s
}
