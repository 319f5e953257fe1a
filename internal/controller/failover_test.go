package controller_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/winnow/winnow/internal/controller"
	"github.com/winnow/winnow/internal/meta"
)

func (c *cluster) elect(via int32, kind controller.Election) error {
	return c.nodes[via].ElectLeaders(c.Context(), kind, []meta.TopicPartition{t0})[0]
}

func TestLeaderAndControllerFailOverTogetherWithinASession(t *testing.T) {
	withCluster(t, 3, func(c *cluster) {
		c.create(2, 1, 3, 2)
		c.kill(1)
		c.expect("leader 3 isr [3 2]")
		if id, epoch := c.image().ControllerID(), c.partition().LeaderEpoch; id != 2 || epoch != 1 {
			c.Fatalf("the controller is %d and the leader epoch %d, want 2 and 1", id, epoch)
		}
	})
}

func TestHandOverMovesLeadershipAtOnceAndKeepsTheLastReplicaServing(t *testing.T) {
	withCluster(t, 3, func(c *cluster) {
		c.create(1, 1, 2)
		c.check(c.nodes[1].HandOver(c.Context()))
		c.expect("leader 2 isr [2] eligible [1]")
		c.setISR(2)
		c.check(c.nodes[2].HandOver(c.Context()))
		c.expect("leader 2 isr [2]")
		c.stop(2)
		c.expect("offline eligible [2]")
	})
}

func TestEveryRestartRaisesTheLeaderEpoch(t *testing.T) {
	withCluster(t, 1, func(c *cluster) {
		c.create(1, 1)
		for _, end := range []func(){func() { c.stop(1) }, func() { c.crash(1) }, func() { c.kill(1) }} {
			before := c.partition().LeaderEpoch
			end()
			began := time.Now()
			c.start(1)
			c.expect("leader 1 isr [1]")
			if epoch := c.partition().LeaderEpoch; epoch <= before || time.Since(began) > 0 {
				c.Fatalf("the epoch went from %d to %d, after waiting %v", before, epoch, time.Since(began))
			}
		}
	})
}

func TestQuickRestartStillLeavesTheInSyncSet(t *testing.T) {
	withCluster(t, 3, func(c *cluster) {
		c.create(1, 1, 2, 3)
		c.crash(1)
		c.start(1)
		c.expect("leader 2 isr [2 3]")
	})
}

func TestStaleReplicaNeverLeads(t *testing.T) {
	withCluster(t, 2, func(c *cluster) {
		c.create(1, 1, 2)
		c.setISR(1)
		c.kill(1)
		c.wait(time.Hour)
		c.expect("offline eligible [1]")
		c.refused(c.elect(2, controller.Unclean), kerr.EligibleLeadersNotAvailable)
	})
}

func TestReplicaThatLeftBelowTheMinimumMayLead(t *testing.T) {
	withCluster(t, 3, func(c *cluster) {
		c.create(2, 1, 2, 3)
		c.setISR(1, 3)
		c.setISR(1)
		c.expect("leader 1 isr [1] eligible [3]")
		c.kill(1)
		c.expect("leader 3 isr [3] eligible [1]")
		c.start(1)
		c.expect("leader 3 isr [3] unverified [1]")
		c.setISR(3, 2)
		c.expect("leader 3 isr [3 2]")
	})
}

func TestLastReplicaThatWasDeadAlreadyDoesNotDisplaceTheOthers(t *testing.T) {
	withCluster(t, 3, func(c *cluster) {
		c.create(1, 1, 2)
		c.stop(1)
		c.kill(2)
		c.expect("offline eligible [1 2]")
		c.wipe(2)
		c.start(2, 1)
		c.expect("leader 1 isr [1]")
	})
}

func TestLoweringTheMinimumEndsEligibilityBeforeAnythingCommits(t *testing.T) {
	withCluster(t, 2, func(c *cluster) {
		c.create(2, 1, 2)
		c.setISR(1)
		if c.partition().MayCommit(1) {
			c.Fatal("the leader may commit past an eligible replica")
		}
		c.check(c.nodes[2].AlterTopicSettings(c.Context(), "t", set("min.insync.replicas", "1"), false))
		c.setISR(1)
		c.expect("leader 1 isr [1]")
	})
}

func TestAfterAllCrashTheLongestLogLeads(t *testing.T) {
	for name, test := range map[string]struct {
		ends [3]meta.LogEnd
		want string
	}{
		"by offset":         {[3]meta.LogEnd{{Offset: 5}, {Offset: 9}, {Offset: 7}}, "leader 2 isr [2] unverified [1 3]"},
		"by epoch first":    {[3]meta.LogEnd{{Offset: 9}, {Offset: 9}, {Epoch: 1, Offset: 7}}, "leader 3 isr [3] unverified [1 2]"},
		"of equals, a rank": {[3]meta.LogEnd{{Offset: 1}, {Offset: 9}, {Offset: 9}}, "leader 2 isr [2] unverified [1 3]"},
	} {
		t.Run(name, func(t *testing.T) {
			withCluster(t, 3, func(c *cluster) {
				c.create(2, 1, 2, 3)
				c.kill(1, 2, 3)
				for i, end := range test.ends {
					c.nodes[int32(i+1)].logEnd = end
				}
				c.start(1, 2)
				c.expect("offline eligible [3] unverified [1 2]")
				c.start(3)
				c.expect(test.want)
			})
		})
	}
}

func TestOneUncleanReplicaWaitsButTwoGoOnWithoutTheThird(t *testing.T) {
	withCluster(t, 3, func(c *cluster) {
		c.create(2, 1, 2, 3)
		c.kill(1, 2, 3)
		c.nodes[2].logEnd.Offset = 1
		c.start(1)
		c.wait(time.Hour)
		c.expect("offline eligible [2 3] unverified [1]")
		c.start(2)
		c.wait(4 * time.Second)
		c.expect("offline eligible [3] unverified [1 2]")
		c.wait(time.Second)
		c.expect("leader 2 isr [2] eligible [3] unverified [1]")
	})
}

func TestReportedLogEndDoesNotOutliveAnotherCrash(t *testing.T) {
	withCluster(t, 2, func(c *cluster) {
		c.create(2, 1, 2)
		c.kill(1, 2)
		c.nodes[1].logEnd.Offset, c.nodes[2].logEnd.Offset = 9, 5
		c.start(1)
		c.crash(1)
		c.nodes[1].logEnd.Offset = 2
		c.start(1, 2)
		c.expect("leader 2 isr [2] unverified [1]")
	})
}

func TestCleanlyStoppedReplicaLeadsWithoutWaiting(t *testing.T) {
	withCluster(t, 3, func(c *cluster) {
		c.create(2, 1, 2, 3)
		c.stop(1)
		c.stop(2)
		c.kill(3)
		c.start(1)
		c.expect("offline eligible [2 3]")
		c.start(2)
		c.expect("leader 2 isr [2] eligible [3]")
	})
}

func TestOperatorCanEndTheWaitForAbsentReplicas(t *testing.T) {
	withCluster(t, 3, func(c *cluster) {
		c.create(2, 1, 2, 3)
		c.refused(c.elect(1, controller.Unclean), kerr.ElectionNotNeeded)
		c.kill(1, 2, 3)
		c.start(1)
		c.check(c.elect(1, controller.Unclean))
		c.expect("leader 1 isr [1]")
	})
}

func TestUnregisteringEndsTheWaitToo(t *testing.T) {
	withCluster(t, 2, func(c *cluster) {
		c.create(2, 1, 2)
		c.refused(c.nodes[1].Unregister(c.Context(), 2), kerr.InvalidRequest)
		c.kill(1, 2)
		c.start(1)
		c.check(c.nodes[1].Unregister(c.Context(), 2))
		c.refused(c.nodes[1].Unregister(c.Context(), 2), kerr.BrokerIDNotRegistered)
		c.wait(5 * time.Second)
		c.expect("leader 1 isr [1]")
	})
}

func (c *cluster) raiseOffsets() {
	c.Helper()
	change := c.change()
	change.PurgedOffset, change.StartOffset = 50, 40
	c.check(c.nodes[c.partition().Leader].AlterPartitions(c.Context(), change)[0])
}

func TestEmptyDiskIsNeverTakenForTheLastCopy(t *testing.T) {
	withCluster(t, 2, func(c *cluster) {
		c.create(1, 1, 2)
		c.nodes[2].logEnd.Offset = 45
		c.setISR(1)
		c.raiseOffsets()
		c.stop(1)
		c.wipe(1)
		c.start(1)
		c.wait(time.Hour)
		c.expect("offline")

		c.check(c.elect(1, controller.Unclean))
		c.expect("leader 2 isr [2]")
		if p := c.partition(); p.PurgedOffset != 45 || p.StartOffset != 40 {
			c.Fatalf("the bounds are %d and %d on a log that ends at 45", p.PurgedOffset, p.StartOffset)
		}
	})
}

func TestOnlyReplicaStartsAgainOnAnEmptyDisk(t *testing.T) {
	withCluster(t, 1, func(c *cluster) {
		c.create(1, 1)
		c.raiseOffsets()
		c.kill(1)
		c.wipe(1)
		c.start(1)
		c.expect("leader 1 isr [1]")
		if p := c.partition(); p.PurgedOffset != 0 || p.StartOffset != 0 {
			c.Fatalf("the bounds are %d and %d on an empty log", p.PurgedOffset, p.StartOffset)
		}
	})
}

func TestLeadershipReturnsToThePreferredReplica(t *testing.T) {
	withCluster(t, 2, func(c *cluster) {
		c.create(1, 1, 2)
		c.refused(c.elect(2, controller.Preferred), kerr.ElectionNotNeeded)
		c.refused(c.elect(2, 7), kerr.InvalidRequest)
		for _, restore := range []func(){
			func() { c.check(c.elect(2, controller.Preferred)) },
			func() { c.wait(5 * time.Minute) },
		} {
			c.stop(1)
			c.start(1)
			c.refused(c.elect(2, controller.Preferred), kerr.PreferredLeaderNotAvailable)
			c.setISR(2, 1)
			c.expect("leader 2 isr [2 1]")
			restore()
			c.expect("leader 1 isr [2 1]")
		}
	})
}

func TestFailoverOfMoreTopicsThanOneTransactionHolds(t *testing.T) {
	withCluster(t, 3, func(c *cluster) {
		specs := []controller.TopicSpec{{Name: "wide", Partitions: meta.MaxTopicPartitions, ReplicationFactor: 3}}
		for i := range 300 {
			specs = append(specs, controller.TopicSpec{Name: fmt.Sprint("t", i), Partitions: 1, ReplicationFactor: 3})
		}
		for _, created := range c.nodes[2].CreateTopics(c.Context(), specs, false) {
			c.check(created.Err)
		}
		c.kill(1)
		c.crash(2)
		c.start(2)
		for _, topic := range c.image().Topics() {
			if i := slices.IndexFunc(topic.Partitions, func(p *meta.Partition) bool { return p.Leader != 3 || len(p.ISR) != 1 }); i >= 0 {
				c.Fatalf("%s-%d is %+v, want it with node 3 alone", topic.Name, i, topic.Partitions[i])
			}
		}
		if stats := c.nodes[3].Stats(); stats.UnderReplicatedPartitions != 10_300 || !stats.Active || stats.DownBrokers != 1 {
			c.Fatalf("the statistics are %+v", stats)
		}
	})
}
