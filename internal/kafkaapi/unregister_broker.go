package kafkaapi

import (
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/winnow/winnow/internal/auditlog"
	"github.com/winnow/winnow/internal/auth"
	"github.com/winnow/winnow/internal/errcode"
)

func (h *Leadership) unregisterBroker(ctx context.Context, c *caller, req *kmsg.UnregisterBrokerRequest, resp *kmsg.UnregisterBrokerResponse) {
	err := c.check(auth.Alter, auth.Cluster())
	if err == nil {
		err = h.Controller.Unregister(ctx, req.BrokerID)
		auditlog.Record(ctx, err, "unregistered a broker", "broker", req.BrokerID)
	}
	resp.ErrorCode, resp.ErrorMessage = errcode.Of(err), errcode.Message(err)
}
