package kafkaapi

import (
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/winnow/winnow/internal/auth"
	"github.com/winnow/winnow/internal/errcode"
)

func (h *Coordinators) leaveGroup(ctx context.Context, c *caller, req *kmsg.LeaveGroupRequest, resp *kmsg.LeaveGroupResponse) {
	single := req.Version < 3
	if single {
		req.Members = []kmsg.LeaveGroupRequestMember{{MemberID: req.MemberID}}
	}
	var errs []error
	err := c.check(auth.Read, auth.Group(req.Group))
	if err == nil {
		errs, err = h.Groups.Leave(ctx, req.Group, req.Members)
	}
	if err == nil && single {
		err = errs[0]
	}
	if resp.ErrorCode = errcode.Of(err); err != nil {
		return
	}
	for i, member := range req.Members {
		resp.Members = append(resp.Members, kmsg.LeaveGroupResponseMember{
			MemberID: member.MemberID, InstanceID: member.InstanceID, ErrorCode: errcode.Of(errs[i]),
		})
	}
}
