package sim

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/winnow/winnow/internal/erase"
	"github.com/winnow/winnow/internal/meta"
	"github.com/winnow/winnow/internal/replica"
	"github.com/winnow/winnow/internal/vfs/memfs"
)

var erasuresHome = meta.TopicPartition{Topic: erase.Topic}

func (c *cluster) order(key string, topics ...meta.TopicPartition) (id string, err error) {
	p := c.someBroker()
	if p == nil {
		return "", kerr.BrokerNotAvailable
	}
	req := erase.Request{Keys: [][]byte{[]byte(key)}}
	for _, tp := range topics {
		req.Topics = append(req.Topics, c.truth.Image().Topic(tp.Topic))
	}
	receipt, err := p.erasures.Submit(p.alive, req)
	return receipt.ID, errors.Join(err, p.alive.Err())
}

// receipts returns them by id, or none while the coordinator cannot answer.
func (c *cluster) receipts() map[string]erase.Receipt {
	var page []erase.Receipt
	byID := map[string]erase.Receipt{}
	if c.via(erasuresHome, func(ctx context.Context, to *copyOf) (err error) {
		ctx, cancel := context.WithTimeout(ctx, time.Second)
		defer cancel()
		page, err = to.process.erasures.Receipts(ctx, erase.Query{})
		return err
	}) == nil {
		for _, receipt := range page {
			byID[receipt.ID] = receipt
		}
	}
	return byID
}

// traces lists the files that hold text, or would after a power loss.
func (n *node) traces(text string) []string {
	n.mu.Lock()
	defer n.mu.Unlock()
	return append(n.disk.Find([]byte(text)), n.disk.Crash(nil).Find([]byte(text))...)
}

func (s *scenario) awaitReceipt(id, state string, missing ...int32) erase.Receipt {
	s.t.Helper()
	var receipt erase.Receipt
	s.await(fmt.Sprint("the receipt is ", state, " and misses ", missing), func() bool {
		receipt = s.receipts()[id]
		return receipt.State == state && slices.Equal(receipt.MissingBrokers, missing)
	})
	return receipt
}

func TestAReplicaThatWasAwayErasesBeforeItIsInSync(t *testing.T) {
	script(t, nil, func(s *scenario) {
		s.write("ann=secret", "bob=1")
		s.node(3).kill()
		id, err := s.order("ann", s.tp)
		s.check(err)
		s.awaitReceipt(id, erase.Pending, 3)

		// It can follow, but its disk refuses to rewrite the segment.
		s.node(3).disk.Intercept(func(call memfs.Call) error {
			if call.Op == memfs.OpCreate && strings.Contains(call.Name, "t-0/") && strings.Contains(call.Name, "cleaned") {
				return syscall.EIO
			}
			return nil
		})
		s.restore()
		time.Sleep(30 * time.Second)
		s.awaitInSync(1, 2)
		s.awaitReceipt(id, erase.Pending, 3)

		s.node(3).running().disk.Intercept(nil)
		s.awaitInSync(1, 2, 3)
		s.expect("traces on the returned replica", s.node(3).traces("secret"), []string{})
		s.awaitReceipt(id, erase.Complete)
		s.elect(3)
		s.expect("its contents", s.contents(3), []string{"bob=1"})
	})
}

func TestAReceiptWaitsForReplicasThatAreAddedOrRemovedMeanwhile(t *testing.T) {
	script(t, nil, func(s *scenario) {
		s.write("ann=secret", "bob=1")
		s.node(3).kill()
		id, err := s.order("ann", s.tp)
		s.check(err)
		s.reassign(1, 2, 4)
		s.awaitInSync(1, 2, 4)
		s.awaitReceipt(id, erase.Pending, 3)

		s.restore()
		var states []string
		for _, r := range s.awaitReceipt(id, erase.Complete).Partitions[0].Replicas {
			states = append(states, fmt.Sprint(r.Broker, " ", r.State))
			s.expect("traces", s.node(r.Broker).traces("secret"), []string{})
		}
		s.expect("confirmations", states, []string{"1 erased", "2 erased", "3 removed", "4 erased"})
	})
}

// eraser writes a record for one person after another, beside one that must
// stay, and has each person erased.
type eraser struct {
	*cluster
	topics []meta.TopicPartition
	number int
	orders map[string]string // the value that must go, by receipt, until it is complete
	kept   []string
}

func TestNoReceiptIsFalseUnderFaults(t *testing.T) {
	underChaos(t, func(c *cluster, topics []meta.TopicPartition) (work, audit func()) {
		_, err := c.order("nobody", topics...)
		c.check(err)
		e := &eraser{cluster: c, topics: topics, orders: map[string]string{}}
		return e.work, e.audit
	})
}

func (e *eraser) work() {
	time.Sleep(e.dice.between(0, 2*time.Second))
	e.checkReceipts()
	e.number++
	person, secret, kept := fmt.Sprint("person", e.number), fmt.Sprintf("<secret %d>", e.number), fmt.Sprint("kept", e.number)
	for _, tp := range e.topics {
		if e.via(tp, func(_ context.Context, to *copyOf) error {
			return tryWrite(to, replica.Write{Batch: batchOf(nil, person+"="+secret, kept+"="+kept), Acks: -1})
		}) != nil {
			return
		}
	}
	e.kept = append(e.kept, kept)
	if id, err := e.order(person, e.topics...); err == nil {
		e.notef("order %s for %s", id, person)
		e.orders[id] = secret
	}
}

// checkReceipts searches the disk of every broker on a receipt that has become complete.
func (e *eraser) checkReceipts() {
	for id, receipt := range e.receipts() {
		secret, outstanding := e.orders[id]
		// An incomplete one has lost a disk, and holds for those that are left.
		if !outstanding || receipt.State == erase.Pending {
			continue
		}
		for _, n := range e.nodes {
			if files := n.traces(secret); len(files) > 0 {
				e.failf("receipt %s is complete, and %s is on broker %d in %v: %+v", id, secret, n.id, files, receipt.Partitions)
			}
		}
		delete(e.orders, id)
	}
}

func (e *eraser) audit() {
	e.eventually("every receipt is complete", func() bool {
		e.checkReceipts()
		return len(e.orders) == 0
	})
	for _, tp := range e.topics {
		values := e.committedValues(tp)
		for _, kept := range e.kept {
			if !slices.Contains(values, kept) {
				e.failf("%s has lost %s", tp, kept)
			}
		}
	}
}
