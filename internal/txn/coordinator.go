package txn

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/winnow/winnow/internal/config"
	"github.com/winnow/winnow/internal/controller"
	"github.com/winnow/winnow/internal/errcode"
	"github.com/winnow/winnow/internal/journal"
	"github.com/winnow/winnow/internal/meta"
	"github.com/winnow/winnow/internal/peer"
	"github.com/winnow/winnow/internal/replica"
)

// Topic holds the state of transactions.
const Topic = meta.TransactionsTopic

// busyPatience is how long a request waits for the previous transaction to end.
// Waiting here is much quicker than a client's backoff.
const busyPatience = 2 * time.Second

// OffsetsMarker writes a marker to a partition of the offsets topic, whose
// coordinator must see it.
type OffsetsMarker func(ctx context.Context, partition int32, marker replica.Write) error

// Coordinator serves the transactional ids whose partitions of Topic this
// broker leads, and writes other coordinators' markers. It is safe for concurrent use.
type Coordinator struct {
	broker      journal.Broker
	journal     *journal.Journal[*machine]
	markOffsets OffsetsMarker
}

// New returns a coordinator that does nothing until Start.
func New(broker journal.Broker) *Coordinator {
	layers := broker.Controller.Layers()
	c := &Coordinator{broker: broker}
	c.journal = journal.New(journal.Options[*machine]{
		Broker: broker,
		Topic: controller.TopicSpec{
			Name:              Topic,
			Partitions:        int32(config.TransactionsTopicPartitions.In(layers)),
			ReplicationFactor: int16(config.TransactionsTopicReplicationFactor.In(layers)),
			Settings: config.Values{
				"compression.type":    "uncompressed",
				"min.insync.replicas": strconv.Itoa(config.TransactionsTopicMinInSync.In(layers)),
				"segment.bytes":       strconv.Itoa(config.TransactionsTopicSegmentBytes.In(layers)),
			},
		},
		New: func(term journal.Term) *machine {
			m := &machine{
				maxTimeoutMs: int32(config.TransactionMaxTimeoutMs.In(layers)),
				expirationMs: int64(config.TransactionalIDExpirationMs.In(layers)),
				transactions: map[string]*transaction{},
			}
			m.deliver = func(id string, marker Marker, partitions []meta.TopicPartition) {
				marker.CoordinatorEpoch = int32(term.Epoch)
				term.Go(func() { c.finish(term.Context, m, id, marker, partitions) })
			}
			return m
		},
		ExpireEvery: time.Duration(config.TransactionalIDExpirationCheckIntervalMs.In(layers)) * time.Millisecond,
	})
	return c
}

// Start runs the coordinator until Close.
func (c *Coordinator) Start(markOffsets OffsetsMarker) {
	c.markOffsets = markOffsets
	peer.Handle(c.broker.Peers, methodVerify, c.serveVerify)
	peer.Handle(c.broker.Peers, methodMark, c.serveMark)
	c.journal.Start()
}

// Close stops. The next coordinator finishes the transactions that were ending.
func (c *Coordinator) Close() { c.journal.Close() }

// Locate returns an id's partition of Topic and the broker that coordinates it.
func (c *Coordinator) Locate(ctx context.Context, id string) (meta.TopicPartition, int32, error) {
	return c.journal.Locate(ctx, id)
}

// do gives an event to an id's machine, and repeats it when the machine needs a
// producer id or the previous transaction's end.
func (c *Coordinator) do(ctx context.Context, id string, event func(*machine, *journal.Step) error) error {
	if id == "" || len(id) > maxIDBytes {
		return errcode.New(kerr.InvalidRequest, "a transactional id must have 1 to %d bytes", maxIDBytes)
	}
	patience := time.NewTimer(busyPatience)
	defer patience.Stop()
	var spare []int64
	for {
		err := c.journal.Do(ctx, id, func(m *machine, s *journal.Step) error {
			m.spareIDs, spare = append(m.spareIDs, spare...), nil
			return event(m, s)
		})
		if errors.Is(err, errNoSpareID) {
			fresh, err := c.NewProducer(ctx)
			if err != nil {
				return err
			}
			spare = []int64{fresh.ID}
			continue
		}
		busy, ok := errors.AsType[busyError](err)
		if !ok {
			return err
		}
		select {
		case <-busy.done:
		case <-patience.C:
			return err
		case <-ctx.Done():
			return err
		}
	}
}

// NewProducer returns a new idempotent producer. Any broker can.
func (c *Coordinator) NewProducer(ctx context.Context) (Producer, error) {
	id, err := c.broker.Controller.NextProducerID(ctx)
	if err != nil {
		return noProducer, errcode.New(kerr.CoordinatorLoadInProgress, "no producer id is to be had: %w", err)
	}
	return Producer{ID: id}, nil
}

// InitProducer gives a transactional id to a new producer, after aborting what
// the last one left open. claimed is (-1, -1) unless the producer is recovering.
func (c *Coordinator) InitProducer(ctx context.Context, id string, timeoutMs int32, claimed Producer) (p Producer, err error) {
	err = c.do(ctx, id, func(m *machine, s *journal.Step) (err error) {
		p, err = m.initProducer(s, id, timeoutMs, claimed)
		return err
	})
	if err != nil {
		return noProducer, err
	}
	return p, nil
}

// AddPartitions extends a transaction, for a client that does so itself.
func (c *Coordinator) AddPartitions(ctx context.Context, id string, p Producer, partitions []meta.TopicPartition) error {
	return c.do(ctx, id, func(m *machine, s *journal.Step) error { return m.addPartitions(s, id, p, partitions, false) })
}

// End commits or aborts. It returns once the decision is safe, and the markers
// follow. With newEpoch the producer goes on as the returned incarnation.
func (c *Coordinator) End(ctx context.Context, id string, p Producer, commit, newEpoch bool) (next Producer, err error) {
	err = c.do(ctx, id, func(m *machine, s *journal.Step) (err error) {
		next, err = m.end(s, id, p, commit, newEpoch)
		return err
	})
	if err != nil {
		return noProducer, err
	}
	return next, nil
}

// Description is a transactional id and its latest transaction.
type Description struct {
	ID        string
	Producer  Producer
	State     kmsg.TransactionState
	TimeoutMs int32
	StartedMs int64 // -1 before the first transaction
	Topics    []kmsg.TxnMetadataValueTopic
}

func (t *transaction) describe() Description {
	return Description{
		ID: t.id, Producer: t.producer, State: t.state,
		TimeoutMs: t.timeoutMs, StartedMs: t.startedMs, Topics: byTopic(t.sortedPartitions()),
	}
}

// Describe looks up one id.
func (c *Coordinator) Describe(ctx context.Context, id string) (d Description, err error) {
	err = c.do(ctx, id, func(m *machine, _ *journal.Step) error {
		t := m.transactions[id]
		if t == nil {
			return errcode.New(kerr.TransactionalIDNotFound, "transactional id %q does not exist", id)
		}
		d = t.describe()
		return nil
	})
	return d, err
}

// List describes the ids that this broker coordinates, in order. Unless
// olderThanMs is negative, it leaves out those whose transaction began later.
func (c *Coordinator) List(ctx context.Context, olderThanMs int64) (all []Description, err error) {
	nowMs := c.broker.Clock.NowMs()
	err = c.journal.Each(ctx, func(m *machine) {
		for _, t := range m.transactions {
			if olderThanMs < 0 || nowMs-t.startedMs > olderThanMs {
				all = append(all, t.describe())
			}
		}
	})
	slices.SortFunc(all, func(a, b Description) int { return cmp.Compare(a.ID, b.ID) })
	return all, err
}
