package kafkaapi

import (
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/winnow/winnow/internal/auth"
	"github.com/winnow/winnow/internal/errcode"
)

func (h *Coordinators) joinGroup(ctx context.Context, c *caller, req *kmsg.JoinGroupRequest, resp *kmsg.JoinGroupResponse) {
	err := c.check(auth.Read, auth.Group(req.Group))
	if err == nil {
		*resp, err = h.Groups.Join(ctx, groupClient(c), req)
	}
	if err != nil {
		*resp = kmsg.JoinGroupResponse{ErrorCode: errcode.Of(err), Generation: -1, MemberID: req.MemberID}
	}
}
