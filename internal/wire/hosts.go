package wire

import (
	"context"
	"log/slog"
	"net"
	"time"

	"github.com/winnow/winnow/internal/config"
)

// lookUpTimeout bounds the wait for all the names in max.connections.per.ip.overrides.
const lookUpTimeout = 10 * time.Second

// addressLimits is how many connections each client address may have.
type addressLimits struct {
	others    int
	overrides map[string]int // by address, spelled as in auth.Identity
}

// addressLimitsFrom looks host names up. One that is not found has no override.
func addressLimitsFrom(settings config.Layers, log *slog.Logger) addressLimits {
	ctx, cancel := context.WithTimeout(context.Background(), lookUpTimeout)
	defer cancel()
	limits := addressLimits{others: config.MaxConnectionsPerIP.In(settings), overrides: map[string]int{}}
	for host, limit := range settings.ConnectionLimitsByHost() {
		addresses, err := net.DefaultResolver.LookupNetIP(ctx, "ip", host)
		if err != nil {
			log.Warn("ignoring a host in max.connections.per.ip.overrides", "host", host, "cause", err)
		}
		for _, address := range addresses {
			limits.overrides[address.Unmap().WithZone("").String()] = limit
		}
	}
	return limits
}

func (l addressLimits) of(address string) int {
	if limit, ok := l.overrides[address]; ok {
		return limit
	}
	return l.others
}
