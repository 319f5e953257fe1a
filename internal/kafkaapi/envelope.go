package kafkaapi

import (
	"context"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/winnow/winnow/internal/auth"
	"github.com/winnow/winnow/internal/errcode"
)

// envelope carries the calls that brokers make to each other.
func (a *API) envelope(ctx context.Context, c *caller, req *kmsg.EnvelopeRequest, resp *kmsg.EnvelopeResponse) {
	if err := c.check(auth.ClusterAction, auth.Cluster()); err != nil {
		resp.ErrorCode = errcode.Of(err)
		return
	}
	// Without ACLs anyone passes that check, and these calls reach what no client
	// may, such as the secrets of running erasures.
	if !a.Security.Clustered {
		resp.ErrorCode = kerr.InvalidRequest.Code
		return
	}
	*resp = *a.Peers.Serve(ctx, req)
}
