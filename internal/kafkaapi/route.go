// Package kafkaapi serves Kafka's requests. Each has a file of its own, which
// authorizes the caller, calls the part that does the work, and fills in the
// response.
package kafkaapi

import (
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/winnow/winnow/internal/wire"
)

const (
	// defaultTimeout stands in for a request's timeout if that is not positive.
	defaultTimeout = 30 * time.Second
	// maxTimeout bounds how long a request's own timeout can keep it waiting.
	maxTimeout = 5 * time.Minute
)

// Route is one type of request, the versions that are served, and its handler.
type Route struct {
	key                    int16
	minVersion, maxVersion int16
	serve                  func(context.Context, *caller, kmsg.Request) (wire.Reply, error)
}

// route makes a Route of a handler that fills in a response, which arrives
// with its defaults set. The handler may block, and may keep the request.
func route[Req kmsg.Request, Resp kmsg.Response](minVersion, maxVersion int16, serve func(context.Context, *caller, Req, Resp)) Route {
	return replyRoute(minVersion, maxVersion, func(ctx context.Context, c *caller, req Req) (wire.Reply, error) {
		resp := req.ResponseKind().(Resp)
		serve(ctx, c, req, resp)
		resp.SetVersion(req.GetVersion())
		return wire.Reply{Response: resp}, nil
	})
}

// replyRoute makes a Route of a handler that builds the whole reply.
func replyRoute[Req kmsg.Request](minVersion, maxVersion int16, serve func(context.Context, *caller, Req) (wire.Reply, error)) Route {
	var kind Req
	return Route{
		key:        kind.Key(),
		minVersion: minVersion,
		maxVersion: maxVersion,
		serve: func(ctx context.Context, c *caller, req kmsg.Request) (wire.Reply, error) {
			return serve(ctx, c, req.(Req))
		},
	}
}

func timeoutOf(timeoutMs int32) time.Duration {
	if timeoutMs <= 0 {
		return defaultTimeout
	}
	return min(time.Duration(timeoutMs)*time.Millisecond, maxTimeout)
}

// withTimeout bounds ctx by a request's timeout.
func withTimeout(ctx context.Context, timeoutMs int32) (context.Context, context.CancelFunc) {
	return context.WithTimeout(ctx, timeoutOf(timeoutMs))
}
