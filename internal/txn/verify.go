package txn

import (
	"context"
	"errors"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/winnow/winnow/internal/errcode"
	"github.com/winnow/winnow/internal/journal"
	"github.com/winnow/winnow/internal/meta"
)

const (
	methodVerify = "txn.verify"
	// verifyPatience bounds a verification, well inside a client's request timeout.
	verifyPatience = 8 * time.Second
)

type verification struct {
	// ID is bytes because JSON would mangle an id that is not valid UTF-8.
	ID        []byte              `json:"id"`
	Producer  Producer            `json:"producer"`
	Partition meta.TopicPartition `json:"partition"`
	Add       bool                `json:"add"`
}

// Verify asks a transaction's coordinator, wherever it is, whether the
// transaction is open and includes a partition; with add, it has that made so.
// A partition's leader calls it before a write opens a transaction there.
// The errors are fit for a Produce response.
func (c *Coordinator) Verify(ctx context.Context, id string, producerID int64, producerEpoch int16, tp meta.TopicPartition, add bool) error {
	ctx, cancel := context.WithTimeout(ctx, verifyPatience)
	defer cancel()
	v := verification{ID: []byte(id), Producer: Producer{ID: producerID, Epoch: producerEpoch}, Partition: tp, Add: add}
	_, node, err := c.Locate(ctx, id)
	switch {
	case err != nil:
	case node == c.broker.Controller.NodeID():
		_, err = c.serveVerify(ctx, v)
	default:
		err = c.broker.Peers.Call(ctx, node, methodVerify, v, nil)
	}

	switch {
	case err == nil:
		return nil
	case errors.Is(err, kerr.ProducerFenced):
		return errcode.New(kerr.InvalidProducerEpoch, "%w", err)
	case errors.Is(err, kerr.InvalidTxnState), errors.Is(err, kerr.InvalidProducerIDMapping), errors.Is(err, kerr.InvalidRequest):
		return err
	}
	// Every producer retries this code, and none takes it for news about the partition's leader.
	return errcode.New(kerr.NotEnoughReplicas, "the transaction could not be verified: %w", err)
}

func (c *Coordinator) serveVerify(ctx context.Context, v verification) (struct{}, error) {
	// A partition that the coordinator does not know yet would get no marker.
	if c.broker.Controller.Image().Partition(v.Partition) == nil {
		return struct{}{}, errcode.New(kerr.UnknownTopicOrPartition, "the coordinator does not know %s", v.Partition)
	}
	id := string(v.ID)
	return struct{}{}, c.do(ctx, id, func(m *machine, s *journal.Step) error {
		if v.Add {
			return m.addPartitions(s, id, v.Producer, []meta.TopicPartition{v.Partition}, true)
		}
		return m.verify(id, v.Producer, v.Partition)
	})
}
