package config

import (
	"errors"
	"math"
	"strconv"
	"strings"
)

// Limits on clients' connections.
var (
	MaxRequestBytes = intSetting("socket.request.max.bytes", 100<<20,
		"A larger request closes its connection.", atLeast(1))
	MaxQueuedRequestBytes = longSetting("queued.max.request.bytes", 128<<20,
		"The memory that Kafka requests and HTTP bodies over 64 KiB share; further ones wait unread. It is at least socket.request.max.bytes, and -1 means the default.",
		actsAsAtLeast(-1))
	MaxConnections = intSetting("max.connections", 10_000,
		"Further connections are closed at once, except on a separate inter-broker listener.", atLeast(0))
	MaxConnectionsPerIP = intSetting("max.connections.per.ip", math.MaxInt32,
		"The same limit for each client address. With 0, only the addresses in max.connections.per.ip.overrides may connect.", atLeast(0))
	maxConnectionsOverrides = stringSetting("max.connections.per.ip.overrides", "",
		"Limits that replace max.connections.per.ip, as host:count pairs. Host names are looked up once, at the start.",
		checkedBy(func(value string) error { _, err := parseHostLimits(value); return err }))
	MaxIdleMs = longSetting("connections.max.idle.ms", 10*minuteMs,
		"A connection that sends nothing for this long is closed. -1 keeps it open, and so does 0.", actsAsAtLeast(-1))
)

// ConnectionLimitsByHost returns max.connections.per.ip.overrides, by host name or address.
func (l Layers) ConnectionLimitsByHost() map[string]int {
	limits, _ := parseHostLimits(maxConnectionsOverrides.In(l)) // In returns only text that parses
	return limits
}

func parseHostLimits(text string) (map[string]int, error) {
	pairs, _ := parseList(text)
	limits := map[string]int{}
	for _, pair := range pairs {
		colon := strings.LastIndexByte(pair, ':') // an IPv6 address has several
		count, err := strconv.Atoi(strings.TrimSpace(pair[colon+1:]))
		if colon < 1 || err != nil {
			return nil, errors.New("must be host:count pairs, such as 10.0.0.5:100,app.example.com:200")
		}
		limits[strings.Trim(pair[:colon], "[] ")] = count
	}
	return limits, nil
}
