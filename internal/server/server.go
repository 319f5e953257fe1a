// Package server builds a broker's parts, starts them in order and stops them
// in reverse. It does not import etcd, so that winnowtest does not link it.
package server

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/winnow/winnow/internal/budget"
	"github.com/winnow/winnow/internal/clock"
	"github.com/winnow/winnow/internal/config"
)

// Options are what a server is started with.
type Options struct {
	// Static holds the start-up settings, as config.Load or config.Check gave them.
	Static config.Values
	// Ignored describes those that were given and that Winnow does not have.
	Ignored []string
	Logger  *slog.Logger
	// Clock ages the data; nil means the wall clock.
	Clock   *clock.Clock
	Version string
	ClusterOptions
}

// Server is one running node. Each embedded struct holds the parts that
// one file starts.
type Server struct {
	opts   Options
	static config.Layers

	descriptors descriptors
	memory      *budget.Memory

	access
	listeners
	metadata
	partitions
	coordinators
	kafka
	web

	stops     []func() error
	closeOnce sync.Once
	closeErr  error
}

// Start binds the ports, recovers the data and serves. The context bounds
// start-up only. After an error nothing is left running.
func Start(ctx context.Context, opts Options) (*Server, error) {
	began := time.Now()
	if opts.Clock == nil {
		opts.Clock = &clock.Clock{}
	}
	s := &Server{opts: opts, static: config.Layers{Static: opts.Static}}
	s.memory = budget.New(s.static)
	for _, step := range s.steps() {
		if err := step(ctx); err != nil {
			if stopErr := s.Close(); stopErr != nil {
				opts.Logger.Warn("could not undo a failed start", "error", stopErr)
			}
			return nil, err
		}
	}
	// Leaderships move away first, while this node still answers.
	s.onStop(s.handOver)
	opts.Logger.Info("Winnow is ready", "kafka", s.Addr(), "console", s.HTTPURL(), "node", s.nodeID(),
		"version", opts.Version, "took", time.Since(began).Round(time.Millisecond))
	return s, nil
}

func (s *Server) steps() []func(context.Context) error {
	if s.votesOnly() {
		return []func(context.Context) error{
			s.readSecurity, s.readFileLimit, s.bindListeners, s.openMetadata, s.warnOfIgnored,
		}
	}
	return []func(context.Context) error{
		s.readSecurity, s.readFileLimit, s.bindListeners, s.checkHTTPExposure,
		s.openMetadata, s.guardAgainstOlderMetadata,
		s.openSecurity, s.startPartitions, s.warnOfIgnored, s.startCoordinators, s.serveKafka, s.serveHTTP,
	}
}

// warnOfIgnored follows the steps that people's mistakes can fail, so that such
// a failure is the only line that they see.
func (s *Server) warnOfIgnored(context.Context) error {
	if len(s.opts.Ignored) > 0 {
		s.opts.Logger.Warn("ignoring settings that Winnow does not have", "settings", strings.Join(s.opts.Ignored, ", "))
	}
	return nil
}

// onStop registers how to undo what a step has just started.
func (s *Server) onStop(stop func() error) { s.stops = append(s.stops, stop) }

// onStopDo is onStop for a part whose stop cannot fail.
func (s *Server) onStopDo(stop func()) {
	s.onStop(func() error { stop(); return nil })
}

// Close stops the node cleanly. It may be called more than once.
func (s *Server) Close() error {
	s.closeOnce.Do(func() {
		for _, stop := range slices.Backward(s.stops) {
			s.closeErr = errors.Join(s.closeErr, stop())
		}
	})
	return s.closeErr
}

func (s *Server) nodeID() int32 { return int32(config.NodeID.In(s.static)) }

// SettleCleaning waits until no cleaning is due or running, and returns the
// time of the next.
func (s *Server) SettleCleaning(ctx context.Context) (nextMs int64, err error) {
	return s.cleaner.Settle(ctx)
}
