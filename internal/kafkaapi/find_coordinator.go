package kafkaapi

import (
	"context"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/winnow/winnow/internal/auth"
	"github.com/winnow/winnow/internal/errcode"
	"github.com/winnow/winnow/internal/meta"
)

const (
	coordinatorOfGroup       = 0
	coordinatorOfTransaction = 1
)

func (h *Coordinators) findCoordinator(ctx context.Context, c *caller, req *kmsg.FindCoordinatorRequest, resp *kmsg.FindCoordinatorResponse) {
	ctx, cancel := withTimeout(ctx, 0)
	defer cancel()
	find := func(key string) kmsg.FindCoordinatorResponseCoordinator {
		node, listener, err := h.locate(ctx, c, req.CoordinatorType, key)
		if err != nil {
			node, listener = meta.NoNode, meta.Listener{Port: -1}
		}
		return kmsg.FindCoordinatorResponseCoordinator{
			Key: key, NodeID: node, Host: listener.Host, Port: listener.Port,
			ErrorCode: errcode.Of(err), ErrorMessage: errcode.Message(err),
		}
	}
	if req.Version < 4 {
		found := find(req.CoordinatorKey)
		resp.NodeID, resp.Host, resp.Port = found.NodeID, found.Host, found.Port
		resp.ErrorCode, resp.ErrorMessage = found.ErrorCode, found.ErrorMessage
	}
	for _, key := range req.CoordinatorKeys {
		resp.Coordinators = append(resp.Coordinators, find(key))
	}
}

func (h *Coordinators) locate(ctx context.Context, c *caller, kind int8, key string) (node int32, at meta.Listener, err error) {
	resource, locate := auth.Group(key), h.Groups.Locate
	switch kind {
	case coordinatorOfGroup:
	case coordinatorOfTransaction:
		resource, locate = auth.TransactionalID(key), h.Transactions.Locate
	default:
		return node, at, errcode.New(kerr.InvalidRequest, "there are coordinators only for groups and transactions, not of type %d", kind)
	}
	if err := c.check(auth.Describe, resource); err != nil {
		return node, at, err
	}
	if _, node, err = locate(ctx, key); err != nil {
		return node, at, err
	}
	if broker := h.Controller.Image().Broker(node); broker != nil && broker.Live() {
		if at, ok := broker.Listener(c.Listener); ok {
			return node, at, nil
		}
	}
	return node, at, errcode.New(kerr.CoordinatorNotAvailable, "broker %d cannot be reached on listener %s", node, c.Listener)
}
