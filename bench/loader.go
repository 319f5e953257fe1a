package main

import (
	"bufio"
	"encoding/binary"
	"fmt"
	"io"
	"iter"
	"net"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sync/errgroup"

	"github.com/winnow/winnow/internal/batch"
	"github.com/winnow/winnow/test/harness"
)

// The last versions that name topics and have no tagged fields in their headers.
const (
	produceVersion = 8
	fetchVersion   = 11
)

// load writes ready-made batches to partition 0 over one connection, many at a
// time. An ordinary client would take longer to make them than a broker to store them.
func (b *Bench) load(node *harness.Node, topic string, batches iter.Seq[batch.Batch]) {
	conn, err := net.Dial("tcp", node.Addr)
	harness.Check(b, err)
	defer func() { _ = conn.Close() }()
	sent := make(chan struct{}, 64)
	group, ctx := errgroup.WithContext(b.Context())
	group.Go(func() error {
		defer close(sent)
		var frame []byte
		var formatter kmsg.RequestFormatter
		for records := range batches {
			frame = formatter.AppendRequest(frame[:0], &kmsg.ProduceRequest{
				Version: produceVersion, Acks: 1, TimeoutMillis: 30_000,
				Topics: []kmsg.ProduceRequestTopic{{Topic: topic, Partitions: []kmsg.ProduceRequestTopicPartition{{Records: records}}}},
			}, 0)
			if _, err := conn.Write(frame); err != nil {
				return err
			}
			select {
			case sent <- struct{}{}:
			case <-ctx.Done():
				return ctx.Err()
			}
		}
		return nil
	})
	group.Go(func() error {
		replies := bufio.NewReader(conn)
		for range sent {
			response := kmsg.ProduceResponse{Version: produceVersion}
			if _, err := receive(replies, nil, &response); err != nil {
				return err
			}
			if err := kerr.ErrorForCode(response.Topics[0].Partitions[0].ErrorCode); err != nil {
				return err
			}
		}
		return nil
	})
	harness.Check(b, group.Wait())
}

// receive reads one response into the storage of buffer, which it returns.
func receive(r io.Reader, buffer []byte, response kmsg.Response) ([]byte, error) {
	var head [8]byte // the size and the correlation id
	if _, err := io.ReadFull(r, head[:]); err != nil {
		return nil, err
	}
	size := int(binary.BigEndian.Uint32(head[:])) - 4
	buffer = slices.Grow(buffer[:0], size)[:size]
	if _, err := io.ReadFull(r, buffer); err != nil {
		return nil, err
	}
	return buffer, response.ReadFrom(buffer)
}

// verify checks that partition 0 holds each key's last record and nothing else.
func (b *Bench) verify(node *harness.Node, topic string, datasets []dataset) {
	wanted, count := survivors(datasets)
	last := datasets[len(datasets)-1]
	harness.Check(b, scan(node.Addr, topic, batch.Offset(last.first+last.count), func(r *batch.Record) error {
		offset := int64(r.Offset)
		for offset >= datasets[0].first+datasets[0].count {
			datasets = datasets[1:]
		}
		key, value := makeKey(datasets[0].keyOf(offset)), makeValue(offset)
		if count--; !wanted.has(offset) || string(r.Key) != string(key[:]) || string(r.Value) != string(value[:]) {
			return fmt.Errorf("%s should not hold %s=%s at offset %d", topic, r.Key, r.Value, offset)
		}
		return nil
	}))
	if count != 0 {
		b.Fatalf("%s has lost %d records", topic, count)
	}
}

func scan(addr, topic string, end batch.Offset, visit func(*batch.Record) error) error {
	conn, err := net.Dial("tcp", addr)
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close() }()
	var buffer []byte
	for next := batch.Offset(0); next < end; {
		request := kmsg.NewPtrFetchRequest()
		partition := kmsg.NewFetchRequestTopicPartition()
		partition.FetchOffset, partition.PartitionMaxBytes = int64(next), 4<<20
		request.Version, request.ReplicaID = fetchVersion, -1
		request.Topics = []kmsg.FetchRequestTopic{{Topic: topic, Partitions: []kmsg.FetchRequestTopicPartition{partition}}}
		if _, err := conn.Write(new(kmsg.RequestFormatter).AppendRequest(nil, request, 0)); err != nil {
			return err
		}
		response := kmsg.FetchResponse{Version: fetchVersion}
		if buffer, err = receive(conn, buffer, &response); err != nil {
			return err
		}
		reply, from := response.Topics[0].Partitions[0], next
		if next, err = visitBatches(reply.RecordBatches, from, visit); err != nil {
			return err
		}
		if next == from {
			return fmt.Errorf("%s gives nothing at offset %d, with error code %d", topic, next, reply.ErrorCode)
		}
	}
	return nil
}

// visitBatches returns the offset after the last whole batch in data.
func visitBatches(data []byte, next batch.Offset, visit func(*batch.Record) error) (batch.Offset, error) {
	for b, cut := batch.Parse(data); cut == nil; b, cut = batch.Parse(data) {
		if err := b.Verify(); err != nil {
			return 0, err
		}
		for record, err := range b.Records() {
			if err == nil && record.Offset >= next {
				err = visit(record)
			}
			if err != nil {
				return 0, err
			}
		}
		data, next = data[len(b):], b.NextOffset()
	}
	return next, nil
}
