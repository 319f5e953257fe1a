package controller

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/winnow/winnow/internal/errcode"
	"github.com/winnow/winnow/internal/meta"
)

var errNodeIDTaken = errors.New("another running broker has this node.id")

// lapsesToWait is how many session lengths a starting broker gives the last
// holder of its node id to disappear. An etcd election restarts every lease.
const lapsesToWait = 3

// enter takes the broker from no session to active under s. On the way it is
// Joining, and so not live, while it gives up the roles of its last session.
// With many partitions that takes several transactions; a crash between them
// leaves the broker down, and its next start begins again.
func (c *Controller) enter(ctx context.Context, s *session, losses []meta.Loss) error {
	lost := map[meta.Loss]bool{}
	for _, loss := range losses {
		lost[loss] = true
	}
	before := c.Image()
	step := func(d *meta.Draft) (bool, error) { return c.advance(d, s, lost) }
	err := c.updateInSteps(ctx, step)
	if errors.Is(err, errNodeIDTaken) && c.Epoch() == 0 {
		wait, cancel := context.WithTimeout(ctx, lapsesToWait*s.ttl)
		// Whatever ends the wait, the next step finds out how things stand.
		_, _ = c.watcher.Await(wait, func(m *meta.Image) bool { return m.State(c.opts.NodeID) == meta.Down })
		cancel()
		err = c.updateInSteps(ctx, step)
	}
	if err != nil {
		return err
	}
	self := c.Image().Broker(c.opts.NodeID)
	if !s.holds(self) {
		return meta.ErrLeaseEnded
	}
	c.reportLosses(before, lost)
	c.epoch.Store(self.Epoch)
	c.session.Store(s)
	return nil
}

// reportLosses tells what became of the copies that the broker had in before.
func (c *Controller) reportLosses(before *meta.Image, lost map[meta.Loss]bool) {
	last := before.Broker(c.opts.NodeID)
	newFolder := last != nil && last.DirectoryID != c.opts.DirectoryID
	if newFolder {
		c.log.Warn("this node has a new data folder: it copies its partitions again")
	}
	for _, t := range before.Topics() {
		var numbers []int32
		for i, p := range t.Partitions {
			gone := newFolder || lost[meta.Loss{TopicID: t.ID, Partition: int32(i), Total: true}]
			if gone && slices.Equal(without(p.Replicas, p.Adding...), []int32{c.opts.NodeID}) {
				numbers = append(numbers, int32(i))
			}
		}
		if len(numbers) > 0 {
			c.restartedEmpty.Add(int64(len(numbers)))
			c.log.Error("the only copy of these partitions is gone: their records are lost, and offsets start again at 0",
				"topic", t.Name, "partitions", numbers)
		}
	}
}

// updateInSteps commits step until it reports that nothing is left.
func (c *Controller) updateInSteps(ctx context.Context, step func(*meta.Draft) (done bool, err error)) error {
	for done := false; !done; {
		err := c.Update(ctx, func(d *meta.Draft) (err error) {
			done, err = step(d)
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// advance does as much of joining as fits the draft.
func (c *Controller) advance(d *meta.Draft, s *session, lost map[meta.Loss]bool) (done bool, err error) {
	node, r := c.opts.NodeID, c.rules(d)
	d.RequireSession(node)
	if !s.holds(d.Broker(node)) {
		if err := c.claim(d, s); err != nil {
			return false, err
		}
	}
	if self := *d.Broker(node); self.State == meta.Joining {
		newFolder := self.DirectoryID != c.opts.DirectoryID
		if newFolder {
			d.RetireDisk(&self, time.Now())
			d.RestoreDisk(c.opts.DirectoryID)
		}
		resign := func(p *partition) {
			short := lost[meta.Loss{TopicID: p.topic.ID, Partition: p.number}]
			gone := lost[meta.Loss{TopicID: p.topic.ID, Partition: p.number, Total: true}]
			p.resign(node, self.Unclean || short, newFolder || gone)
		}
		if !r.editAll(d, d.Topics(), resign) {
			return false, nil
		}
		// Recorded last, so that a crash before now finds the folder new again.
		self.State, self.DirectoryID = meta.Active, c.opts.DirectoryID
		d.PutBroker(self)
	}
	return r.editAll(d, d.Topics(), (*partition).settle), nil
}

// claim registers this process under its node id, as Joining.
func (c *Controller) claim(d *meta.Draft, s *session) error {
	self := meta.Broker{
		ID:          c.opts.NodeID,
		Listeners:   c.opts.Listeners,
		Rack:        c.opts.Rack,
		HTTPAddress: c.opts.HTTPAddress,
		Incarnation: c.incarnation,
		State:       meta.Joining,
		Lease:       s.lease,
	}
	if last := d.Broker(self.ID); last != nil {
		self.DirectoryID = last.DirectoryID
		hasJoined := c.Epoch() != 0
		// Holding the same folder and ports proves that the last process is gone.
		restarted := last.DirectoryID == c.opts.DirectoryID && slices.Equal(last.Listeners, self.Listeners)
		switch {
		case last.Incarnation == c.incarnation:
			self.Unclean = last.Unclean && !hasJoined
		case hasJoined, last.State != meta.Down && !restarted:
			return fmt.Errorf("%w%s", errNodeIDTaken, whereabouts(last))
		default:
			self.Unclean = last.Epoch != c.opts.CleanEpoch
		}
	}
	cluster := d.Cluster()
	cluster.LastBrokerEpoch++
	self.Epoch = cluster.LastBrokerEpoch
	d.SetCluster(cluster)
	d.PutBroker(self)
	return nil
}

func whereabouts(b *meta.Broker) string {
	if len(b.Listeners) == 0 {
		return ""
	}
	return fmt.Sprintf(", at %s:%d", b.Listeners[0].Host, b.Listeners[0].Port)
}

// resign takes a node that is not live out of its roles, and out of the trust
// that it no longer deserves.
func (p *partition) resign(node int32, unclean, lostFolder bool) {
	if !p.HasReplica(node) {
		return
	}
	p.settle()
	p.dropLogEnd(node)
	if lostFolder {
		p.forget(node)
	} else if unclean {
		p.distrust(node)
	}
}

// HandOver moves this broker's leaderships to other in-sync replicas and takes
// it out of the in-sync sets, wherever another replica can carry on.
func (c *Controller) HandOver(ctx context.Context) error {
	c.stopping.Store(true)
	s, node := c.session.Load(), c.opts.NodeID
	if !c.InSession() || len(c.Image().LiveBrokers()) < 2 {
		return nil
	}
	return c.updateInSteps(ctx, func(d *meta.Draft) (bool, error) {
		if self := d.Broker(node); s.holds(self) && self.State == meta.Active {
			stopping := *self
			stopping.State = meta.Stopping
			d.RequireSession(node)
			d.PutBroker(stopping)
		}
		return c.rules(d).editAll(d, d.Topics(), (*partition).settle), nil
	})
}

// Unregister removes a broker that is gone for good, so that no partition waits
// for it any more. It stays among the replicas until they are reassigned.
func (c *Controller) Unregister(ctx context.Context, node int32) error {
	return c.updateInSteps(ctx, func(d *meta.Draft) (bool, error) {
		switch b := d.Broker(node); {
		case b == nil:
			return false, errcode.New(kerr.BrokerIDNotRegistered, "broker %d is not registered", node)
		case b.State != meta.Down:
			return false, errcode.New(kerr.InvalidRequest, "broker %d is running: stop it before unregistering it", node)
		}
		d.RetireDisk(d.Broker(node), time.Now())
		done := c.rules(d).editAll(d, d.Topics(), func(p *partition) {
			// A partition's only replica is worth waiting for regardless.
			p.resign(node, true, len(p.Replicas) > 1)
			p.dropDeparted(node)
		})
		done = done && forgetPassedOver(d, node)
		if done {
			d.DeleteBroker(node)
			d.SetSettings(node, nil)
		}
		return done, nil
	})
}
