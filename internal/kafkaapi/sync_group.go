package kafkaapi

import (
	"cmp"
	"context"
	"errors"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/winnow/winnow/internal/auth"
	"github.com/winnow/winnow/internal/errcode"
)

func (h *Coordinators) syncGroup(ctx context.Context, c *caller, req *kmsg.SyncGroupRequest, resp *kmsg.SyncGroupResponse) {
	err := c.check(auth.Read, auth.Group(req.Group))
	if req.Version >= 5 && (req.ProtocolType == nil || req.Protocol == nil) {
		err = cmp.Or[error](err, kerr.InconsistentGroupProtocol)
	}
	if err == nil {
		*resp, err = h.Groups.Sync(ctx, req)
	}
	if errors.Is(err, kerr.CoordinatorLoadInProgress) {
		// Older clients do not expect that code here.
		err = kerr.RebalanceInProgress
	}
	if err != nil {
		resp.ErrorCode = errcode.Of(err)
	}
}
