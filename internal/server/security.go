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
	quorum, err := s.static.Quorum()
	if err != nil {
		return err
	}
	s.security, err = auth.New(auth.Options{
		Static: s.opts.Static, Logger: s.opts.Logger, Clustered: quorum.Broker && !quorum.SingleNode(),
	})
	return err
}

// openSecurity adds the users, rights and quotas that the metadata holds.
func (s *Server) openSecurity(ctx context.Context) error {
	return s.security.UseMetadata(ctx, s.controller)
}
