package main

import (
	"bytes"
	"fmt"
	"path/filepath"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/winnow/winnow/internal/batch"
	"github.com/winnow/winnow/internal/config"
	"github.com/winnow/winnow/test/harness"
)

func init() {
	register(Row{Name: "traffic", Order: 20, Title: "Produce and consume", Measure: traffic(1, valueBytes, 1<<10)})
	register(Row{Name: "replicated", Order: 21, Title: "The same on three replicas", Measure: traffic(3, valueBytes)})
	register(Row{Name: "replicated-1k", Order: 22, Title: "The same on three replicas", Extra: true, Measure: traffic(3, 1<<10)})
	register(Row{Name: "flush", Order: 50, Title: "Produce a sixteenth as much, with fsync before each acknowledgement", Measure: flushing})
}

// The defaults of Kafka's Java clients.
const (
	producerBatchBytes  = 16 << 10
	producerInFlight    = 5
	consumerFetchBytes  = 1 << 20
	consumerFetchWaitMs = 500
)

// stream is a run of batches that repeats a few ready-made ones, so that the
// client leaves the cores to the brokers.
type stream struct {
	*Bench
	samples []batch.Batch
	batches int
}

func (b *Bench) newStream(size int64, recordValueBytes int) stream {
	s := stream{Bench: b, samples: make([]batch.Batch, 64)}
	var w batch.Builder
	var record int64
	for i := range s.samples {
		for ; w.Size()+keyBytes+recordValueBytes < producerBatchBytes; record++ {
			key, value := makeKey(record), makeValue(record)
			w.Add(time.Now().UnixMilli(), key[:], bytes.Repeat(value[:], recordValueBytes/valueBytes+1)[:recordValueBytes])
		}
		s.samples[i] = slices.Clone(w.Build())
	}
	s.batches = int(size) / len(s.samples[0])
	return s
}

func (s stream) sample(i int) batch.Batch { return s.samples[i%len(s.samples)] }

// produce writes to partition 0 with acks=all, a batch in each request.
func (s stream) produce(addr, topic string) {
	conn := harness.Dial(s, addr)
	partition := []kmsg.ProduceRequestTopicPartition{{}}
	request := &kmsg.ProduceRequest{
		Version: produceVersion, Acks: -1, TimeoutMillis: 30_000, Topics: []kmsg.ProduceRequestTopic{{Topic: topic, Partitions: partition}},
	}
	for i := range s.batches + producerInFlight {
		if i >= producerInFlight {
			response, err := conn.Receive(request)
			harness.Check(s, err)
			harness.Check(s, kerr.ErrorForCode(response.(*kmsg.ProduceResponse).Topics[0].Partitions[0].ErrorCode))
		}
		if i < s.batches {
			partition[0].Records = s.sample(i)
			conn.Send(request)
		}
	}
}

// consume reads partition 0 back, and checks that it holds the stream.
func (s stream) consume(addr, topic string) {
	conn := harness.Dial(s, addr)
	partition := []kmsg.FetchRequestTopicPartition{kmsg.NewFetchRequestTopicPartition()}
	partition[0].PartitionMaxBytes = consumerFetchBytes
	request := kmsg.NewPtrFetchRequest()
	request.Version, request.ReplicaID, request.MinBytes, request.MaxWaitMillis = fetchVersion, -1, 1, consumerFetchWaitMs
	request.Topics = []kmsg.FetchRequestTopic{{Topic: topic, Partitions: partition}}
	for i := 0; i < s.batches; {
		reply := conn.Call(request).(*kmsg.FetchResponse).Topics[0].Partitions[0]
		data := reply.RecordBatches
		if len(data) == 0 {
			s.Fatalf("%s ends after %d of %d batches, with error code %d", topic, i, s.batches, reply.ErrorCode)
		}
		for got, cut := batch.Parse(data); cut == nil; got, cut = batch.Parse(data) {
			if int64(got.BaseOffset()) != partition[0].FetchOffset || !bytes.Equal(got[batch.HeaderSize:], s.sample(i)[batch.HeaderSize:]) {
				s.Fatalf("batch %d of %s is not the one that was written", i, topic)
			}
			data, partition[0].FetchOffset = data[len(got):], int64(got.NextOffset())
			i++
		}
	}
}

// spent runs work and returns the brokers' CPU time and the time on the clock.
func (b *Bench) spent(nodes []*harness.Node, work func()) (cpuSeconds, seconds float64) {
	cpuBefore, began := b.CPUSeconds(nodes...), time.Now()
	work()
	return b.CPUSeconds(nodes...) - cpuBefore, time.Since(began).Seconds()
}

// promptDeletion keeps Kafka from deleting one run's files during a later run.
func (b *Bench) promptDeletion() []string {
	if b.Kind != harness.Kafka {
		return nil
	}
	return []string{"log.segment.delete.delay.ms=100", "log.initial.task.delay.ms=100"}
}

// dropTopic returns once the topic's files are gone.
func (b *Bench) dropTopic(topic string, nodes ...*harness.Node) {
	_, err := nodes[0].Admin().DeleteTopic(b.Context(), topic)
	harness.Check(b, err)
	for _, node := range nodes {
		harness.Eventually(b, func() error {
			left, err := filepath.Glob(node.PartitionDir(topic, 0) + "*")
			if len(left) > 0 {
				return fmt.Errorf("%s is still there", left[0])
			}
			return err
		})
	}
}

// traffic measures each size of value in turn, on the same brokers.
func traffic(replicas int, valueSizes ...int) func(*Bench) {
	return func(b *Bench) {
		var nodes []*harness.Node
		if replicas == 1 {
			nodes = append(nodes, b.Start(b.promptDeletion()...))
		} else {
			nodes = b.StartCluster(replicas, b.promptDeletion()...).Nodes
		}
		b.newStream(b.Bytes/2, valueSizes[0]).roundTrip("warm-up", nodes)
		for _, size := range valueSizes {
			records := config.FormatBytes(int64(size)) + " records: "
			for run := range b.Repeats {
				produceCPU, consumeCPU, seconds := b.newStream(b.Bytes, size).roundTrip(fmt.Sprint("traffic-", size, "-", run), nodes)
				b.Report(records+"CPU", produceCPU+consumeCPU, "s")
				b.Report(records+"CPU to produce", produceCPU, "s")
				b.Report(records+"CPU to consume", consumeCPU, "s")
				b.Report(records+"time", seconds, "s")
			}
		}
	}
}

// roundTrip always has the first node lead, so that the warm-up counts.
func (s stream) roundTrip(topic string, nodes []*harness.Node) (produceCPU, consumeCPU, seconds float64) {
	s.createLedByFirst(topic, nodes)
	produceCPU, produceSeconds := s.spent(nodes, func() { s.produce(nodes[0].Addr, topic) })
	consumeCPU, consumeSeconds := s.spent(nodes, func() { s.consume(nodes[0].Addr, topic) })
	s.dropTopic(topic, nodes...)
	return produceCPU, consumeCPU, produceSeconds + consumeSeconds
}

// createLedByFirst makes a topic of one partition, with every node in sync at all times.
func (b *Bench) createLedByFirst(name string, nodes []*harness.Node) {
	topic := kmsg.CreateTopicsRequestTopic{
		Topic: name, NumPartitions: -1, ReplicationFactor: -1, ReplicaAssignment: make([]kmsg.CreateTopicsRequestTopicReplicaAssignment, 1),
		Configs: []kmsg.CreateTopicsRequestTopicConfig{{Name: "min.insync.replicas", Value: new(fmt.Sprint(len(nodes)))}},
	}
	for _, node := range nodes {
		topic.ReplicaAssignment[0].Replicas = append(topic.ReplicaAssignment[0].Replicas, node.ID)
	}
	created := nodes[0].Request(&kmsg.CreateTopicsRequest{TimeoutMillis: 30_000, Topics: []kmsg.CreateTopicsRequestTopic{topic}})
	harness.Check(b, kerr.ErrorForCode(created.(*kmsg.CreateTopicsResponse).Topics[0].ErrorCode))
	nodes[0].Offsets(name, 0) // waits for the leader
}

// flushing compares Winnow's default with the setting that makes Kafka as safe.
func flushing(b *Bench) {
	node, durable := b.Start(b.promptDeletion()...), "flush.before.ack=auto"
	if b.Kind == harness.Kafka {
		durable = "flush.messages=1"
	}
	s := b.newStream(b.Bytes/16, valueBytes)
	for run := range b.Repeats + 1 {
		for _, mode := range [][2]string{{"", durable}, {" without fsync", "cleanup.policy=delete"}} {
			topic := fmt.Sprint("flush-", run, "-", len(mode[0]))
			node.CreateTopic(topic, 1, 1, mode[1])
			cpuSeconds, seconds := b.spent([]*harness.Node{node}, func() { s.produce(node.Addr, topic) })
			s.consume(node.Addr, topic)
			b.dropTopic(topic, node)
			if run > 0 {
				b.Report("time"+mode[0], seconds, "s")
				b.Report("CPU"+mode[0], cpuSeconds, "s")
			}
		}
	}
}
