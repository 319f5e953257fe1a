package cleaner

import (
	"context"
	"math"
	"runtime"
	"time"

	"golang.org/x/time/rate"

	"github.com/winnow/winnow/internal/config"
)

const (
	// Rolls, deletions and small sweeps mostly wait for the disk, so several run at once
	// on each data folder.
	upkeepWorkers = 16
	smallWorkers  = 8
	// spareWorkers may join log.cleaner.threads for large sweeps with a promised time.
	spareWorkers = 1

	// A small sweep reads at most smallBytes, and is expected to take smallMs at most.
	smallBytes = 4 << 20
	smallMs    = 250
)

// tuning is the broker's settings for the cleaner.
type tuning struct {
	threads         int
	keyMemoryBytes  int64
	bytesPerSecond  float64
	checkIntervalMs int64
}

func tuningOf(layers config.Layers) tuning {
	return tuning{
		threads:         max(config.CleanerThreads.In(layers), 1),
		keyMemoryBytes:  config.CleanerKeyMemoryBytes.In(layers),
		bytesPerSecond:  config.CleanerMaxBytesPerSecond.In(layers),
		checkIntervalMs: max(config.RetentionCheckIntervalMs.In(layers), 1),
	}
}

// keyShare divides the key memory so that all workers together stay within it.
func (t tuning) keyShare(small bool, folders int) int64 {
	forSmall := t.keyMemoryBytes / 8
	if small {
		return forSmall / int64(smallWorkers*folders)
	}
	return (t.keyMemoryBytes - forSmall) / int64(t.threads+spareWorkers)
}

// idleCores is how many cores one large sweep may use. While any partition is being
// written, one is left alone: with all busy, Go polls the network only every 10 ms.
func (c *Cleaner) idleCores() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	cores := runtime.GOMAXPROCS(0)
	if len(c.touched) > 0 || time.Since(c.gathered) < 2*lookGap {
		cores--
	}
	_, large := c.sweepsRunning()
	return cores / max(large, 1)
}

// speed is how many bytes of log a large sweep covers in a millisecond.
type speed float64

// assumedSpeed is that of a slow disk, until a sweep has shown better.
const assumedSpeed speed = 100 << 10

// observe believes bad news at once, and good news by halves.
func (s *speed) observe(bytes int64, took time.Duration) {
	if took >= time.Millisecond {
		seen := speed(float64(bytes) / float64(took.Milliseconds()))
		*s = min(seen, (*s+seen)/2)
	}
}

// estimateMs needs c.mu. At worst a sweep reads each byte twice and writes it once.
func (c *Cleaner) estimateMs(bytes int64) int64 {
	perMs := min(float64(c.speed), c.tuning.bytesPerSecond/3000)
	return int64(min(float64(bytes)/max(perMs, 1e-6), math.MaxInt32))
}

// throttle holds all sweeps to log.cleaner.io.max.bytes.per.second. Small ones
// go first: they wait only for each other, and large ones make up for them.
type throttle struct{ all, small *rate.Limiter }

func newThrottle() *throttle {
	return &throttle{all: rate.NewLimiter(rate.Inf, 0), small: rate.NewLimiter(rate.Inf, 0)}
}

// throttleBurst is the most that is read or written between two waits.
const throttleBurst = 64 << 10

func (t *throttle) set(bytesPerSecond float64) {
	limit := rate.Limit(max(bytesPerSecond, 1))
	if bytesPerSecond >= math.MaxInt64 {
		limit = rate.Inf
	}
	for _, limiter := range []*rate.Limiter{t.all, t.small} {
		limiter.SetLimit(limit)
		// A burst of a quarter of a second, so that a new limit takes hold as soon.
		limiter.SetBurst(int(min(limit/4, math.MaxInt32-1)) + 1)
	}
}

func (t *throttle) wait(ctx context.Context, small bool, bytes int) error {
	for bytes > 0 && t.all.Limit() != rate.Inf {
		now, piece := time.Now(), min(bytes, t.all.Burst(), throttleBurst)
		turn := t.all.ReserveN(now, piece)
		if small {
			turn = t.small.ReserveN(now, piece)
		}
		if !turn.OK() {
			continue // the limit has just changed
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(turn.DelayFrom(now)):
		}
		bytes -= piece
	}
	return ctx.Err()
}
