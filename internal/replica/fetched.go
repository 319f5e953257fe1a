package replica

import (
	"errors"
	"io"
	"os"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/winnow/winnow/internal/errcode"
	"github.com/winnow/winnow/internal/scan"
)

// Records is a run of whole batches that is still in its file.
type Records interface {
	Len() int
	io.ReaderAt
	// File returns where the bytes lie, for sendfile.
	File() (f *os.File, position int64, ok bool)
	// Close lets go of the segment.
	Close() error
}

// closeRecords ignores the error: nothing was written through the reference.
func closeRecords(r Records) { _ = r.Close() }

// Fetched is the answer to a fetch. The caller closes it, or each of Records.
type Fetched struct {
	// Response lacks the record batches and the brokers' addresses.
	Response *kmsg.FetchResponse
	// Records has an element, which may be nil, for each partition of Response
	// in order.
	Records []Records
}

func (f *Fetched) Close() {
	for _, r := range f.Records {
		if r != nil {
			closeRecords(r)
		}
	}
	f.Records = nil
}

// Materialize copies the records into Response, and closes f.
func (f *Fetched) Materialize() (*kmsg.FetchResponse, error) {
	defer f.Close()
	records := f.Records
	for _, t := range f.Response.Topics {
		for i := range t.Partitions {
			batches := []byte{}
			if r := records[0]; r != nil {
				batches = make([]byte, r.Len())
				if n, err := r.ReadAt(batches, 0); n < len(batches) {
					return nil, err
				}
			}
			t.Partitions[i].RecordBatches, records = batches, records[1:]
		}
	}
	return f.Response, nil
}

// respond turns the results into the answer, and readies the session for the
// next request.
func (f *fetch) respond() *Fetched {
	// Those that got no room go first next time.
	for _, e := range f.entries {
		if e.result.records == nil && (e.result.again || e.result.err != nil) {
			e.enqueue()
		}
	}
	fetched := &Fetched{Response: f.req.ResponseKind().(*kmsg.FetchResponse), Records: make([]Records, 0, len(f.entries))}
	full := isFullFetch(f.req)
	for _, group := range groupByTopic(f.entries) {
		t := kmsg.FetchResponseTopic{Topic: group[0].key.name, TopicID: group[0].key.id}
		for _, e := range group {
			if full || e.result.isNews(e.told) {
				t.Partitions = append(t.Partitions, f.describe(e))
				fetched.Records = append(fetched.Records, f.handOver(e))
			}
			e.told, e.result, e.inRequest = e.result.landmarks, readResult{}, false
		}
		if len(t.Partitions) > 0 {
			fetched.Response.Topics = append(fetched.Response.Topics, t)
		}
	}
	return fetched
}

// groupByTopic keeps the order of topics, and of partitions within each.
func groupByTopic(entries []*fetchEntry) [][]*fetchEntry {
	var groups [][]*fetchEntry
	places := map[entryKey]int{}
	for _, e := range entries {
		topic := entryKey{name: e.key.name, id: e.key.id}
		place, seen := places[topic]
		if !seen {
			place = len(groups)
			places[topic] = place
			groups = append(groups, nil)
		}
		groups[place] = append(groups[place], e)
	}
	return groups
}

func (f *fetch) describe(e *fetchEntry) kmsg.FetchResponseTopicPartition {
	result := &e.result
	r := kmsg.NewFetchResponseTopicPartition()
	r.Partition, r.ErrorCode = e.key.index, errcode.Of(result.err)
	r.HighWatermark, r.LastStableOffset = int64(result.highWatermark), int64(result.lastStable)
	r.LogStartOffset = int64(result.start)
	if d := result.divergence; d != nil {
		r.DivergingEpoch.Epoch, r.DivergingEpoch.EndOffset = int32(d.epoch), int64(d.end)
	}
	if f.session.follower >= 0 {
		result.instructions.encode(&r.UnknownTags)
	} else if damage, ok := errors.AsType[*DamageError](result.err); ok {
		// Several clients retry CORRUPT_MESSAGE for ever, and tell nobody.
		r.ErrorCode = kerr.InvalidRecord.Code
		scan.TagDamage(&r, int64(damage.First), int64(damage.Next))
	} else if f.req.IsolationLevel == int8(ReadCommitted) && result.err == nil {
		r.AbortedTransactions = result.aborted()
	}
	misdirected := r.ErrorCode == kerr.NotLeaderForPartition.Code || r.ErrorCode == kerr.FencedLeaderEpoch.Code
	if t := f.m.topicByID(e.key.id); misdirected && f.req.Version >= fetchLeaderHints && t != nil && int(e.key.index) < len(t.Partitions) {
		if state := t.Partitions[e.key.index]; state.Leader != f.m.opts.NodeID {
			r.CurrentLeader.LeaderID, r.CurrentLeader.LeaderEpoch = state.Leader, int32(state.LeaderEpoch)
		}
	}
	return r
}

// handOver counts an entry's records as sent, and returns them.
func (f *fetch) handOver(e *fetchEntry) Records {
	records := e.result.records
	if records == nil {
		return nil
	}
	// A client that does not move on is owed the same records again.
	e.enqueue()
	if f.session.follower < 0 {
		e.watched.traffic.bytesOut.Add(uint64(records.Len()))
	} else {
		e.watched.traffic.replicationBytesOut.Add(uint64(records.Len()))
	}
	return records
}
