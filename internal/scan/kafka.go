package scan

import (
	"context"
	"errors"
	"fmt"
	"net"
	"sync"
	"time"

	"github.com/winnow/winnow/internal/batch"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	pageBytes     = 1 << 20
	retryInterval = 250 * time.Millisecond
	retryLimit    = 15 * time.Second
	// fetchWait is for Kafka's reads from remote storage, which before 3.8 get only
	// as long as the fetch allows. Any other fetch returns at once: it asks for no minimum.
	fetchWait = 5 * time.Second
)

// The isolation levels of a Fetch.
const (
	readUncommitted = 0
	readCommitted   = 1
)

// Kafka is a Source that fetches from any broker that speaks Kafka's protocol.
// It joins no group and commits nothing.
type Kafka struct {
	client       *kgo.Client
	decompressor kgo.Decompressor

	mu    sync.Mutex
	topic kadm.TopicDetail
}

// NewKafka returns a source for a topic that the client has described.
func NewKafka(client *kgo.Client, topic kadm.TopicDetail) *Kafka {
	return &Kafka{client: client, decompressor: kgo.DefaultDecompressor(), topic: topic}
}

// Read implements Source. It rides out a change of leader, and answers that are
// empty although the log goes on.
func (k *Kafka) Read(ctx context.Context, partition int32, from int64) (Page, error) {
	page, err := k.readAt(ctx, partition, from, readCommitted)
	return page.Page, err
}

// fetchedPage is a Page with all that the broker said.
type fetchedPage struct {
	Page
	// raw has the client's form of each of Records.
	raw                       []*kgo.Record
	lastStable, highWatermark int64
}

// readAt with readUncommitted ends at the high watermark, and gives markers as records.
func (k *Kafka) readAt(ctx context.Context, partition int32, from int64, isolation int8) (fetchedPage, error) {
	giveUp := time.Now().Add(retryLimit)
	for emptyAnswers := 0; ; {
		k.mu.Lock()
		topic := k.topic
		k.mu.Unlock()

		page, err := k.read(ctx, topic, partition, from, isolation)
		if errors.Is(err, errEmptyAnswer) {
			emptyAnswers++
			if emptyAnswers >= emptyAnswersToCheck && page.Next < page.End {
				err = k.checkGap(ctx, topic.Topic, partition, page.Next, page.End)
				page.Next = page.End
			}
		}
		if err == nil {
			return page, nil
		}
		if !passing(err) || time.Now().After(giveUp) {
			return fetchedPage{}, fmt.Errorf("reading partition %d of %s from offset %d: %w", partition, topic.Topic, from, err)
		}
		select {
		case <-ctx.Done():
			return fetchedPage{}, ctx.Err()
		case <-time.After(retryInterval):
		}
		if err := k.refresh(ctx, topic); err != nil {
			return fetchedPage{}, err
		}
	}
}

func passing(err error) bool {
	_, network := errors.AsType[net.Error](err)
	return network || kerr.IsRetriable(err) || kgo.IsRetryableBrokerErr(err) ||
		errors.Is(err, kerr.OffsetOutOfRange) || errors.Is(err, errEmptyAnswer)
}

func (k *Kafka) refresh(ctx context.Context, old kadm.TopicDetail) error {
	topics, err := kadm.NewClient(k.client).ListTopicsWithInternal(ctx, old.Topic)
	if err != nil {
		return err
	}
	topic := topics[old.Topic]
	if errors.Is(topic.Err, kerr.UnknownTopicOrPartition) || topic.Err == nil && topic.ID != old.ID {
		return fmt.Errorf("topic %s was deleted while it was being read", old.Topic)
	}
	if topic.Err == nil {
		k.mu.Lock()
		k.topic = topic
		k.mu.Unlock()
	}
	return nil
}

func (k *Kafka) read(ctx context.Context, topic kadm.TopicDetail, partition int32, from int64, isolation int8) (fetchedPage, error) {
	page, err := k.fetch(ctx, topic, partition, from, isolation)
	if !errors.Is(err, kerr.OffsetOutOfRange) {
		return page, err
	}
	starts, err := kadm.NewClient(k.client).ListStartOffsets(ctx, topic.Topic)
	if err != nil {
		return fetchedPage{}, err
	}
	start := starts[topic.Topic][partition]
	if start.Err != nil {
		return fetchedPage{}, start.Err
	}
	if start.Offset <= from {
		return fetchedPage{}, fmt.Errorf("offset %d is past the end", from)
	}
	return k.fetch(ctx, topic, partition, start.Offset, isolation)
}

func (k *Kafka) fetch(ctx context.Context, topic kadm.TopicDetail, partition int32, from int64, isolation int8) (fetchedPage, error) {
	detail, ok := topic.Partitions[partition]
	if !ok {
		return fetchedPage{}, errors.New("there is no such partition")
	}
	if detail.Leader < 0 {
		return fetchedPage{}, kerr.LeaderNotAvailable
	}
	wanted := kmsg.NewFetchRequestTopicPartition()
	wanted.Partition, wanted.FetchOffset, wanted.PartitionMaxBytes = partition, from, pageBytes
	request := kmsg.NewPtrFetchRequest()
	request.IsolationLevel = isolation
	request.MaxWaitMillis = int32(fetchWait.Milliseconds())
	request.Topics = []kmsg.FetchRequestTopic{{Topic: topic.Topic, TopicID: topic.ID, Partitions: []kmsg.FetchRequestTopicPartition{wanted}}}

	response, err := request.RequestWith(ctx, k.client.Broker(int(detail.Leader)))
	if err != nil {
		return fetchedPage{}, err
	}
	if err := kerr.ErrorForCode(response.ErrorCode); err != nil {
		return fetchedPage{}, err
	}
	if len(response.Topics) != 1 || len(response.Topics[0].Partitions) != 1 {
		return fetchedPage{}, kerr.ThrottlingQuotaExceeded // A quota is the one reason for an answer without the partition.
	}
	return k.pageOf(&response.Topics[0].Partitions[0], from, isolation)
}

func (k *Kafka) pageOf(answer *kmsg.FetchResponseTopicPartition, from int64, isolation int8) (fetchedPage, error) {
	if err := damageIn(answer); err != nil {
		return fetchedPage{}, err
	}
	options := kgo.ProcessFetchPartitionOpts{Offset: from, IsolationLevel: kgo.ReadCommitted(), Partition: answer.Partition}
	end := answer.LastStableOffset
	if isolation == readUncommitted {
		options.IsolationLevel, options.KeepControlRecords, end = kgo.ReadUncommitted(), true, answer.HighWatermark
	}
	fetched, next := kgo.ProcessFetchPartition(options, answer, k.decompressor, nil)
	if fetched.Err != nil {
		return fetchedPage{}, fetched.Err
	}

	page := fetchedPage{
		Page: Page{Records: make([]Record, len(fetched.Records)), Next: next, Start: answer.LogStartOffset, End: end},
		raw:  fetched.Records, lastStable: answer.LastStableOffset, highWatermark: answer.HighWatermark,
	}
	for i, record := range fetched.Records {
		page.Records[i] = FromKafka(record)
	}
	noteHorizons(page.Records, answer.RecordBatches)
	switch empty := len(answer.RecordBatches) == 0; {
	case empty && (from < page.End || page.End < 0):
		return page, errEmptyAnswer
	case !empty && next <= from:
		return fetchedPage{}, fmt.Errorf("the broker sent no whole batch for offset %d", from)
	}
	return page, nil
}

// noteHorizons gives records the delete horizons of their batches, which the client
// library does not show.
func noteHorizons(records []Record, batches []byte) {
	for b, err := batch.Parse(batches); err == nil; b, err = batch.Parse(batches) {
		horizonMs, _ := b.DeleteHorizonMs()
		for ; len(records) > 0 && records[0].Offset <= int64(b.LastOffset()); records = records[1:] {
			records[0].HorizonMs = horizonMs
		}
		batches = batches[len(b):]
	}
}
