package txn

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/winnow/winnow/internal/journal"
	"github.com/winnow/winnow/internal/meta"
)

// Each transactional id has one record, in Kafka's format.
const (
	keyVersion   = 0
	valueVersion = 1
	// bumpingVersion is the version of the transaction protocol that takes a
	// new epoch for every transaction.
	bumpingVersion = 2
)

func recordKey(id string) []byte {
	key := kmsg.TxnMetadataKey{Version: keyVersion, TransactionalID: id}
	return key.AppendTo(nil)
}

func (t *transaction) store(s *journal.Step) {
	t.updatedMs = s.NowMs
	value := kmsg.NewTxnMetadataValue()
	value.Version = valueVersion
	value.ProducerID, value.ProducerEpoch, value.NextProducerID = t.producer.ID, t.producer.Epoch, t.nextID
	value.State, value.TimeoutMillis = t.state, t.timeoutMs
	value.StartTimestamp, value.LastUpdateTimestamp = t.startedMs, t.updatedMs
	if t.previous.ID != t.producer.ID {
		value.PreviousProducerID = t.previous.ID
	}
	if t.bumps {
		value.ClientTransactionVersion = bumpingVersion
	}
	value.Topics = byTopic(t.sortedPartitions())
	s.Put(recordKey(t.id), value.AppendTo(nil))
}

func byTopic(sorted []meta.TopicPartition) (topics []kmsg.TxnMetadataValueTopic) {
	for _, tp := range sorted {
		if len(topics) == 0 || topics[len(topics)-1].Topic != tp.Topic {
			topics = append(topics, kmsg.TxnMetadataValueTopic{Topic: tp.Topic})
		}
		last := &topics[len(topics)-1]
		last.Partitions = append(last.Partitions, tp.Partition)
	}
	return topics
}

// Replay implements journal.Machine.
func (m *machine) Replay(e journal.Entry) error {
	var key kmsg.TxnMetadataKey
	if err := journal.Decode(e.Key, keyVersion, &key); err != nil {
		return err
	}
	if e.Value == nil {
		delete(m.transactions, key.TransactionalID)
		return nil
	}
	value := kmsg.NewTxnMetadataValue()
	if err := journal.Decode(e.Value, valueVersion, &value); err != nil {
		return err
	}
	t := &transaction{
		id: key.TransactionalID, producer: Producer{ID: value.ProducerID, Epoch: value.ProducerEpoch},
		previous: noProducer, nextID: value.NextProducerID, bumps: value.ClientTransactionVersion >= bumpingVersion,
		state: value.State, partitions: map[meta.TopicPartition]bool{},
		timeoutMs: value.TimeoutMillis, startedMs: value.StartTimestamp, updatedMs: value.LastUpdateTimestamp,
	}
	for _, topic := range value.Topics {
		for _, index := range topic.Partitions {
			t.partitions[meta.TopicPartition{Topic: topic.Topic, Partition: index}] = true
		}
	}
	// The previous epoch is not stored, but follows from how this one came about.
	switch {
	case t.state == stateOngoing:
	case t.producer.Epoch == 0 && value.PreviousProducerID >= 0:
		t.previous = Producer{ID: value.PreviousProducerID, Epoch: lastClientEpoch}
	case t.bumps && t.state != stateEmpty:
		t.previous = Producer{ID: t.producer.ID, Epoch: t.producer.Epoch - 1}
	}
	m.transactions[t.id] = t
	return nil
}
