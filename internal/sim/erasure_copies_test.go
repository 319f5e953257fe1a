package sim

import (
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/winnow/winnow/internal/config"
	"github.com/winnow/winnow/internal/erase"
	"github.com/winnow/winnow/internal/replica"
	"github.com/winnow/winnow/internal/vfs/memfs"
)

// These are the copies that an erasure could overlook, or wait for in vain.

func (s *scenario) mustOrder(key string) string {
	id, err := s.order(key, s.tp)
	s.check(err)
	return id
}

func (s *scenario) awaitErased(id string) {
	s.t.Helper()
	s.awaitReceipt(id, erase.Complete)
	for _, n := range s.nodes {
		s.expect("traces", n.traces("secret"), []string{})
	}
}

func refuseSweeps(call memfs.Call) error {
	if call.Op == memfs.OpCreate && strings.Contains(call.Name, "t-0/") && strings.Contains(call.Name, "cleaned") {
		return syscall.EIO
	}
	return nil
}

// keepCoordinatorOn moves the receipts out of the way of a test's faults.
func (s *scenario) keepCoordinatorOn(id int32) {
	s.awaitReceipt(s.mustOrder("nobody"), erase.Complete)
	receipts := &scenario{cluster: s.cluster, t: s.t, tp: erasuresHome}
	receipts.reassign(id)
	receipts.awaitInSync(id)
}

func TestAFormerLeaderDropsWhatItNeverCommittedBeforeItConfirms(t *testing.T) {
	script(t, config.Values{"flush.before.ack": "always"}, func(s *scenario) {
		s.keepCoordinatorOn(4)
		s.write("bob=1")
		time.Sleep(10 * time.Second) // until its high watermark is stored
		s.network.cut(1, 2)
		s.network.cut(1, 3)
		s.check(tryWrite(s.leader(s.tp), replica.Write{Batch: batchOf(nil, "ann=secret"), Acks: 1}))
		s.node(1).kill()
		id := s.mustOrder("ann")
		s.awaitReceipt(id, erase.Pending, 1)

		// It hears from the coordinator, and cannot reach its leader.
		s.node(1).start()
		time.Sleep(30 * time.Second)
		s.awaitReceipt(id, erase.Pending, 1)
		s.heal()
		s.awaitErased(id)
	})
}

func TestAnErasureIsBlockedWhileItsTombstonesNeedABrokerThatIsDown(t *testing.T) {
	script(t, config.Values{"cleanup.policy": "compact", "min.insync.replicas": "3"}, func(s *scenario) {
		s.keepCoordinatorOn(4)
		s.write("ann=secret", "bob=1")
		s.node(3).kill()
		id := s.mustOrder("ann")
		s.await("the receipt is blocked", func() bool { return s.receipts()[id].Blocked })
		s.restore()
		s.awaitErased(id)
	})
}

func TestAnErasureOutlivesARestartOfEveryReplica(t *testing.T) {
	script(t, config.Values{"min.insync.replicas": "2", "flush.before.ack": "always"}, func(s *scenario) {
		s.keepCoordinatorOn(4)
		s.write("ann=secret", "bob=1")
		s.node(1).running().disk.Intercept(refuseSweeps)
		id := s.mustOrder("ann")
		s.await("the fence counts", func() bool { return s.receipts()[id].Partitions[0].Fence != nil })
		for node := range int32(3) {
			s.node(node + 1).kill()
		}
		s.restore()
		s.awaitErased(id)
		s.awaitInSync(1, 2, 3)
	})
}

func TestAReceiptWaitsForABrokerThatLostThePartitionWhileItWasDown(t *testing.T) {
	script(t, nil, func(s *scenario) {
		s.keepCoordinatorOn(4)
		s.write("ann=secret", "bob=1")
		s.node(3).kill()
		s.reassign(1, 2, 4)
		s.awaitInSync(1, 2, 4)
		id := s.mustOrder("ann")
		time.Sleep(30 * time.Second)
		s.awaitReceipt(id, erase.Pending, 3)
		s.restore()
		s.awaitErased(id)

		// Once it has deleted its copy, nothing waits for it any more.
		time.Sleep(10 * time.Second)
		s.node(3).kill()
		s.awaitReceipt(s.mustOrder("bob"), erase.Complete)
	})
}

func TestANewCopyDoesNotTakeBackWhatItsBrokerHasErased(t *testing.T) {
	script(t, nil, func(s *scenario) {
		s.keepCoordinatorOn(4)
		s.write("ann=secret", "bob=1")
		s.node(2).running().disk.Intercept(refuseSweeps)
		id := s.mustOrder("ann")
		s.awaitReceipt(id, erase.Pending, 2)

		// Broker 3 has confirmed, and must now copy from broker 2, which has not.
		s.node(1).kill()
		s.awaitInSync(2, 3)
		s.node(3).damage(diskLoss)
		s.node(3).start()
		time.Sleep(30 * time.Second)
		s.expect("traces on the new copy", s.node(3).traces("secret"), []string{})

		s.node(2).running().disk.Intercept(nil)
		s.restore()
		s.awaitErased(id)
		s.awaitInSync(1, 2, 3)
	})
}
