package server

import (
	"context"

	"github.com/winnow/winnow/internal/config"
	"github.com/winnow/winnow/internal/kafkaapi"
	"github.com/winnow/winnow/internal/wire"
)

type kafka struct {
	wire *wire.Server
}

// serveKafka starts answering on the sockets that bindListeners opened.
func (s *Server) serveKafka(context.Context) error {
	api := kafkaapi.New(kafkaapi.Options{
		Controller: s.controller,
		Replicas:   s.replicas,
		Store:      s.store,
		Peers:      s.peers,
		Security:   s.security,
		Logger:     s.opts.Logger,
		HTTPURL:    s.HTTPURL(),

		VerifyTransaction: s.transactions.Verify,
		Features:          kafkaapi.CoordinatorFeatures(),
	}, s.coordinatorRoutes(), s.leadershipRoutes())

	listeners := make([]wire.Listener, len(s.sockets))
	for i, l := range s.endpoints.Brokers {
		listeners[i] = wire.Listener{
			Listener:   s.sockets[i],
			Name:       l.Name,
			Access:     s.security.Access(l.Name),
			ForBrokers: len(listeners) > 1 && l.Name == s.endpoints.InterBroker && config.InterBrokerListenerName.SetIn(s.static),
		}
	}
	s.warnOfFileLimit()
	s.wire = wire.Serve(wire.Options{
		Handler: api, Logger: s.opts.Logger, Settings: s.static,
		Memory: s.memory, Descriptors: s.descriptors.kafkaConnections,
	}, listeners...)
	s.onStop(s.wire.Close)
	return nil
}
