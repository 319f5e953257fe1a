package config

import "math"

// Limits on clients' connections.
var (
	MaxRequestBytes = intSetting("socket.request.max.bytes", 100<<20,
		"A larger request closes its connection.", atLeast(1))
	MaxQueuedRequestBytes = longSetting("queued.max.request.bytes", 128<<20,
		"The memory that requests over 64 KiB share; further ones wait unread. It is at least socket.request.max.bytes, and -1 means the default.",
		atLeast(-1))
	MaxConnections = intSetting("max.connections", 10_000,
		"Further connections are closed at once, except on a separate inter-broker listener.", atLeast(1))
	MaxConnectionsPerIP = intSetting("max.connections.per.ip", math.MaxInt32,
		"The same limit for each client address.", atLeast(1))
	MaxIdleMs = longSetting("connections.max.idle.ms", 10*minuteMs,
		"A connection that sends nothing for this long is closed. -1 keeps it open.", atLeast(-1))
)
