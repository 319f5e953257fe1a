// Package growth keeps a deletion whole after a compacted topic gains partitions.
//
// A partitioner then sends some keys elsewhere, and their tombstones follow them.
// Compaction works within a partition, so the value left behind would stay for
// ever, and show again once the tombstone expired. So each leader forwards its
// tombstones to the partition that a key moved from: one where a standard
// partitioner put it under an earlier count, and where its records all predate
// the growth. A key that is anywhere else too was placed on purpose, and is left alone.
//
// A tombstone is not dropped until it has been forwarded, and each step can be
// repeated, so a new leader simply carries on.
package growth

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/time/rate"

	"github.com/winnow/winnow/internal/controller"
	"github.com/winnow/winnow/internal/meta"
	"github.com/winnow/winnow/internal/peer"
	"github.com/winnow/winnow/internal/replica"
)

const (
	// pollInterval is part of the second of grace that deadlines have.
	pollInterval = 200 * time.Millisecond
	// partitionsAtOnce bounds the partitions whose tombstones are being forwarded.
	partitionsAtOnce = 16
)

// Options are a Forwarder's surroundings.
type Options struct {
	Logger     *slog.Logger
	Controller *controller.Controller
	Replicas   *replica.Manager
	Peers      *peer.Pool
}

// Forwarder forwards the tombstones of the partitions that this broker leads.
type Forwarder struct {
	opts     Options
	ends     *endRecorder
	warnings rate.Sometimes

	cancel      context.CancelFunc
	unsubscribe func()
	running     sync.WaitGroup
	// changed holds a token when the metadata has changed.
	changed chan struct{}
}

// Start starts a Forwarder. While no topic has grown, it wakes only when the metadata changes.
func Start(opts Options) *Forwarder {
	f := &Forwarder{
		opts: opts, ends: &endRecorder{opts: opts}, changed: make(chan struct{}, 1),
		warnings: rate.Sometimes{Interval: time.Minute},
	}
	peer.Handle(opts.Peers, findMethod, f.findHere)
	peer.Handle(opts.Peers, deleteMethod, f.deleteHere)
	f.unsubscribe = opts.Controller.Watcher().Subscribe(func(previous, next *meta.Image) {
		for _, topic := range next.ChangedTopics(previous) {
			if topic != nil {
				f.ends.note(topic, topic.Growths())
			}
		}
		select {
		case f.changed <- struct{}{}:
		default:
		}
	})
	var ctx context.Context
	ctx, f.cancel = context.WithCancel(context.Background())
	f.running.Go(func() { f.run(ctx) })
	return f
}

// Close stops the work and waits for it.
func (f *Forwarder) Close() {
	f.unsubscribe()
	f.cancel()
	f.running.Wait()
}

func (f *Forwarder) run(ctx context.Context) {
	var workers errgroup.Group
	workers.SetLimit(partitionsAtOnce)
	defer func() { _ = workers.Wait() }() // They report their own errors.
	var image *meta.Image
	var sources map[meta.TopicPartition]*source
	for ctx.Err() == nil {
		if current := f.opts.Controller.Image(); current != image {
			image, sources = current, f.sourcesIn(current, sources)
		}
		recording := f.ends.record(ctx)
		for _, s := range sources {
			s.poll(ctx, &workers)
		}

		wake := f.changed
		var tick <-chan time.Time
		if recording || len(sources) > 0 {
			wake, tick = nil, time.After(pollInterval)
		}
		select {
		case <-ctx.Done():
		case <-wake:
		case <-tick:
		}
	}
}

// sourcesIn returns the partitions of grown, compacted topics that this broker
// leads. Those in old keep their place.
func (f *Forwarder) sourcesIn(image *meta.Image, old map[meta.TopicPartition]*source) map[meta.TopicPartition]*source {
	sources := map[meta.TopicPartition]*source{}
	for _, topic := range image.Topics() {
		if len(topic.Growths()) == 0 || !f.opts.Controller.TopicLayers(topic).TopicSettings().Compact {
			continue
		}
		for number, state := range topic.Partitions {
			if state.Leader != f.opts.Controller.NodeID() {
				continue
			}
			tp := meta.TopicPartition{Topic: topic.Name, Partition: int32(number)}
			s := old[tp]
			if s == nil || s.topicID != topic.ID || s.epoch != state.LeaderEpoch {
				s = &source{Forwarder: f, tp: tp, topicID: topic.ID, epoch: state.LeaderEpoch, next: max(state.ForwardedOffset, state.PurgedOffset)}
			}
			sources[tp] = s
		}
	}
	return sources
}
