package wire

import (
	"container/list"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"os"
	"runtime/debug"
	"time"

	"github.com/winnow/winnow/internal/auth"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// hangUpCheckAfter is how long a request runs before its connection is
// watched. Most finish sooner, and so cost no goroutine.
const hangUpCheckAfter = time.Second

// malformed marks a client's fault that is worth a line in the log.
type malformed struct{ error }

// conn serves one client. Its fields belong to the goroutine that runs serve,
// except where noted.
type conn struct {
	server   *Server
	listener *Listener
	raw      net.Conn // beneath TLS; any goroutine may close it
	socket   net.Conn

	ctx    context.Context // for handlers
	cancel context.CancelFunc
	abort  func() // closes at once, from any goroutine

	in       input
	replies  pipeline
	identity auth.Identity
	clientID string
	login    loginState
	throttle time.Duration // owed before the next request is read

	watchTimer *time.Timer
	watchDone  chan struct{}

	loggingIn *list.Element // guarded by server.mu
}

func newConn(s *Server, listener *Listener, raw net.Conn) *conn {
	c := &conn{server: s, listener: listener, raw: raw, watchDone: make(chan struct{}, 1)}
	c.identity.Host = auth.HostOf(raw.RemoteAddr().String())
	c.ctx, c.cancel = context.WithCancel(s.ctx)
	// Writes that were appended still get their answer when the server stops.
	repliesCtx, cancelReplies := context.WithCancel(context.Background())
	c.abort = func() {
		c.cancel()
		cancelReplies()
		_ = raw.Close() // fails only if already closed
	}
	c.replies = pipeline{stats: &s.stats, ctx: repliesCtx, abort: c.abort, onPanic: c.panicked}
	c.replies.out = output{pool: &s.buffers, written: &s.stats.bytesOut}
	return c
}

func (c *conn) serve() {
	defer c.close()
	defer context.AfterFunc(c.ctx, c.interruptRead)()
	defer func() {
		if cause := recover(); cause != nil {
			c.panicked(cause)
		}
	}()
	err := c.open()
	for err == nil {
		err = c.serveFrame()
	}
	if fault, ok := errors.AsType[malformed](err); ok {
		c.server.stats.malformed.Add(1)
		c.warn("closed a connection for a bad request", fault)
	}
}

func (c *conn) close() {
	grace := time.AfterFunc(closeGrace, c.abort)
	c.replies.close()
	_ = c.socket.Close() // nothing is left to say to this client
	grace.Stop()
	c.abort()
}

func (c *conn) panicked(cause any) {
	c.server.log.Error("closed a connection after a panic",
		"client", c.raw.RemoteAddr(), "panic", cause, "stack", string(debug.Stack()))
	c.abort()
}

func (c *conn) warn(message string, cause error) {
	if c.server.warnings.Allow() {
		c.server.log.Warn(message, "client", c.raw.RemoteAddr(), "listener", c.listener.Name, "cause", cause)
	}
}

func (c *conn) interruptRead() {
	_ = c.raw.SetReadDeadline(time.Unix(0, 1)) // fails only if closed, which also ends a read
}

// awaitInput prepares for a read that may block for up to timeout.
func (c *conn) awaitInput(timeout time.Duration) error {
	c.replies.flush()
	deadline := time.Now().Add(timeout)
	if !c.loggedIn() {
		deadline = c.login.deadline
	}
	if err := c.raw.SetReadDeadline(deadline); err != nil {
		return err
	}
	// The deadline may just have replaced the one that interruptRead set.
	return c.ctx.Err()
}

func (c *conn) fill(size int, timeout time.Duration) error {
	if len(c.in.buffered()) >= size {
		return nil
	}
	if err := c.awaitInput(timeout); err != nil {
		return err
	}
	return c.in.fill(size)
}

// limits returns the bounds on the next frame.
func (c *conn) limits() (frameBytes, elements int) {
	if !c.loggedIn() {
		return maxLoginFrameBytes, maxLoginElements
	}
	return c.server.limits.frameBytes, maxElements
}

func (c *conn) serveFrame() error {
	if c.throttle > 0 {
		if err := c.sitOutThrottle(); err != nil {
			return err
		}
	}
	if err := c.fill(sizeBytes, c.server.limits.idle); err != nil {
		return err
	}
	size := int(binary.BigEndian.Uint32(c.in.buffered()))
	if limit, _ := c.limits(); size > limit {
		return malformed{oversized(c.in.buffered(), limit)}
	}
	c.server.stats.bytesIn.Add(uint64(sizeBytes + size))
	if size > smallFrameBytes {
		c.in.discard(sizeBytes)
		return c.serveLargeFrame(size)
	}
	if err := c.fill(sizeBytes+size, transferTimeout(size)); err != nil {
		return err
	}
	frame := c.in.buffered()[sizeBytes : sizeBytes+size]
	c.in.discard(sizeBytes + size)
	return c.serveRequest(frame)
}

// sitOutThrottle also notices a hang-up, or a client that gives up on a long
// throttle would leave a connection behind with each attempt.
func (c *conn) sitOutThrottle() error {
	throttle, until := c.throttle, time.Now().Add(c.throttle)
	c.throttle = 0
	c.replies.flush()
	if err := c.fill(1, throttle); err != nil && !errors.Is(err, os.ErrDeadlineExceeded) {
		return err
	}
	return c.pause(time.Until(until))
}

// oversized explains a size prefix that is too large. Usually it is not one.
func oversized(prefix []byte, limit int) error {
	switch {
	case prefix[0] == 0x16 && prefix[1] == 0x03:
		return errors.New("the client speaks TLS, and this listener does not")
	case string(prefix[:sizeBytes]) == "GET " || string(prefix[:sizeBytes]) == "POST":
		return errors.New("the client speaks HTTP to the Kafka port")
	}
	return fmt.Errorf("a request of %d bytes is over the limit of %d", binary.BigEndian.Uint32(prefix), limit)
}

func (c *conn) serveLargeFrame(size int) error {
	const keyBytes = 2
	if err := c.fill(keyBytes, transferTimeout(size)); err != nil {
		return err
	}
	// What has arrived may already condemn the frame, before it costs memory.
	if _, err := c.server.decoder.inspect(c.in.buffered(), maxElements); err != nil && !errors.Is(err, errTruncated) {
		return malformed{err}
	}
	c.replies.flush()
	acquire := c.server.memory.Acquire
	if kmsg.Key(binary.BigEndian.Uint16(c.in.buffered())) == kmsg.Envelope {
		acquire = c.server.memory.AcquireForPeer
	} else if size > hugeFrameBytes {
		acquire = c.server.memory.AcquireBulk
	}
	lease, err := acquire(c.ctx, int64(size))
	if err != nil {
		return err
	}
	defer lease.Release()
	frame := c.server.buffers.get(size)
	defer c.server.buffers.put(frame)
	if err := c.awaitInput(transferTimeout(size)); err != nil {
		return err
	}
	if err := c.in.readFull(*frame); err != nil {
		return err
	}
	return c.serveRequest(*frame)
}

// serveRequest returns once the reply is written or pending. A request keeps
// its share of the budgets until then, as a large one makes a large response.
func (c *conn) serveRequest(frame []byte) error {
	if c.login.bareTokens {
		return c.serveBareToken(frame)
	}
	received := time.Now()
	_, elementLimit := c.limits()
	in, err := c.server.decoder.inspect(frame, elementLimit)
	if err == nil {
		err = c.checkLogin(in.key, received)
	}
	if err != nil {
		return malformed{err}
	}
	if in.elements > smallRequestElements {
		c.replies.flush()
		if err := c.server.elements.Acquire(c.ctx, int64(in.elements)); err != nil {
			return err
		}
		defer c.server.elements.Release(int64(in.elements))
		defer c.replies.drain()
	}
	a := answer{Reply: Reply{Response: in.refusal}, key: in.key, correlationID: in.correlationID, received: received}
	if in.refusal == nil {
		a.Reply, err = c.handle(in, len(frame))
	}
	c.replies.send(a)
	c.throttle = a.Throttle
	return err
}

func (c *conn) handle(in inspected, size int) (Reply, error) {
	if err := in.decode(); err != nil {
		return Reply{}, malformed{err}
	}
	if c.clientID != string(in.clientID) {
		c.clientID = string(in.clientID)
	}
	req := &Request{
		Body: in.request, Size: size, ClientID: c.clientID, Identity: c.identity, Listener: c.listener.Name,
		Rationed: size > smallFrameBytes || in.elements > smallRequestElements,
	}
	if in.key == produceKey {
		return c.server.handler.Handle(c.ctx, req)
	}
	c.replies.drain()
	if isLoginKey(in.key) {
		resp, err := c.serveLogin(in.request)
		return Reply{Response: resp}, err
	}
	c.startWatching()
	defer c.stopWatching()
	return c.server.handler.Handle(c.ctx, req)
}

func (c *conn) pause(d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-c.ctx.Done():
		return c.ctx.Err()
	}
}

// startWatching arranges for a hang-up to cancel the running request. Until
// stopWatching returns, the input belongs to the watcher.
func (c *conn) startWatching() {
	_ = c.raw.SetReadDeadline(time.Time{}) // if closed, the watcher finds out
	if c.watchTimer == nil {
		c.watchTimer = time.AfterFunc(hangUpCheckAfter, c.watch)
	} else {
		c.watchTimer.Reset(hangUpCheckAfter)
	}
}

func (c *conn) watch() {
	var err error
	for err == nil && len(c.in.buffered()) < maxInputBytes {
		err = c.in.fill(len(c.in.buffered()) + 1)
	}
	if err != nil && !errors.Is(err, os.ErrDeadlineExceeded) {
		c.cancel()
	}
	c.watchDone <- struct{}{}
}

func (c *conn) stopWatching() {
	if !c.watchTimer.Stop() {
		c.interruptRead()
		<-c.watchDone
	}
}
