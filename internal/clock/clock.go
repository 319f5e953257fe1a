// Package clock tells the time by which data ages: record arrival, retention,
// compaction lags, delete horizons and the expiry of offsets and producers.
//
// Liveness (sessions, heartbeats, request timeouts) uses package time instead,
// so a test can let a week of retention pass without evicting a consumer.
package clock

import (
	"sync"
	"sync/atomic"
	"time"
)

// Clock is the wall clock plus the sum of all steps made with Advance.
// The zero value follows the wall clock and is safe for concurrent use.
type Clock struct {
	skew atomic.Int64

	mu      sync.Mutex
	stepped chan struct{}
}

// Now returns the current time, without a monotonic reading.
func (c *Clock) Now() time.Time {
	return time.Now().Round(0).Add(time.Duration(c.skew.Load()))
}

// NowMs returns the current time in milliseconds since the Unix epoch.
func (c *Clock) NowMs() int64 { return c.Now().UnixMilli() }

// Advance steps the clock by d, which may be negative.
func (c *Clock) Advance(d time.Duration) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.skew.Add(int64(d))
	if c.stepped != nil {
		close(c.stepped)
		c.stepped = nil
	}
}

// Stepped returns a channel that the next Advance closes. Whoever sleeps until
// a time on this clock takes the channel before reading the time, and selects
// on it beside the timer.
func (c *Clock) Stepped() <-chan struct{} {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.stepped == nil {
		c.stepped = make(chan struct{})
	}
	return c.stepped
}
