package controller

import (
	"cmp"
	"slices"
	"time"

	"github.com/winnow/winnow/internal/batch"
	"github.com/winnow/winnow/internal/config"
	"github.com/winnow/winnow/internal/meta"
)

// recoveryWait is how long, after the last broker joined, a partition without a
// trusted replica waits to compare the logs of those still absent.
const recoveryWait = 5 * time.Second

// unreadableRecheck is how soon a copy that could not be read is asked again.
const unreadableRecheck = time.Second

// LogEndFunc returns the epoch of the last batch and the end offset of this
// broker's copy of a partition: -1 and 0 if it has none, and an offset of -1
// while it has one that it cannot read.
type LogEndFunc func(meta.TopicPartition, meta.TopicID) (batch.Epoch, batch.Offset)

// runDuties reacts to each image. With no change it does nothing but wake for
// the leader rebalance.
func (c *Controller) runDuties(beforeJoin *meta.Image, logEnd LogEndFunc) {
	rebalance := time.NewTicker(time.Duration(config.LeaderImbalanceCheckSeconds.In(c.Layers())) * time.Second)
	defer rebalance.Stop()
	var (
		// seen is an image that needed no more work, or nil.
		seen      *meta.Image
		lastJoin  int64
		patience  <-chan time.Time
		recheck   <-chan time.Time
		announced = c.Image()
		wait      *meta.Wait
		outages   outageDetector
	)
	outages.observe(beforeJoin, announced)
	for c.ctx.Err() == nil {
		image, newer := c.watcher.Latest()
		c.announce(announced, image)
		outages.observe(announced, image)
		announced = image
		if epoch := image.Cluster().LastBrokerEpoch; epoch != lastJoin {
			lastJoin, patience = epoch, time.After(recoveryWait)
		}
		topics := topicsToCheck(seen, image)
		unreadable, err := c.reportLogEnds(topics, logEnd)
		if unreadable && recheck == nil {
			recheck = time.After(unreadableRecheck)
		}
		if err == nil {
			err = c.govern(image, topics, patience == nil, c.duty(outages.recent()))
		}
		if seen = image; err != nil {
			if wait == nil {
				wait = meta.NewWait(c.log, "leaders and in-sync sets wait for the metadata store")
			}
			wait.Failed(err)
			seen = nil
			pause(c.ctx, retryPause)
			continue
		}
		wait = nil
		select {
		case <-newer:
		case <-patience:
			seen, patience = nil, nil
		case <-recheck:
			seen, recheck = nil, nil
		case <-rebalance.C:
			c.rebalanceLeaders(image)
		case <-c.ctx.Done():
		}
	}
}

func topicsToCheck(seen, image *meta.Image) (topics []*meta.Topic) {
	if image.SettingsChanged(seen) || !slices.Equal(seen.Brokers(), image.Brokers()) {
		return image.Topics()
	}
	for _, t := range image.ChangedTopics(seen) {
		if t != nil {
			topics = append(topics, t)
		}
	}
	return topics
}

// duty edits the partitions of topics, and reports whether the draft had room.
type duty func(d *meta.Draft, r rules, topics []*meta.Topic) (done bool)

// duty returns the work that follows a change to the metadata. beforeOutage is nil
// unless there has just been one.
func (c *Controller) duty(beforeOutage *meta.Image) duty {
	rebalance := beforeOutage != nil && config.AutoLeaderRebalance.In(c.Layers())
	edit := func(p *partition) {
		p.settle()
		if rebalance {
			p.undoOutage(beforeOutage)
		}
	}
	return func(d *meta.Draft, r rules, topics []*meta.Topic) bool {
		return r.editAll(d, topics, edit) && r.growInternalTopics(d)
	}
}

// govern does work on all topics if this broker is the controller, and if a
// trial on topics shows that there is something to do.
func (c *Controller) govern(image *meta.Image, topics []*meta.Topic, patient bool, work duty) error {
	run := func(d *meta.Draft, topics []*meta.Topic) bool {
		if d.ControllerID() != c.opts.NodeID {
			return true
		}
		d.RequireSession(c.opts.NodeID)
		r := c.rules(d)
		r.patient = patient && d.Cluster().LastBrokerEpoch == image.Cluster().LastBrokerEpoch
		return work(d, r, topics)
	}
	if run(meta.NewDraft(image, 0), topics) {
		return nil
	}
	return c.updateInSteps(c.ctx, func(d *meta.Draft) (bool, error) { return run(d, d.Topics()), nil })
}

// reportLogEnds tells how far this broker's copies reach, for partitions that
// can get a leader only by comparing them. One that cannot be read may be the
// longest, so it is left unreported.
func (c *Controller) reportLogEnds(topics []*meta.Topic, logEnd LogEndFunc) (unreadable bool, err error) {
	node := c.opts.NodeID
	if logEnd == nil || !c.Image().Live(node) {
		return false, nil
	}
	var reports []change
	for _, t := range topics {
		for number, p := range t.Partitions {
			if !needsLogEnds(p) || !p.HasReplica(node) || hasReported(p, node) {
				continue
			}
			end := meta.LogEnd{Node: node}
			end.Epoch, end.Offset = logEnd(meta.TopicPartition{Topic: t.Name, Partition: int32(number)}, t.ID)
			if end.Offset < 0 {
				unreadable = true
				continue
			}
			reports = append(reports, func(d *meta.Draft) error {
				c.rules(d).recordLogEnd(d, t.ID, int32(number), p.LeaderEpoch, end)
				return nil
			})
		}
	}
	if len(reports) == 0 {
		return unreadable, nil
	}
	return unreadable, cmp.Or(c.committer.submit(c.ctx, reports...)...)
}

// recordLogEnd drops a report if the partition has had a leader since.
func (r rules) recordLogEnd(d *meta.Draft, id meta.TopicID, number int32, epoch batch.Epoch, end meta.LogEnd) {
	t := d.TopicByID(id)
	if now := t.Partition(number); now == nil || now.LeaderEpoch != epoch || !now.HasReplica(end.Node) {
		return
	}
	p := r.edit(t, number)
	p.dropLogEnd(end.Node)
	p.LogEnds, p.changed = append(slices.Clip(p.LogEnds), end), true
	p.save(d)
}

// announce logs what happened to the other brokers.
func (c *Controller) announce(prev, next *meta.Image) {
	for _, b := range next.Brokers() {
		if b.ID != c.opts.NodeID && b.State != meta.Joining && b.State != prev.State(b.ID) {
			c.log.Info("broker is "+b.State.String(), "broker", b.ID)
		}
	}
	if id := next.ControllerID(); id != prev.ControllerID() && id != meta.NoNode {
		c.log.Info("the controller has changed", "controller", id)
	}
}
