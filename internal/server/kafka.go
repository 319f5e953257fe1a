package server

import "context"

type kafka struct{}

func (s *Server) serveKafka(context.Context) error { return nil }
