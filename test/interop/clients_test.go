//go:build interop

package interop

import (
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/winnow/winnow/test/harness"
)

const (
	roomForOneBatch = 1
	roomForAll      = 1 << 20
)

// forEachClient runs a subtest for each client, all against one broker.
func forEachClient(t *testing.T, node *harness.Node, check func(t *testing.T, c client, brokers *harness.Endpoint)) {
	for _, c := range clients {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			check(t, c, node.With(t))
		})
	}
}

func TestClientsReadACompactedTopicFromEveryOffsetInEveryCodec(t *testing.T) {
	t.Parallel()
	forEachClient(t, harness.Subject().Start(t, promptCleanup...), func(t *testing.T, c client, brokers *harness.Endpoint) {
		survivors := map[string][]*kgo.Record{}
		for _, codec := range c.codecs {
			survivors[codec] = writeLogWithGaps(t, c, brokers, c.name+"-"+codec, codec)
		}
		for _, codec := range c.codecs {
			topic := c.name + "-" + codec
			awaitRecords(t, brokers, topic, harness.Describe(survivors[codec])...)
			c.requireReadsFromEveryOffset(t, brokers, topic, roomForAll, survivors[codec])
		}
		c.requireReadsFromEveryOffset(t, brokers, c.name+"-none", roomForOneBatch, survivors["none"])
	})
}

// writeLogWithGaps writes a log that cleaning leaves with every shape of gap,
// and returns the records that will survive.
func writeLogWithGaps(t *testing.T, c client, brokers *harness.Endpoint, topic, codec string) []*kgo.Record {
	t.Helper()
	brokers.CreateTopic(topic, 1, 1, "cleanup.policy=compact", "max.compaction.lag.ms=500")

	// The client's own batch loses its first record, one inside and its last
	// two, so the broker compresses it again.
	var input strings.Builder
	for _, key := range []string{"a", "keep1", "b", "keep2", "c", "d"} {
		fmt.Fprintf(&input, "%s=%s\n", key, compressible)
	}
	c.driver(t, "produce", brokers.Bootstrap(), topic, codec).Stdin(input.String()).Output()
	own := slices.DeleteFunc(brokers.Read(topic, 0), func(r *kgo.Record) bool { return !strings.HasPrefix(string(r.Key), "keep") })
	harness.Check(t, difference([]string{"1:keep1=" + compressible, "3:keep2=" + compressible}, harness.Describe(own)))
	harness.Check(t, difference(codec, allCodecs[own[0].Attrs.CompressionType()]))

	// Two idempotent producers lose all their records, and leave empty batches in a row.
	brokers.ProduceWith(compressedAs(codec), topic, harness.Record("e", compressible), harness.Record("f", compressible))
	brokers.ProduceWith(compressedAs(codec), topic, harness.Record("g", compressible))
	// A producer without an id leaves nothing at all.
	brokers.ProduceWith([]kgo.Opt{kgo.DisableIdempotentWrite()}, topic, harness.Record("h", "1"))

	newer := []*kgo.Record{harness.Tombstone("a")}
	for _, key := range []string{"b", "c", "d", "e", "f", "g", "h"} {
		newer = append(newer, harness.Record(key, "new"+compressible))
	}
	brokers.ProduceWith(compressedAs(codec), topic, newer...)
	closer := segmentCloser()
	brokers.Produce(topic, closer)
	return slices.Concat(own, newer, []*kgo.Record{closer})
}

func TestClientsReadOverAbortedRecordsAndMarkers(t *testing.T) {
	t.Parallel()
	node := harness.Subject().Start(t, promptCleanup...)
	node.CreateTopic("ledger", 1, 1, "cleanup.policy=compact", "max.compaction.lag.ms=500")
	kept := harness.Record("kept", "committed")
	transact(t, node.Endpoint, kgo.TryCommit, "ledger", harness.Record("replaced", "committed"))
	transact(t, node.Endpoint, kgo.TryCommit, "ledger", kept)
	transact(t, node.Endpoint, kgo.TryAbort, "ledger", harness.Record("kept", "aborted"), harness.Record("other", "aborted"))
	replacement, closer := harness.Record("replaced", "plain"), segmentCloser()
	node.Produce("ledger", replacement)
	node.Produce("ledger", closer)
	survivors := []*kgo.Record{kept, replacement, closer}
	harness.Eventually(t, func() error { return difference(harness.Describe(survivors), harness.Describe(node.Read("ledger", 0))) })

	forEachClient(t, node, func(t *testing.T, c client, brokers *harness.Endpoint) {
		c.requireReadsFromEveryOffset(t, brokers, "ledger", roomForOneBatch, survivors)
		c.requireReadsFromEveryOffset(t, brokers, "ledger", roomForAll, survivors)
	})
}

func TestClientsReachTheEndOfALogWhoseTailHasExpired(t *testing.T) {
	t.Parallel()
	forEachClient(t, harness.Start(t), func(t *testing.T, c client, brokers *harness.Endpoint) {
		tails := map[string]func(topic string){
			"tombstone": func(topic string) { brokers.Produce(topic, harness.Tombstone("gone")) },
			"marker":    func(topic string) { transact(t, brokers, kgo.TryCommit, topic, harness.Tombstone("gone")) },
		}
		for tail, write := range tails {
			topic := c.name + "-" + tail
			brokers.CreateTopic(topic, 1, 1, "cleanup.policy=compact", "max.compaction.lag.ms=200", "delete.retention.ms=200")
			kept := harness.Record("kept", "1")
			brokers.Produce(topic, kept, harness.Record("gone", "2"))
			write(topic)
			harness.Eventually(t, func() error {
				return difference([]string{"0:kept=1"}, harness.Describe(brokers.ReadWithMarkers(topic, 0)))
			})
			if c.knowsPosition {
				c.requireReadsFromEveryOffset(t, brokers, topic, roomForAll, []*kgo.Record{kept})
			} else {
				c.requireFollowsPastTheEnd(t, brokers, topic)
			}
		}
	})
}

func TestClientsConsumeInAGroupAndResumeFromItsOffsets(t *testing.T) {
	t.Parallel()
	forEachClient(t, harness.Subject().Start(t), func(t *testing.T, c client, brokers *harness.Endpoint) {
		for _, protocol := range c.protocols {
			name := c.name + "-" + protocol
			brokers.CreateTopic(name, 3, 1)
			for _, round := range []string{"first", "second"} {
				jobs := writeJobs(brokers, name, 3, round)
				output := c.driver(t, "group", brokers.Bootstrap(), name, name, protocol, fmt.Sprint(len(jobs))).Output()
				harness.Check(t, difference(jobs, slices.Sorted(slices.Values(jobName.FindAllString(output, -1)))))
				awaitNoLag(t, brokers, name, name)
			}
			listed, err := brokers.Admin().ListGroupsByType(t.Context(), []string{protocol})
			harness.Check(t, err)
			if _, found := listed[name]; !found {
				t.Fatalf("%s is not among the %s groups: %v", name, protocol, listed.Groups())
			}
		}
	})
}

// Streams and franz-go's own suites cover those two libraries; kcat and kafka-go cannot abort.
func TestClientsCommitAndAbortTransactions(t *testing.T) {
	t.Parallel()
	node := harness.Subject().Start(t)
	for _, c := range clients {
		if !slices.Contains([]string{"confluent-kafka", "kafka-python", "kafkajs", "sarama"}, c.name) {
			continue
		}
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			brokers := node.With(t)
			brokers.CreateTopic(c.name, 1, 1)
			c.driver(t, "transact", brokers.Bootstrap(), c.name).Output()
			awaitRecords(t, brokers, c.name, "0:txn=1", "4:txn=3")
			harness.Eventually(t, func() error {
				committed, err := brokers.Admin().FetchOffsets(t.Context(), c.name)
				return errors.Join(err, difference(3, committed[c.name][0].At))
			})
		})
	}
}

func (c client) requireReadsFromEveryOffset(t *testing.T, brokers *harness.Endpoint, topic string, fetchBytes int, survivors []*kgo.Record) {
	t.Helper()
	_, end := brokers.Offsets(topic, 0)
	args := []string{"read", brokers.Bootstrap(), topic, fmt.Sprint(fetchBytes), fmt.Sprint(end)}
	var want []string
	for start := range end {
		args = append(args, fmt.Sprint(start))
		want = append(want, fmt.Sprint("from ", start))
		want = append(want, harness.Describe(slices.DeleteFunc(slices.Clone(survivors), func(r *kgo.Record) bool { return r.Offset < start }))...)
	}
	got := strings.Split(strings.TrimSpace(c.driver(t, args...).Output()), "\n")
	if err := difference(want, got); err != nil {
		t.Fatalf("%s, fetching %d bytes at a time: %v", topic, fetchBytes, err)
	}
}

// requireFollowsPastTheEnd has the client wait at the end of a log that holds
// only offset 0, and then receive the next record.
func (c client) requireFollowsPastTheEnd(t *testing.T, brokers *harness.Endpoint, topic string) {
	t.Helper()
	_, end := brokers.Offsets(topic, 0)
	reader := c.driver(t, "read", brokers.Bootstrap(), topic, fmt.Sprint(roomForAll), fmt.Sprint(end+1), "0").Start()
	harness.Eventually(t, func() error { return difference("from 0\n0:kept=1\n", reader.Log()) })
	brokers.Produce(topic, harness.Record("next", "3"))
	harness.Check(t, difference(0, reader.Wait()))
	harness.Check(t, difference(fmt.Sprintf("from 0\n0:kept=1\n%d:next=3\n", end), reader.Log()))
}

// transact writes records to partition 0 in one transaction, and waits for its marker.
func transact(t *testing.T, brokers *harness.Endpoint, outcome kgo.TransactionEndTry, topic string, records ...*kgo.Record) {
	t.Helper()
	producer := brokers.Client(kgo.TransactionalID(rand.Text()), kgo.DefaultProduceTopic(topic))
	harness.Check(t, producer.BeginTransaction())
	harness.Check(t, producer.ProduceSync(t.Context(), records...).FirstErr())
	harness.Check(t, producer.EndTransaction(t.Context(), outcome))
	harness.Eventually(t, func() error {
		_, end := brokers.Offsets(topic, 0)
		return difference(records[len(records)-1].Offset+2, end)
	})
}
