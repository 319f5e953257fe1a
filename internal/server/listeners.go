package server

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"syscall"

	"github.com/winnow/winnow/internal/config"
)

type listeners struct {
	// endpoints has every advertised address complete, with the bound port.
	endpoints config.Endpoints
	// sockets holds the broker listeners, in the order of endpoints.Brokers.
	sockets    []net.Listener
	httpSocket net.Listener
}

// bindListeners comes first, so that a port in use stops start-up before any
// file is touched. Early clients wait in the backlog.
func (s *Server) bindListeners(ctx context.Context) (err error) {
	if s.endpoints, err = s.static.Endpoints(); err != nil {
		return err
	}
	for i := range s.endpoints.Brokers {
		socket, err := s.bind(ctx, config.Listeners.Name, &s.endpoints.Brokers[i])
		if err != nil {
			return err
		}
		s.sockets = append(s.sockets, socket)
	}
	s.httpSocket, err = s.bind(ctx, config.HTTPListener.Name, &s.endpoints.HTTP)
	return err
}

// bind listens, and completes the listener's advertised address.
func (s *Server) bind(ctx context.Context, setting string, l *config.Listener) (net.Listener, error) {
	socket, err := new(net.ListenConfig).Listen(ctx, "tcp", l.Bind.String())
	if errors.Is(err, syscall.EADDRINUSE) {
		return nil, fmt.Errorf("%s is already in use: stop the program that listens there, or change %s", l.Bind, setting)
	} else if err != nil {
		return nil, fmt.Errorf("%s: %w", setting, err)
	}
	s.onStopDo(func() { _ = socket.Close() }) // whoever serves it has usually closed it

	if l.Advertised.Port == 0 {
		l.Advertised.Port = socket.Addr().(*net.TCPAddr).Port
	}
	if l.Advertised.Wildcard() {
		if l.Advertised.Host, err = os.Hostname(); err != nil {
			return nil, fmt.Errorf("%s names no host, and this machine's name is unknown: %w", setting, err)
		}
	}
	return socket, nil
}

// Addr returns the advertised host:port of the first listener for clients.
func (s *Server) Addr() string {
	if len(s.endpoints.Brokers) == 0 {
		return ""
	}
	return s.endpoints.Brokers[0].Advertised.String()
}

// HTTPURL returns the advertised address of the console and the API.
func (s *Server) HTTPURL() string {
	if s.endpoints.HTTPAdvertisedProtocol.TLS() {
		return "https://" + s.endpoints.HTTP.Advertised.String()
	}
	return "http://" + s.endpoints.HTTP.Advertised.String()
}
