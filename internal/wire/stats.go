package wire

import (
	"slices"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// latencyBounds are the upper bounds of the latency buckets, in seconds.
var latencyBounds = [...]float64{.0001, .00025, .0005, .001, .0025, .005, .01, .025, .05, .1, .25, .5, 1, 2.5, 5, 10, 30}

// Stats is a snapshot of a Server's traffic since it started.
type Stats struct {
	Connections   int
	BytesInFlight int64 // held by large requests that are being read or served, on any port
	BytesIn       uint64
	BytesOut      uint64
	Refused       uint64 // connections closed for being over a limit
	Malformed     uint64 // connections closed for a bad request
	FailedLogins  uint64
	Requests      []RequestStats // one for each type of request seen
}

// RequestStats gives the time from reading a request to having its response.
type RequestStats struct {
	Name    string
	Count   uint64
	Seconds float64
	Buckets map[float64]uint64 // cumulative counts by upper bound in seconds
}

type counters struct {
	bytesIn, bytesOut, refused, malformed, failedLogins atomic.Uint64

	requests [kmsg.MaxKey + 1]struct {
		nanoseconds atomic.Int64
		buckets     [len(latencyBounds) + 1]atomic.Uint64
	}
}

func (c *counters) observe(key int16, took time.Duration) {
	bucket, _ := slices.BinarySearch(latencyBounds[:], took.Seconds())
	c.requests[key].buckets[bucket].Add(1)
	c.requests[key].nanoseconds.Add(int64(took))
}

// Stats returns the current figures.
func (s *Server) Stats() Stats {
	s.mu.Lock()
	connections := len(s.conns)
	s.mu.Unlock()
	stats := Stats{
		Connections:   connections,
		BytesInFlight: s.memory.Used(),
		BytesIn:       s.stats.bytesIn.Load(),
		BytesOut:      s.stats.bytesOut.Load(),
		Refused:       s.stats.refused.Load(),
		Malformed:     s.stats.malformed.Load(),
		FailedLogins:  s.stats.failedLogins.Load(),
	}
	for key := range s.stats.requests {
		observed := &s.stats.requests[key]
		if observed.nanoseconds.Load() == 0 && observed.buckets[0].Load() == 0 {
			continue
		}
		request := RequestStats{
			Name:    kmsg.NameForKey(int16(key)),
			Seconds: time.Duration(observed.nanoseconds.Load()).Seconds(),
			Buckets: make(map[float64]uint64, len(latencyBounds)),
		}
		for i := range observed.buckets {
			request.Count += observed.buckets[i].Load()
			if i < len(latencyBounds) {
				request.Buckets[latencyBounds[i]] = request.Count
			}
		}
		stats.Requests = append(stats.Requests, request)
	}
	return stats
}
