package server

import (
	"net/http"

	"github.com/winnow/winnow/internal/console"
	"github.com/winnow/winnow/internal/metrics"
)

func (s *Server) startConsole() http.Handler {
	pages := console.New(console.Options{Admin: s.admin, Clock: s.opts.Clock, Logger: s.opts.Logger})
	s.onStopDo(pages.Close)
	return pages
}

func (s *Server) metricsHandler() http.Handler {
	return metrics.Handler(metrics.Sources{
		Admin: s.admin, Cleaner: s.cleaner, Clock: s.opts.Clock, Controller: s.controller,
		Network: s.wire, Replicas: s.replicas, Store: s.store, Version: s.opts.Version,
		MetadataFull: s.metadataFull,
	}, s.opts.Logger)
}
