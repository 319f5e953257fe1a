package sim

import (
	"context"
	"slices"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/winnow/winnow/internal/controller"
	"github.com/winnow/winnow/internal/meta"
	"github.com/winnow/winnow/internal/vfs/memfs"
)

// chaos makes faults, as many and as overlapping as the promises cover.
type chaos struct {
	*cluster
	dice       *dice
	partitions []meta.TopicPartition
	// alwaysFlushed allows power loss on any number of nodes at once.
	alwaysFlushed bool
	// exposed is set from a loss of data until every replica is in sync again.
	exposed bool
}

func (c *chaos) run(length time.Duration) {
	faults := []func(*node){
		c.kill, c.kill, c.killAtDiskCall, c.killAll, c.cutPower, c.cutPower, c.replaceDisk, c.failDisk, c.stop,
		c.isolate, c.isolate, c.cutLink, c.cutMetadata, c.loseReply, c.move, c.electPreferred,
	}
	for end := time.Now().Add(length); time.Now().Before(end) && !c.failed(); {
		c.exposed = c.exposed && !c.allWhole()
		for range 1 + c.dice.below(3) {
			pick(c.dice, faults...)(c.victim())
			time.Sleep(pick(c.dice, 0, 3*time.Millisecond, 100*time.Millisecond, time.Second, 2200*time.Millisecond))
		}
		time.Sleep(pick(c.dice, 0, time.Second, 3*time.Second, 6*time.Second))
		c.recover()
		time.Sleep(pick(c.dice, 10*time.Millisecond, 300*time.Millisecond, 2*time.Second))
	}
}

func (c *chaos) allWhole() bool {
	return !slices.ContainsFunc(c.partitions, func(tp meta.TopicPartition) bool { return !c.whole(tp) })
}

// victim is a leader as often as not.
func (c *chaos) victim() *node {
	anyNode, leader := pick(c.dice, c.nodes...), c.state(pick(c.dice, c.partitions...)).Leader
	if c.dice.oneIn(2) && leader != meta.NoNode {
		return c.node(leader)
	}
	return anyNode
}

// recover ends most faults, so that some go on to overlap with the next.
func (c *chaos) recover() {
	if !c.dice.oneIn(4) {
		c.notef("heal the network")
		c.heal()
	}
	for _, n := range c.nodes {
		if !c.dice.oneIn(5) && n.running() == nil {
			c.notef("start %d", n.id)
			n.start()
		}
	}
}

func (c *chaos) kill(n *node) {
	c.notef("kill %d", n.id)
	n.kill()
}

func (c *chaos) killAll(*node) {
	for _, n := range c.nodes {
		if c.alwaysFlushed {
			c.cutPower(n)
		} else {
			c.kill(n)
		}
	}
}

// killAtDiskCall lets a broker die in the middle of an append, a sweep or a truncation.
func (c *chaos) killAtDiskCall(n *node) {
	aftermath, calls := (*memfs.FS).Kill, c.dice.below(300)
	if seed := uint64(c.dice.below(1000)); c.alwaysFlushed {
		aftermath = powerLoss(seed)
	}
	p := n.running()
	if p == nil {
		return
	}
	var seen atomic.Int64
	p.disk.Intercept(func(call memfs.Call) error {
		if call.Op != memfs.OpRead && seen.Add(1) == int64(calls) && !p.dead() {
			c.notef("kill %d at %v %s", n.id, call.Op, call.Name)
			p.crash(aftermath)
		}
		return nil
	})
}

// failDisk makes some of a broker's file-system calls fail for a while.
func (c *chaos) failDisk(n *node) {
	odds, until := pick(c.dice, 1, 3, 20), time.Now().Add(c.dice.between(0, 4*time.Second))
	p := n.serving()
	if p == nil || (c.exposed && !c.alwaysFlushed) {
		return
	}
	c.notef("fail one in %d disk calls of %d for %v", odds, n.id, time.Until(until))
	p.diskFailed.Store(true)
	p.disk.Intercept(func(memfs.Call) error {
		if time.Now().Before(until) && c.cluster.dice.oneIn(odds) {
			return syscall.EIO
		}
		return nil
	})
}

func (c *chaos) cutPower(n *node) {
	seed := uint64(c.dice.below(1000))
	if c.exposed && !c.alwaysFlushed {
		return
	}
	c.notef("cut the power of %d", n.id)
	c.exposed = true
	n.damage(powerLoss(seed))
}

func (c *chaos) replaceDisk(n *node) {
	// Time for the metadata to show what the last fault has done.
	time.Sleep(10 * time.Millisecond)
	if c.exposed || !c.allWhole() {
		return
	}
	c.notef("replace the disk of %d", n.id)
	c.exposed = true
	n.damage(diskLoss)
	// Until its lease has run out, the others may yet shrink to this copy alone.
	c.eventually("the new disk is filled", func() bool {
		// A kill that was set for some later disk call may strike meanwhile.
		c.restore()
		return c.allWhole()
	})
}

func (c *chaos) stop(n *node) {
	c.notef("stop %d", n.id)
	n.shutDown()
}

func (c *chaos) isolate(n *node) {
	c.notef("cut %d off", n.id)
	c.cutFromPeers(n)
	c.cutFromMetadata(n)
}

func (c *chaos) cutLink(n *node) {
	other := pick(c.dice, c.nodes...)
	c.notef("cut the link between %d and %d", n.id, other.id)
	c.network.cut(n.id, other.id)
}

func (c *chaos) cutMetadata(n *node) {
	c.notef("cut %d off from the metadata", n.id)
	c.cutFromMetadata(n)
}

func (c *chaos) loseReply(n *node) {
	if p := n.running(); p != nil {
		c.notef("lose the reply to the next change by %d", n.id)
		p.link.LoseReply()
	}
}

func (c *chaos) move(n *node) {
	var replicas []int32
	for i := range int32(3) {
		replicas = append(replicas, (n.id+i)%int32(len(c.nodes))+1)
	}
	move := controller.Move{TopicPartition: pick(c.dice, c.partitions...), Replicas: replicas}
	c.notef("move %s to %v", move.TopicPartition, replicas)
	c.operate(func(ctx context.Context, via *controller.Controller) { via.Reassign(ctx, []controller.Move{move}) })
}

func (c *chaos) electPreferred(*node) {
	c.notef("elect the preferred leaders")
	c.operate(func(ctx context.Context, via *controller.Controller) {
		via.ElectLeaders(ctx, controller.Preferred, c.partitions)
	})
}

// operate makes an operator's request, which may well fail.
func (c *chaos) operate(request func(context.Context, *controller.Controller)) {
	if p := c.someBroker(); p != nil {
		ctx, cancel := context.WithTimeout(p.alive, requestTimeout)
		defer cancel()
		request(ctx, p.controller)
	}
}
