package server

import "context"

type coordinators struct{}

func (s *Server) startCoordinators(context.Context) error { return nil }
