package replica

import (
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/winnow/winnow/internal/batch"
	"github.com/winnow/winnow/internal/errcode"
	"github.com/winnow/winnow/internal/storage"
)

// room is how much of a response one partition may take.
type room struct {
	maxBytes int
	// atLeastOne lets a first batch through whatever its size.
	atLeastOne bool
}

// landmarks are the offsets that a fetch reports.
type landmarks struct{ start, lastStable, highWatermark batch.Offset }

var noLandmarks = landmarks{start: -1, lastStable: -1, highWatermark: -1}

// divergence tells a fetcher that its last epoch is not this log's: the latest
// epoch that they may share ends here at end.
type divergence struct {
	epoch batch.Epoch
	end   batch.Offset
}

// readResult is one partition's part of a fetch.
type readResult struct {
	// current is false once the partition has changed since.
	current bool
	err     error
	landmarks
	// records is nil rather than empty.
	records      *storage.Records
	divergence   *divergence
	instructions instructions
	// patience is how long this result can wait for others.
	patience time.Duration
	// again asks for another look in the next request, changed or not.
	again bool
}

func failedRead(err error) readResult { return readResult{err: err, landmarks: noLandmarks} }

func quietRead(o storage.Offsets) readResult {
	return readResult{
		landmarks: landmarks{start: o.Start, lastStable: o.LastStable, highWatermark: o.HighWatermark},
		patience:  maxFetchWait,
	}
}

func (r *readResult) size() int {
	if r.records == nil {
		return 0
	}
	return r.records.Len()
}

// isNews reports whether an incremental fetch must carry the result.
func (r *readResult) isNews(told landmarks) bool {
	return r.records != nil || r.patience == 0 || r.landmarks != told
}

func (r *readResult) aborted() []kmsg.FetchResponseTopicPartitionAbortedTransaction {
	aborted := []kmsg.FetchResponseTopicPartitionAbortedTransaction{}
	if r.records != nil {
		for _, txn := range r.records.Aborted {
			aborted = append(aborted, kmsg.FetchResponseTopicPartitionAbortedTransaction{
				ProducerID: txn.ProducerID, FirstOffset: int64(txn.First),
			})
		}
	}
	return aborted
}

// fill reads the records that request asks for into r.
func (r *readResult) fill(p *Partition, request storage.ReadRequest, room room) {
	if request.Offset >= request.UpTo {
		return
	}
	if room.maxBytes == 0 && !room.atLeastOne {
		r.again = true
		return
	}
	request.MaxBytes, request.AtLeastOne = room.maxBytes, room.atLeastOne
	records, err := p.read(request)
	switch {
	case err != nil:
		*r = failedRead(err)
	case records.Len() == 0:
		closeRecords(records)
		r.again = !room.atLeastOne
	default:
		r.records = records
		if records.Next < request.UpTo {
			// Waiting for the minimum is no use: what is missing is already here.
			r.patience = 0
		}
	}
}

func (p *Partition) read(request storage.ReadRequest) (*storage.Records, error) {
	records, err := p.log.Read(request)
	if err != nil {
		return nil, err
	}
	if err := p.CheckIntact(request.Offset, records.Next); err != nil {
		closeRecords(records)
		return nil, err
	}
	return records, nil
}

// locate checks a fetcher's position against the log. If it reports false, the
// result is the whole answer.
func (p *Partition) locate(at position, o storage.Offsets) (readResult, bool) {
	result := quietRead(o)
	if at.lastEpoch >= 0 && at.end >= o.Start {
		epoch, end := p.log.EndOfEpoch(at.lastEpoch)
		if epoch >= 0 && (epoch < at.lastEpoch || end < at.end) {
			result.divergence, result.patience, result.again = &divergence{epoch: epoch, end: end}, 0, true
			return result, false
		}
		if epoch < 0 {
			return failedRead(errcode.New(kerr.OffsetOutOfRange, "%s has no leader epoch %d", p.Name(), at.lastEpoch)), false
		}
	}
	if at.end < o.Start || at.end > o.End {
		return failedRead(errcode.New(kerr.OffsetOutOfRange, "offset %d is outside %s, which runs from %d to %d",
			at.end, p.Name(), o.Start, o.End)), false
	}
	return result, true
}

func (p *Partition) readForConsumer(at position, iso Isolation, room room) readResult {
	p.mu.Lock()
	_, err := p.leaderAt(at.leaderEpoch)
	if err == nil {
		err = p.checkErased()
	}
	o := p.log.Offsets()
	p.mu.Unlock()
	if err != nil {
		return failedRead(err)
	}
	result, ok := p.locate(at, o)
	if ok {
		result.fill(p, storage.ReadRequest{Offset: at.end, UpTo: iso.limit(o), Committed: iso == ReadCommitted}, room)
	}
	return result
}
