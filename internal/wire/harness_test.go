package wire

import (
	"context"
	"encoding/binary"
	"io"
	"log/slog"
	"math/rand/v2"
	"net"
	"reflect"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
	"go.uber.org/goleak"

	"github.com/winnow/winnow/internal/auth"
	"github.com/winnow/winnow/internal/budget"
	"github.com/winnow/winnow/internal/config"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// handlerFunc serves the requests that every broker does.
type handlerFunc func(context.Context, *Request) (Reply, error)

func (handlerFunc) Versions(key int16) (minVersion, maxVersion int16, ok bool) {
	switch kmsg.Key(key) {
	case kmsg.Produce:
		return 3, 13, true
	case kmsg.Fetch, kmsg.Metadata, kmsg.ApiVersions, kmsg.JoinGroup:
		return 0, kmsg.RequestForKey(key).MaxVersion(), true
	}
	return 0, 0, false
}

func (f handlerFunc) Handle(ctx context.Context, req *Request) (Reply, error) { return f(ctx, req) }

func answerEmpty(_ context.Context, req *Request) (Reply, error) {
	return Reply{Response: req.Body.ResponseKind()}, nil
}

// pipeListener is a network in memory, on which a synctest bubble's time passes.
type pipeListener struct {
	conns  chan net.Conn
	closed chan struct{}
	once   sync.Once
}

func (l *pipeListener) Accept() (net.Conn, error) {
	select {
	case conn := <-l.conns:
		return conn, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

func (l *pipeListener) Close() error {
	l.once.Do(func() { close(l.closed) })
	return nil
}

func (l *pipeListener) Addr() net.Addr { return &net.TCPAddr{} }

type testServer struct {
	*Server
	t        *testing.T
	listener *pipeListener
	logged   *lockedBuffer
}

type lockedBuffer struct {
	mu   sync.Mutex
	text strings.Builder
}

func (b *lockedBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(p)
}

func (b *lockedBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.String()
}

func serveInMemory(t *testing.T, handler handlerFunc, settings config.Values, access auth.Access) *testServer {
	s := &testServer{t: t, listener: &pipeListener{conns: make(chan net.Conn), closed: make(chan struct{})}, logged: &lockedBuffer{}}
	layers := config.Layers{Static: settings}
	s.Server = Serve(
		Options{Handler: handler, Logger: slog.New(slog.NewTextHandler(s.logged, nil)), Settings: layers, Memory: budget.New(layers)},
		Listener{Listener: s.listener, Name: "TEST", Access: access})
	t.Cleanup(func() { check(t, s.Close()) })
	return s
}

func (s *testServer) connect() *client {
	ours, theirs := net.Pipe()
	s.listener.conns <- theirs
	return newClient(s.t, ours)
}

func (s *testServer) expectLog(text string) {
	s.t.Helper()
	if !strings.Contains(s.logged.String(), text) {
		s.t.Errorf("the log lacks %q:\n%s", text, s.logged)
	}
}

// client writes in the background, as a pipe has no buffer.
type client struct {
	t        *testing.T
	conn     net.Conn
	outgoing chan []byte
	sent     int32
	received int32
}

func newClient(t *testing.T, conn net.Conn) *client {
	c := &client{t: t, conn: conn, outgoing: make(chan []byte, 1000)}
	go func() {
		for data := range c.outgoing {
			_, _ = conn.Write(data) // tests notice a closed connection by reading
		}
	}()
	t.Cleanup(func() {
		close(c.outgoing)
		_ = conn.Close()
	})
	return c
}

func frameOf(req kmsg.Request, correlationID int32) []byte {
	return kmsg.NewRequestFormatter(kmsg.FormatterClientID("test")).AppendRequest(nil, req, correlationID)
}

// send writes the requests all at once.
func (c *client) send(reqs ...kmsg.Request) {
	var frames []byte
	for _, req := range reqs {
		c.sent++
		frames = append(frames, frameOf(req, c.sent)...)
	}
	c.outgoing <- frames
}

func (c *client) readFrame() ([]byte, error) {
	var size uint32
	if err := binary.Read(c.conn, binary.BigEndian, &size); err != nil {
		return nil, err
	}
	frame := make([]byte, size)
	_, err := io.ReadFull(c.conn, frame)
	return frame, err
}

// receive reads the next response into resp, which must answer the next request.
func (c *client) receive(resp kmsg.Response) kmsg.Response {
	c.t.Helper()
	frame, err := c.readFrame()
	check(c.t, err)
	if c.received++; int32(binary.BigEndian.Uint32(frame)) != c.received {
		c.t.Fatalf("got the response to request %d, want %d", binary.BigEndian.Uint32(frame), c.received)
	}
	if frame = frame[4:]; resp.IsFlexible() && resp.Key() != apiVersionsKey {
		frame = frame[1:]
	}
	check(c.t, resp.ReadFrom(frame))
	return resp
}

func (c *client) call(req kmsg.Request) kmsg.Response {
	c.t.Helper()
	c.send(req)
	return c.receive(req.ResponseKind())
}

// expectClosed returns how long the server took to hang up.
func (c *client) expectClosed() time.Duration {
	c.t.Helper()
	start := time.Now()
	if frame, err := c.readFrame(); err == nil {
		c.t.Fatalf("got a response of %d bytes, want the connection closed", len(frame))
	}
	return time.Since(start)
}

func metadataRequest() *kmsg.MetadataRequest { return &kmsg.MetadataRequest{Version: 12} }

func produceRequest(records []byte) *kmsg.ProduceRequest {
	return &kmsg.ProduceRequest{Version: 9, Acks: -1, Topics: []kmsg.ProduceRequestTopic{
		{Topic: "t", Partitions: []kmsg.ProduceRequestTopicPartition{{Records: records}}},
	}}
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// fillRandomly sets every field of a kmsg struct but its version.
func fillRandomly(v reflect.Value, random *rand.Rand) {
	switch v.Kind() {
	case reflect.Struct:
		if tags, ok := v.Addr().Interface().(*kmsg.Tags); ok {
			for i := range random.IntN(5) - 2 {
				tags.Set(uint32(100+i), make([]byte, random.IntN(4)))
			}
			return
		}
		_, isMessage := v.Addr().Interface().(interface{ GetVersion() int16 })
		for i := range v.NumField() {
			if i > 0 || !isMessage {
				fillRandomly(v.Field(i), random)
			}
		}
	case reflect.Pointer:
		if random.IntN(3) > 0 {
			v.Set(reflect.New(v.Type().Elem()))
			fillRandomly(v.Elem(), random)
		}
	case reflect.Slice:
		if length := random.IntN(5) - 1; length >= 0 {
			v.Set(reflect.MakeSlice(v.Type(), length, length))
		}
		fallthrough
	case reflect.Array:
		for i := range v.Len() {
			fillRandomly(v.Index(i), random)
		}
	case reflect.String:
		v.SetString(strings.Repeat("s", random.IntN(3)*random.IntN(100)))
	case reflect.Bool:
		v.SetBool(random.IntN(2) == 0)
	case reflect.Float64:
		v.SetFloat(random.Float64())
	case reflect.Uint8, reflect.Uint16, reflect.Uint32:
		v.SetUint(random.Uint64())
	default:
		v.SetInt(int64(random.Uint64()))
	}
}
