package kafkaapi

import (
	"context"
	"errors"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/winnow/winnow/internal/auth"
	"github.com/winnow/winnow/internal/errcode"
)

func (h *Coordinators) heartbeat(ctx context.Context, c *caller, req *kmsg.HeartbeatRequest, resp *kmsg.HeartbeatResponse) {
	err := c.check(auth.Read, auth.Group(req.Group))
	if err == nil {
		err = h.Groups.Heartbeat(ctx, req)
	}
	// Clients do not expect that code here, and sessions start anew after loading.
	if !errors.Is(err, kerr.CoordinatorLoadInProgress) {
		resp.ErrorCode = errcode.Of(err)
	}
}
