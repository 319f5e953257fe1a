package scan

import (
	"context"
	"hash/maphash"
	"math"

	"github.com/twmb/franz-go/pkg/kgo"
)

// HomePartition is where Kafka's default partitioner (murmur2) sends a key.
func HomePartition(key []byte, partitions int32) int32 {
	return int32(kgo.StickyKeyPartitioner(nil).ForTopic("").Partition(&kgo.Record{Key: key}, int(partitions)))
}

// Newer reports whether a replaces b as the latest record of a key. Within a
// partition the offsets decide. Between partitions, as after a topic has grown,
// only the timestamps can; on a tie the key's home partition wins.
func Newer(a, b Record, partitions int32) bool {
	switch {
	case a.Partition == b.Partition:
		return a.Offset > b.Offset
	case a.TimestampMs != b.TimestampMs:
		return a.TimestampMs > b.TimestampMs
	}
	home := HomePartition(a.Key, partitions)
	return a.Partition == home || b.Partition != home && a.Partition > b.Partition
}

// position is where a key's latest record was seen.
type position struct {
	offset, timestampMs int64
	partition           int32
	deleted             bool
}

// entryOverhead approximates what a map entry costs besides its key's bytes.
const entryOverhead = 96

// Snapshot calls visit once for the latest record of every key that is not
// deleted. It keeps about memoryBytes of keys, and reads the topic more often
// when they do not all fit. Values are never held.
//
// A key that is written during the snapshot appears with its old value or a
// newer one, whatever the cleaner does meanwhile.
func Snapshot(ctx context.Context, source Source, partitions int32, memoryBytes int, visit func(Record) error) error {
	seed := maphash.MakeSeed()
	for low, width := uint64(0), uint64(math.MaxUint64); ; {
		pass := &snapshotPass{
			source: source, partitions: partitions, budget: memoryBytes,
			seed: seed, low: low, high: low + min(width, math.MaxUint64-low),
			latest: map[string]position{}, ends: make([]int64, partitions),
		}
		if err := pass.locate(ctx); err != nil {
			return err
		}
		if err := pass.deliver(ctx, visit); err != nil {
			return err
		}
		if pass.high == math.MaxUint64 {
			return nil
		}
		low, width = pass.high+1, pass.high-pass.low
	}
}

// snapshotPass covers the keys whose hash lies in [low, high].
type snapshotPass struct {
	source     Source
	partitions int32
	seed       maphash.Seed
	low, high  uint64

	budget, used int
	latest       map[string]position
	ends         []int64
}

// locate finds each key's latest record. It reads each partition until it has
// caught up, because the cleaner may drop a record ahead of the reader in favour
// of one that arrived after the reading began.
func (p *snapshotPass) locate(ctx context.Context) error {
	for partition := range p.partitions {
		// An earlier partition's candidate for a key competes with this
		// partition's last record of it, not with each one on the way.
		rivals := map[string]position{}
		end, err := Range(ctx, p.source, partition, 0, math.MaxInt64, func(record Record) error {
			p.note(record, rivals)
			return nil
		})
		if err != nil {
			return err
		}
		p.ends[partition] = end
		for key, rival := range rivals {
			if last, ok := p.latest[key]; ok && Newer(rival.record(key), last.record(key), p.partitions) {
				p.latest[key] = rival
			}
		}
	}
	return nil
}

func (at position) record(key string) Record {
	return Record{Partition: at.partition, Offset: at.offset, TimestampMs: at.timestampMs, Key: []byte(key)}
}

func (p *snapshotPass) note(record Record, rivals map[string]position) {
	if hash := maphash.Bytes(p.seed, record.Key); record.Key == nil || hash < p.low || hash > p.high {
		return
	}
	key := string(record.Key)
	if old, ok := p.latest[key]; !ok {
		p.used += len(key) + entryOverhead
	} else if old.partition != record.Partition {
		rivals[key] = old
	}
	p.latest[key] = position{record.Offset, record.TimestampMs, record.Partition, record.Value == nil}

	for p.used > p.budget && len(p.latest) > 1 && p.high > p.low {
		p.high = p.low + (p.high-p.low)/2
		for key := range p.latest {
			if maphash.String(p.seed, key) > p.high {
				delete(p.latest, key)
				delete(rivals, key)
				p.used -= len(key) + entryOverhead
			}
		}
	}
}

// deliver reads the located records again. One that the cleaner has taken since
// was overwritten, so the reading goes past the old end to find its successor.
func (p *snapshotPass) deliver(ctx context.Context, visit func(Record) error) error {
	owed := make([]int, p.partitions)
	first := append([]int64(nil), p.ends...)
	for _, at := range p.latest {
		if !at.deleted {
			owed[at.partition]++
			first[at.partition] = min(first[at.partition], at.offset)
		}
	}
	for partition := range p.partitions {
		if owed[partition] == 0 {
			continue
		}
		_, err := Range(ctx, p.source, partition, first[partition], math.MaxInt64, func(record Record) error {
			at, ok := p.latest[string(record.Key)]
			if !ok || record.Key == nil || at.deleted || at.partition != partition || record.Offset < at.offset {
				return nil
			}
			delete(p.latest, string(record.Key))
			if record.Value != nil {
				if err := visit(record); err != nil {
					return err
				}
			}
			if owed[partition]--; owed[partition] == 0 {
				return ErrStop
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}
