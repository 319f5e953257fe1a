package sim

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/winnow/winnow/internal/batch"
	"github.com/winnow/winnow/internal/meta"
	"github.com/winnow/winnow/internal/replica"
)

const requestTimeout = time.Second

// client talks to any broker that claims to lead, deposed or not. As a producer
// it is idempotent, and retries until it is acknowledged.
type client struct {
	cluster *cluster
	ledger  *ledger
	dice    *dice
	id      int64
	codec   batch.Codec

	sequence int32
	// keys are those in use. A deleted key is mostly never written again, so
	// that its return would show.
	keys     []string
	keysMade int
}

// send reports the offset of a batch once it is acknowledged, or false if ctx
// ends first.
func (c *client) send(ctx context.Context, tp meta.TopicPartition, origin replica.Origin, b batch.Batch) (batch.Offset, bool) {
	for ; ctx.Err() == nil; pause(ctx, c.dice.between(10*time.Millisecond, 100*time.Millisecond)) {
		claimants := c.cluster.claimants(tp)
		if len(claimants) == 0 {
			continue
		}
		leader := pick(c.dice, claimants...)
		attempt, cancel := context.WithTimeout(ctx, requestTimeout)
		appended, err := leader.Append(attempt, replica.Write{
			Batch: slices.Clone(b), Origin: origin, Acks: -1,
			Verify: func(context.Context, int64, int16) error { return nil },
		})
		if err == nil {
			err = appended.Wait(attempt)
		}
		cancel()
		if err == nil && !leader.process.dead() {
			return appended.Base, true
		}
	}
	return 0, false
}

// write sends records as one batch, and reports whether that was acknowledged.
func (c *client) write(ctx context.Context, transactional bool, writes ...*write) bool {
	builder := batch.Builder{Codec: c.codec, Producer: &batch.Producer{ID: c.id, BaseSequence: c.sequence, Transactional: transactional}}
	for _, w := range writes {
		builder.Add(w.madeAt.UnixMilli(), []byte(w.key), w.bytes())
	}
	base, ok := c.send(ctx, c.ledger.partition, replica.FromClient, builder.Build())
	if ok {
		c.sequence += int32(len(writes))
		c.ledger.placed(base, writes)
	}
	return ok
}

// change makes up a few writes: new keys, new values and tombstones.
func (c *client) change() []*write {
	var writes []*write
	for range 1 + c.dice.below(3) {
		if len(c.keys) < 8 || !c.ledger.compacted {
			c.keysMade++
			c.keys = append(c.keys, fmt.Sprintf("key-%d-%d", c.id, c.keysMade))
			writes = append(writes, c.ledger.intend(c.keys[len(c.keys)-1], false))
			continue
		}
		i, deleting := c.dice.below(len(c.keys)), c.dice.oneIn(3)
		writes = append(writes, c.ledger.intend(c.keys[i], deleting))
		if deleting && !c.dice.oneIn(5) {
			c.keys = slices.Delete(c.keys, i, i+1)
		}
	}
	return writes
}

// writePlainly does one write.
func (c *client) writePlainly(ctx context.Context) {
	writes := c.change()
	c.ledger.decide(writes, committing)
	if c.write(ctx, false, writes...) {
		c.ledger.decide(writes, committed)
	}
}

// transact does one transaction, playing its coordinator too.
func (c *client) transact(ctx context.Context) {
	var all []*write
	for range 1 + c.dice.below(2) {
		writes := c.change()
		if !c.write(ctx, true, writes...) {
			return
		}
		all = append(all, writes...)
		pause(ctx, c.dice.between(0, 300*time.Millisecond))
	}
	before, after := committing, committed
	if c.dice.oneIn(3) {
		before, after = aborted, aborted
	}
	c.ledger.decide(all, before)
	marker := batch.NewMarker(c.id, 0, batch.Marker{Commit: after == committed}, time.Now().UnixMilli())
	if _, ok := c.send(ctx, c.ledger.partition, replica.FromMarker, marker); ok {
		c.ledger.decide(all, after)
	}
}

// scribble writes with acks=1, which a deposed leader accepts. That is how logs
// come to differ.
func (c *client) scribble(ctx context.Context) {
	for _, leader := range c.cluster.claimants(c.ledger.partition) {
		c.keysMade++
		var builder batch.Builder
		builder.Add(time.Now().UnixMilli(), fmt.Appendf(nil, "scribble-%d", c.keysMade%20), fmt.Appendf(nil, "scribble %d", c.keysMade))
		// Whether it is written does not matter.
		_, _ = leader.Append(ctx, replica.Write{Batch: builder.Build(), Acks: 1})
	}
}

// tail reads the newest records that any claimant shows to consumers, which
// must never turn out to be lost.
func (c *client) tail(context.Context) {
	for _, leader := range c.cluster.claimants(c.ledger.partition) {
		o := leader.Offsets()
		seen := map[batch.Offset]record{}
		ctx, cancel := context.WithTimeout(context.Background(), time.Millisecond)
		_, err := leader.ScanRecords(ctx, o.HighWatermark-5, replica.ReadUncommitted, func(r batch.Record) error {
			seen[r.Offset] = record{key: string(r.Key), value: string(r.Value)}
			return nil
		})
		cancel()
		if err == nil && !leader.process.dead() {
			c.ledger.shown(seen)
		}
	}
}

// deleteRecords deletes up to some offset.
func (c *client) deleteRecords(ctx context.Context) {
	claimants := c.cluster.claimants(c.ledger.partition)
	if len(claimants) == 0 || !c.dice.oneIn(20) {
		return
	}
	leader := pick(c.dice, claimants...)
	o := leader.Offsets()
	before := o.Start + batch.Offset(c.dice.below(int(o.HighWatermark-o.Start)+1))
	c.ledger.deleting(before)
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	if start, err := leader.DeleteRecords(ctx, before); err == nil && !leader.process.dead() {
		c.ledger.deleted(start)
	}
}
