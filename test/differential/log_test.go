//go:build interop

package differential

import (
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// A place is a partition that may not exist.
type place struct {
	topic     string
	partition int32
}

// near returns the place, and now and then one that does not exist.
func (s *session) near(at place) place {
	if s.IntN(12) > 0 {
		return at
	}
	return pick(s, place{s.prefix + "missing", 0}, place{at.topic, 7}, place{at.topic, -1})
}

func playLog(s *session) {
	at := place{topic: s.createTopic("t", 1,
		"cleanup.policy="+pick(s, "delete", "delete", "compact", "compact,delete"),
		"compression.type="+mostly(s, "producer", "uncompressed", "gzip", "snappy", "lz4", "zstd"),
		"message.timestamp.type="+mostly(s, "CreateTime", "LogAppendTime"),
		"message.timestamp.before.max.ms=86400000", "max.message.bytes=1000",
	)}
	var end int64
	write := func() {
		if written := s.produce(s.near(at), s.draft().encode(s.t)); written.ErrorCode == 0 {
			end = written.BaseOffset + 1
		}
	}
	offset := func() int64 { return mostly(s, s.Int64N(end+1), end+3, end+50, -1, -2) }
	s.play(write, write, write,
		func() { s.produce(at, s.spoiledBatch()) },
		func() { s.produce(at, s.spoiledBatch()) },
		func() { s.fetch(s.near(at), offset()) },
		func() { s.fetch(s.near(at), offset()) },
		func() { s.listOffsets(s.near(at)) },
		func() { s.listOffsets(s.near(at)) },
		func() {
			request := s.produceRequest(at, nil, s.draft().encode(s.t))
			pick(s, func() { request.Acks = 2 }, func() { request.Version = firstVersionWithZstd - 1 - int16(s.IntN(4)) })()
			s.send(request)
		},
		func() {
			// Kafka blames each record for the batch's timestamp type, and Winnow the batch.
			d := s.draft()
			d.Attributes |= logAppendTimeBit
			s.send(s.produceRequest(at, nil, d.encode(s.t)), "ErrorRecords")
		},
		func() { s.deleteRecords(s.near(at), offset()) },
		func() { s.offsetForLeaderEpoch(s.near(at)) })
}

// spoiledBatch has one thing wrong with it, or at least unusual.
func (s *session) spoiledBatch() []byte {
	d := s.draft()
	if s.IntN(4) == 0 {
		encoded := d.encode(s.t)
		flipped := slices.Clone(encoded)
		flipped[len(flipped)-1] ^= 1
		return pick(s, flipped, slices.Concat(encoded, encoded), encoded[:len(encoded)-3], []byte{})
	}
	pick(s,
		func() { d.FirstOffset = 5 },
		func() { d.LastOffsetDelta++ },
		func() { d.records, d.NumRecords, d.LastOffsetDelta = nil, 0, -1 },
		func() { d.Attributes |= controlBit },
		func() { d.ProducerID, d.ProducerEpoch = 1<<40, 0 },
		func() { d.records[0].Key = nil },
		func() { d.records[0].Value = s.noise(1500) },
		func() { d.records[0].Value = make([]byte, 1500) },
		func() { d.MaxTimestamp -= time.Hour.Milliseconds() / 2 },
		func() { d.dateAt(s.began.Add(2 * time.Hour).UnixMilli()) },
		func() { d.dateAt(s.began.Add(-48 * time.Hour).UnixMilli()) },
		func() { d.dateAt(s.began.Add(2 * time.Hour).UnixMilli()); d.records[0].Key = nil },
		func() { d.dateAt(-1) },
	)()
	return d.encode(s.t)
}

func (s *session) noise(size int) []byte {
	noise := make([]byte, size)
	for i := range noise {
		noise[i] = byte(s.Uint32())
	}
	return noise
}

const firstVersionWithZstd = 7

func (s *session) produceRequest(at place, transactionalID *string, batch []byte) *kmsg.ProduceRequest {
	request := versioned(s, kmsg.NewPtrProduceRequest(), firstVersionWithZstd)
	request.Acks, request.TimeoutMillis, request.TransactionID = -1, timeoutMs, transactionalID
	request.Topics = []kmsg.ProduceRequestTopic{{
		Topic: at.topic, TopicID: s.topicID(at.topic),
		Partitions: []kmsg.ProduceRequestTopicPartition{{Partition: at.partition, Records: batch}},
	}}
	return request
}

func (s *session) produce(at place, batch []byte) kmsg.ProduceResponseTopicPartition {
	return s.send(s.produceRequest(at, nil, batch))
}

// send asks a Produce request for one partition.
func (s *session) send(request *kmsg.ProduceRequest, ignore ...string) kmsg.ProduceResponseTopicPartition {
	response := s.askQuietly(request).(*kmsg.ProduceResponse)
	written := &response.Topics[0].Partitions[0]
	if written.ErrorCode != 0 {
		written.LogStartOffset = -1 // Kafka gives it with some errors and not with others.
	}
	// For a repeated batch Kafka gives the producer's own timestamp as the broker's.
	if s.render.time(written.LogAppendTime) != "now" {
		written.LogAppendTime = -1
	}
	s.record(request, response, ignore...)
	return *written
}

func (s *session) leaderEpoch() int32 { return mostly[int32](s, pick[int32](s, -1, 0), 1) }

func (s *session) fetch(at place, offset int64) {
	wanted := kmsg.NewFetchRequestTopicPartition()
	wanted.Partition, wanted.FetchOffset, wanted.CurrentLeaderEpoch = at.partition, offset, s.leaderEpoch()
	wanted.PartitionMaxBytes = pick[int32](s, 1, 1<<20)
	request := versioned(s, kmsg.NewPtrFetchRequest(), 0)
	request.IsolationLevel = pick[int8](s, 0, 1)
	request.Topics = []kmsg.FetchRequestTopic{{Topic: at.topic, TopicID: s.topicID(at.topic), Partitions: []kmsg.FetchRequestTopicPartition{wanted}}}
	if wanted.PartitionMaxBytes == 1 {
		// Either broker may also list aborted transactions past the one batch that it sends.
		s.ask(request, "AbortedTransactions")
	} else {
		s.ask(request)
	}
}

func (s *session) listOffsets(at place) {
	wanted := kmsg.NewListOffsetsRequestTopicPartition()
	wanted.Partition, wanted.CurrentLeaderEpoch = at.partition, s.leaderEpoch()
	wanted.Timestamp = pick(s, -1, -2, -1-s.Int64N(7), 0, s.pastTimestamp(), s.pastTimestamp()+500, s.began.Add(time.Hour).UnixMilli())
	request := versioned(s, kmsg.NewPtrListOffsetsRequest(), 0)
	request.IsolationLevel, request.TimeoutMillis = pick[int8](s, 0, 1), timeoutMs
	partitions := slices.Repeat([]kmsg.ListOffsetsRequestTopicPartition{wanted}, mostly(s, 1, 1, 2))
	request.Topics = []kmsg.ListOffsetsRequestTopic{{Topic: at.topic, Partitions: partitions}}
	s.ask(request)
}

func (s *session) deleteRecords(at place, offset int64) {
	request := versioned(s, kmsg.NewPtrDeleteRecordsRequest(), 0)
	request.TimeoutMillis = timeoutMs
	request.Topics = []kmsg.DeleteRecordsRequestTopic{{Topic: at.topic, Partitions: []kmsg.DeleteRecordsRequestTopicPartition{{Partition: at.partition, Offset: offset}}}}
	s.ask(request)
}

func (s *session) offsetForLeaderEpoch(at place) {
	request := versioned(s, kmsg.NewPtrOffsetForLeaderEpochRequest(), 0)
	request.ReplicaID = -1
	request.Topics = []kmsg.OffsetForLeaderEpochRequestTopic{{Topic: at.topic, Partitions: []kmsg.OffsetForLeaderEpochRequestTopicPartition{
		{Partition: at.partition, CurrentLeaderEpoch: s.leaderEpoch(), LeaderEpoch: mostly[int32](s, 0, -1, 3)},
	}}}
	s.ask(request)
}
