package controller

import (
	"time"

	"github.com/winnow/winnow/internal/config"
	"github.com/winnow/winnow/internal/meta"
)

const (
	// Brokers that were down within outageOverlap of each other were down together.
	outageOverlap = 5 * time.Second
	// outageRecovery is how long after an outage replicas get to catch up.
	outageRecovery = time.Minute
)

// outageDetector notices that most brokers were down together, after which the
// first one back leads everything. The others then get their partitions back as
// soon as they are in sync. A broker that failed alone may well fail again, and
// waits for the periodic rebalance.
type outageDetector struct {
	lastDown   map[int32]time.Time
	lastOutage time.Time
	// before is the metadata as the last outage began.
	before *meta.Image
}

func (o *outageDetector) observe(prev, next *meta.Image) {
	if o.lastDown == nil {
		o.lastDown = map[int32]time.Time{}
	}
	now, down := time.Now(), 0
	for _, b := range next.Brokers() {
		// Images can be merged, so a new epoch may be all that shows of an absence.
		was := prev.Broker(b.ID)
		if b.State == meta.Down || was != nil && was.Epoch != b.Epoch {
			o.lastDown[b.ID] = now
		}
		if now.Sub(o.lastDown[b.ID]) < outageOverlap {
			down++
		}
	}
	if down <= len(next.Brokers())/2 {
		return
	}
	if now.Sub(o.lastOutage) > outageOverlap {
		o.before = prev
	}
	o.lastOutage = now
}

// recent returns the metadata from before an outage that has just ended, or nil.
func (o *outageDetector) recent() *meta.Image {
	if time.Since(o.lastOutage) >= outageRecovery {
		return nil
	}
	return o.before
}

// undoOutage leaves a partition alone that an operator has moved since before.
func (p *partition) undoOutage(before *meta.Image) {
	then := before.TopicByID(p.topic.ID).Partition(p.number)
	if then != nil && then.Replicas[0] == p.Replicas[0] {
		p.returnToPreferred()
	}
}

// rebalanceLeaders is the periodic rebalance.
func (c *Controller) rebalanceLeaders(image *meta.Image) {
	if !config.AutoLeaderRebalance.In(c.Layers()) {
		return
	}
	err := c.govern(image, image.Topics(), false, func(d *meta.Draft, r rules, topics []*meta.Topic) bool {
		return r.editAll(d, topics, (*partition).returnToPreferred)
	})
	if err != nil && c.ctx.Err() == nil {
		c.log.Warn("partitions could not return to their preferred leaders", "cause", err)
	}
}

func (p *partition) returnToPreferred() {
	if preferred := p.Replicas[0]; p.Leader != preferred && p.canLead(preferred) {
		p.setLeader(preferred)
	}
}
