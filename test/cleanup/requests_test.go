package cleanup

import (
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/winnow/winnow/test/harness"
)

// fetch sends one request with room for one batch, and returns what a client makes of the reply.
func (p topic) fetch(offset int64) (records []*kgo.Record, position int64) {
	p.Helper()
	topics, err := p.Admin().ListTopics(p.Context(), p.name)
	harness.Check(p.T, err)
	partition := kmsg.NewFetchRequestTopicPartition()
	partition.FetchOffset, partition.PartitionMaxBytes = offset, 1
	request := kmsg.NewPtrFetchRequest()
	request.Topics = []kmsg.FetchRequestTopic{
		{Topic: p.name, TopicID: topics[p.name].ID, Partitions: []kmsg.FetchRequestTopicPartition{partition}},
	}
	reply := p.Request(request).(*kmsg.FetchResponse).Topics[0].Partitions[0]
	fetched, position := kgo.ProcessFetchPartition(kgo.ProcessFetchPartitionOpts{Offset: offset}, &reply, kgo.DefaultDecompressor(), nil)
	harness.Check(p.T, fetched.Err)
	return fetched.Records, position
}

func (p topic) deleteBelow(offset int64) {
	p.Helper()
	var offsets kadm.Offsets
	offsets.AddOffset(p.name, 0, offset, -1)
	deleted, err := p.Admin().DeleteRecords(p.Context(), offsets)
	harness.Check(p.T, err)
	harness.Check(p.T, deleted.Error())
}

// begin writes a record in a transaction, and returns the function that ends it.
func (p topic) begin(record *kgo.Record) (end func(kgo.TransactionEndTry)) {
	p.Helper()
	producer := p.Client(kgo.TransactionalID(p.name), kgo.DefaultProduceTopic(p.name))
	harness.Check(p.T, producer.BeginTransaction())
	harness.Check(p.T, producer.ProduceSync(p.Context(), record).FirstErr())
	return func(outcome kgo.TransactionEndTry) { harness.Check(p.T, producer.EndTransaction(p.Context(), outcome)) }
}
