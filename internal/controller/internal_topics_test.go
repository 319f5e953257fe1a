package controller_test

import (
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/winnow/winnow/internal/config"
	"github.com/winnow/winnow/internal/controller"
	"github.com/winnow/winnow/internal/meta"
)

// arrivalsEnd is just past the wait for further brokers.
const arrivalsEnd = 5*time.Second + time.Millisecond

var offsets0 = meta.TopicPartition{Topic: meta.OffsetsTopic}

func (c *cluster) createInternal(name string, partitions int32, settings config.Values) {
	c.Helper()
	spec := controller.TopicSpec{Name: name, Partitions: partitions, ReplicationFactor: 1, Settings: settings}
	_, err := c.nodes[1].EnsureInternalTopic(c.Context(), spec)
	c.check(err)
}

// catchUp has the partition's leader take all of its replicas into the in-sync set.
func (c *cluster) catchUp(tp meta.TopicPartition) {
	c.Helper()
	image := c.image()
	p := image.Partition(tp)
	change := meta.PartitionChange{
		TopicID: image.Topic(tp.Topic).ID, Partition: tp.Partition, ISR: p.Replicas,
		LeaderEpoch: p.LeaderEpoch, PartitionEpoch: p.PartitionEpoch, BrokerEpochs: map[int32]int64{},
	}
	for _, b := range image.Brokers() {
		change.BrokerEpochs[b.ID] = b.Epoch
	}
	c.check(errors.Join(c.nodes[p.Leader].AlterPartitions(c.Context(), change)...))
}

func (c *cluster) expectGrowth(tp meta.TopicPartition, want string) {
	c.Helper()
	c.wait(arrivalsEnd)
	p := c.image().Partition(tp)
	if got := fmt.Sprint(p.Replicas, " adding ", p.Adding); got != want {
		c.Fatalf("%s is on %s, want %s", tp, got, want)
	}
}

func (c *cluster) moveOffsets(replicas ...int32) {
	c.Helper()
	move := controller.Move{TopicPartition: offsets0, Replicas: replicas}
	c.check(c.nodes[1].Reassign(c.Context(), []controller.Move{move})[0])
}

func TestInternalTopicsGrowWithTheClusterUpToTheirFactor(t *testing.T) {
	withCluster(t, 1, func(c *cluster) {
		c.create(1, 1)
		c.createInternal(meta.ErasuresTopic, 1, nil)
		c.createInternal(meta.TransactionsTopic, 1, config.Values{"min.insync.replicas": "1"})
		erasures, transactions := meta.TopicPartition{Topic: meta.ErasuresTopic}, meta.TopicPartition{Topic: meta.TransactionsTopic}

		c.start(2)
		c.expectGrowth(erasures, "[1 2] adding [2]")
		c.expectGrowth(transactions, "[1 2] adding [2]")
		if got := c.image().Topic(meta.TransactionsTopic).Settings["min.insync.replicas"]; got != "2" {
			c.Fatalf("the transactions' minimum in sync is %s", got)
		}

		c.start(3, 4)
		c.expectGrowth(erasures, "[1 2] adding [2]")
		c.catchUp(erasures)
		c.expectGrowth(erasures, "[1 2 3] adding [3]")
		c.catchUp(erasures)
		c.expectGrowth(erasures, "[1 2 3] adding []")
		c.expectGrowth(t0, "[1] adding []")
	})
}

func TestInternalTopicsGrowAcrossRacks(t *testing.T) {
	withCluster(t, 0, func(c *cluster) {
		for i, rack := range []string{"a", "a", "b", "b", "c"} {
			c.node(int32(i + 1)).opts.Rack = rack
		}
		c.start(1)
		c.createInternal(meta.OffsetsTopic, 300, nil)
		c.start(2, 3, 4, 5)
		c.wait(arrivalsEnd)
		copies := map[int32]int{}
		for _, p := range c.image().Topic(meta.OffsetsTopic).Partitions {
			for _, node := range p.Replicas {
				copies[node]++
			}
		}
		if copies[2] != 0 || copies[3] == 0 || copies[4] == 0 || copies[3]+copies[4] != 300 || copies[5] != 300 {
			c.Fatalf("the brokers have these numbers of copies: %v", copies)
		}
	})
}

func TestOperatorsChoiceOfInternalReplicasStands(t *testing.T) {
	withCluster(t, 1, func(c *cluster) {
		c.createInternal(meta.OffsetsTopic, 1, nil)
		c.start(2, 3)
		c.expectGrowth(offsets0, "[1 2 3] adding [2 3]")
		c.moveOffsets() // A cancellation.
		c.expectGrowth(offsets0, "[1] adding []")

		c.moveOffsets(1, 2)
		c.catchUp(offsets0)
		c.stop(3)
		c.start(3)
		c.expectGrowth(offsets0, "[1 2] adding []")

		// The operator has not passed over a broker that comes later, whatever its id.
		c.stop(3)
		c.check(c.nodes[1].Unregister(c.Context(), 3))
		c.start(3)
		c.expectGrowth(offsets0, "[1 2 3] adding [3]")
	})
}

func TestInternalTopicsStartWithTheBrokersThatThereAre(t *testing.T) {
	withCluster(t, 2, func(c *cluster) {
		spec := controller.TopicSpec{Name: meta.OffsetsTopic, Partitions: 1, ReplicationFactor: 3}
		topic, err := c.nodes[1].EnsureInternalTopic(c.Context(), spec)
		c.check(err)
		c.start(3)
		c.expectGrowth(offsets0, fmt.Sprint(append(slices.Clone(topic.Partitions[0].Replicas), 3), " adding [3]"))
	})
}
