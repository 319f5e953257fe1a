package peer_test

import (
	"context"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/winnow/winnow/internal/errcode"
	"github.com/winnow/winnow/internal/peer"
)

// pair is a pool on node 1 whose connections lead to a pool on node 2.
type pair struct {
	caller, callee *peer.Pool

	mu       sync.Mutex
	accepted []net.Conn
}

func newPair(t *testing.T, opts peer.Options) *pair {
	p := &pair{callee: peer.NewPool(peer.Options{NodeID: 2})}
	opts.NodeID = 1
	opts.Address = func(node int32) (string, bool) { return "two", node == 2 }
	opts.Dial = func(context.Context, string) (net.Conn, error) {
		near, far := net.Pipe()
		p.mu.Lock()
		defer p.mu.Unlock()
		p.accepted = append(p.accepted, far)
		go p.serve(t.Context(), far)
		return near, nil
	}
	p.caller = peer.NewPool(opts)
	t.Cleanup(func() {
		if err := errors.Join(p.caller.Close(), p.callee.Close()); err != nil {
			t.Error(err)
		}
	})
	peer.Handle(p.callee, "upper", func(_ context.Context, s string) (string, error) { return strings.ToUpper(s), nil })
	return p
}

func (p *pair) serve(ctx context.Context, c net.Conn) {
	for {
		var size uint32
		if binary.Read(c, binary.BigEndian, &size) != nil {
			return
		}
		frame := kbin.Reader{Src: make([]byte, size)}
		if _, err := io.ReadFull(c, frame.Src); err != nil {
			return
		}
		frame.Span(4)
		correlationID := frame.Int32()
		frame.NullableString()
		kmsg.SkipTags(&frame)
		var req kmsg.EnvelopeRequest
		if req.ReadFrom(frame.Src) != nil {
			return
		}
		body := p.callee.Serve(ctx, &req).AppendTo(append(kbin.AppendInt32(nil, correlationID), 0))
		if _, err := c.Write(kbin.AppendBytes(nil, body)); err != nil {
			return
		}
	}
}

func (p *pair) upper(t *testing.T, s string) {
	t.Helper()
	var got string
	if err := p.caller.Call(t.Context(), 2, "upper", s, &got); err != nil || got != strings.ToUpper(s) {
		t.Fatalf("got %d bytes and %v", len(got), err)
	}
}

func TestConnectionIsReusedUntilThePeerHangsUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPair(t, peer.Options{})
		p.upper(t, "a")
		p.upper(t, strings.Repeat("b", 5<<20))
		if len(p.accepted) != 1 {
			t.Fatalf("two calls in turn used %d connections", len(p.accepted))
		}
		if err := p.accepted[0].Close(); err != nil {
			t.Fatal(err)
		}
		synctest.Wait()
		p.upper(t, "c")
	})
}

func TestErrorsKeepTheirCodeAndMessage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPair(t, peer.Options{})
		peer.Handle(p.callee, "refuse", func(context.Context, int) (int, error) {
			return 0, errcode.New(kerr.PolicyViolation, "not today")
		})
		for _, c := range []struct {
			from   *peer.Pool
			node   int32
			method string
			code   *kerr.Error
			text   string
		}{
			{p.caller, 2, "refuse", kerr.PolicyViolation, "not today"},
			{p.callee, 2, "refuse", kerr.PolicyViolation, "not today"},
			{p.caller, 2, "upper", kerr.InvalidRequest, "malformed"},
			{p.caller, 2, "absent", kerr.UnsupportedVersion, "no method"},
			{p.caller, 3, "refuse", kerr.BrokerNotAvailable, "no known address"},
		} {
			err := c.from.Call(t.Context(), c.node, c.method, 1, nil)
			if errcode.Kind(err) != c.code || !strings.Contains(err.Error(), c.text) {
				t.Errorf("%s on %d: got %v, want %s with %q", c.method, c.node, err, c.code.Message, c.text)
			}
		}
	})
}

func TestSlowCallDelaysNoOtherAndEndsOnBothSidesAtItsDeadline(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPair(t, peer.Options{})
		ended := make(chan time.Time, 1)
		peer.Handle(p.callee, "hang", func(ctx context.Context, _ int) (int, error) {
			<-ctx.Done()
			ended <- time.Now()
			return 0, ctx.Err()
		})
		start := time.Now()
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		failed := make(chan error)
		go func() { failed <- p.caller.Call(ctx, 2, "hang", 0, nil) }()
		synctest.Wait()
		p.upper(t, "a")
		if waited := time.Since(start); waited != 0 {
			t.Errorf("the quick call waited %v", waited)
		}
		if err := <-failed; !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("got %v, want the deadline", err)
		}
		if ran := (<-ended).Sub(start); ran > 2*time.Second {
			t.Errorf("the method ran for %v", ran)
		}
	})
}

func TestHangingUpEndsTheCallsInProgressButNoLaterOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPair(t, peer.Options{})
		peer.Handle(p.callee, "hang", func(ctx context.Context, _ int) (int, error) {
			<-ctx.Done()
			return 0, ctx.Err()
		})
		start := time.Now()
		time.AfterFunc(time.Second, func() { p.caller.HangUp(2) })
		if err := p.caller.Call(t.Context(), 2, "hang", 0, nil); !errors.Is(err, kerr.NetworkException) || time.Since(start) != time.Second {
			t.Errorf("got %v after %v", err, time.Since(start))
		}
		if err := p.caller.Call(t.Context(), 2, "upper", "a", nil); err != nil {
			t.Error(err)
		}
	})
}

func TestFailedLoginFailsTheCall(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		wrongPassword := errors.New("wrong password")
		p := newPair(t, peer.Options{
			Login: func(context.Context, func(context.Context, kmsg.Request) (kmsg.Response, error)) error {
				return wrongPassword
			},
		})
		if err := p.caller.Call(t.Context(), 2, "upper", "a", nil); !errors.Is(err, wrongPassword) {
			t.Errorf("got %v", err)
		}
	})
}
