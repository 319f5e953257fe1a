package replica

import (
	"log/slog"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/winnow/winnow/internal/batch"
)

// Traffic counts what passed through partitions since the broker started.
type Traffic struct {
	RecordsIn, BytesIn, BytesOut            uint64
	ReplicationBytesIn, ReplicationBytesOut uint64
	// ExpiredOnArrival counts records already past retention.ms when written.
	ExpiredOnArrival uint64
	// NullText counts records of compacted topics whose value is the text "null".
	NullText uint64
}

func (t *Traffic) add(more Traffic) {
	t.RecordsIn += more.RecordsIn
	t.BytesIn += more.BytesIn
	t.BytesOut += more.BytesOut
	t.ReplicationBytesIn += more.ReplicationBytesIn
	t.ReplicationBytesOut += more.ReplicationBytesOut
	t.ExpiredOnArrival += more.ExpiredOnArrival
	t.NullText += more.NullText
}

type trafficCounters struct {
	recordsIn, bytesIn, bytesOut            atomic.Uint64
	replicationBytesIn, replicationBytesOut atomic.Uint64
	expiredOnArrival, nullText              atomic.Uint64
}

func (c *trafficCounters) snapshot() Traffic {
	return Traffic{
		RecordsIn: c.recordsIn.Load(), BytesIn: c.bytesIn.Load(), BytesOut: c.bytesOut.Load(),
		ReplicationBytesIn: c.replicationBytesIn.Load(), ReplicationBytesOut: c.replicationBytesOut.Load(),
		ExpiredOnArrival: c.expiredOnArrival.Load(), NullText: c.nullText.Load(),
	}
}

// count records a new batch, and warns of records that look like mistakes.
func (p *Partition) count(origin Origin, b batch.Batch, stats batch.Stats) {
	p.traffic.recordsIn.Add(uint64(stats.Records))
	p.traffic.bytesIn.Add(uint64(len(b)))
	if origin != FromClient {
		return
	}
	s, logger := p.settings(), p.m.opts.Logger
	if s.Compact && stats.NullTexts > 0 {
		p.traffic.nullText.Add(uint64(stats.NullTexts))
		p.topic.warnNullText.Do(func() {
			logger.Warn(`records arrive with the text "null" as their value, which deletes nothing; a tombstone has no value at all`,
				"topic", p.topic.name)
		})
	}
	if stats.Expired > 0 {
		p.traffic.expiredOnArrival.Add(uint64(stats.Expired))
		p.topic.warnExpired.Do(func() {
			logger.Warn("records arrive already expired and will soon be deleted; is this a backfill, or are the timestamps in seconds?",
				"topic", p.topic.name, "timestamp", time.UnixMilli(stats.MinTimestampMs).UTC(), "retention.ms", s.RetentionMs)
		})
	}
}

// events counts what happens across partitions, and paces the log lines that
// thousands of them could write at once.
type events struct {
	shrinks, growths, truncations, copiesRestarted atomic.Uint64

	warnOffline, warnCheckpoint, warnFlush, warnFollow rate.Sometimes
	routine                                            *rate.Limiter
}

func (e *events) init() {
	for _, warning := range []*rate.Sometimes{&e.warnOffline, &e.warnCheckpoint, &e.warnFlush, &e.warnFollow} {
		warning.Interval = 10 * time.Second
	}
	e.routine = rate.NewLimiter(1, 50)
}

// logRoutine writes a line that is of interest singly, and noise in bulk.
func (p *Partition) logRoutine(message string, args ...any) {
	level := slog.LevelDebug
	if p.m.events.routine.Allow() {
		level = slog.LevelInfo
	}
	p.m.opts.Logger.Log(p.m.running, level, message, append([]any{"partition", p.Name()}, args...)...)
}

// PartitionStats is a snapshot of one replica.
type PartitionStats struct {
	Offsets
	Traffic
	// The flags and the lag are set on leaders only.
	Leading, UnderReplicated, UnderMinInSync bool
	// FollowerLag is how many offsets the slowest follower is behind.
	FollowerLag  int64
	PurgedOffset batch.Offset
}

func (p *Partition) Stats() PartitionStats {
	p.mu.Lock()
	defer p.mu.Unlock()
	s := PartitionStats{Offsets: p.Offsets(), Traffic: p.traffic.snapshot(), PurgedOffset: p.state.PurgedOffset}
	if p.lead == nil {
		return s
	}
	s.Leading = true
	s.UnderReplicated = len(p.state.ISR) < len(p.state.Replicas)-len(p.state.Adding)
	s.UnderMinInSync = p.tooFewInSync()
	for _, f := range p.lead.followers {
		s.FollowerLag = max(s.FollowerLag, int64(s.End-max(f.end, s.Start)))
	}
	return s
}

// Stats is a snapshot of all replicas.
type Stats struct {
	// Traffic includes that of partitions since removed.
	Traffic
	Partitions, Leaders, UnderReplicated, UnderMinInSync, Offline, FetchSessions int
	MaxFollowerLag                                                               int64
	InSyncShrinks, InSyncGrowths, Truncations, CopiesRestarted                   uint64
}

func (m *Manager) Stats() Stats {
	s := Stats{
		FetchSessions: m.sessions.count(),
		InSyncShrinks: m.events.shrinks.Load(), InSyncGrowths: m.events.growths.Load(),
		Truncations: m.events.truncations.Load(), CopiesRestarted: m.events.copiesRestarted.Load(),
	}
	m.mu.RLock()
	s.Traffic = m.retired
	for _, opened := range m.logs {
		s.Offline += one(opened.err != nil)
	}
	for _, p := range m.partitions {
		s.add(p.traffic.snapshot())
	}
	m.mu.RUnlock()
	for _, p := range m.Partitions() {
		ps := p.Stats()
		s.Partitions++
		s.Leaders += one(ps.Leading)
		s.UnderReplicated += one(ps.UnderReplicated)
		s.UnderMinInSync += one(ps.UnderMinInSync)
		s.MaxFollowerLag = max(s.MaxFollowerLag, ps.FollowerLag)
	}
	return s
}

func one(condition bool) int {
	if condition {
		return 1
	}
	return 0
}
