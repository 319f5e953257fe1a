package sim

import (
	"fmt"
	"regexp"
	"slices"
	"time"

	"github.com/winnow/winnow/internal/batch"
	"github.com/winnow/winnow/internal/replica"
)

// reading is what a read_committed consumer finds in one replica.
type reading struct {
	source  string
	began   time.Time
	offsets replica.Offsets
	// mustStart is the log start that had been acknowledged when it began.
	mustStart batch.Offset
	records   map[batch.Offset]record
	// latest holds the offset of each key's last record.
	latest map[string]batch.Offset
}

func (l *ledger) read(r *copyOf) (*reading, error) {
	got := &reading{
		source: fmt.Sprintf("%s on broker %d", l.partition, r.process.node.id), began: time.Now(),
		mustStart: l.requiredStart(), records: map[batch.Offset]record{}, latest: map[string]batch.Offset{},
	}
	got.offsets = r.Offsets()
	return got, r.Log().ScanCommitted(got.offsets.Start, got.offsets.LastStable, func(b batch.Batch) error {
		for rec, err := range b.Records() {
			if err != nil {
				return err
			}
			if rec.Offset >= got.offsets.Start {
				got.records[rec.Offset] = record{key: string(rec.Key), value: string(rec.Value)}
				got.latest[string(rec.Key)] = rec.Offset
			}
		}
		return nil
	})
}

// auditLeader checks the current leader, if there is one for long enough.
func (l *ledger) auditLeader() {
	leader := l.cluster.leader(l.partition)
	if leader == nil {
		return
	}
	epoch, _ := leader.Leadership()
	began := time.Now()
	latest, unsettled := leader.ListOffset(replica.Latest, replica.ReadUncommitted, epoch)
	got, err := l.read(leader)
	// The pause lets news of an election arrive.
	time.Sleep(time.Millisecond)
	if err != nil || unsettled != nil || leader.process.dead() || l.cluster.state(l.partition).LeaderEpoch != epoch {
		return
	}
	l.audit(got)
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, w := range l.writes {
		if w.fate == committed && w.decidedAt.Before(began) && w.offset >= latest.Offset {
			l.cluster.failf("lost: %s ends at %d, yet offset %d was acknowledged", got.source, latest.Offset, w.offset)
			return
		}
	}
}

func (l *ledger) audit(got *reading) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if got.offsets.Start < got.mustStart {
		l.cluster.failf("returned: %s starts at %d, though records before %d were deleted", got.source, got.offsets.Start, got.mustStart)
	}
	for offset, r := range got.records {
		l.tell(offset, r, got.source)
		switch w := l.byValue[r.value]; {
		case w == nil:
		case w.fate == aborted || w.fate == undecided:
			l.cluster.failf("returned: %s shows %v at %d, which was never committed", got.source, r, offset)
		case w.offset >= 0 && w.offset != offset && l.mayStart == 0:
			l.cluster.failf("duplicated: %s holds %v at %d, not %d", got.source, r, offset, w.offset)
		}
	}
	for _, history := range l.byKey {
		l.auditKey(got, history)
	}
}

// auditKey checks one key's writes, which are in order of offset.
func (l *ledger) auditKey(got *reading, history []*write) {
	history = slices.DeleteFunc(slices.Clone(history), func(w *write) bool { return w.fate == aborted })
	for i, w := range history {
		if w.fate != committed || !w.decidedAt.Before(got.began) || w.offset >= got.offsets.LastStable {
			continue
		}
		_, present := got.records[w.offset]
		last := i == len(history)-1
		if !present && !l.mayBeGone(w, last) {
			l.cluster.failf("lost: %s lacks %v at %d, written %v ago", got.source, w.record(), w.offset, time.Since(w.madeAt))
		}
		if newest, found := got.latest[w.key]; last && found && newest < w.offset {
			l.cluster.failf("returned: %s has %v at %d, though offset %d replaced it", got.source, got.records[newest], newest, w.offset)
		}
	}
}

// mayBeGone is promise 2: nothing goes before its time.
func (l *ledger) mayBeGone(w *write, lastOfKey bool) bool {
	ageMs := time.Now().UnixMilli() - w.madeAt.UnixMilli()
	switch s := l.settings; {
	case w.offset < l.mayStart, s.Delete && s.RetentionMs >= 0 && ageMs >= s.RetentionMs:
		return true
	case !s.Compact || ageMs < s.MinCompactionLagMs:
		return false
	default:
		return !lastOfKey || (w.value == "" && ageMs >= s.DeleteRetentionMs)
	}
}

// auditReplicas checks every copy of a partition that has come to rest.
func (l *ledger) auditReplicas() {
	c := l.cluster
	end := c.leader(l.partition).Offsets().End
	for _, id := range c.state(l.partition).Replicas {
		r := c.replica(id, l.partition)
		got, err := l.read(r)
		c.check(err)
		if got.offsets.LastStable != end || got.offsets.End != end {
			c.failf("stuck: %s is at %+v, and the leader ends at %d", got.source, got.offsets, end)
		}
		l.audit(got)
		if l.compacted {
			l.auditCleaning(got)
			l.auditDisk(got, r.process)
		}
	}
}

// auditCleaning checks that all deadlines of a compacted copy have been kept.
func (l *ledger) auditCleaning(got *reading) {
	for offset, r := range got.records {
		if r.value == "" || got.latest[r.key] != offset {
			l.cluster.failf("late: %s still holds %v at %d", got.source, r, offset)
		}
	}
}

var tableValue = regexp.MustCompile(`<table \d+>`)

// auditDisk checks that no file holds a value which the copy no longer shows.
func (l *ledger) auditDisk(got *reading, p *process) {
	for name, content := range p.disk.Contents() {
		for _, value := range tableValue.FindAll(content, -1) {
			if w := l.byValue[string(value)]; w != nil && got.records[got.latest[w.key]] != w.record() {
				l.cluster.failf("late: %s on broker %d still holds %s", name, p.node.id, value)
			}
		}
	}
}
