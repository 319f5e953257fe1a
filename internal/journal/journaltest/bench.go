// Package journaltest runs a coordinator's state machine with no log, network or
// clock, and checks it against scripts.
package journaltest

import (
	"time"

	"github.com/winnow/winnow/internal/journal"
)

// Bench stands in for a journal. Every step is committed at once.
type Bench[M journal.Machine] struct {
	Machine M

	t     TB
	fresh func() M
	now   time.Time
	log   []stored
}

// TB is the part of a test that a bench needs.
type TB interface {
	Fatalf(format string, args ...any)
}

// stored is a record, or a marker if ends is set.
type stored struct {
	journal.Entry
	ends   *int64
	commit bool
}

// NewBench starts with an empty machine.
func NewBench[M journal.Machine](t TB, fresh func() M) *Bench[M] {
	return &Bench[M]{Machine: fresh(), t: t, fresh: fresh, now: time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)}
}

// Step runs an event and its effects.
func (b *Bench[M]) Step(event func(*journal.Step)) {
	s := &journal.Step{Now: b.now, NowMs: b.now.UnixMilli()}
	event(s)
	for _, r := range s.Records {
		b.log = append(b.log, stored{Entry: journal.Entry{Record: r, TimestampMs: s.NowMs, Transaction: s.Transaction}})
	}
	for _, effect := range s.Effects {
		effect()
	}
}

// EndTransaction writes a marker.
func (b *Bench[M]) EndTransaction(producerID int64, commit bool) {
	b.log = append(b.log, stored{ends: &producerID, commit: commit})
	any(b.Machine).(journal.Transactional).EndTransaction(producerID, commit)
}

// Wait lets time pass, and fires each timer at its own time.
func (b *Bench[M]) Wait(d time.Duration) {
	end := b.now.Add(d)
	for at, ok := b.Machine.Timers().Next(); ok && !at.After(end); at, ok = b.Machine.Timers().Next() {
		if at.After(b.now) {
			b.now = at
		}
		b.Step(b.Machine.Timers().Fire)
	}
	b.now = end
}

// Compact drops the records that a later one outside any transaction supersedes.
func (b *Bench[M]) Compact() {
	latest := map[string]int{}
	for i, e := range b.log {
		if e.ends == nil && e.Transaction == nil {
			latest[string(e.Key)] = i
		}
	}
	var kept []stored
	for i, e := range b.log {
		if e.ends != nil || i >= latest[string(e.Key)] {
			kept = append(kept, e)
		}
	}
	b.log = kept
}

// LiveKeys counts the keys whose latest record is no tombstone.
func (b *Bench[M]) LiveKeys() int {
	live := map[string]bool{}
	for _, e := range b.log {
		if live[string(e.Key)] = true; e.Value == nil {
			delete(live, string(e.Key))
		}
	}
	return len(live)
}

// Failover replaces the machine with one loaded from the log.
func (b *Bench[M]) Failover() {
	b.Machine = b.fresh()
	for _, e := range b.log {
		if e.ends != nil {
			any(b.Machine).(journal.Transactional).EndTransaction(*e.ends, e.commit)
		} else if err := b.Machine.Replay(e.Entry); err != nil {
			b.t.Fatalf("replaying: %v", err)
		}
	}
	b.Step(b.Machine.Resume)
}

// Run serves the commands that every script has, and reports whether c is one.
func (b *Bench[M]) Run(c *Command) bool {
	switch c.Name {
	case "wait":
		d, err := time.ParseDuration(c.Subject)
		if err != nil {
			b.t.Fatalf("wait: %v", err)
		}
		b.Wait(d)
	case "failover":
		b.Compact()
		b.Failover()
	case "expire":
		b.Step(b.Machine.Expire)
	case "stored":
		c.Printf("%d keys", b.LiveKeys())
	default:
		return false
	}
	return true
}
