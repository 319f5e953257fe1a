package server

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"time"

	"golang.org/x/net/netutil"

	"github.com/winnow/winnow/internal/admin"
	"github.com/winnow/winnow/internal/config"
	"github.com/winnow/winnow/internal/httpapi"
)

// httpDrainTimeout is how long a stop waits for requests that are under way.
const httpDrainTimeout = time.Second

type web struct {
	admin *admin.Service
}

// checkHTTPExposure refuses to open the data to the network by oversight.
func (s *Server) checkHTTPExposure(context.Context) error {
	if s.endpoints.HTTP.Bind.Loopback() || s.security.LoginRequired() || config.HTTPAllowAnonymous.In(s.static) {
		return nil
	}
	return fmt.Errorf("%s is %s, which other machines can reach, and no login is needed: put it on 127.0.0.1, require a login, or set %s=true",
		config.HTTPListener.Name, s.endpoints.HTTP.Bind, config.HTTPAllowAnonymous.Name)
}

func (s *Server) serveHTTP(context.Context) error {
	s.admin = admin.New(admin.Options{
		Controller: s.controller, Replicas: s.replicas, Store: s.store, Cleaner: s.cleaner, Groups: s.groups, Erasures: s.erasures, Peers: s.peers,
		Authorizer: s.security.Authorizer, Clock: s.opts.Clock, Logger: s.opts.Logger, Version: s.opts.Version,
	})
	s.onStopDo(s.admin.Close)

	hosts := append([]string{s.endpoints.HTTP.Bind.Host, s.endpoints.HTTP.Advertised.Host}, config.HTTPAllowedHosts.In(s.static)...)
	for _, listener := range s.endpoints.Brokers {
		hosts = append(hosts, listener.Advertised.Host)
	}
	socket := netutil.LimitListener(s.httpSocket, s.descriptors.httpConnections)
	if settings := s.security.ServerTLS("HTTP"); settings != nil {
		socket = tls.NewListener(socket, settings)
	}
	server := httpapi.NewServer(httpapi.Options{
		Admin: s.admin, Logger: s.opts.Logger, ClusterID: s.controller.Image().ClusterID(),
		Authenticate: s.security.AuthenticateHTTP, Hosts: hosts, Ready: s.ready,
		Console: s.startConsole(), Metrics: s.metricsHandler(),
	}, httpapi.Limits{Memory: s.memory, MaxMessageBytes: s.maxMessageBytes})
	served := make(chan struct{})
	go func() {
		defer close(served)
		if err := server.Serve(socket); !errors.Is(err, http.ErrServerClosed) {
			s.opts.Logger.Error("the HTTP port has stopped serving", "error", err)
		}
	}()
	s.onStopDo(func() {
		server.Close(httpDrainTimeout)
		<-served
	})
	return nil
}

func (s *Server) maxMessageBytes(name string) int64 {
	layers := s.controller.Layers()
	if topic := s.controller.Image().Topic(name); topic != nil {
		layers = layers.WithTopic(topic.Settings)
	}
	return int64(config.MaxMessageBytes.In(layers))
}

func (s *Server) ready() error {
	if !s.controller.InSession() {
		return errors.New("the cluster's metadata is out of reach")
	}
	return nil
}
