package erase

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base32"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"sync"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/winnow/winnow/internal/cleaner"
	"github.com/winnow/winnow/internal/config"
	"github.com/winnow/winnow/internal/controller"
	"github.com/winnow/winnow/internal/errcode"
	"github.com/winnow/winnow/internal/journal"
	"github.com/winnow/winnow/internal/meta"
	"github.com/winnow/winnow/internal/peer"
	"github.com/winnow/winnow/internal/storage"
)

// Topic holds the receipts, and the key sets of pending orders.
const Topic = meta.ErasuresTopic

// Limits on one erasure.
const (
	MaxKeys           = 1_000_000
	MaxKeyBytes       = 32 << 20 // of all keys together
	MaxPartitions     = 10_000
	MaxReferenceBytes = 1024
)

const (
	methodSubmit   = "erase.submit"
	methodReceipts = "erase.receipts"
	methodTasks    = "erase.tasks"
	methodCompact  = "erase.compact"

	// callPatience bounds a call that reads and writes little.
	callPatience = 5 * time.Second
	// electionPatience is how long a request rides out a change of coordinator.
	electionPatience = 15 * time.Second
	// taskPatience bounds one call's reading and sweeping.
	taskPatience = 24 * time.Hour
)

// home is the topic's only partition.
var home = meta.TopicPartition{Topic: Topic}

// Options are what erasure is built on.
type Options struct {
	journal.Broker
	Cleaner *cleaner.Cleaner
	Store   *storage.Store
}

// Coordinator takes requests on any broker, does this broker's share of every
// erasure, and drives them all while this broker leads Topic. It checks no
// rights. It is safe for concurrent use.
type Coordinator struct {
	opts        Options
	journal     *journal.Journal[*machine]
	unsubscribe func()
	stop        context.CancelFunc
	reporting   sync.WaitGroup
}

// Start runs a coordinator until Close.
func Start(opts Options) *Coordinator {
	c := &Coordinator{opts: opts}
	c.journal = journal.New(journal.Options[*machine]{
		Broker: opts.Broker,
		Topic: controller.TopicSpec{
			Name: Topic, Partitions: 1,
			ReplicationFactor: int16(config.OffsetsTopicReplicationFactor.In(opts.Controller.Layers())),
			Settings: config.Values{
				"cleanup.policy": "compact", "min.compaction.lag.ms": "0", "max.compaction.lag.ms": "1000",
				"delete.retention.ms": "86400000", "segment.bytes": "16777216",
				// An order that was acknowledged, and a receipt, outlive power loss on every node.
				"flush.before.ack": "always",
			},
		},
		New: func(term journal.Term) *machine {
			m := newMachine(opts.Controller.Image)
			m.drive = func(id string) { term.Go((&driver{c, term, m, id}).run) }
			return m
		},
		ExpireEvery: math.MaxInt64,
	})
	peer.Handle(opts.Peers, methodSubmit, c.serveSubmit)
	peer.Handle(opts.Peers, methodReceipts, c.serveReceipts)
	peer.Handle(opts.Peers, methodTasks, c.serveTasks)
	peer.Handle(opts.Peers, methodCompact, c.serveCompact)
	c.journal.Start()
	c.unsubscribe = opts.Controller.Watcher().Subscribe(func(_, _ *meta.Image) {
		c.journal.Notify((*machine).replicasChanged)
	})
	ctx, stop := context.WithCancel(context.Background())
	c.stop = stop
	c.reporting.Go(func() { c.reportDepartures(ctx) })
	return c
}

// Close stops. The next coordinator carries on with pending orders.
func (c *Coordinator) Close() {
	c.stop()
	c.reporting.Wait()
	c.unsubscribe()
	c.journal.Close()
}

// Request asks for keys to be erased from topics.
type Request struct {
	Topics      []*meta.Topic
	Keys        [][]byte
	RequestedBy string
	Reference   string
	// NoTombstone leaves consumers of compacted topics unaware of the deletion.
	NoTombstone bool
	// Token, unless it is empty, makes a request safe to repeat: all that one
	// principal sends with the same token get the receipt of the first.
	Token string
}

// receiptID is random, or else follows from the token.
func (r *Request) receiptID() string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q %q", r.RequestedBy, cmp.Or(r.Token, rand.Text())))
	return strings.ToLower(base32.StdEncoding.EncodeToString(sum[:10]))
}

// CheckKeys refuses a list of keys that is empty or over the limits.
func CheckKeys(keys [][]byte) error {
	size := 0
	for _, key := range keys {
		size += len(key)
	}
	if len(keys) == 0 || len(keys) > MaxKeys || size > MaxKeyBytes {
		return errcode.New(kerr.InvalidRequest, "an erasure takes from 1 to %d keys, of at most %d MiB in all", MaxKeys, MaxKeyBytes>>20)
	}
	return nil
}

// CheckReference refuses a reference that is unfit for a receipt.
func CheckReference(reference string, keys [][]byte) error {
	switch {
	case len(reference) > MaxReferenceBytes || !utf8.ValidString(reference) || strings.ContainsFunc(reference, unicode.IsControl):
		return errcode.New(kerr.InvalidRequest, "the reference must be one line of text, of at most %d bytes", MaxReferenceBytes)
	case reference != "" && slices.ContainsFunc(keys, func(key []byte) bool { return reveals([]byte(reference), key) }):
		return errcode.New(kerr.InvalidRequest, "the reference holds one of the keys, and a receipt keeps its reference for ever")
	}
	return nil
}

// reveals lets a short key be part of a reference, as 7 is of DSR-7 by chance.
func reveals(reference, key []byte) bool {
	const tellingBytes = 8
	return bytes.Equal(reference, key) || len(key) >= tellingBytes && bytes.Contains(reference, key)
}

// targets checks the request, and lists its partitions.
func (r *Request) targets() (targets []target, err error) {
	for _, topic := range r.Topics {
		if topic.Internal() {
			return nil, errcode.New(kerr.InvalidTopicException, "%s is an internal topic; nothing can be erased from it", topic.Name)
		}
		for i := range int32(len(topic.Partitions)) {
			targets = append(targets, target{Topic: topic.Name, TopicID: topic.ID, Partition: i})
		}
	}
	if len(targets) == 0 || len(targets) > MaxPartitions {
		return nil, errcode.New(kerr.InvalidRequest, "an erasure covers from 1 to %d partitions, not %d", MaxPartitions, len(targets))
	}
	return targets, errors.Join(CheckKeys(r.Keys), CheckReference(r.Reference, r.Keys))
}

// Submit returns once the order is durable. Its receipt is then pending.
func (c *Coordinator) Submit(ctx context.Context, req Request) (receipt Receipt, err error) {
	targets, err := req.targets()
	if err != nil {
		return receipt, err
	}
	sub := submission{
		ID: req.receiptID(), Targets: targets, Keys: newKeySet(req.Keys),
		RequestedBy: req.RequestedBy, Reference: req.Reference, NoTombstone: req.NoTombstone,
	}
	if err := c.ask(ctx, methodSubmit, sub, &receipt); err != nil {
		if mayRetry(err) {
			err = fmt.Errorf("the erasure may or may not have been ordered, and repeating it does no harm: %w", err)
		}
		return receipt, err
	}
	c.opts.Logger.Info("an erasure was ordered", "receipt", receipt.ID, "by", req.RequestedBy, "topics", len(req.Topics), "keys", receipt.Keys)
	return receipt, nil
}

func (c *Coordinator) serveSubmit(ctx context.Context, sub submission) (receipt Receipt, err error) {
	// The sender may know of a topic or a replica that this broker does not yet.
	if err := c.opts.Controller.Sync(ctx); err != nil {
		return receipt, err
	}
	err = c.journal.Do(ctx, "", func(m *machine, s *journal.Step) (err error) {
		receipt, err = m.submit(s, &sub)
		return err
	})
	return receipt, err
}

// Receipts returns a page of receipts, newest first. It may be shorter than the
// limit without being the last; the last is empty.
func (c *Coordinator) Receipts(ctx context.Context, q Query) (page []Receipt, err error) {
	if c.opts.Controller.Image().Topic(Topic) == nil {
		if err := c.opts.Controller.Sync(ctx); err != nil || c.opts.Controller.Image().Topic(Topic) == nil {
			return nil, err
		}
	}
	err = c.ask(ctx, methodReceipts, q, &page)
	// During an upgrade, the coordinator may be of a release that derives less.
	for i := range page {
		page[i] = page[i].snapshot()
	}
	return page, err
}

func (c *Coordinator) serveReceipts(ctx context.Context, q Query) (page []Receipt, err error) {
	err = c.journal.Do(ctx, "", func(m *machine, _ *journal.Step) error {
		page = m.receipts(q)
		return nil
	})
	return page, err
}

// ask calls the coordinating broker, whichever that is or becomes.
func (c *Coordinator) ask(ctx context.Context, method string, in, out any) error {
	ctx, cancel := context.WithTimeout(ctx, electionPatience)
	defer cancel()
	for attempt := 1; ; attempt++ {
		_, broker, err := c.journal.Locate(ctx, "")
		if err == nil {
			err = c.call(ctx, broker, method, in, out)
		}
		if err == nil || !mayRetry(err) || !journal.Pause(ctx, attempt) {
			return err
		}
	}
}

func mayRetry(err error) bool {
	return errcode.Kind(err).Retriable && !errors.Is(err, kerr.UnknownTopicOrPartition)
}

// call gives up on a broker as soon as the cluster does.
func (c *Coordinator) call(ctx context.Context, broker int32, method string, in, out any) error {
	ctx, cancel := context.WithTimeout(ctx, taskPatience)
	var watching sync.WaitGroup
	defer watching.Wait()
	defer cancel()
	watching.Go(func() {
		defer cancel()
		_, _ = c.opts.Controller.Watcher().Await(ctx, func(image *meta.Image) bool { return !image.Live(broker) })
	})
	if err := c.opts.Peers.Call(ctx, broker, method, in, out); err != nil {
		return fmt.Errorf("broker %d: %w", broker, err)
	}
	return nil
}

// assign has a broker do tasks. A call that fails is a problem of each of them.
func (c *Coordinator) assign(ctx context.Context, broker int32, keys keySet, tasks []task) *report {
	done := new(report)
	err := c.call(ctx, broker, methodTasks, assignment{Revision: c.opts.Controller.Image().Revision(), Keys: keys, Tasks: tasks}, done)
	if err == nil && len(done.Results) != len(tasks) {
		err = fmt.Errorf("broker %d did not answer for every partition", broker)
	}
	if err != nil {
		done = new(report)
		for _, t := range tasks {
			done.Results = append(done.Results, result{Problem: err.Error(), Proposal: t.Proposal})
		}
	}
	return done
}
