package replica_test

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/winnow/winnow/internal/batch"
	"github.com/winnow/winnow/internal/config"
	"github.com/winnow/winnow/internal/replica"
)

// consumer fetches one topic in a session, as a client library would.
type consumer struct {
	b    *broker
	req  *kmsg.FetchRequest
	opts replica.FetchOptions
	// moved holds the offsets to name in the next request.
	moved map[int32]int64
	topic kmsg.FetchRequestTopic
}

func (b *broker) consumer(topic string, partitions int32) *consumer {
	c := &consumer{b: b, req: kmsg.NewPtrFetchRequest(), moved: map[int32]int64{}}
	c.req.Version, c.req.MinBytes, c.req.MaxWaitMillis = 16, 1, 10_000
	c.topic = kmsg.FetchRequestTopic{Topic: topic, TopicID: b.controller.Image().Topic(topic).ID}
	c.req.SessionEpoch = 0
	for partition := range partitions {
		c.moved[partition] = 0
	}
	return c
}

// fetch spells the answer as "partition:values" or "partition:ERROR".
func (c *consumer) fetch() string {
	topic := c.topic
	for _, partition := range slices.Sorted(maps.Keys(c.moved)) {
		asked := kmsg.NewFetchRequestTopicPartition()
		asked.Partition, asked.FetchOffset, asked.PartitionMaxBytes = partition, c.moved[partition], 1<<20
		topic.Partitions = append(topic.Partitions, asked)
	}
	c.req.Topics = []kmsg.FetchRequestTopic{topic}
	resp, err := c.b.Fetch(c.b.t.Context(), c.req, c.opts).Materialize()
	must(c.b.t, err)
	if resp.ErrorCode != 0 {
		return kerr.TypedErrorForCode(resp.ErrorCode).Message
	}
	if c.req.SessionID = resp.SessionID; resp.SessionID != 0 {
		c.req.SessionEpoch++
		clear(c.moved)
	}
	var parts []string
	for _, t := range resp.Topics {
		for _, p := range t.Partitions {
			parts = append(parts, fmt.Sprintf("%d:%s", p.Partition, c.take(p)))
		}
	}
	return strings.Join(parts, " ")
}

func (c *consumer) take(p kmsg.FetchResponseTopicPartition) string {
	if p.ErrorCode != 0 {
		return kerr.TypedErrorForCode(p.ErrorCode).Message
	}
	var values []string
	for rest := p.RecordBatches; len(rest) > 0; {
		b, err := batch.Parse(rest)
		must(c.b.t, err)
		for record, err := range b.Records() {
			must(c.b.t, err)
			if !b.Control() {
				values = append(values, string(record.Value))
			}
		}
		rest, c.moved[p.Partition] = rest[len(b):], int64(b.NextOffset())
	}
	for _, txn := range p.AbortedTransactions {
		values = append(values, fmt.Sprintf("aborted@%d", txn.FirstOffset))
	}
	return strings.Join(values, ",")
}

// timed returns a fetch's answer and how long it took.
func (c *consumer) timed() string {
	start := time.Now()
	answer := c.fetch()
	return fmt.Sprint(answer, " after ", time.Since(start))
}

func TestLongPollEndsWithEnoughRecordsOrAtItsDeadline(t *testing.T) {
	withBroker(t, nil, func(t *testing.T, b *broker) {
		p := b.createTopic("t", 1, nil)
		c := b.consumer("t", 1)
		equal(t, "nothing arrives", c.timed(), "0: after 10s")

		time.AfterFunc(time.Second, func() { b.produce(p, "a") })
		equal(t, "a record arrives", c.timed(), "0:a after 1s")

		c.req.MinBytes = int32(len(b.batchOf("b"))) + 1
		time.AfterFunc(time.Second, func() { b.produce(p, "b") })
		time.AfterFunc(2*time.Second, func() { b.produce(p, "c") })
		equal(t, "the minimum is reached", c.timed(), "0:b,c after 2s")

		b.produce(p, "d")
		equal(t, "the minimum is missed", c.timed(), "0:d after 10s")

		c.req.MaxWaitMillis = math.MaxInt32
		equal(t, "the wait has a limit", c.timed(), " after 5m0s")

		time.AfterFunc(time.Second, func() {
			_, err := b.controller.DeleteTopic(t.Context(), "t")
			must(t, err)
		})
		equal(t, "the topic is deleted", c.timed(), "0:UNKNOWN_TOPIC_ID after 1s")
		synctest.Wait()
	})
}

func TestSessionLooksOnlyAtPartitionsThatChanged(t *testing.T) {
	withBroker(t, nil, func(t *testing.T, b *broker) {
		const partitions = 500
		b.createTopic("t", partitions, nil)
		c := b.consumer("t", partitions)
		var looks int
		c.opts.Allow = func(string) error { looks++; return nil }
		equal(t, "partitions in the first answer", strings.Count(c.fetch(), ":"), partitions)

		looks = 0
		equal(t, "a quiet answer", c.fetch(), "")
		equal(t, "topics looked at", looks, 0)

		b.produce(b.leader("t", 321), "v")
		equal(t, "the one that changed", c.fetch(), "321:v")

		c.req.ForgottenTopics = []kmsg.FetchRequestForgottenTopic{{TopicID: c.topic.TopicID, Partitions: []int32{7}}}
		b.produce(b.leader("t", 7), "v")
		equal(t, "one that was forgotten", c.fetch(), "")
	})
}

func TestPartitionsTakeTurnsWhenOneBatchFillsTheAnswer(t *testing.T) {
	withBroker(t, nil, func(t *testing.T, b *broker) {
		b.createTopic("t", 3, nil)
		c := b.consumer("t", 3)
		c.req.MaxBytes = 1
		for partition := range int32(3) {
			b.produce(b.leader("t", partition), "a")
			b.produce(b.leader("t", partition), "b")
		}
		for _, want := range []string{"0:a 1: 2:", "1:a", "2:a", "0:b", "1:b", "2:b", ""} {
			equal(t, "answer", c.fetch(), want)
		}
	})
}

func TestSessionIsRefusedWhenMisused(t *testing.T) {
	for want, misuse := range map[string]func(*consumer){
		"INVALID_FETCH_SESSION_EPOCH":  func(c *consumer) { c.req.SessionEpoch++ },
		"FETCH_SESSION_TOPIC_ID_ERROR": func(c *consumer) { c.req.Version = 12 },
		"FETCH_SESSION_ID_NOT_FOUND":   func(c *consumer) { c.opts.Owner = "User:other" },
		"0:OFFSET_OUT_OF_RANGE":        func(c *consumer) { c.moved[0] = 2 },
		"0:TOPIC_AUTHORIZATION_FAILED": func(c *consumer) {
			c.opts.Allow = func(string) error { return kerr.TopicAuthorizationFailed }
		},
	} {
		withBroker(t, nil, func(t *testing.T, b *broker) {
			p := b.createTopic("t", 1, nil)
			c := b.consumer("t", 1)
			c.fetch()
			b.produce(p, "v")
			misuse(c)
			equal(t, "answer", c.timed(), want+" after 0s")
		})
	}
}

func TestConsumerBeyondTheSessionLimitIsServedAndLaterGetsAnIdleOnesPlace(t *testing.T) {
	withBroker(t, config.Values{"max.incremental.fetch.session.cache.slots": "1"}, func(t *testing.T, b *broker) {
		b.produce(b.createTopic("t", 1, nil), "v")
		first, second := b.consumer("t", 1), b.consumer("t", 1)
		equal(t, "first", first.fetch(), "0:v")
		equal(t, "second", second.fetch(), "0:v")
		equal(t, "second's session", second.req.SessionID, 0)
		time.Sleep(3 * time.Minute)
		second.fetch()
		equal(t, "second has a session", second.req.SessionID != 0, true)
		equal(t, "first", first.fetch(), "FETCH_SESSION_ID_NOT_FOUND")
	})
}

func TestReadCommittedWaitsForTheMarkerAndListsAborts(t *testing.T) {
	withBroker(t, nil, func(t *testing.T, b *broker) {
		p := b.createTopic("t", 1, nil)
		c := b.consumer("t", 1)
		c.req.IsolationLevel = 1
		must(t, b.write(p, transactional(b, 0, 0, "a", agree)))
		b.produce(p, "b")
		time.AfterFunc(time.Second, func() { must(t, b.write(p, marker(b, 0, false))) })
		equal(t, "answer", c.timed(), "0:a,b,aborted@0 after 1s")
	})
}
