package server

import "context"

type web struct{}

func (s *Server) serveHTTP(context.Context) error { return nil }
