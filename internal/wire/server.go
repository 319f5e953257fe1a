package wire

import (
	"cmp"
	"container/list"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"math"
	"net"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"
	"golang.org/x/time/rate"

	"github.com/winnow/winnow/internal/auth"
	"github.com/winnow/winnow/internal/budget"
	"github.com/winnow/winnow/internal/config"
)

// acceptRetryDelay spaces out attempts while the process is out of files.
const acceptRetryDelay = 100 * time.Millisecond

// Listener is a bound socket and the way that its clients log in.
type Listener struct {
	net.Listener
	Name   string
	Access auth.Access
	// ForBrokers exempts a listener that only other brokers use from the
	// connection limits, so that clients cannot crowd out replication.
	ForBrokers bool
}

// Options configures a Server.
type Options struct {
	Handler Handler
	Logger  *slog.Logger
	// Settings gives the limits. They do not change while the server runs.
	Settings config.Layers
	// Memory is for the frames that do not fit a connection's own buffer.
	Memory *budget.Memory
	// Descriptors is how many connections the limit of open files has room for.
	// Zero means any number.
	Descriptors int
}

// Server serves the Kafka protocol on a set of listeners.
type Server struct {
	handler       Handler
	log           *slog.Logger
	warnings      *rate.Limiter // clients must not be able to flood the log
	limits        limits
	perHostLimits addressLimits
	listeners     []Listener

	decoder decoder
	buffers bufferPool
	stats   counters
	// A connection takes the budgets that it needs in this order.
	memory   *budget.Memory
	elements *semaphore.Weighted

	ctx     context.Context
	stop    context.CancelFunc
	running sync.WaitGroup

	mu        sync.Mutex
	conns     map[*conn]struct{}
	perHost   map[string]int
	loggingIn list.List // of *conn, oldest first
}

// Serve accepts connections in the background until Close. It takes over the listeners.
func Serve(opts Options, listeners ...Listener) *Server {
	limits := limitsFrom(opts.Settings, cmp.Or(opts.Descriptors, math.MaxInt))
	s := &Server{
		handler:       opts.Handler,
		log:           opts.Logger,
		warnings:      rate.NewLimiter(1, 20),
		limits:        limits,
		perHostLimits: addressLimitsFrom(opts.Settings, opts.Logger),
		listeners:     listeners,
		decoder:       decoder{handler: opts.Handler},
		memory:        opts.Memory,
		elements:      semaphore.NewWeighted(maxElements),
		conns:         map[*conn]struct{}{},
		perHost:       map[string]int{},
	}
	s.ctx, s.stop = context.WithCancel(context.Background())
	for i := range s.listeners {
		s.running.Go(func() { s.accept(&s.listeners[i]) })
	}
	return s
}

func (s *Server) accept(listener *Listener) {
	for {
		raw, err := listener.Accept()
		if err == nil {
			s.start(newConn(s, listener, raw))
			continue
		}
		if errors.Is(err, net.ErrClosed) || s.ctx.Err() != nil {
			return
		}
		if s.warnings.Allow() {
			s.log.Warn("cannot accept a connection", "listener", listener.Name, "cause", err)
		}
		time.Sleep(acceptRetryDelay)
	}
}

func (s *Server) start(c *conn) {
	evicted, err := s.add(c)
	if evicted != nil {
		s.refuse(evicted, fmt.Errorf("it is the oldest of %d that have yet to log in", s.limits.loggingIn))
	}
	if err != nil {
		s.refuse(c, err)
		return
	}
	s.running.Go(func() {
		defer s.remove(c)
		c.serve()
	})
}

func (s *Server) refuse(c *conn, cause error) {
	s.stats.refused.Add(1)
	c.warn("closed a connection over a limit", cause)
	c.abort()
}

// add makes room among those logging in by evicting the oldest, as refusing
// the newest would let a few silent connections lock everyone out.
func (s *Server) add(c *conn) (evicted *conn, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case c.listener.ForBrokers:
	case len(s.conns) >= s.limits.connections:
		return nil, fmt.Errorf("max.connections is %d", s.limits.connections)
	case len(s.conns) >= s.limits.descriptors:
		return nil, fmt.Errorf("the limit of open files leaves room for %d", s.limits.descriptors)
	case s.perHost[c.identity.Host] >= s.perHostLimits.of(c.identity.Host):
		return nil, fmt.Errorf("max.connections.per.ip is %d", s.perHostLimits.of(c.identity.Host))
	}
	s.conns[c] = struct{}{}
	s.perHost[c.identity.Host]++
	if access := c.listener.Access; access.TLS == nil && access.SASL == nil {
		return nil, nil
	}
	c.loggingIn = s.loggingIn.PushBack(c)
	if s.loggingIn.Len() > s.limits.loggingIn {
		evicted = s.loggingIn.Remove(s.loggingIn.Front()).(*conn)
	}
	return evicted, nil
}

func (s *Server) loggedIn(c *conn) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if c.loggingIn != nil {
		s.loggingIn.Remove(c.loggingIn)
	}
}

func (s *Server) remove(c *conn) {
	s.loggedIn(c)
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.conns, c)
	if s.perHost[c.identity.Host]--; s.perHost[c.identity.Host] == 0 {
		delete(s.perHost, c.identity.Host)
	}
}

// Close stops accepting, ends long polls, gives requests in progress a moment
// to be answered, and returns once every connection is closed.
func (s *Server) Close() error {
	s.stop()
	var errs []error
	for _, listener := range s.listeners {
		if err := listener.Close(); !errors.Is(err, net.ErrClosed) {
			errs = append(errs, err)
		}
	}
	grace := time.AfterFunc(closeGrace, s.abortAll)
	defer grace.Stop()
	s.running.Wait()
	return errors.Join(errs...)
}

func (s *Server) abortAll() {
	s.mu.Lock()
	conns := slices.Collect(maps.Keys(s.conns))
	s.mu.Unlock()
	for _, c := range conns {
		c.abort()
	}
}
