package sim

import (
	"fmt"
	"sync"
	"time"

	"github.com/winnow/winnow/internal/batch"
	"github.com/winnow/winnow/internal/config"
	"github.com/winnow/winnow/internal/meta"
)

// fate is how far a write has come.
type fate int

const (
	undecided fate = iota
	// committing writes may be visible, and committed ones must be.
	committing
	committed
	aborted
)

// write is a record that a producer set out to write.
type write struct {
	key string
	// value is unique, or empty for a tombstone.
	value  string
	madeAt time.Time
	// offset is -1 until the write is acknowledged.
	offset    batch.Offset
	fate      fate
	decidedAt time.Time
}

func (w *write) bytes() []byte {
	if w.value == "" {
		return nil
	}
	return []byte(w.value)
}

func (w *write) record() record { return record{key: w.key, value: w.value} }

// record is what a reader finds at an offset.
type record struct{ key, value string }

// ledger is what clients have been told about a partition: a slice and some
// maps, against which every reading of it is checked.
type ledger struct {
	cluster   *cluster
	partition meta.TopicPartition
	settings  config.Topic
	compacted bool

	mu      sync.Mutex
	writes  []*write
	byKey   map[string][]*write
	byValue map[string]*write
	// told holds every offset that was acknowledged or read.
	told map[batch.Offset]record
	// Records may be gone below mayStart, and must be below mustStart.
	mayStart, mustStart batch.Offset
}

func newLedger(c *cluster, topic string, replicas []int32, settings config.Values) *ledger {
	effective := config.Layers{Topic: settings, Static: c.settings}.TopicSettings()
	return &ledger{
		cluster: c, partition: c.createTopic(topic, replicas, settings), settings: effective, compacted: effective.Compact,
		byKey: map[string][]*write{}, byValue: map[string]*write{}, told: map[batch.Offset]record{},
	}
}

func (l *ledger) intend(key string, tombstone bool) *write {
	l.mu.Lock()
	defer l.mu.Unlock()
	w := &write{key: key, madeAt: time.Now(), offset: -1}
	if !tombstone {
		w.value = fmt.Sprintf("<%s %d>", l.partition.Topic, len(l.writes))
		l.byValue[w.value] = w
	}
	l.writes = append(l.writes, w)
	l.byKey[key] = append(l.byKey[key], w)
	return w
}

func (l *ledger) placed(base batch.Offset, writes []*write) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for i, w := range writes {
		w.offset = base + batch.Offset(i)
		l.tell(w.offset, w.record(), "an acknowledgement")
	}
}

func (l *ledger) shown(records map[batch.Offset]record) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for offset, r := range records {
		l.tell(offset, r, "a consumer")
	}
}

func (l *ledger) decide(writes []*write, f fate) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, w := range writes {
		w.fate, w.decidedAt = f, time.Now()
	}
}

func (l *ledger) deleting(before batch.Offset) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.mayStart = max(l.mayStart, before)
}

func (l *ledger) deleted(start batch.Offset) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.mustStart = max(l.mustStart, start)
}

func (l *ledger) requiredStart() batch.Offset {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.mustStart
}

// tell checks that an offset means one record for ever. It needs mu.
func (l *ledger) tell(offset batch.Offset, r record, source string) {
	if before, ok := l.told[offset]; ok && before != r {
		l.cluster.failf("diverged: offset %d of %s was %v, and %s says %v", offset, l.partition, before, source, r)
	}
	l.told[offset] = r
}
