package kafkaapi

import (
	"cmp"
	"context"
	"errors"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/winnow/winnow/internal/auth"
	"github.com/winnow/winnow/internal/batch"
	"github.com/winnow/winnow/internal/errcode"
	"github.com/winnow/winnow/internal/group"
	"github.com/winnow/winnow/internal/meta"
)

func (h *Coordinators) offsetCommit(ctx context.Context, c *caller, req *kmsg.OffsetCommitRequest, resp *kmsg.OffsetCommitResponse) {
	commit := offsetCommit{Commit: group.Commit{
		Group: req.Group, MemberID: req.MemberID, InstanceID: orEmpty(req.InstanceID), Generation: req.Generation,
		RetentionMs: req.RetentionTimeMillis, KnowsEpochs: req.Version >= 9,
	}}
	denied := c.check(auth.Read, auth.Group(req.Group))
	for _, t := range req.Topics {
		name, err := h.permittedTopic(c, auth.Read, t.Topic, t.TopicID, req.Version >= 10)
		answers := make([]kmsg.OffsetCommitResponseTopicPartition, len(t.Partitions))
		for i, p := range t.Partitions {
			answers[i].Partition = p.Partition
			h.include(&commit, &answers[i].ErrorCode, cmp.Or(denied, err), group.Committed{
				TopicPartition: meta.TopicPartition{Topic: name, Partition: p.Partition},
				Offset:         batch.Offset(p.Offset), LeaderEpoch: batch.Epoch(p.LeaderEpoch), Metadata: orEmpty(p.Metadata),
			})
		}
		resp.Topics = append(resp.Topics, kmsg.OffsetCommitResponseTopic{Topic: t.Topic, TopicID: t.TopicID, Partitions: answers})
	}
	if len(commit.Offsets) == 0 {
		return
	}
	errs, err := h.Groups.Commit(ctx, &commit.Commit)
	if errors.Is(err, kerr.GroupIDNotFound) && req.Version < 9 {
		err = kerr.IllegalGeneration
	}
	commit.codes.settle(errs, err)
}

// offsetCommit gathers the offsets that are to go to the coordinator.
type offsetCommit struct {
	group.Commit
	codes outcomes
}

// include adds an offset to a commit, unless it is refused or its partition is unknown.
func (h *Coordinators) include(commit *offsetCommit, code *int16, refusal error, offset group.Committed) {
	if refusal == nil && h.Controller.Image().Partition(offset.TopicPartition) == nil {
		refusal = kerr.UnknownTopicOrPartition
	}
	if *code = errcode.Of(refusal); refusal == nil {
		commit.Offsets, commit.codes = append(commit.Offsets, offset), append(commit.codes, code)
	}
}
