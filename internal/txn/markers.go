package txn

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/winnow/winnow/internal/batch"
	"github.com/winnow/winnow/internal/errcode"
	"github.com/winnow/winnow/internal/journal"
	"github.com/winnow/winnow/internal/meta"
	"github.com/winnow/winnow/internal/replica"
)

const (
	methodMark = "txn.mark"
	// markPatience bounds one attempt, so that a leader that hangs is soon replaced by its successor.
	markPatience = 3 * time.Second
	// warnAfterAttempts is reached after some 15 seconds of quick failures.
	warnAfterAttempts = 20
)

// Marker ends a producer's transaction in a partition.
type Marker struct {
	Producer         Producer `json:"producer"`
	Commit           bool     `json:"commit"`
	CoordinatorEpoch int32    `json:"coordinator_epoch"`
	// EpochBumped says that the transaction ran under the epoch before
	// Producer's, so this marker must not end one that is open under Producer's own.
	EpochBumped bool `json:"epoch_bumped"`
}

type markRequest struct {
	Marker     Marker                `json:"marker"`
	Partitions []meta.TopicPartition `json:"partitions"`
}

// finish writes a decided transaction's markers, however long that takes, and
// records its completion. It gives up only when m's term ends.
func (c *Coordinator) finish(ctx context.Context, m *machine, id string, marker Marker, partitions []meta.TopicPartition) {
	for attempt := 1; ; attempt++ {
		var err error
		if partitions, err = c.markAll(ctx, marker, partitions); len(partitions) == 0 {
			break
		}
		if attempt == warnAfterAttempts {
			c.broker.Logger.Warn("a transaction cannot end yet; its markers are being retried",
				"transactional_id", id, "partition", partitions[0], "error", err)
		}
		if !journal.Pause(ctx, attempt) {
			return
		}
	}
	// An error needs no handling: either the record is in the log, or m's
	// successor finds the decision there and starts again.
	_ = c.journal.Do(ctx, id, func(current *machine, s *journal.Step) error {
		if current == m {
			m.complete(s, id)
		}
		return nil
	})
}

// markAll makes one attempt at every partition. It returns those that still
// need the marker, and one of their errors.
func (c *Coordinator) markAll(ctx context.Context, marker Marker, partitions []meta.TopicPartition) (left []meta.TopicPartition, cause error) {
	ctx, cancel := context.WithTimeout(ctx, markPatience)
	defer cancel()
	image := c.broker.Controller.Image()
	byLeader := map[int32][]meta.TopicPartition{}
	for _, tp := range partitions {
		if p := image.Partition(tp); p != nil { // or else its topic has been deleted
			byLeader[p.Leader] = append(byLeader[p.Leader], tp)
		}
	}
	var mu sync.Mutex
	var wg sync.WaitGroup
	for leader, led := range byLeader {
		wg.Go(func() {
			errs := c.markAt(ctx, leader, markRequest{marker, led})
			mu.Lock()
			defer mu.Unlock()
			for i, err := range errs {
				// A partition that has seen a later epoch has nothing open from this one.
				if err != nil && !errors.Is(err, kerr.InvalidProducerEpoch) {
					left, cause = append(left, led[i]), err
				}
			}
		})
	}
	wg.Wait()
	return left, cause
}

func (c *Coordinator) markAt(ctx context.Context, leader int32, req markRequest) []error {
	if leader == c.broker.Controller.NodeID() {
		return c.WriteMarkers(ctx, req.Marker, req.Partitions)
	}
	var codes []int16
	var err error = kerr.LeaderNotAvailable
	if leader != meta.NoNode {
		err = c.broker.Peers.Call(ctx, leader, methodMark, req, &codes)
	}
	if err == nil && len(codes) != len(req.Partitions) {
		err = errors.New("the leader did not answer for every partition")
	}
	errs := slices.Repeat([]error{err}, len(req.Partitions))
	if err == nil {
		for i, code := range codes {
			errs[i] = errcode.FromResponse(code, nil)
		}
	}
	return errs
}

func (c *Coordinator) serveMark(ctx context.Context, req markRequest) (codes []int16, _ error) {
	for _, err := range c.WriteMarkers(ctx, req.Marker, req.Partitions) {
		codes = append(codes, errcode.Of(err))
	}
	return codes, nil
}

// WriteMarkers appends a marker to partitions that this broker leads, waits for
// their replicas, and returns an error for each.
func (c *Coordinator) WriteMarkers(ctx context.Context, marker Marker, partitions []meta.TopicPartition) []error {
	errs := make([]error, len(partitions))
	var wg sync.WaitGroup
	for i, tp := range partitions {
		wg.Go(func() { errs[i] = c.writeMarker(ctx, marker, tp) })
	}
	wg.Wait()
	return errs
}

func (c *Coordinator) writeMarker(ctx context.Context, marker Marker, tp meta.TopicPartition) error {
	p, err := c.broker.Replicas.Leader(tp)
	if err != nil {
		return err
	}
	control := batch.Marker{Commit: marker.Commit, CoordinatorEpoch: marker.CoordinatorEpoch}
	w := replica.Write{
		Batch:  batch.NewMarker(marker.Producer.ID, marker.Producer.Epoch, control, c.broker.Clock.NowMs()),
		Origin: replica.FromMarker, Acks: -1, EpochBumped: marker.EpochBumped,
	}
	if tp.Topic == meta.OffsetsTopic {
		return c.markOffsets(ctx, tp.Partition, w)
	}
	appended, err := p.Append(ctx, w)
	if err != nil {
		return err
	}
	return appended.Wait(ctx)
}
