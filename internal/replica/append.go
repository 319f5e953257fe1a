package replica

import (
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/winnow/winnow/internal/batch"
	"github.com/winnow/winnow/internal/errcode"
	"github.com/winnow/winnow/internal/storage"
)

// Origin says who made a batch, and so how far it is trusted.
type Origin int8

const (
	// FromClient batches are checked in full.
	FromClient Origin = iota
	// FromCoordinator batches have no sequence numbers and no limit but the segment's.
	FromCoordinator
	// FromMarker is a control batch; its producer and coordinator epochs are checked.
	FromMarker
)

const (
	acksAll = -1
	// The first Produce versions with zstd, and with the transactions that
	// raise the producer's epoch at every commit.
	produceZstd           = 7
	produceTransactionsV2 = 12

	maxVerifications = 4
)

// Write is one batch for a leader to append.
type Write struct {
	// Batch is changed in place, and is not kept after Append returns.
	Batch  []byte
	Origin Origin
	// Acks is -1, 0 or 1.
	Acks int16
	// Epoch, if set, is the only leader epoch to append under.
	Epoch *batch.Epoch
	// Version is that of the Produce request, or 0 if there is none.
	Version int16
	// EpochBumped says that a marker carries the epoch after its transaction's.
	// A transaction open at that epoch is then the next one, and is not ended.
	EpochBumped bool
	// Verify asks the coordinator whether the producer has a transaction that
	// includes this partition. It is called, with no lock held, for a batch
	// that would open one here. Without it a client's such batch is refused.
	Verify func(ctx context.Context, producerID int64, producerEpoch int16) error
	// Precondition, if set, can refuse the write. Nothing else is appended between the two.
	Precondition func() error
}

// Appended is a write that is in the leader's log. A retry of an earlier write
// has the original's offsets.
type Appended struct {
	// End is the offset after the last record.
	Base, End batch.Offset
	LogStart  batch.Offset
	// LogAppendTimeMs is -1 under CreateTime.
	LogAppendTimeMs int64
	Epoch           batch.Epoch

	ack acknowledgement
}

// Append writes a batch to the leader's log without waiting for any fsync or
// follower, so that a connection can go on to its next request.
func (p *Partition) Append(ctx context.Context, w Write) (Appended, error) {
	if _, err := p.checkWritable(w); err != nil {
		return Appended{}, err
	}
	b, stats, err := p.validate(w)
	if err != nil {
		return Appended{}, err
	}
	var verified *transactionGuard
	for range maxVerifications {
		appended, guard, err := p.write(w, b, stats, verified)
		if guard == nil {
			return appended, err
		}
		defer p.dropGuard(guard)
		if err := w.Verify(ctx, b.ProducerID(), b.ProducerEpoch()); err != nil {
			return Appended{}, err
		}
		verified = guard
	}
	// Producers retry this code, and not the more fitting CONCURRENT_TRANSACTIONS.
	return Appended{}, errcode.New(kerr.NotEnoughReplicas, "the transactions of producer %d keep ending while this write is checked", b.ProducerID())
}

func (p *Partition) checkWritable(w Write) (*leadership, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	lead, err := p.leaderAt(anyEpoch)
	switch minInSync := p.settings().MinInSyncReplicas; {
	case err != nil:
		return nil, err
	case w.Epoch != nil && *w.Epoch != lead.epoch:
		return nil, p.errNotLeader()
	case w.Acks == acksAll && p.tooFewInSync():
		return nil, errcode.New(kerr.NotEnoughReplicas, "%s has %d replicas in sync, and min.insync.replicas is %d",
			p.Name(), len(p.state.ISR), minInSync)
	}
	p.startLagClocks()
	return lead, nil
}

func (p *Partition) validate(w Write) (batch.Batch, batch.Stats, error) {
	s := p.settings()
	if w.Origin == FromClient {
		if header, err := batch.ParseHeader(w.Batch); err == nil && header.Codec() == batch.Zstd && w.Version > 0 && w.Version < produceZstd {
			return nil, batch.Stats{}, errcode.New(kerr.UnsupportedCompressionType, "zstd needs Produce version %d or later", produceZstd)
		}
		return batch.Admit(w.Batch, s.rules(p.m.opts.Clock.NowMs()))
	}
	b, err := batch.Parse(w.Batch)
	if err != nil {
		return nil, batch.Stats{}, err
	}
	stats, err := batch.Scan(b)
	return b, stats, err
}

// write appends b, unless that would open a transaction that is not verified:
// then it returns a guard, to be passed back once the coordinator has agreed.
func (p *Partition) write(w Write, b batch.Batch, stats batch.Stats, verified *transactionGuard) (Appended, *transactionGuard, error) {
	p.writeMu.Lock()
	defer p.writeMu.Unlock()
	lead, err := p.checkWritable(w)
	if err != nil {
		return Appended{}, nil, err
	}
	if guard, err := p.guardTransaction(w, b, lead, verified); guard != nil || err != nil {
		return Appended{}, guard, err
	}
	if w.Precondition != nil {
		if err := w.Precondition(); err != nil {
			return Appended{}, nil, err
		}
	}
	origin := storage.FromCoordinator
	if w.Origin == FromClient {
		origin = storage.FromClient
	}
	stored, err := p.log.Append(b, stats, lead.epoch, origin)
	if err != nil {
		if errcode.Kind(err) == kerr.KafkaStorageError {
			p.noteDiskFailure(lead)
		}
		return Appended{}, nil, err
	}
	if !stored.Duplicate {
		p.count(w.Origin, b, stats)
	}
	if b.Control() {
		p.overtakeGuards(b.ProducerID())
	}
	appended := Appended{Base: stored.First, End: stored.Last + 1, LogAppendTimeMs: batch.NoTimestamp, Epoch: lead.epoch}
	if b.LogAppendTime() {
		appended.LogAppendTimeMs = stored.MaxTimestampMs
	}
	appended.LogStart, appended.ack = p.publish(w.Acks, appended.End)
	return appended, nil, nil
}

// publish sets off the fsync and the followers for a write that ends at end.
func (p *Partition) publish(acks int16, end batch.Offset) (logStart batch.Offset, ack acknowledgement) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.lead.failingSince = time.Time{}
	o := p.log.Offsets()
	// Even acks=1 waits where the high watermark waits for this disk alone, so
	// that on one node a producer can read what it was told is written.
	durable := p.scheduleFlush(o) || p.commitNeedsFlush()
	p.review()
	p.notifyFollowers()
	p.cleaning.Touch()
	if acks == 0 {
		return o.Start, acknowledgement{}
	}
	return o.Start, acknowledgement{
		p: p, lead: p.lead, end: end,
		durable: durable, committed: acks == acksAll, flushFailures: p.flush.failures,
	}
}
