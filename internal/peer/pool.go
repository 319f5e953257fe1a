// Package peer makes calls to other brokers over the inter-broker listener:
// Kafka's requests, and named methods with JSON bodies.
package peer

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/winnow/winnow/internal/errcode"
)

const (
	defaultTimeout = 30 * time.Second
	connectTimeout = 5 * time.Second
	idleTimeout    = time.Minute
	maxIdlePerPeer = 16
)

// Options configures a Pool.
type Options struct {
	NodeID int32
	// Address returns a broker's inter-broker address.
	Address func(node int32) (hostPort string, ok bool)
	// Dial opens a connection, TLS included. Nil means plain TCP.
	Dial func(ctx context.Context, hostPort string) (net.Conn, error)
	// Login, if set, authenticates a fresh connection.
	Login func(ctx context.Context, roundTrip func(context.Context, kmsg.Request) (kmsg.Response, error)) error
}

// Pool holds this broker's connections to the others. Each request has a
// connection to itself, so a slow one delays no other.
type Pool struct {
	opts      Options
	formatter *kmsg.RequestFormatter
	closed    context.Context
	close     context.CancelFunc
	watchers  sync.WaitGroup

	mu      sync.Mutex
	idle    map[string][]*idleConn
	methods map[string]method
	lines   map[int32]line
}

// line lasts until HangUp or Close, and bounds the requests to one broker.
type line struct {
	open context.Context
	cut  context.CancelFunc
}

// idleConn is a connection at rest. A goroutine keeps reading from it, so that
// no request is sent to a broker that has already hung up.
type idleConn struct {
	*conn
	readEnded chan error
}

// NewPool returns a pool that connects on demand.
func NewPool(opts Options) *Pool {
	if opts.Dial == nil {
		opts.Dial = func(ctx context.Context, hostPort string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "tcp", hostPort)
		}
	}
	p := &Pool{
		opts:      opts,
		formatter: kmsg.NewRequestFormatter(kmsg.FormatterClientID(fmt.Sprintf("winnow-broker-%d", opts.NodeID))),
		idle:      map[string][]*idleConn{},
		methods:   map[string]method{},
		lines:     map[int32]line{},
	}
	p.closed, p.close = context.WithCancel(context.Background())
	return p
}

// Close ends the requests in progress and closes every connection.
func (p *Pool) Close() error {
	p.mu.Lock()
	p.close()
	idle := p.idle
	p.idle = nil
	p.mu.Unlock()
	for _, conns := range idle {
		for _, c := range conns {
			c.discard()
		}
	}
	p.watchers.Wait()
	return nil
}

// HangUp fails the requests in progress to a broker that is known to be down.
// A machine that is frozen or cut off closes no connection, so they would
// otherwise wait out their timeouts before they could go to its successor.
func (p *Pool) HangUp(node int32) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if l, ok := p.lines[node]; ok {
		l.cut()
		delete(p.lines, node)
	}
}

func (p *Pool) lineTo(node int32) context.Context {
	p.mu.Lock()
	defer p.mu.Unlock()
	l, ok := p.lines[node]
	if !ok {
		l.open, l.cut = context.WithCancel(p.closed)
		p.lines[node] = l
	}
	return l.open
}

// Request sends req, at the version set on it, and returns the answer. It never
// sends twice: after an error the request may or may not have taken effect.
func (p *Pool) Request(ctx context.Context, node int32, req kmsg.Request) (kmsg.Response, error) {
	return p.RequestInto(ctx, node, req, new([]byte))
}

// RequestInto is Request with a buffer that the caller reuses. The answer's
// byte slices point into it, and so are valid until its next use.
func (p *Pool) RequestInto(ctx context.Context, node int32, req kmsg.Request, buffer *[]byte) (kmsg.Response, error) {
	address, ok := p.opts.Address(node)
	if !ok {
		return nil, errcode.New(kerr.BrokerNotAvailable, "broker %d has no known address", node)
	}
	timeout := defaultTimeout
	if deadline, ok := ctx.Deadline(); ok {
		timeout = time.Until(deadline)
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	defer context.AfterFunc(p.lineTo(node), cancel)()

	c, err := p.take(ctx, address)
	if err != nil {
		return nil, errcode.New(kerr.BrokerNotAvailable, "cannot connect to broker %d at %s: %w", node, address, err)
	}
	resp, err := c.roundTrip(ctx, req, buffer)
	if err != nil {
		c.discard()
		return nil, errcode.New(kerr.NetworkException, "%s request to broker %d at %s: %w",
			kmsg.NameForKey(req.Key()), node, address, err)
	}
	p.rest(address, c)
	return resp, nil
}

func (p *Pool) take(ctx context.Context, address string) (*conn, error) {
	for {
		c := p.popIdle(address)
		if c == nil {
			return p.connect(ctx, address)
		}
		if c.SetReadDeadline(time.Now()) == nil &&
			errors.Is(<-c.readEnded, os.ErrDeadlineExceeded) &&
			c.SetReadDeadline(time.Time{}) == nil {
			return c.conn, nil
		}
		c.discard()
	}
}

func (p *Pool) popIdle(address string) *idleConn {
	p.mu.Lock()
	defer p.mu.Unlock()
	conns := p.idle[address]
	if len(conns) == 0 {
		return nil
	}
	p.idle[address] = conns[:len(conns)-1]
	return conns[len(conns)-1]
}

func (p *Pool) connect(ctx context.Context, address string) (*conn, error) {
	if p.closed.Err() != nil {
		return nil, errors.New("this broker is stopping")
	}
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	raw, err := p.opts.Dial(ctx, address)
	if err != nil {
		return nil, err
	}
	c := &conn{Conn: raw, in: bufio.NewReader(raw), formatter: p.formatter}
	if p.opts.Login == nil {
		return c, nil
	}
	err = p.opts.Login(ctx, func(ctx context.Context, req kmsg.Request) (kmsg.Response, error) {
		return c.roundTrip(ctx, req, new([]byte))
	})
	if err != nil {
		c.discard()
		return nil, err
	}
	return c, nil
}

// rest keeps c for a later request.
func (p *Pool) rest(address string, c *conn) {
	idle := &idleConn{conn: c, readEnded: make(chan error, 1)}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed.Err() != nil || len(p.idle[address]) >= maxIdlePerPeer ||
		c.SetReadDeadline(time.Now().Add(idleTimeout)) != nil {
		c.discard()
		return
	}
	p.idle[address] = append(p.idle[address], idle)
	p.watchers.Go(func() {
		_, err := c.in.Peek(1)
		if p.forget(address, idle) {
			c.discard()
		}
		idle.readEnded <- err
	})
}

// forget reports whether c was still at rest.
func (p *Pool) forget(address string, c *idleConn) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	i := slices.Index(p.idle[address], c)
	if i >= 0 {
		p.idle[address] = slices.Delete(p.idle[address], i, i+1)
	}
	return i >= 0
}
