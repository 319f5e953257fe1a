package audit

import (
	"context"
	"errors"
	"hash/maphash"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/winnow/winnow/internal/scan"
)

// sampledPartitions limits how many of a topic's partitions an audit reads.
const sampledPartitions = 64

// Evidence is what a topic's offsets and a sample of its records show.
type Evidence struct {
	Partitions int `json:"partitions"`
	// Offsets sums end minus start, which is at least the number of records.
	Offsets int64 `json:"offsets"`
	Bytes   int64 `json:"bytes"`

	SampledPartitions int   `json:"sampled_partitions"`
	SampledRecords    int64 `json:"sampled_records"`
	// Complete says that the sample is every committed record.
	Complete bool `json:"complete"`

	OldestRecordAt *time.Time `json:"oldest_record_at"`
	NewestRecordAt *time.Time `json:"newest_record_at"`
	// QuietSince is the last write to the partition that has been quiet longest.
	QuietSince *time.Time `json:"quiet_since"`

	// The rest counts within the sample, and only on a compacted topic.
	OverwrittenValues int64 `json:"overwritten_values"`
	// OverwrittenSince is when the value that has been dead longest was replaced.
	OverwrittenSince        *time.Time `json:"overwritten_since"`
	NullTexts               int64      `json:"null_texts"`
	KeysInSeveralPartitions int64      `json:"keys_in_several_partitions"`
	KeylessRecords          int64      `json:"keyless_records"`
	// HorizonAt is the latest delete horizon, which only Kafka's protocol shows.
	HorizonAt *time.Time `json:"horizon_at"`
}

// sampler gathers Evidence. It knows keys by a 128-bit hash, to hold no key.
type sampler struct {
	Evidence
	compacted bool
	seeds     [2]maphash.Seed
	keys      map[[2]uint64]sampledKey
	newestMs  int64
}

// sampledKey is a key's last record in the last partition in which it was seen.
type sampledKey struct {
	partition         int32
	deleted, nullText bool
	// In an earlier partition it ended with a value, or with a tombstone.
	stranded, deletedBefore bool
}

// gatherEvidence reads about budget records, from both ends of the partitions.
// It returns what it has gathered even with an error.
func gatherEvidence(ctx context.Context, topic Topic, compacted bool, budget int) (Evidence, error) {
	s := sampler{compacted: compacted, seeds: [2]maphash.Seed{maphash.MakeSeed(), maphash.MakeSeed()}, keys: map[[2]uint64]sampledKey{}}
	s.Partitions, s.Complete = len(topic.Partitions), true
	var filled []Partition
	for _, p := range topic.Partitions {
		s.Offsets, s.Bytes = s.Offsets+p.End-p.Start, s.Bytes+p.Bytes
		if p.End > p.Start {
			filled = append(filled, p)
		}
	}

	var err error
	chosen := min(len(filled), sampledPartitions)
	for i, p := range filled {
		s.newestMs = p.NewestMs
		// This spreads the chosen ones evenly.
		due := (i+1)*chosen/len(filled) > i*chosen/len(filled)
		if due && budget > 0 && err == nil && topic.Records != nil {
			err = s.read(ctx, topic.Records, p, max(budget/chosen/2, 1))
		} else {
			s.Complete = false
		}
		if s.newestMs > 0 {
			s.NewestRecordAt, s.QuietSince = pick(s.NewestRecordAt, s.newestMs, time.Time.After), pick(s.QuietSince, s.newestMs, time.Time.Before)
		}
	}
	for _, key := range s.keys {
		if key.nullText {
			s.NullTexts++
		}
		if key.stranded || key.deletedBefore && !key.deleted {
			s.KeysInSeveralPartitions++
		}
	}
	s.Complete = s.Complete && err == nil
	return s.Evidence, err
}

// pick returns the time at ms if it is better than the one so far.
func pick(best *time.Time, ms int64, better func(a, b time.Time) bool) *time.Time {
	const endOfYear9999Ms = 253402300799999 // JSON can write no later time.
	if at := time.UnixMilli(min(ms, endOfYear9999Ms)).UTC(); best == nil || better(at, *best) {
		return &at
	}
	return best
}

// read takes up to half records from the partition's start and as many offsets from its end.
func (s *sampler) read(ctx context.Context, source scan.Source, p Partition, half int) error {
	left := half
	next, err := scan.Range(ctx, source, p.Number, p.Start, p.End, func(record scan.Record) error {
		s.note(record)
		if left--; left == 0 {
			return scan.ErrStop
		}
		return nil
	})
	if err != nil {
		return err
	}
	s.SampledPartitions++
	tail := max(next, p.End-int64(half))
	s.Complete = s.Complete && tail == next
	_, err = scan.Range(ctx, source, p.Number, tail, p.End, func(record scan.Record) error {
		s.note(record)
		return nil
	})
	return err
}

func (s *sampler) note(record scan.Record) {
	s.SampledRecords++
	if record.TimestampMs >= 0 {
		s.OldestRecordAt, s.newestMs = pick(s.OldestRecordAt, record.TimestampMs, time.Time.Before), max(s.newestMs, record.TimestampMs)
	}
	if !s.compacted {
		return
	}
	if record.Key == nil {
		s.KeylessRecords++
		return
	}
	if record.Value == nil && record.HorizonMs > 0 {
		s.HorizonAt = pick(s.HorizonAt, record.HorizonMs, time.Time.After)
	}
	hash := [2]uint64{maphash.Bytes(s.seeds[0], record.Key), maphash.Bytes(s.seeds[1], record.Key)}
	key, seen := s.keys[hash]
	switch {
	case !seen:
	case key.partition != record.Partition:
		key.stranded, key.deletedBefore = key.stranded || !key.deleted, key.deletedBefore || key.deleted
	case !key.deleted:
		s.OverwrittenValues++
		if record.TimestampMs >= 0 {
			s.OverwrittenSince = pick(s.OverwrittenSince, record.TimestampMs, time.Time.Before)
		}
	}
	key.partition, key.deleted, key.nullText = record.Partition, record.Value == nil, record.LooksLikeTombstone()
	s.keys[hash] = key
}

// whyUnread words a failure to read a topic's records.
func whyUnread(err error) string {
	if errors.Is(err, kerr.TopicAuthorizationFailed) {
		return "that needs Read on the topic"
	}
	return err.Error()
}
