package main

import (
	"context"
	"errors"
	"fmt"
	"syscall"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/winnow/winnow/test/harness"
)

func init() {
	register(Row{Name: "failover", Order: 60, Title: "Writes resume after a leader stops", Measure: failover(6)})
	register(Row{Name: "failover-wide", Order: 61, Title: "Writes resume on 3,000 partitions", WinnowOnly: true, Measure: failover(3000)})
}

const failoverTopic = "failover"

// failover times rounds of one acks=all write to every partition, from the
// signal on. The victim also leads the metadata quorum, which is the worst case.
func failover(partitions int32) func(*Bench) {
	return func(b *Bench) {
		c := b.StartCluster(3)
		c.CreateTopic(failoverTopic, partitions, 3, "min.insync.replicas=2")
		// The client asks again often, so that the figure is the brokers'.
		client := c.Client(kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ProducerLinger(0),
			kgo.MetadataMinAge(50*time.Millisecond), kgo.RetryBackoffFn(func(int) time.Duration { return 50 * time.Millisecond }))
		rounds := int64(0)
		writeEverywhere := func() {
			records := make([]*kgo.Record, partitions)
			for i := range records {
				records[i] = &kgo.Record{Topic: failoverTopic, Partition: int32(i), Value: []byte("v")}
			}
			ctx, cancel := context.WithTimeout(b.Context(), harness.Patience)
			defer cancel()
			harness.Check(b, client.ProduceSync(ctx, records...).FirstErr())
			rounds++
		}
		for range b.Repeats {
			for _, signal := range []syscall.Signal{syscall.SIGKILL, syscall.SIGTERM} {
				b.awaitBalance(c)
				writeEverywhere()
				victim := b.quorumLeader(c)
				victim.Signal(signal)
				// A broker that is stopping still takes writes, so go on until it has gone.
				var longest time.Duration
				for gone := false; !gone; {
					gone = !victim.Running()
					began := time.Now()
					writeEverywhere()
					longest = max(longest, time.Since(began))
				}
				b.Report("longest wait after "+signalNames[signal], longest.Seconds(), "s")
				c.Start()
			}
		}
		b.awaitBalance(c)
		for _, partition := range []int32{0, 1, partitions - 1} {
			if _, end := c.Offsets(failoverTopic, partition); end != rounds {
				b.Fatalf("partition %d holds %d records, want %d", partition, end, rounds)
			}
		}
	}
}

var signalNames = map[syscall.Signal]string{syscall.SIGKILL: "kill -9", syscall.SIGTERM: "SIGTERM"}

// awaitBalance waits until all replicas are in sync under their preferred leaders.
func (b *Bench) awaitBalance(c *harness.Cluster) {
	harness.Eventually(b, func() error {
		request := kmsg.NewPtrMetadataRequest()
		request.Topics = []kmsg.MetadataRequestTopic{{Topic: new(failoverTopic)}}
		response := c.Request(request).(*kmsg.MetadataResponse)
		for _, p := range response.Topics[0].Partitions {
			if len(p.ISR) < len(p.Replicas) {
				return fmt.Errorf("partition %d has only %v in sync", p.Partition, p.ISR)
			}
		}
		for _, p := range response.Topics[0].Partitions {
			if p.Leader != p.Replicas[0] {
				_, err := c.Admin().ElectLeaders(b.Context(), kadm.ElectPreferredReplica, nil)
				return errors.Join(err, fmt.Errorf("partition %d is led by %d", p.Partition, p.Leader))
			}
		}
		return nil
	})
}

func (b *Bench) quorumLeader(c *harness.Cluster) *harness.Node {
	request := kmsg.NewPtrDescribeQuorumRequest()
	request.Topics = []kmsg.DescribeQuorumRequestTopic{
		{Topic: "__cluster_metadata", Partitions: []kmsg.DescribeQuorumRequestTopicPartition{{}}},
	}
	return c.Node(c.Request(request).(*kmsg.DescribeQuorumResponse).Topics[0].Partitions[0].LeaderID)
}
