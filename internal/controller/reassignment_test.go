package controller_test

import (
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/winnow/winnow/internal/controller"
	"github.com/winnow/winnow/internal/meta"
)

// move without replicas cancels.
func (c *cluster) move(replicas ...int32) error {
	return c.nodes[1].Reassign(c.Context(), []controller.Move{{TopicPartition: t0, Replicas: replicas}})[0]
}

func (c *cluster) expectReplicas(want ...int32) {
	c.Helper()
	if got := c.partition().Replicas; !slices.Equal(got, want) {
		c.Fatalf("the replicas are %v, want %v", got, want)
	}
}

func TestOldReplicasGoOnlyOnceAllNewOnesAreInSync(t *testing.T) {
	withCluster(t, 4, func(c *cluster) {
		c.create(1, 1, 2)
		c.check(c.move(4, 3))
		c.setISR(1, 2, 3)
		c.expect("leader 1 isr [1 2 3] adding [4 3] removing [1 2]")
		c.setISR(1, 2, 3, 4)
		c.expect("leader 4 isr [3 4]")
		c.expectReplicas(4, 3)
	})
}

func TestCancellingRestoresTheOriginalOrder(t *testing.T) {
	withCluster(t, 4, func(c *cluster) {
		c.create(1, 1, 2)
		c.check(c.move(2, 3))
		c.check(c.move(4, 2))
		c.expect("leader 1 isr [1 2] adding [4] removing [1]")
		c.expectReplicas(4, 2, 1)
		c.check(c.move())
		c.expectReplicas(1, 2)
		c.refused(c.move(), kerr.NoReassignmentInProgress)
	})
}

func TestCancellingKeepsANewReplicaWhileItIsTheOnlyOneInSync(t *testing.T) {
	withCluster(t, 4, func(c *cluster) {
		c.create(1, 2)
		c.check(c.move(3, 4))
		c.setISR(2, 3)
		c.stop(2)
		c.check(c.move())
		c.expect("leader 3 isr [3] eligible [2] removing [3]")
		c.start(2)
		c.setISR(3, 2)
		c.expect("leader 2 isr [2]")
		c.expectReplicas(2)
	})
}

func TestRemovalWaitsUntilEnoughReplicasStayInSync(t *testing.T) {
	withCluster(t, 3, func(c *cluster) {
		c.create(2, 1, 2, 3)
		c.setISR(1, 2)
		c.check(c.move(2, 3))
		c.expect("leader 1 isr [1 2] removing [1]")
		c.setISR(1, 2, 3)
		c.expect("leader 2 isr [2 3]")
	})
}

func TestReorderingChangesOnlyThePreferredLeader(t *testing.T) {
	withCluster(t, 2, func(c *cluster) {
		c.create(1, 1, 2)
		c.check(c.move(2, 1))
		c.expect("leader 1 isr [1 2]")
		c.expectReplicas(2, 1)
	})
}

func TestBadMovesAreRefused(t *testing.T) {
	withCluster(t, 2, func(c *cluster) {
		c.create(1, 1)
		errs := c.nodes[2].Reassign(c.Context(), []controller.Move{
			{TopicPartition: t0, Replicas: []int32{}},
			{TopicPartition: t0, Replicas: []int32{2, 2}},
			{TopicPartition: t0, Replicas: []int32{9}},
			{TopicPartition: t0, Replicas: []int32{1, 2}, KeepFactor: true},
			{TopicPartition: meta.TopicPartition{Topic: "t", Partition: -1}, Replicas: []int32{2}},
			{TopicPartition: meta.TopicPartition{Topic: "u"}, Replicas: []int32{2}},
		})
		for i, want := range []*kerr.Error{
			kerr.InvalidReplicaAssignment, kerr.InvalidReplicaAssignment, kerr.InvalidReplicaAssignment,
			kerr.InvalidReplicationFactor, kerr.UnknownTopicOrPartition, kerr.UnknownTopicOrPartition,
		} {
			c.refused(errs[i], want)
		}
		c.expectReplicas(1)
	})
}
