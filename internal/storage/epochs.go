package storage

import (
	"fmt"
	"slices"
	"sort"

	"github.com/winnow/winnow/internal/batch"
)

const noEpoch batch.Epoch = -1

type epochStart struct {
	epoch  batch.Epoch
	offset batch.Offset
}

// epochs lists where each leader epoch begins; both fields rise strictly.
// Elements are never overwritten, so a copy of the slice is a stable view.
//
// The list follows from the batches, so a change of leader costs no disk write.
type epochs []epochStart

func (e epochs) latest() batch.Epoch {
	if len(e) == 0 {
		return noEpoch
	}
	return e[len(e)-1].epoch
}

// with notes that offset belongs to epoch, and forgets whatever contradicts that.
func (e epochs) with(epoch batch.Epoch, offset batch.Offset) epochs {
	if epoch < 0 || epoch == e.latest() {
		return e
	}
	for len(e) > 0 && (e.latest() > epoch || e[len(e)-1].offset >= offset) {
		e = slices.Clip(e[:len(e)-1])
	}
	if epoch == e.latest() {
		return e
	}
	return append(e, epochStart{epoch, offset})
}

func (e epochs) join(later epochs) epochs {
	for _, start := range later {
		e = e.with(start.epoch, start.offset)
	}
	return e
}

// floor returns the index of the epoch that holds offset, or -1.
func (e epochs) floor(offset batch.Offset) int {
	return sort.Search(len(e), func(i int) bool { return e[i].offset > offset }) - 1
}

func (e epochs) at(offset batch.Offset) batch.Epoch { return e[:e.floor(offset)+1].latest() }

func (e epochs) below(end batch.Offset) epochs { return slices.Clip(e[:e.floor(end-1)+1]) }

func (e epochs) from(start batch.Offset) epochs {
	i := e.floor(start)
	if i < 0 {
		return e
	}
	return append(epochs{{e[i].epoch, start}}, e[i+1:]...)
}

// encode gives Kafka's checkpoint file, which is written only for its tools.
func (e epochs) encode() []byte {
	text := fmt.Appendf(nil, "0\n%d\n", len(e))
	for _, start := range e {
		text = fmt.Appendf(text, "%d %d\n", start.epoch, start.offset)
	}
	return text
}

// BeginEpoch notes that this replica leads from the end of the log onward.
func (l *Log) BeginEpoch(epoch batch.Epoch) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if epoch > l.epochs.latest() {
		l.epochs = l.epochs.with(epoch, l.end())
	}
}

// LatestEpoch returns the newest leader epoch in the log, or -1.
func (l *Log) LatestEpoch() batch.Epoch {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.epochs.latest()
}

// EpochAt returns the leader epoch under which offset was written, or -1.
func (l *Log) EpochAt(offset batch.Offset) batch.Epoch {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.epochs.at(offset)
}

// EndOfEpoch returns the newest epoch in the log that is at most the given one,
// and the offset after its last record. It returns -1 and -1 for an epoch that
// is newer than the log.
func (l *Log) EndOfEpoch(epoch batch.Epoch) (batch.Epoch, batch.Offset) {
	l.mu.Lock()
	defer l.mu.Unlock()
	e := l.epochs
	later := sort.Search(len(e), func(i int) bool { return e[i].epoch > epoch })
	switch {
	case epoch < 0 || epoch > e.latest():
		return noEpoch, -1
	case later == len(e):
		return epoch, l.end()
	case later == 0:
		return epoch, e[0].offset
	}
	return e[later-1].epoch, e[later].offset
}
