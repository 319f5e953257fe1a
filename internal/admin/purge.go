package admin

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/winnow/winnow/internal/auditlog"
	"github.com/winnow/winnow/internal/auth"
	"github.com/winnow/winnow/internal/meta"
	"github.com/winnow/winnow/internal/words"
)

// purgesAtOnce limits how many partitions a node empties at the same time.
const purgesAtOnce = 64

// Purged is the outcome of a purge.
type Purged struct {
	Topic          string            `json:"topic"`
	RecordsRemoved int64             `json:"records_removed"`
	Partitions     []PurgedPartition `json:"partitions"`
	Notes          []string          `json:"notes"`
}

// PurgedPartition is where a partition starts after a purge.
type PurgedPartition struct {
	Partition      int32 `json:"partition"`
	StartOffset    int64 `json:"start_offset"`
	RecordsRemoved int64 `json:"records_removed"`
}

// Purge empties a topic under any policy, and keeps its settings and offsets.
// It needs Delete on the topic, and starts only if every partition has a leader.
func (s *Service) Purge(ctx context.Context, who auth.Identity, name string) (Purged, error) {
	topic, err := s.userTopic(who, name, auth.Delete)
	if err != nil {
		return Purged{}, err
	}
	requests, err := s.byLeader(topic)
	if err != nil {
		return Purged{}, fmt.Errorf("%w, so nothing was purged", err)
	}
	// A purge that fails may have emptied some partitions, so it is logged before it starts.
	auditlog.Record(s.withCaller(ctx, who), nil, "purging a topic on request", "topic", name)
	byNode, failures := s.purge.callEach(ctx, requests)
	if err := firstFailure(failures); err != nil {
		return Purged{}, fmt.Errorf("the purge may be incomplete, so run it again: %w", err)
	}

	purged := Purged{Topic: name, Notes: []string{}}
	for _, partitions := range byNode {
		for _, partition := range partitions {
			purged.Partitions = append(purged.Partitions, partition)
			purged.RecordsRemoved += partition.RecordsRemoved
		}
	}
	slices.SortFunc(purged.Partitions, func(a, b PurgedPartition) int { return int(a.Partition - b.Partition) })
	if err := s.trimCopies(ctx, topic, purged.Partitions); err != nil {
		return Purged{}, fmt.Errorf("no client can read the records any more, but some may still be on a disk, so run the purge again: %w", err)
	}
	if behind := outOfSync(s.opts.Controller.Image().TopicByID(topic.ID)); len(behind) > 0 {
		purged.Notes = append(purged.Notes, fmt.Sprintf(
			"The records are still on %s, which is down or behind. It never serves them again, and removes them when it is back.",
			words.Numbered("broker", behind)))
	}
	return purged, nil
}

func outOfSync(topic *meta.Topic) []int32 {
	if topic == nil {
		return nil
	}
	return slices.DeleteFunc(holders(topic), func(node int32) bool {
		return !slices.ContainsFunc(topic.Partitions, func(p *meta.Partition) bool { return p.HasReplica(node) && !p.InSync(node) })
	})
}

func (s *Service) purgeHere(ctx context.Context, request partitionsRequest) ([]PurgedPartition, error) {
	var mu sync.Mutex
	var purged []PurgedPartition
	var purges errgroup.Group
	purges.SetLimit(purgesAtOnce)
	for _, number := range request.Partitions {
		purges.Go(func() error {
			p, err := s.led(request.Topic, number)
			if err != nil {
				return err
			}
			before, _ := s.status(p.Name())
			start, err := p.Purge(ctx)
			mu.Lock()
			defer mu.Unlock()
			purged = append(purged, PurgedPartition{number, int64(start), before.State.Totals().Records})
			return err
		})
	}
	err := purges.Wait()
	return purged, err
}

type trimRequest struct {
	Topic      topicRef          `json:"topic"`
	Partitions []PurgedPartition `json:"partitions"`
}

// trimCopies has the in-sync replicas drop the purged records that share a
// segment with later ones, as they do when a topic is written meanwhile.
func (s *Service) trimCopies(ctx context.Context, topic *meta.Topic, purged []PurgedPartition) error {
	requests, current := map[int32]trimRequest{}, s.opts.Controller.Image().TopicByID(topic.ID)
	for _, p := range purged {
		if state := current.Partition(p.Partition); state != nil {
			for _, node := range state.ISR {
				requests[node] = trimRequest{refer(topic), append(requests[node].Partitions, p)}
			}
		}
	}
	_, failures := s.trim.callEach(ctx, requests)
	return firstFailure(failures)
}

func (s *Service) trimHere(ctx context.Context, request trimRequest) (struct{}, error) {
	var trims errgroup.Group
	trims.SetLimit(compactionsAtOnce)
	for _, p := range request.Partitions {
		trims.Go(func() error {
			handle, ok := s.opts.Cleaner.Lookup(meta.TopicPartition{Topic: request.Topic.Name, Partition: p.Partition})
			if !ok {
				return nil
			}
			_, err := handle.Trim(ctx)
			return err
		})
	}
	return struct{}{}, trims.Wait()
}
