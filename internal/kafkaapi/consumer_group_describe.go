package kafkaapi

import (
	"context"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/winnow/winnow/internal/auth"
	"github.com/winnow/winnow/internal/errcode"
)

func (h *Coordinators) consumerGroupDescribe(ctx context.Context, c *caller, req *kmsg.ConsumerGroupDescribeRequest, resp *kmsg.ConsumerGroupDescribeResponse) {
	for _, id := range distinctIDs(req.Groups) {
		var described kmsg.ConsumerGroupDescribeResponseGroup
		err := c.check(auth.Describe, auth.Group(id))
		if err == nil {
			described, err = h.Groups.DescribeConsumer(ctx, id)
		}
		if err == nil && !mayDescribeAssignments(c, described.Members) {
			err = errcode.New(kerr.TopicAuthorizationFailed, "the group consumes topics that %s may not describe", c.Principal)
		}
		if err != nil {
			described = kmsg.NewConsumerGroupDescribeResponseGroup()
			described.ErrorCode, described.ErrorMessage = errcode.Of(err), errcode.Message(err)
		} else if req.IncludeAuthorizedOperations {
			described.AuthorizedOperations = c.operations(auth.Group(id))
		}
		described.Group = id
		resp.Groups = append(resp.Groups, described)
	}
}

func mayDescribeAssignments(c *caller, members []kmsg.ConsumerGroupDescribeResponseGroupMember) bool {
	for _, member := range members {
		for _, t := range slices.Concat(member.Assignment.TopicPartitions, member.TargetAssignment.TopicPartitions) {
			if !c.allowed(auth.Describe, auth.Topic(t.Topic)) {
				return false
			}
		}
	}
	return true
}
