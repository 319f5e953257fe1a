package controller_test

import (
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/winnow/winnow/internal/batch"
	"github.com/winnow/winnow/internal/controller"
	"github.com/winnow/winnow/internal/meta"
)

func TestCutOffBrokerChangesNothingAndRejoinsTrusted(t *testing.T) {
	withCluster(t, 2, func(c *cluster) {
		c.create(2, 1, 2)
		n, shrink := c.nodes[1], c.change()
		shrink.ISR = []int32{1}
		epoch := n.Epoch()
		n.link.Cut()
		c.refused(n.AlterPartitions(c.Context(), shrink)[0], kerr.RequestTimedOut)
		c.expect("leader 2 isr [2] eligible [1]")
		if n.InSession() {
			c.Fatal("a broker that is cut off thinks itself in session")
		}

		n.link.Heal()
		c.refused(n.AlterPartitions(c.Context(), shrink)[0], kerr.FencedLeaderEpoch)
		c.wait(time.Second)
		c.expect("leader 2 isr [2] eligible [1]")
		if !n.InSession() || n.Epoch() <= epoch {
			c.Fatalf("after healing, in session is %v and the epoch went from %d to %d", n.InSession(), epoch, n.Epoch())
		}
	})
}

func TestSecondBrokerWithTheSameIDIsRefused(t *testing.T) {
	withCluster(t, 1, func(c *cluster) {
		twin := &node{opts: c.nodes[1].opts}
		twin.opts.Listeners = []meta.Listener{{Name: "PLAINTEXT", Host: "elsewhere", Port: 1}}
		if err := c.launch(twin); err == nil || !strings.Contains(err.Error(), "has this node.id, at host-1:1") {
			c.Fatalf("got %v", err)
		}
		if c.image().Broker(1).Epoch != 1 || !c.nodes[1].InSession() {
			c.Fatal("the running broker was disturbed")
		}

		// Once the first is cut off, its place is free, and it may not take it back.
		c.nodes[1].link.Cut()
		c.check(c.launch(twin))
		defer twin.Close()
		c.nodes[1].link.Heal()
		if err := <-c.nodes[1].Failed(); !strings.Contains(err.Error(), "at elsewhere:1") {
			c.Fatalf("got %v", err)
		}
	})
}

func TestFolderThatTheMetadataDoesNotDescribeIsRefused(t *testing.T) {
	withCluster(t, 0, func(c *cluster) {
		c.node(2).opts.ClusterID = "other"
		if err := c.launch(c.node(2)); err == nil || !strings.Contains(err.Error(), "store is empty") {
			c.Fatalf("an empty store gave %v", err)
		}
		c.start(1)
		if err := c.launch(c.node(2)); !errors.Is(err, meta.ErrForeignFolder) {
			c.Fatalf("another cluster's store gave %v", err)
		}
	})
}

func TestLostReplyNeitherFailsNorRepeatsAChange(t *testing.T) {
	withCluster(t, 2, func(c *cluster) {
		c.nodes[1].link.LoseReply()
		c.create(1, 1)
		c.nodes[1].link.LoseReply()
		c.check(c.nodes[1].Update(c.Context(), func(d *meta.Draft) error {
			tally, _ := d.Record("test", "tally")
			d.PutRecord("test", "tally", []byte(string(tally)+"|"))
			return nil
		}))
		if tally, _ := c.image().Record("test", "tally"); string(tally) != "|" {
			c.Fatalf("the change was made %d times", len(tally))
		}
	})
}

func TestProducersCanStartOnABrokerThatIsCutOff(t *testing.T) {
	withCluster(t, 2, func(c *cluster) {
		time.Sleep(time.Second)
		c.nodes[2].link.Cut()
		_, err := c.nodes[2].NextProducerID(c.Context())
		c.check(err)
	})
}

func TestRefusalIsNotBasedOnAStaleImage(t *testing.T) {
	withCluster(t, 2, func(c *cluster) {
		c.nodes[2].link.Cut()
		c.create(1, 1)
		time.AfterFunc(time.Millisecond, c.nodes[2].link.Heal)
		c.check(c.nodes[2].GrowTopic(c.Context(), "t", 2, nil, false))
	})
}

func TestRacingUpdatesAllCountAndFailedOnesLeaveNothing(t *testing.T) {
	withCluster(t, 3, func(c *cluster) {
		var racing sync.WaitGroup
		refusal := errors.New("refused after writing")
		for i := range 90 {
			racing.Go(func() {
				err := c.nodes[int32(i%3+1)].Update(c.Context(), func(d *meta.Draft) error {
					count, _ := d.Record("test", "count")
					d.PutRecord("test", "count", fmt.Append(nil, string(count), "|"))
					return []error{nil, refusal}[i%2]
				})
				if (i%2 == 1) != errors.Is(err, refusal) {
					c.Errorf("update %d gave %v", i, err)
				}
			})
		}
		racing.Wait()
		if count, _ := c.image().Record("test", "count"); len(count) != 45 {
			c.Fatalf("counted %d, want 45", len(count))
		}
	})
}

func TestChangeTooLargeForTheStoreIsRefused(t *testing.T) {
	withCluster(t, 1, func(c *cluster) {
		c.refused(c.nodes[1].Update(c.Context(), func(d *meta.Draft) error {
			d.PutRecord("test", "big", make([]byte, 2<<20))
			return nil
		}), kerr.PolicyViolation)
		c.create(1, 1)
	})
}

func TestProducerIDsAreUniqueAcrossBrokersAndRestarts(t *testing.T) {
	withCluster(t, 2, func(c *cluster) {
		seen := map[int64]bool{}
		for i := range 5000 {
			if i == 2500 {
				c.crash(1)
				c.start(1)
			}
			id, err := c.nodes[int32(i%2+1)].NextProducerID(c.Context())
			if err != nil || seen[id] {
				c.Fatalf("id %d came again, or with %v", id, err)
			}
			seen[id] = true
		}
	})
}

func TestLeaderChangesAreFenced(t *testing.T) {
	withCluster(t, 4, func(c *cluster) {
		c.create(1, 1, 2, 3)
		c.setISR(1)
		c.stop(3)
		for _, test := range []struct {
			from int32
			edit func(*meta.PartitionChange)
			want *kerr.Error
		}{
			{2, func(*meta.PartitionChange) {}, kerr.FencedLeaderEpoch},
			{1, func(p *meta.PartitionChange) { p.LeaderEpoch++ }, kerr.FencedLeaderEpoch},
			{1, func(p *meta.PartitionChange) { p.PartitionEpoch-- }, kerr.InvalidUpdateVersion},
			{1, func(p *meta.PartitionChange) { p.PartitionEpoch, p.ISR, p.PurgedOffset = 0, nil, 5 }, kerr.InvalidUpdateVersion},
			{1, func(p *meta.PartitionChange) { p.BrokerEpochs[2]-- }, kerr.IneligibleReplica},
			{1, func(p *meta.PartitionChange) { p.ISR = []int32{1, 3} }, kerr.IneligibleReplica},
			{1, func(p *meta.PartitionChange) { p.ISR = []int32{1, 4} }, kerr.InvalidRequest},
			{1, func(p *meta.PartitionChange) { p.ISR = []int32{1, 1} }, kerr.InvalidRequest},
			{1, func(p *meta.PartitionChange) { p.ISR = []int32{} }, kerr.InvalidRequest},
			{1, func(p *meta.PartitionChange) { p.TopicID[0]++ }, kerr.UnknownTopicID},
			{1, func(p *meta.PartitionChange) { p.Partition = 1 }, kerr.UnknownTopicOrPartition},
		} {
			change := c.change()
			change.ISR = []int32{1, 2}
			test.edit(&change)
			c.refused(c.nodes[test.from].AlterPartitions(c.Context(), change)[0], test.want)
			c.expect("leader 1 isr [1]")
		}

		c.raiseOffsets()
		lower := c.change()
		lower.PurgedOffset, lower.StartOffset = 1, 1
		c.check(c.nodes[1].AlterPartitions(c.Context(), lower)[0])
		if p := c.partition(); p.PurgedOffset != 50 || p.StartOffset != 40 {
			c.Fatalf("the bounds fell to %d and %d", p.PurgedOffset, p.StartOffset)
		}
	})
}

func TestDamagedReplicaStepsDownUnlessItIsTheLast(t *testing.T) {
	withCluster(t, 2, func(c *cluster) {
		c.create(2, 1, 2)
		id := c.image().Topic("t").ID
		c.check(c.nodes[1].ReportLoss(c.Context(), id, 0))
		c.expect("leader 2 isr [2]")
		c.refused(c.nodes[2].ReportLoss(c.Context(), id, 0), kerr.EligibleLeadersNotAvailable)

		readmit := c.change()
		readmit.ISR = []int32{2, 1}
		c.check(c.nodes[1].ReportLoss(c.Context(), id, 0))
		c.refused(c.nodes[2].AlterPartitions(c.Context(), readmit)[0], kerr.InvalidUpdateVersion)
	})
}

func TestImportedPartitionsAreLedAboveTheirLastEpoch(t *testing.T) {
	withCluster(t, 0, func(c *cluster) {
		seed := controller.Seed{ClusterID: "kafka", Node: 1, NextProducerID: 7000, Topics: []controller.SeedTopic{
			{Name: "t", ID: meta.TopicID{9}, LeaderEpochs: []batch.Epoch{41}},
		}}
		c.check(controller.Import(c.Context(), c.store, seed))
		if controller.Import(c.Context(), c.store, seed) == nil {
			c.Fatal("a second import was accepted")
		}
		c.node(1).opts.ClusterID = "kafka"
		c.start(1)
		c.expect("leader 1 isr [1]")
		if id, err := c.nodes[1].NextProducerID(c.Context()); err != nil || id != 7000 || c.partition().LeaderEpoch <= 41 {
			c.Fatalf("the first producer id is %d (%v), and the leader epoch %d", id, err, c.partition().LeaderEpoch)
		}
	})
}
