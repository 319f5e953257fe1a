package server

import (
	"context"

	"github.com/winnow/winnow/internal/cleaner"
	"github.com/winnow/winnow/internal/config"
	"github.com/winnow/winnow/internal/erase"
	"github.com/winnow/winnow/internal/meta"
	"github.com/winnow/winnow/internal/peer"
	"github.com/winnow/winnow/internal/replica"
)

type partitions struct {
	peers    *peer.Pool
	cleaner  *cleaner.Cleaner
	replicas *replica.Manager
}

// startPartitions recovers the logs, joins the cluster and takes up the roles that it gives.
func (s *Server) startPartitions(ctx context.Context) error {
	if err := s.controller.RepairInternalTopics(ctx); err != nil {
		return err
	}
	s.peers = peer.NewPool(peer.Options{
		NodeID: s.nodeID(), Address: s.peerAddress, Dial: s.security.Peer.Dial, Login: s.security.Peer.Login,
	})
	s.onStop(s.peers.Close)

	s.cleaner = cleaner.New(cleaner.Options{Logger: s.opts.Logger, Clock: s.opts.Clock, Config: s.controller.Layers})
	s.onStopDo(s.cleaner.Close)

	gate := new(erase.Gate)
	s.replicas = replica.NewManager(replica.Options{
		NodeID: s.nodeID(), Store: s.store, Controller: s.controller, Cleaner: s.cleaner, Peers: s.peers,
		Settings: s.controller.Layers, Logger: s.opts.Logger, Clock: s.opts.Clock,
		OwesErasure: gate.Owes, ErasedBelow: gate.ErasedBelow,
	})
	s.onStop(s.replicas.Close)

	losses := s.replicas.Recover(s.controller.Image())
	if err := s.controller.Join(ctx, s.replicas.LogEnd, losses...); err != nil {
		return err
	}
	s.reportSettings()
	s.replicas.Apply(s.controller.Image())
	s.store.StartPatrol()
	s.onStopDo(s.controller.Watcher().Subscribe(func(previous, next *meta.Image) {
		s.replicas.Apply(next)
		if next.SettingsChanged(previous) {
			s.cleaner.Reconfigure()
		}
		if previous == nil {
			return
		}
		for _, broker := range previous.LiveBrokers() {
			if !next.Live(broker.ID) {
				s.peers.HangUp(broker.ID)
			}
		}
	}))
	return nil
}

func (s *Server) peerAddress(node int32) (string, bool) {
	broker := s.controller.Image().Broker(node)
	if broker == nil {
		return "", false
	}
	l, ok := broker.Listener(s.endpoints.InterBroker)
	return config.Address{Host: l.Host, Port: int(l.Port)}.String(), ok
}
