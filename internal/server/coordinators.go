package server

import (
	"context"

	"github.com/winnow/winnow/internal/erase"
	"github.com/winnow/winnow/internal/group"
	"github.com/winnow/winnow/internal/growth"
	"github.com/winnow/winnow/internal/journal"
	"github.com/winnow/winnow/internal/kafkaapi"
	"github.com/winnow/winnow/internal/txn"
)

type coordinators struct {
	groups       *group.Coordinator
	transactions *txn.Coordinator
	erasures     *erase.Coordinator
}

func (s *Server) startCoordinators(context.Context) error {
	broker := journal.Broker{
		Logger: s.opts.Logger, Clock: s.opts.Clock, Controller: s.controller, Replicas: s.replicas, Peers: s.peers,
	}
	// Offsets in a transaction tie the two together: groups ask whether it is
	// open, and its marker passes through them.
	s.transactions = txn.New(broker)
	s.groups = group.Start(broker, s.transactions.Verify)
	s.onStopDo(s.groups.Close)
	s.transactions.Start(s.groups.WriteMarker)
	s.onStopDo(s.transactions.Close)

	s.erasures = erase.Start(erase.Options{Broker: broker, Cleaner: s.cleaner, Store: s.store})
	s.onStopDo(s.erasures.Close)

	forwarder := growth.Start(growth.Options{Logger: s.opts.Logger, Controller: s.controller, Replicas: s.replicas, Peers: s.peers})
	s.onStopDo(forwarder.Close)
	return nil
}

func (s *Server) coordinatorRoutes() []kafkaapi.Route {
	return (&kafkaapi.Coordinators{
		Groups: s.groups, Transactions: s.transactions, Controller: s.controller, Replicas: s.replicas,
	}).Routes()
}
