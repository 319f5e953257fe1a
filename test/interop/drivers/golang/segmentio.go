package main

import (
	"bytes"
	"context"
	"errors"
	"time"

	"github.com/segmentio/kafka-go"
)

type segmentioDriver target

func (d segmentioDriver) produce(codec string, records []record) error {
	writer := &kafka.Writer{Addr: kafka.TCP(d.bootstrap), Topic: d.topic, RequiredAcks: kafka.RequireAll, BatchSize: len(records)}
	if err := writer.Compression.UnmarshalText([]byte(codec)); err != nil {
		return err
	}
	var messages []kafka.Message
	for _, r := range records {
		messages = append(messages, kafka.Message{Key: r.key, Value: r.value})
	}
	return errors.Join(writer.WriteMessages(context.Background(), messages...), writer.Close())
}

func (d segmentioDriver) read(fetchBytes int, start, end int64) error {
	reader := kafka.NewReader(kafka.ReaderConfig{
		Brokers: []string{d.bootstrap}, Topic: d.topic, IsolationLevel: kafka.ReadCommitted,
		MinBytes: 1, MaxBytes: fetchBytes, MaxWait: 100 * time.Millisecond,
	})
	if err := reader.SetOffset(start); err != nil {
		return err
	}
	for reader.Offset() < end {
		m, err := reader.ReadMessage(context.Background())
		if err != nil {
			return err
		}
		// The library knows nothing of transactions, and hands their markers to the application.
		if !bytes.HasPrefix(m.Key, []byte{0, 0, 0}) {
			show(m.Offset, m.Key, m.Value)
		}
	}
	return reader.Close()
}

func (d segmentioDriver) group(name, _ string, count int) error {
	reader := kafka.NewReader(kafka.ReaderConfig{
		Brokers: []string{d.bootstrap}, Topic: d.topic, GroupID: name,
		MaxWait: 100 * time.Millisecond, JoinGroupBackoff: 200 * time.Millisecond,
	})
	for range count {
		m, err := reader.ReadMessage(context.Background())
		if err != nil {
			return err
		}
		show(m.Offset, m.Key, m.Value)
	}
	return reader.Close()
}
