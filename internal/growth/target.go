package growth

import (
	"context"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/winnow/winnow/internal/batch"
	"github.com/winnow/winnow/internal/errcode"
	"github.com/winnow/winnow/internal/meta"
	"github.com/winnow/winnow/internal/replica"
)

// The methods that a partition's leader serves to those of the topic's other partitions.
const (
	findMethod   = "growth.find"
	deleteMethod = "growth.delete"
)

// target names a partition to its leader.
type target struct {
	Topic     string       `json:"topic"`
	TopicID   meta.TopicID `json:"topic_id"`
	Partition int32        `json:"partition"`
}

func (f *Forwarder) led(t target) (*replica.Partition, error) {
	p, err := f.opts.Replicas.Leader(meta.TopicPartition{Topic: t.Topic, Partition: t.Partition})
	if err == nil && p.TopicID() != t.TopicID {
		return nil, errcode.New(kerr.InconsistentTopicID, "%s belongs to another topic of that name", p.Name())
	}
	return p, err
}

type findRequest struct {
	target
	Keys [][]byte `json:"keys"`
	// Stable is an offset below which no transaction may still be open.
	Stable batch.Offset `json:"stable"`
}

// latest is a key's latest record in one partition.
type latest struct {
	Offset    batch.Offset `json:"offset"`
	Tombstone bool         `json:"tombstone"`
}

// findHere answers for the keys that the partition holds, by their index.
func (f *Forwarder) findHere(ctx context.Context, request findRequest) (map[int]latest, error) {
	p, err := f.led(request.target)
	if err != nil {
		return nil, err
	}
	// The end that was noted may since have been truncated away.
	if o := p.Offsets(); o.LastStable < min(request.Stable, o.End) {
		return nil, errcode.New(kerr.OffsetNotAvailable, "%s has records from before its topic grew that are not yet committed", p.Name())
	}
	answers := map[int]latest{}
	for i, key := range request.Keys {
		found, ok, err := p.Get(ctx, key)
		if err != nil {
			return nil, err
		}
		if ok {
			answers[i] = latest{found.Offset, found.Value == nil}
		}
	}
	return answers, nil
}

type deleteRequest struct {
	target
	Deletions []deletion `json:"deletions"`
}

// deletion asks for a tombstone if a key's latest record is a value below an offset.
type deletion struct {
	Key   []byte       `json:"key"`
	Below batch.Offset `json:"below"`
}

func (f *Forwarder) deleteHere(ctx context.Context, request deleteRequest) (struct{}, error) {
	p, err := f.led(request.target)
	if err != nil {
		return struct{}{}, err
	}
	epoch, _ := p.Leadership()
	guard := tailGuard{partition: p, keys: map[string]bool{}, checked: p.Offsets().LastStable}
	var tombstones batch.Builder
	for _, d := range request.Deletions {
		found, ok, err := p.Get(ctx, d.Key)
		if err != nil {
			return struct{}{}, err
		}
		if ok && found.Value != nil && found.Offset < d.Below && !guard.keys[string(d.Key)] {
			guard.keys[string(d.Key)] = true
			// Between partitions the later timestamp wins. With that of the value, the
			// tombstone outranks nothing that the value did not.
			tombstones.Add(found.TimestampMs, d.Key, nil)
		}
	}
	if len(guard.keys) == 0 {
		return struct{}{}, nil
	}
	// The first check does most of the reading, before other writes have to wait.
	if err := guard.check(); err != nil {
		return struct{}{}, err
	}
	const allReplicas = -1
	appended, err := p.Append(ctx, replica.Write{
		Batch: tombstones.Build(), Origin: replica.FromCoordinator, Acks: allReplicas, Epoch: &epoch, Precondition: guard.check,
	})
	if err != nil {
		return struct{}{}, err
	}
	return struct{}{}, appended.Wait(ctx)
}

// tailGuard keeps a forwarded tombstone from deleting a value that has just been
// written, or whose transaction is still open.
type tailGuard struct {
	partition *replica.Partition
	keys      map[string]bool
	checked   batch.Offset
}

// check fails if one of the keys has a record that it has not looked at before.
func (g *tailGuard) check() (err error) {
	g.checked, err = g.partition.ScanRecords(context.Background(), g.checked, replica.ReadLogEnd, func(r batch.Record) error {
		if r.Key != nil && g.keys[string(r.Key)] {
			return errcode.New(kerr.OffsetNotAvailable, "one of the keys is being written to %s", g.partition.Name())
		}
		return nil
	})
	return err
}
