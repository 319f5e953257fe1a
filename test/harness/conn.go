package harness

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"time"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// Conn sends requests exactly as they are given, where a client would choose
// versions, split, mend and retry.
type Conn struct {
	net.Conn
	t              T
	sent, received int32
}

// Dial connects to a Kafka port in plain text.
func Dial(t T, addr string) *Conn {
	t.Helper()
	conn, err := net.Dial("tcp", addr)
	Check(t, err)
	t.Cleanup(func() { _ = conn.Close() }) // the test may have closed it
	return &Conn{Conn: conn, t: t}
}

// Send writes a request, at the version set on it, without waiting for the response.
func (c *Conn) Send(request kmsg.Request) {
	c.t.Helper()
	c.sent++
	Check(c.t, c.SetWriteDeadline(time.Now().Add(Patience)))
	_, err := c.Write(kmsg.NewRequestFormatter(kmsg.FormatterClientID("test")).AppendRequest(nil, request, c.sent))
	Check(c.t, err)
}

// Receive reads the response to the oldest request that has none yet.
func (c *Conn) Receive(request kmsg.Request) (kmsg.Response, error) {
	if err := c.SetReadDeadline(time.Now().Add(Patience)); err != nil {
		return nil, err
	}
	var size uint32
	if err := binary.Read(c, binary.BigEndian, &size); err != nil {
		return nil, err
	}
	frame := kbin.Reader{Src: make([]byte, size)}
	if _, err := io.ReadFull(c, frame.Src); err != nil {
		return nil, err
	}
	if c.received++; frame.Int32() != c.received {
		return nil, fmt.Errorf("the response is not the one to request %d", c.received)
	}
	if request.IsFlexible() && request.Key() != kmsg.ApiVersions.Int16() {
		kmsg.SkipTags(&frame)
	}
	response := request.ResponseKind()
	return response, response.ReadFrom(frame.Src)
}

// Call sends a request and returns its response.
func (c *Conn) Call(request kmsg.Request) kmsg.Response {
	c.t.Helper()
	c.Send(request)
	response, err := c.Receive(request)
	if err != nil {
		c.t.Fatalf("%s version %d: %v", kmsg.NameForKey(request.Key()), request.GetVersion(), err)
	}
	return response
}

// ExpectClosed waits for the broker to hang up without another word.
func (c *Conn) ExpectClosed() {
	c.t.Helper()
	Check(c.t, c.SetReadDeadline(time.Now().Add(Patience)))
	if _, err := c.Read(make([]byte, 1)); err == nil || errors.Is(err, os.ErrDeadlineExceeded) {
		c.t.Fatalf("the broker did not close the connection: %v", err)
	}
}
