package wire

import (
	"encoding/binary"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// splice is a place in an encoded response where records belong.
type splice struct {
	at      int
	records Records
}

// fetchEncoder writes a Fetch response, version 4 or later, exactly as kmsg
// does, but leaves the records out so that they need not be copied. It never
// sends null records, which librdkafka rejects.
type fetchEncoder struct {
	buf          []byte
	splices      []splice
	splicedBytes int

	version  int16
	flexible bool
}

func (e *fetchEncoder) int16(v int16) { e.buf = binary.BigEndian.AppendUint16(e.buf, uint16(v)) }
func (e *fetchEncoder) int32(v int32) { e.buf = binary.BigEndian.AppendUint32(e.buf, uint32(v)) }
func (e *fetchEncoder) int64(v int64) { e.buf = binary.BigEndian.AppendUint64(e.buf, uint64(v)) }
func (e *fetchEncoder) uvarint(v int) { e.buf = binary.AppendUvarint(e.buf, uint64(v)) }

// length writes the prefix of an array or byte string; -1 is null.
func (e *fetchEncoder) length(length int) {
	if e.flexible {
		e.uvarint(length + 1)
	} else {
		e.int32(int32(length))
	}
}

func (e *fetchEncoder) string(s string) {
	if e.flexible {
		e.uvarint(len(s) + 1)
	} else {
		e.int16(int16(len(s)))
	}
	e.buf = append(e.buf, s...)
}

// tags writes a tagged section that holds only the given extra fields.
func (e *fetchEncoder) tags(extra *kmsg.Tags) {
	if e.flexible {
		e.uvarint(extra.Len())
		e.buf = extra.AppendEach(e.buf)
	}
}

func (e *fetchEncoder) response(resp *kmsg.FetchResponse, records []Records) {
	e.version, e.flexible = resp.Version, resp.IsFlexible()
	e.int32(resp.ThrottleMillis)
	if e.version >= 7 {
		e.int16(resp.ErrorCode)
		e.int32(resp.SessionID)
	}
	e.length(len(resp.Topics))
	for t := range resp.Topics {
		topic := &resp.Topics[t]
		if e.version >= 13 {
			e.buf = append(e.buf, topic.TopicID[:]...)
		} else {
			e.string(topic.Topic)
		}
		e.length(len(topic.Partitions))
		for p := range topic.Partitions {
			e.partition(&topic.Partitions[p], records[p])
		}
		records = records[len(topic.Partitions):]
		e.tags(&topic.UnknownTags)
	}
	if e.flexible {
		e.responseTags(resp)
	}
}

func (e *fetchEncoder) partition(p *kmsg.FetchResponseTopicPartition, records Records) {
	e.int32(p.Partition)
	e.int16(p.ErrorCode)
	e.int64(p.HighWatermark)
	e.int64(p.LastStableOffset)
	if e.version >= 5 {
		e.int64(p.LogStartOffset)
	}
	if p.AbortedTransactions == nil {
		e.length(-1)
	} else {
		e.length(len(p.AbortedTransactions))
	}
	for i := range p.AbortedTransactions {
		aborted := &p.AbortedTransactions[i]
		e.int64(aborted.ProducerID)
		e.int64(aborted.FirstOffset)
		e.tags(&aborted.UnknownTags)
	}
	if e.version >= 11 {
		e.int32(p.PreferredReadReplica)
	}
	if records == nil {
		e.length(0)
	} else {
		e.length(records.Len())
		e.splices = append(e.splices, splice{len(e.buf), records})
		e.splicedBytes += records.Len()
	}
	if e.flexible {
		e.partitionTags(p)
	}
}

func (e *fetchEncoder) partitionTags(p *kmsg.FetchResponseTopicPartition) {
	diverged := p.DivergingEpoch.Epoch != -1 || p.DivergingEpoch.EndOffset != -1
	moved := p.CurrentLeader.LeaderID != -1 || p.CurrentLeader.LeaderEpoch != -1
	e.uvarint(countTrue(diverged, moved) + p.UnknownTags.Len())
	if diverged {
		e.buf = append(e.buf, 0, 13) // tag and size
		e.int32(p.DivergingEpoch.Epoch)
		e.int64(p.DivergingEpoch.EndOffset)
		e.uvarint(0)
	}
	if moved {
		e.buf = append(e.buf, 1, 9)
		e.int32(p.CurrentLeader.LeaderID)
		e.int32(p.CurrentLeader.LeaderEpoch)
		e.uvarint(0)
	}
	e.buf = p.UnknownTags.AppendEach(e.buf)
}

func (e *fetchEncoder) responseTags(resp *kmsg.FetchResponse) {
	e.uvarint(countTrue(len(resp.Brokers) > 0) + resp.UnknownTags.Len())
	if len(resp.Brokers) > 0 {
		brokers := fetchEncoder{flexible: true}
		brokers.length(len(resp.Brokers))
		for _, broker := range resp.Brokers {
			brokers.int32(broker.NodeID)
			brokers.string(broker.Host)
			brokers.int32(broker.Port)
			if broker.Rack == nil {
				brokers.length(-1)
			} else {
				brokers.string(*broker.Rack)
			}
			brokers.tags(&broker.UnknownTags)
		}
		e.uvarint(0)
		e.uvarint(len(brokers.buf))
		e.buf = append(e.buf, brokers.buf...)
	}
	e.buf = resp.UnknownTags.AppendEach(e.buf)
}

func countTrue(conditions ...bool) (count int) {
	for _, condition := range conditions {
		if condition {
			count++
		}
	}
	return count
}
