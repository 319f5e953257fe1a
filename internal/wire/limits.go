package wire

import (
	"time"

	"github.com/winnow/winnow/internal/config"
)

const (
	// maxElements bounds the array entries and tagged fields of one request.
	maxElements = 250_000
	// Requests with more than smallRequestElements also share one maxElements,
	// as an element costs hundreds of bytes once decoded and answered.
	smallRequestElements = 4096
	// Frames over hugeFrameBytes are bulk requests to the memory budget.
	hugeFrameBytes = 4 << 20
	// maxPending bounds the unanswered Produce requests of one connection.
	maxPending = 64

	// Limits on a connection that has yet to log in.
	maxLoginFrameBytes = 16 << 10
	maxLoginElements   = 16
	maxLoggingIn       = 1024
	loginTimeout       = 10 * time.Second

	// closeGrace is how long a closing connection may take to answer the
	// requests that it has started.
	closeGrace = time.Second

	forEver = 100 * 365 * 24 * time.Hour
)

// limits are the bounds that an operator may change.
type limits struct {
	frameBytes  int
	connections int
	idle        time.Duration
	// These follow from the limit of open files.
	descriptors, loggingIn int
}

func limitsFrom(settings config.Layers, descriptors int) limits {
	l := limits{
		frameBytes:  config.MaxRequestBytes.In(settings),
		connections: config.MaxConnections.In(settings),
		idle:        forEver,
		descriptors: descriptors,
		loggingIn:   min(maxLoggingIn, max(descriptors/2, 1)),
	}
	if ms := config.MaxIdleMs.In(settings); ms > 0 && ms < forEver.Milliseconds() {
		l.idle = time.Duration(ms) * time.Millisecond
	}
	return l
}

// transferTimeout is how long a client may take to send or receive a frame.
func transferTimeout(size int) time.Duration {
	return 30*time.Second + time.Duration(size>>20)*time.Second
}
