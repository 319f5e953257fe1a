package kafkaapi

import (
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/winnow/winnow/internal/auth"
	"github.com/winnow/winnow/internal/errcode"
)

func (h *Coordinators) consumerGroupHeartbeat(ctx context.Context, c *caller, req *kmsg.ConsumerGroupHeartbeatRequest, resp *kmsg.ConsumerGroupHeartbeatResponse) {
	err := c.check(auth.Read, auth.Group(req.Group))
	for _, topic := range req.SubscribedTopicNames {
		if err == nil {
			err = c.check(auth.Describe, auth.Topic(topic))
		}
	}
	if err == nil {
		*resp, err = h.Groups.ConsumerHeartbeat(ctx, groupClient(c), req)
	}
	if err != nil {
		*resp = kmsg.ConsumerGroupHeartbeatResponse{ErrorCode: errcode.Of(err), ErrorMessage: errcode.Message(err)}
	}
}
