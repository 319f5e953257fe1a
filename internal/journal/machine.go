// Package journal runs a coordinator that lives in a partition of a compacted
// internal topic.
//
// The coordinator is a Machine: it takes an event and the time, changes its own
// state, and says in a Step which records describe the change and what should
// happen once they are committed. It does no I/O and takes no locks. The Journal
// does the rest: it loads a machine when this broker becomes the partition's
// leader, feeds it one event at a time, appends the records, holds back every
// answer until all that was written before it is committed, and drops the
// machine when leadership moves on.
package journal

import "time"

// Machine is the state that one partition holds.
type Machine interface {
	// Replay applies a stored entry while the partition loads.
	Replay(Entry) error
	// Resume is the first event after loading: it restarts timers and work
	// that the previous leader left unfinished.
	Resume(*Step)
	// Expire drops whatever has outlived its retention.
	Expire(*Step)
	// Timers returns the machine's timers, which the journal fires.
	Timers() *Timers
}

// Transactional is a Machine that writes records inside producers' transactions.
type Transactional interface {
	// EndTransaction applies a marker, while loading and afterwards.
	EndTransaction(producerID int64, commit bool)
}

// Record is a key's new state. A nil Value deletes the key.
type Record struct {
	Key, Value []byte
}

// Entry is a record read back from the log. The machine may keep its bytes.
type Entry struct {
	Record
	TimestampMs int64
	// Transaction is set if the record counts only once that producer commits.
	Transaction *Producer
}

// Producer is one incarnation of a transactional producer.
type Producer struct {
	ID    int64 `json:"id"`
	Epoch int16 `json:"epoch"`
}

// Step gives an event the time and collects what follows from it.
type Step struct {
	Now   time.Time // for sessions and timeouts
	NowMs int64     // for the age of stored data

	// Records are appended in order. A crash may keep only a prefix of a step
	// that is too large for one batch.
	Records []Record
	// Transaction makes Records part of that producer's open transaction.
	Transaction *Producer
	// Effects run in order once Records and all earlier ones are committed, and
	// never if leadership is lost first. They run outside the machine's turn,
	// so they must not touch its state, and they must not block.
	Effects []func()
}

// Put writes a key's new value.
func (s *Step) Put(key, value []byte) { s.Records = append(s.Records, Record{key, value}) }

// Delete writes a tombstone.
func (s *Step) Delete(key []byte) { s.Put(key, nil) }

// Then adds an effect.
func (s *Step) Then(effect func()) { s.Effects = append(s.Effects, effect) }

// Reply answers one request. A machine may keep it and answer in a later step.
type Reply[R any] func(R)

// Send answers once the step is committed.
func (r Reply[R]) Send(s *Step, answer R) { s.Then(func() { r(answer) }) }
