package main

import (
	"context"
	"errors"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/IBM/sarama"
)

type saramaDriver target

func saramaConfig() *sarama.Config {
	config := sarama.NewConfig()
	config.Version = sarama.MaxVersion
	config.Consumer.MaxWaitTime = 10 * time.Millisecond
	config.Consumer.Return.Errors = true
	return config
}

func (d saramaDriver) produce(codec string, records []record) error {
	config := saramaConfig()
	config.Producer.Return.Successes = true
	config.Producer.Flush.Messages = len(records)
	config.Producer.Flush.Frequency = 10 * time.Second
	if err := config.Producer.Compression.UnmarshalText([]byte(codec)); err != nil {
		return err
	}
	producer, err := sarama.NewSyncProducer([]string{d.bootstrap}, config)
	if err != nil {
		return err
	}
	var messages []*sarama.ProducerMessage
	for _, r := range records {
		messages = append(messages, &sarama.ProducerMessage{Topic: d.topic, Key: sarama.ByteEncoder(r.key), Value: sarama.ByteEncoder(r.value)})
	}
	return errors.Join(producer.SendMessages(messages), producer.Close())
}

func (d saramaDriver) read(fetchBytes int, start, end int64) error {
	config := saramaConfig()
	config.Consumer.IsolationLevel = sarama.ReadCommitted
	config.Consumer.Fetch.Default = int32(fetchBytes)
	consumer, err := sarama.NewConsumer([]string{d.bootstrap}, config)
	if err != nil {
		return err
	}
	partition, err := consumer.ConsumePartition(d.topic, 0, start)
	if err != nil {
		return err
	}
	for position := start; position < end; {
		select {
		case m := <-partition.Messages():
			show(m.Offset, m.Key, m.Value)
			position = m.Offset + 1
		case err := <-partition.Errors():
			return err
		}
	}
	return errors.Join(partition.Close(), consumer.Close())
}

func (d saramaDriver) group(name, _ string, count int) error {
	config := saramaConfig()
	config.Consumer.Offsets.Initial = sarama.OffsetOldest
	group, err := sarama.NewConsumerGroup([]string{d.bootstrap}, name, config)
	if err != nil {
		return err
	}
	ctx, finish := context.WithCancel(context.Background())
	defer finish()
	member := &saramaMember{finish: finish}
	member.left.Store(int64(count))
	for err == nil && ctx.Err() == nil {
		err = group.Consume(ctx, []string{d.topic}, member)
	}
	return errors.Join(err, group.Close())
}

func (d saramaDriver) transact() error {
	config := saramaConfig()
	config.Producer.Idempotent, config.Producer.RequiredAcks, config.Net.MaxOpenRequests = true, sarama.WaitForAll, 1
	config.Producer.Return.Successes, config.Producer.Transaction.ID = true, d.topic
	producer, err := sarama.NewSyncProducer([]string{d.bootstrap}, config)
	if err != nil {
		return err
	}
	for i, end := range []func() error{producer.CommitTxn, producer.AbortTxn, producer.CommitTxn} {
		check(producer.BeginTxn())
		message := &sarama.ProducerMessage{Topic: d.topic, Key: sarama.StringEncoder("txn"), Value: sarama.StringEncoder(strconv.Itoa(i + 1))}
		check(producer.SendMessages([]*sarama.ProducerMessage{message}))
		check(producer.AddOffsetsToTxn(map[string][]*sarama.PartitionOffsetMetadata{d.topic: {{Offset: int64(i + 1), LeaderEpoch: -1}}}, d.topic))
		check(end())
	}
	return producer.Close()
}

type saramaMember struct {
	left   atomic.Int64
	finish func()
}

func (*saramaMember) Setup(sarama.ConsumerGroupSession) error   { return nil }
func (*saramaMember) Cleanup(sarama.ConsumerGroupSession) error { return nil }

func (m *saramaMember) ConsumeClaim(session sarama.ConsumerGroupSession, claim sarama.ConsumerGroupClaim) error {
	for message := range claim.Messages() {
		show(message.Offset, message.Key, message.Value)
		session.MarkMessage(message, "")
		if m.left.Add(-1) == 0 {
			m.finish()
		}
	}
	return nil
}
