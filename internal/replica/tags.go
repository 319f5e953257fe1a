package replica

import (
	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/winnow/winnow/internal/batch"
)

// replicationTag numbers the tagged field in which a follower's Fetch, and the
// answer, carry what Kafka's has no place for. Brokers of different releases
// exchange it, so fields are only ever added at the end.
const replicationTag = 22351

// position is what a follower tells its leader about one partition.
type position struct {
	leaderEpoch batch.Epoch
	// lastEpoch is that of its last batch, or -1 if it has none.
	lastEpoch  batch.Epoch
	start, end batch.Offset

	// The rest travels in the tagged field.

	durable batch.Offset
	// blank says that it holds no record and remembers no producer.
	blank bool
	// generation is the leader's purge generation at the time this copy began
	// from nothing, or -1 if it did not under this leader epoch.
	generation int64
	// partitionEpoch is the one in which it last saw itself outside the in-sync
	// set, or -1 while it believes that it is inside.
	partitionEpoch int32
	purge          purgeRequest
	// garbled says that the records it was last sent from here were bad.
	garbled bool
}

func (at position) encode(index, maxBytes int32) kmsg.FetchRequestTopicPartition {
	r := kmsg.NewFetchRequestTopicPartition()
	r.Partition, r.PartitionMaxBytes = index, maxBytes
	r.CurrentLeaderEpoch, r.LastFetchedEpoch = int32(at.leaderEpoch), int32(at.lastEpoch)
	r.LogStartOffset, r.FetchOffset = int64(at.start), int64(at.end)
	tag := kbin.AppendVarlong(make([]byte, 0, 32), int64(at.durable))
	tag = kbin.AppendBool(tag, at.blank)
	tag = kbin.AppendVarlong(tag, at.generation)
	tag = kbin.AppendVarint(tag, at.partitionEpoch)
	tag = kbin.AppendVarlong(tag, int64(at.purge.wanted))
	tag = kbin.AppendVarlong(tag, int64(at.purge.due))
	tag = kbin.AppendBool(tag, at.garbled)
	r.UnknownTags.Set(replicationTag, tag)
	return r
}

// decodePosition also serves consumers, who send no tag.
func decodePosition(r *kmsg.FetchRequestTopicPartition) position {
	plain := position{
		leaderEpoch: batch.Epoch(r.CurrentLeaderEpoch), lastEpoch: batch.Epoch(r.LastFetchedEpoch),
		start: batch.Offset(r.LogStartOffset), end: batch.Offset(r.FetchOffset),
		durable: -1, generation: noGeneration, partitionEpoch: -1,
	}
	at, tag := plain, readTag(&r.UnknownTags)
	at.durable = min(batch.Offset(tag.Varlong()), at.end)
	at.blank = tag.Bool()
	at.generation = tag.Varlong()
	at.partitionEpoch = tag.Varint()
	at.purge = purgeRequest{wanted: batch.Offset(tag.Varlong()), due: batch.Offset(tag.Varlong())}
	at.garbled = tag.Bool()
	if !tag.Ok() {
		return plain
	}
	return at
}

// instructions is what a leader tells a follower beside Kafka's fields.
type instructions struct {
	// startOver refuses the follower's copy, which is outside the in-sync set.
	startOver bool
	// flushTo is the offset to fsync to before the next fetch.
	flushTo batch.Offset
	// generation is the purge generation that the records were read under.
	generation int64
	// ageMs is the longest that the records can have been on the leader, or -1
	// if that is unknown. An age, unlike a time, needs no agreement on clocks.
	ageMs int64
}

func (in instructions) encode(tags *kmsg.Tags) {
	tag := kbin.AppendBool(make([]byte, 0, 24), in.startOver)
	tag = kbin.AppendVarlong(tag, int64(in.flushTo))
	tag = kbin.AppendVarlong(tag, in.generation)
	tag = kbin.AppendVarlong(tag, in.ageMs)
	tags.Set(replicationTag, tag)
}

func decodeInstructions(tags *kmsg.Tags) instructions {
	tag := readTag(tags)
	in := instructions{startOver: tag.Bool(), flushTo: batch.Offset(tag.Varlong()), generation: tag.Varlong(), ageMs: tag.Varlong()}
	if !tag.Ok() {
		return instructions{generation: noGeneration, ageMs: -1}
	}
	return in
}

func readTag(tags *kmsg.Tags) kbin.Reader {
	var r kbin.Reader
	tags.Each(func(key uint32, value []byte) {
		if key == replicationTag {
			r.Src = value
		}
	})
	return r
}
