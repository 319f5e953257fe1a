package kafkaapi

import (
	"context"

	"github.com/winnow/winnow/internal/controller"
	"github.com/winnow/winnow/internal/meta"
)

// Leadership serves the requests with which operators move leaders, replicas
// and brokers. Any broker takes them.
type Leadership struct {
	Controller *controller.Controller
	// Quorum describes the voters. It is nil on a single node.
	Quorum func(context.Context) meta.Quorum
}

// Routes lists the requests served.
func (h *Leadership) Routes() []Route {
	return []Route{
		route(0, 2, h.electLeaders),
		route(0, 1, h.alterPartitionReassignments),
		route(0, 0, h.listPartitionReassignments),
		route(0, 0, h.unregisterBroker),
		route(0, 2, h.describeQuorum),
	}
}
