package kafkaapi

import (
	"context"
	"errors"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/winnow/winnow/internal/auth"
	"github.com/winnow/winnow/internal/errcode"
)

func (h *Coordinators) describeGroups(ctx context.Context, c *caller, req *kmsg.DescribeGroupsRequest, resp *kmsg.DescribeGroupsResponse) {
	for _, id := range distinctIDs(req.Groups) {
		var described kmsg.DescribeGroupsResponseGroup
		err := c.check(auth.Describe, auth.Group(id))
		if err == nil {
			described, err = h.Groups.DescribeClassic(ctx, id)
		}
		if err != nil {
			described = kmsg.NewDescribeGroupsResponseGroup()
		}
		if errors.Is(err, kerr.GroupIDNotFound) {
			if described.State = "Dead"; req.Version < 6 {
				err = nil
			}
		}
		if err == nil && req.IncludeAuthorizedOperations {
			described.AuthorizedOperations = c.operations(auth.Group(id))
		}
		described.Group, described.ErrorCode, described.ErrorMessage = id, errcode.Of(err), errcode.Message(err)
		resp.Groups = append(resp.Groups, described)
	}
}
