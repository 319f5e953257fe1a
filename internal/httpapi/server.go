package httpapi

import (
	"context"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"time"
)

// Server serves the HTTP port.
type Server struct {
	http   *http.Server
	cancel context.CancelFunc
	// connections counts the open ones, whose handlers may still be using the broker.
	connections sync.WaitGroup
}

// NewServer returns a server that is not yet serving.
func NewServer(opts Options, limits Limits) *Server {
	ctx, cancel := context.WithCancel(context.Background())
	s := &Server{cancel: cancel}
	s.http = &http.Server{
		Handler:           limitBodies(limits, newHandler(opts)),
		MaxHeaderBytes:    maxHeaderBytes,
		ReadHeaderTimeout: headerTimeout,
		IdleTimeout:       idleTimeout,
		ErrorLog:          slog.NewLogLogger(opts.Logger.Handler(), slog.LevelDebug),
		BaseContext:       func(net.Listener) context.Context { return ctx },
		ConnState: func(_ net.Conn, state http.ConnState) {
			switch state {
			case http.StateNew:
				s.connections.Add(1)
			case http.StateClosed, http.StateHijacked:
				s.connections.Done()
			}
		},
	}
	return s
}

// Serve returns http.ErrServerClosed after Close.
func (s *Server) Serve(socket net.Listener) error { return s.http.Serve(socket) }

// Close gives running requests a moment, ends the rest, and waits for their handlers.
func (s *Server) Close(grace time.Duration) {
	ctx, cancel := context.WithTimeout(context.Background(), grace)
	defer cancel()
	_ = s.http.Shutdown(ctx) // Whatever is left is cut off below.
	s.cancel()
	_ = s.http.Close()
	s.connections.Wait()
}
