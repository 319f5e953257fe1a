package growth

import (
	"bytes"
	"context"
	"errors"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/winnow/winnow/internal/batch"
	"github.com/winnow/winnow/internal/meta"
	"github.com/winnow/winnow/internal/replica"
)

const (
	// A round ends at so many tombstones of moved keys, or at so many bytes of keys.
	roundTombstones = 1000
	roundBytes      = 512 << 10
	callTimeout     = 5 * time.Minute
	retryDelay      = time.Second
	// saveInterval spaces the notes of progress in the metadata, which only save a
	// new leader some work.
	saveInterval = 10 * time.Second
	clockSkewMs  = 60_000
)

// source is a partition whose tombstones are forwarded, under one leader epoch.
type source struct {
	*Forwarder
	tp      meta.TopicPartition
	topicID meta.TopicID
	epoch   batch.Epoch

	// busy is held by the worker that has the fields below.
	busy    atomic.Bool
	next    batch.Offset
	told    bool // the partition knows of next
	retryAt time.Time
	savedAt time.Time
	witness witness
}

// tombstone is one whose key may have moved.
type tombstone struct {
	key    []byte
	routes []route
}

// poll starts a worker if there are new records, and one is free.
func (s *source) poll(ctx context.Context, workers *errgroup.Group) {
	if s.busy.Load() || time.Now().Before(s.retryAt) {
		return
	}
	p, err := s.opts.Replicas.Leader(s.tp)
	if err != nil || p.TopicID() != s.topicID || s.told && p.Offsets().LastStable <= s.next {
		return
	}
	s.busy.Store(true)
	started := workers.TryGo(func() error {
		defer s.busy.Store(false)
		if err := s.catchUp(ctx, p); err != nil && ctx.Err() == nil {
			if !s.retryAt.IsZero() {
				s.warnings.Do(func() {
					s.opts.Logger.Warn("cannot forward tombstones to the partitions that their keys moved from, so they stay until then",
						"partition", s.tp, "error", err)
				})
			}
			s.retryAt = time.Now().Add(retryDelay)
		}
		return nil
	})
	if !started {
		s.busy.Store(false)
	}
}

// catchUp forwards the tombstones that are committed by now.
func (s *source) catchUp(ctx context.Context, p *replica.Partition) error {
	if epoch, _ := p.Leadership(); epoch != s.epoch {
		return nil
	}
	for stable := p.Offsets().LastStable; ; {
		p.SetForwarded(s.epoch, s.next)
		if s.told = true; s.next >= stable {
			s.retryAt, s.witness = time.Time{}, witness{}
			return nil
		}
		if err := s.round(ctx, p); err != nil {
			return err
		}
	}
}

func (s *source) round(ctx context.Context, p *replica.Partition) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	// Whoever wrote the records below stable knew of no later growth than the topic has.
	stable := p.Offsets().LastStable
	topic := s.opts.Controller.Image().TopicByID(s.topicID)
	if topic == nil {
		s.next = stable
		return nil
	}
	r := round{Forwarder: s.Forwarder, topic: topic, growths: topic.Growths(), from: p, witness: &s.witness}
	if err := r.checkRecorded(s.tp.Partition); err != nil {
		return err
	}
	tombstones, next, err := r.collect(ctx, s.next, stable)
	if err != nil {
		return err
	}
	leftAlone, err := r.forward(ctx, tombstones)
	if err != nil {
		return errors.Join(err, r.keepEvidence(ctx, s.next, stable))
	}
	// What showed that a key was placed on purpose may be compacted away, so a new
	// leader must not judge that key again.
	if leftAlone || len(tombstones) > 0 && time.Since(s.savedAt) >= saveInterval {
		change := meta.PartitionChange{TopicID: s.topicID, Partition: s.tp.Partition, LeaderEpoch: s.epoch, ForwardedOffset: next}
		if s.opts.Controller.AlterPartitions(ctx, change)[0] == nil {
			s.savedAt = time.Now()
		}
	}
	s.next = next
	return nil
}

// collect returns a round's tombstones from one offset up to another, and the offset
// at which to go on. It reads only segments that have tombstones and are not older
// than the first growth.
func (r *round) collect(ctx context.Context, from, to batch.Offset) (tombstones []tombstone, next batch.Offset, err error) {
	size := 0
	for _, segment := range r.from.Log().Summaries() {
		next = min(segment.NextOffset, to)
		if next <= from || segment.Tombstones == 0 || segment.LastArrivalMs < r.growths[0].AtMs-clockSkewMs {
			continue
		}
		full := false
		_, err := r.from.ScanRecords(ctx, max(from, segment.BaseOffset), replica.ReadCommitted, func(record batch.Record) error {
			if full = len(tombstones) == roundTombstones || size >= roundBytes; full || record.Offset >= next {
				next = min(next, record.Offset)
				return replica.ErrStop
			}
			if !record.Tombstone() {
				return nil
			}
			took := func(g meta.Growth) bool { return r.follows(record, g) }
			if routes := routesTo(r.from.Name().Partition, record.Key, r.growths, took); len(routes) > 0 {
				tombstones = append(tombstones, tombstone{bytes.Clone(record.Key), routes})
				size += len(record.Key)
			}
			return nil
		})
		if full || err != nil {
			return tombstones, next, err
		}
	}
	return tombstones, to, nil
}

// follows reports whether a record may have been written after a growth. Its
// producer can have heard of that before its leader did, so its time counts too.
func (r *round) follows(record batch.Record, g meta.Growth) bool {
	return record.Offset >= r.endAt(r.from.Name().Partition, g) || record.TimestampMs >= g.AtMs
}
