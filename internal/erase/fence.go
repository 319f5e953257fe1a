package erase

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math"

	"github.com/winnow/winnow/internal/batch"
	"github.com/winnow/winnow/internal/replica"
)

// tombstoneBatchBytes is the most that one batch of tombstones takes.
const tombstoneBatchBytes = 256 << 10

// proposal is a fence as a partition's leader suggests it. It counts once the
// last stable offset reaches End under Epoch: until then another leader could
// put other records at those offsets.
type proposal struct {
	Fence batch.Offset `json:"fence"`
	End   batch.Offset `json:"end"` // after the last tombstone, or else the fence
	Epoch batch.Epoch  `json:"epoch"`

	Records    int64 `json:"records"` // of the keys, below the fence
	Tombstones int64 `json:"tombstones"`
}

func (w *worker) fence(ctx context.Context, p *replica.Partition, t task, out *result) (err error) {
	out.Proposal = t.Proposal
	if !leadsUnder(p, t.Proposal) {
		if out.Proposal, err = w.propose(ctx, p, p.Settings().Compact && !t.NoTombstone); err != nil {
			return err
		}
	}
	w.awaitStable(ctx, p, out.Proposal.End)
	// The wait may have been cut short by a long scan, so its end says nothing of the cause.
	offsets := p.Offsets()
	state := t.Target.in(w.Controller.Image())
	switch {
	case state == nil || !leadsUnder(p, out.Proposal):
		return errors.New("the partition's leader has changed")
	case offsets.LastStable >= out.Proposal.End:
		return nil
	case offsets.HighWatermark >= out.Proposal.End:
		return errors.New("a transaction is still open")
	case state.MayCommit(p.Settings().MinInSyncReplicas):
		return errors.New("its latest records are not committed yet")
	}
	out.Uncommitted = true
	return errors.New("too few replicas are in sync to commit")
}

func leadsUnder(p *replica.Partition, proposed *proposal) bool {
	epoch, leading := p.Leadership()
	return proposed != nil && leading && epoch == proposed.Epoch
}

// propose reads the log for the keys. It learns them from their own records,
// which is how it can write tombstones for an order that holds only digests.
func (w *worker) propose(ctx context.Context, p *replica.Partition, tombstones bool) (*proposal, error) {
	epoch, leading := p.Leadership()
	if !leading {
		return nil, errors.New("it is not the partition's leader")
	}
	search := &search{partition: p, find: w.keys.finder(), seen: map[int]bool{}}
	end, err := search.scan(ctx, 0, math.MaxInt64)
	if err != nil {
		return nil, err
	}
	proposed := &proposal{Fence: end, End: end, Epoch: epoch}
	if tombstones && len(search.fresh) > 0 {
		if proposed.Fence, err = w.writeTombstones(ctx, search, proposed); err != nil {
			return nil, err
		}
		// What arrived during the scan lies below the fence too.
		if _, err = search.scan(ctx, end, proposed.Fence); err != nil {
			return nil, err
		}
		if _, err = w.writeTombstones(ctx, search, proposed); err != nil {
			return nil, err
		}
	}
	proposed.Records = search.records

	w.mu.Lock()
	defer w.mu.Unlock()
	for number := range search.seen {
		w.found.set(number)
	}
	return proposed, nil
}

// search finds an order's keys in a partition.
type search struct {
	partition *replica.Partition
	find      func(key []byte) (int, bool)

	records int64
	seen    map[int]bool // by the key's number
	fresh   [][]byte     // keys that are seen and have no tombstone yet
}

// scan covers the batches in [from, to), and returns the log end as it was.
func (s *search) scan(ctx context.Context, from, to batch.Offset) (batch.Offset, error) {
	reader := batch.Reader{KeysOnly: true}
	return s.partition.Scan(ctx, from, replica.ReadLogEnd, func(b batch.Batch) error {
		if b.BaseOffset() >= to {
			return replica.ErrStop
		}
		if b.Control() {
			return nil
		}
		for reader.Reset(b); reader.Next(); {
			s.see(reader.Record.Key)
		}
		return reader.Err()
	})
}

func (s *search) see(key []byte) {
	if number, ok := s.find(key); ok && key != nil {
		if s.records++; !s.seen[number] {
			s.seen[number], s.fresh = true, append(s.fresh, bytes.Clone(key))
		}
	}
}

// writeTombstones appends one for each fresh key, and returns the first's offset.
func (w *worker) writeTombstones(ctx context.Context, s *search, proposed *proposal) (first batch.Offset, err error) {
	const recordOverhead = 32
	room := int(min(s.partition.Settings().MaxMessageBytes, tombstoneBatchBytes))
	var builder batch.Builder
	first = math.MaxInt64
	for i, key := range s.fresh {
		builder.Add(w.Clock.NowMs(), key, nil)
		if i+1 < len(s.fresh) && builder.Size()+len(s.fresh[i+1])+recordOverhead <= room {
			continue
		}
		// As a client's, so that the topic's codec and kind of timestamp apply.
		write := replica.Write{Batch: builder.Build(), Origin: replica.FromClient, Acks: 1, Epoch: &proposed.Epoch}
		appended, err := s.partition.Append(ctx, write)
		if err != nil {
			return 0, fmt.Errorf("cannot write tombstones: %w", err)
		}
		first, proposed.End = min(first, appended.Base), appended.End
	}
	proposed.Tombstones += int64(len(s.fresh))
	s.fresh = nil
	return first, nil
}
