package kafkaapi

import (
	"cmp"
	"context"
	"errors"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/winnow/winnow/internal/auth"
	"github.com/winnow/winnow/internal/batch"
	"github.com/winnow/winnow/internal/group"
	"github.com/winnow/winnow/internal/meta"
	"github.com/winnow/winnow/internal/txn"
)

func (h *Coordinators) txnOffsetCommit(ctx context.Context, c *caller, req *kmsg.TxnOffsetCommitRequest, resp *kmsg.TxnOffsetCommitResponse) {
	commit := offsetCommit{Commit: group.Commit{
		Group: req.Group, MemberID: req.MemberID, InstanceID: orEmpty(req.InstanceID), Generation: req.Generation,
		Transaction: &group.Transaction{
			ID: req.TransactionalID, Producer: txn.Producer{ID: req.ProducerID, Epoch: req.ProducerEpoch}, Add: req.Version >= 5,
		},
	}}
	denied := cmp.Or(c.check(auth.Write, auth.TransactionalID(req.TransactionalID)), c.check(auth.Read, auth.Group(req.Group)))
	for _, t := range req.Topics {
		name, err := h.permittedTopic(c, auth.Read, t.Topic, t.TopicID, req.Version >= 6)
		answers := make([]kmsg.TxnOffsetCommitResponseTopicPartition, len(t.Partitions))
		for i, p := range t.Partitions {
			answers[i].Partition = p.Partition
			h.include(&commit, &answers[i].ErrorCode, cmp.Or(denied, err), group.Committed{
				TopicPartition: meta.TopicPartition{Topic: name, Partition: p.Partition},
				Offset:         batch.Offset(p.Offset), LeaderEpoch: batch.Epoch(p.LeaderEpoch), Metadata: orEmpty(p.Metadata),
			})
		}
		resp.Topics = append(resp.Topics, kmsg.TxnOffsetCommitResponseTopic{Topic: t.Topic, TopicID: t.TopicID, Partitions: answers})
	}
	if len(commit.Offsets) == 0 {
		return
	}
	errs, err := h.Groups.Commit(ctx, &commit.Commit)
	switch {
	case req.Version < 6 && (errors.Is(err, kerr.GroupIDNotFound) || errors.Is(err, kerr.StaleMemberEpoch)):
		err = kerr.IllegalGeneration
	case req.Version < 2 && errors.Is(err, kerr.CoordinatorLoadInProgress):
		err = kerr.CoordinatorNotAvailable
	case req.Version >= 4 && errors.Is(err, kerr.InvalidTxnState):
		err = kerr.TransactionAbortable
	}
	commit.codes.settle(errs, err)
}
