package server

import "context"

type partitions struct{}

func (s *Server) startPartitions(context.Context) error { return nil }
