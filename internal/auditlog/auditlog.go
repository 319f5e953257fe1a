// Package auditlog logs who changed what in the cluster.
//
// A port puts its caller in the context, and the code that makes a change
// records it. So a change is logged once, in the same words from every port.
package auditlog

import (
	"context"
	"log/slog"
	"maps"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/winnow/winnow/internal/errcode"
)

// maxTextBytes bounds each text that a client chose.
const maxTextBytes = 1024

// Caller is who asked for a change.
type Caller struct {
	Principal string
	Host      string
	// Listener is the Kafka listener's name, or HTTP.
	Listener string
	// ClientID is empty over HTTP.
	ClientID string
}

type source struct {
	logger *slog.Logger
	caller Caller
}

type sourceKey struct{}

// WithCaller returns a context whose changes are logged as the caller's.
func WithCaller(ctx context.Context, logger *slog.Logger, caller Caller) context.Context {
	return context.WithValue(ctx, sourceKey{}, &source{logger, caller})
}

// Record logs a change that ended with err, unless it was refused. One that
// timed out may still take effect, so it is logged as unconfirmed. A context
// without a caller is the broker's own work, and logs nothing.
//
// change is a constant. details are slog's pairs, and hold no secret, record key or record value.
func Record(ctx context.Context, err error, change string, details ...any) {
	from, ok := ctx.Value(sourceKey{}).(*source)
	if !ok || err != nil && errcode.Of(err) != kerr.RequestTimedOut.Code {
		return
	}
	var attrs []any
	for _, detail := range details {
		if text, ok := detail.(string); ok {
			detail = shorten(text)
		}
		attrs = append(attrs, detail)
	}
	who := from.caller
	attrs = append(attrs, "principal", shorten(who.Principal), "client", who.Host, "listener", who.Listener)
	if who.ClientID != "" {
		attrs = append(attrs, "client_id", shorten(who.ClientID))
	}
	if err != nil {
		from.logger.Warn(change, append(attrs, "unconfirmed", err)...)
		return
	}
	from.logger.Info(change, attrs...)
}

// Settings is a detail that holds settings, by name. Live settings are never secret.
func Settings(key string, values map[string]string) slog.Attr {
	var attrs []slog.Attr
	for _, name := range slices.Sorted(maps.Keys(values)) {
		attrs = append(attrs, slog.String(name, shorten(values[name])))
	}
	return slog.GroupAttrs(key, attrs...)
}

func shorten(text string) string {
	if len(text) <= maxTextBytes {
		return text
	}
	return strings.ToValidUTF8(text[:maxTextBytes], "") + "..."
}
