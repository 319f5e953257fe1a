package server

import (
	"context"

	"github.com/winnow/winnow/internal/auth"
)

type access struct {
	security *auth.Security
}

// readSecurity comes first: nothing listens under settings that cannot be honoured.
func (s *Server) readSecurity(context.Context) (err error) {
	s.security, err = auth.New(auth.Options{Static: s.opts.Static, Logger: s.opts.Logger})
	return err
}

// openSecurity adds the users, rights and quotas that the metadata holds.
func (s *Server) openSecurity(ctx context.Context) error {
	return s.security.UseMetadata(ctx, s.controller)
}
