package admin

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/winnow/winnow/internal/auth"
	"github.com/winnow/winnow/internal/batch"
	"github.com/winnow/winnow/internal/meta"
	"github.com/winnow/winnow/internal/policy"
	"github.com/winnow/winnow/internal/replica"
	"github.com/winnow/winnow/internal/scan"
	"github.com/winnow/winnow/internal/storage"
)

// A key's history holds each partition's latest record, and older ones up to
// these limits: a number for each partition, and a size for each node.
const (
	historyVersions = 100
	historyBytes    = 8 << 20
)

// The states of a Version.
const (
	VersionCurrent     = "current"
	VersionTombstone   = "tombstone"
	VersionOverwritten = "overwritten"
)

// KeyHistory is the committed records of one key that are still on the disk.
type KeyHistory struct {
	// Versions are newest first.
	Versions  []Version `json:"versions"`
	Truncated bool      `json:"truncated"`
	Sentences []string  `json:"sentences"`
}

// Version is one record of a key, with its State within its partition.
type Version struct {
	Record scan.Record `json:"record"`
	State  string      `json:"state"`
	// GoneBy is when it is off the disk at the latest, if nothing more is
	// written. It is nil if nothing promises that.
	GoneBy *time.Time `json:"gone_by"`
}

type keyRequest struct {
	partitionsRequest
	Key     []byte `json:"key"`
	History bool   `json:"history"`
}

// keyVersions has an entry, newest first, for each partition that holds the key.
type keyVersions struct {
	Partitions [][]Version `json:"partitions"`
	Truncated  bool        `json:"truncated"`
}

// Get looks in every partition, whatever partitioner wrote the key, and fails
// rather than answer without one. It needs Read on the topic.
func (s *Service) Get(ctx context.Context, who auth.Identity, name string, key []byte) (Lookup, error) {
	_, found, err := s.findKey(ctx, who, name, key, false)
	lookup := Lookup{Partitions: found.partitions()}
	if len(found.Partitions) > 0 {
		lookup.Record = &found.Partitions[0][0].Record
		lookup.Found = lookup.Record.Value != nil
	}
	return lookup, err
}

// KeyHistory tells one key's story. It needs Read on the topic.
func (s *Service) KeyHistory(ctx context.Context, who auth.Identity, name string, key []byte) (KeyHistory, error) {
	topic, found, err := s.findKey(ctx, who, name, key, true)
	if err != nil {
		return KeyHistory{}, err
	}
	compacted := s.opts.Controller.TopicLayers(topic).TopicSettings().Compact
	return KeyHistory{
		Versions: listOf(slices.Concat(found.Partitions...)), Truncated: found.Truncated,
		Sentences: tellKeyStory(found, compacted, s.opts.Clock.NowMs()),
	}, nil
}

func (v keyVersions) partitions() []int32 {
	numbers := []int32{}
	for _, versions := range v.Partitions {
		numbers = append(numbers, versions[0].Record.Partition)
	}
	slices.Sort(numbers)
	return numbers
}

// findKey puts the partition with the key's latest record first.
func (s *Service) findKey(ctx context.Context, who auth.Identity, name string, key []byte, history bool) (*meta.Topic, keyVersions, error) {
	topic, err := s.userTopic(who, name, auth.Read)
	if err != nil {
		return nil, keyVersions{}, err
	}
	if key == nil {
		return nil, keyVersions{}, invalidField("key", "the key is missing")
	}
	var byNode map[int32]keyVersions
	err = acrossFailover(ctx, func() error {
		shares, err := s.byLeader(topic)
		if err != nil {
			return err
		}
		requests := map[int32]keyRequest{}
		for node, share := range shares {
			requests[node] = keyRequest{share, key, history}
		}
		var failures map[int32]error
		byNode, failures = s.versions.callEach(ctx, requests)
		return firstFailure(failures)
	})
	if err != nil {
		return nil, keyVersions{}, err
	}

	var found keyVersions
	for _, share := range byNode {
		found.Partitions, found.Truncated = append(found.Partitions, share.Partitions...), found.Truncated || share.Truncated
	}
	slices.SortFunc(found.Partitions, func(a, b []Version) int {
		if scan.Newer(a[0].Record, b[0].Record, int32(len(topic.Partitions))) {
			return -1
		}
		return 1
	})
	return topic, found, nil
}

func (s *Service) versionsHere(ctx context.Context, request keyRequest) (keyVersions, error) {
	var found keyVersions
	room := historyBytes
	for _, number := range request.Partitions {
		p, err := s.led(request.Topic, number)
		if err != nil {
			return keyVersions{}, err
		}
		latest, ok, err := p.Get(ctx, request.Key)
		if err != nil {
			return keyVersions{}, err
		}
		if !ok {
			continue
		}
		versions := []Version{{Record: recordOf(number, request.Key, latest)}}
		if err := checkServable(p, latest.Offset, sizeOf(versions[0].Record)); err != nil {
			return keyVersions{}, err
		}
		if request.History {
			var whole bool
			if versions, whole, err = s.history(ctx, p, request.Key, &room); err != nil {
				return keyVersions{}, err
			}
			found.Truncated = found.Truncated || !whole
		}
		if len(versions) > 0 {
			found.Partitions = append(found.Partitions, versions)
		}
	}
	return found, nil
}

func recordOf(partition int32, key []byte, found storage.Found) scan.Record {
	record := scan.Record{Partition: partition, Offset: int64(found.Offset), TimestampMs: found.TimestampMs, Key: key, Value: found.Value}
	for _, header := range found.Headers {
		record.Headers = append(record.Headers, scan.Header(header))
	}
	return record
}

// history takes the size of what it returns off room.
func (s *Service) history(ctx context.Context, p *replica.Partition, key []byte, room *int) (versions []Version, whole bool, err error) {
	status, _ := s.status(p.Name())
	whole = true
	err = p.History(ctx, key, func(found storage.Found) error {
		if len(versions) == historyVersions || len(versions) > 0 && *room <= 0 {
			whole = false
			return storage.ErrStop
		}
		version := Version{Record: recordOf(p.Name().Partition, key, found), State: VersionCurrent}
		if checkServable(p, found.Offset, sizeOf(version.Record)) != nil {
			whole = false
			return storage.ErrStop
		}
		compactedMs := int64(policy.Never)
		if len(versions) > 0 {
			version.State = VersionOverwritten
			successor := batch.Offset(versions[len(versions)-1].Record.Offset)
			compactedMs = compactedByMs(status.State, status.Settings, successor, policy.LifetimesOf(status.Settings).OverwrittenMs)
		} else if found.Value == nil {
			version.State = VersionTombstone
			compactedMs = tombstoneGoneByMs(status.State, status.Settings, found)
		}
		version.GoneBy = instant(min(compactedMs, expiredByMs(status.State, status.Settings, found)))
		versions, *room = append(versions, version), *room-sizeOf(version.Record)
		return nil
	})
	return versions, whole, err
}

// upTo returns the segments up to the one that holds offset.
func upTo(state policy.State, offset batch.Offset) []policy.Summary {
	end, _ := slices.BinarySearchFunc(state.Segments, offset+1, func(s policy.Summary, next batch.Offset) int { return cmp.Compare(s.BaseOffset, next) })
	return state.Segments[:end]
}

// after adds a length of time that may have no bound.
func after(ms, lengthMs int64) int64 { return ms + min(lengthMs, policy.Never-ms) }

// compactedByMs is lifetimeMs after the record at offset arrived, at the latest.
func compactedByMs(state policy.State, settings policy.Settings, offset batch.Offset, lifetimeMs int64) int64 {
	segments := upTo(state, offset)
	if !settings.Compact || len(segments) == 0 {
		return policy.Never
	}
	return after(segments[len(segments)-1].LastArrivalMs, lifetimeMs)
}

// tombstoneGoneByMs is when compaction has removed a tombstone. An erasure gives it
// a delete horizon at once, but it must still be old enough to be compacted.
func tombstoneGoneByMs(state policy.State, settings policy.Settings, found storage.Found) int64 {
	if !settings.Compact || found.HorizonMs <= 0 {
		return compactedByMs(state, settings, found.Offset, policy.LifetimesOf(settings).DeletedKeyMs)
	}
	segments := upTo(state, found.Offset)
	if len(segments) == 0 {
		return found.HorizonMs
	}
	own := &segments[len(segments)-1]
	horizonMs := settings.HorizonIn(own, found.HorizonMs)
	if found.Offset < state.CleanOffset {
		return horizonMs
	}
	return max(horizonMs, settings.AgedMs(own.LastArrivalMs))
}

// expiredByMs is when retention.ms has removed a record, at the latest.
func expiredByMs(state policy.State, settings policy.Settings, found storage.Found) int64 {
	segments := upTo(state, found.Offset)
	if !settings.ExpiresByTime() || len(segments) == 0 {
		return policy.Never
	}
	own := segments[len(segments)-1]
	if settings.ErasureDeadlineMs >= 0 && (found.Value != nil || !settings.Compact) {
		return after(max(settings.ExpiryMs(own.AgeStartMs(found.TimestampMs)), own.LastArrivalMs), settings.ErasureDeadlineMs)
	}
	// A segment goes whole, and only after those before it.
	expiredMs := own.LastArrivalMs
	for i := range segments {
		if segment := &segments[i]; segment.Timed() {
			expiredMs = max(expiredMs, settings.ExpiryMs(segment.MaxTimestampMs))
		} else if segment.Records > 0 {
			expiredMs = max(expiredMs, settings.ExpiryMs(segment.LastArrivalMs))
		}
	}
	return after(expiredMs, settings.CheckIntervalMs)
}
