package peer

import (
	"bufio"
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	// maxResponseBytes is above the largest call and the largest batch that a
	// broker accepts by default, with room to spare.
	maxResponseBytes = 1 << 30
	// readStep bounds how far the buffer grows ahead of the bytes received, so
	// that a wrong size field costs no memory.
	readStep = 4 << 20
)

// conn is one connection, used by one request at a time.
type conn struct {
	net.Conn
	in            *bufio.Reader
	formatter     *kmsg.RequestFormatter
	correlationID int32
}

// roundTrip sends req and decodes the answer, whose byte slices point into
// *buffer. After an error the connection is of no further use.
func (c *conn) roundTrip(ctx context.Context, req kmsg.Request, buffer *[]byte) (kmsg.Response, error) {
	stop := context.AfterFunc(ctx, c.discard)
	resp, err := c.exchange(req, buffer)
	if !stop() {
		return nil, ctx.Err()
	}
	return resp, err
}

func (c *conn) exchange(req kmsg.Request, buffer *[]byte) (kmsg.Response, error) {
	c.correlationID++
	*buffer = c.formatter.AppendRequest((*buffer)[:0], req, c.correlationID)
	if _, err := c.Write(*buffer); err != nil {
		return nil, err
	}
	if err := c.readFrame(buffer); err != nil {
		return nil, err
	}
	frame := kbin.Reader{Src: *buffer}
	if id := frame.Int32(); id != c.correlationID {
		return nil, fmt.Errorf("got the answer to request %d in place of %d", id, c.correlationID)
	}
	if req.IsFlexible() && req.Key() != kmsg.ApiVersions.Int16() {
		kmsg.SkipTags(&frame)
	}
	resp := req.ResponseKind()
	if err := resp.ReadFrom(frame.Src); err != nil {
		return nil, fmt.Errorf("malformed answer: %w", err)
	}
	return resp, nil
}

func (c *conn) readFrame(buffer *[]byte) error {
	header, err := c.in.Peek(4)
	if err != nil {
		return err
	}
	size := int(binary.BigEndian.Uint32(header))
	if size > maxResponseBytes {
		return fmt.Errorf("an answer of %d bytes is over the limit of %d: is the listener's security protocol the same on both brokers?",
			size, maxResponseBytes)
	}
	if _, err := c.in.Discard(len(header)); err != nil {
		return err
	}
	frame := (*buffer)[:0]
	for len(frame) < size {
		have, step := len(frame), min(size-len(frame), readStep)
		frame = slices.Grow(frame, step)[:have+step]
		if _, err := io.ReadFull(c.in, frame[have:]); err != nil {
			return err
		}
	}
	*buffer = frame
	return nil
}

// discard closes a connection whose outcome no longer matters.
func (c *conn) discard() {
	// The deadline keeps TLS from waiting to say goodbye to a stalled peer.
	_ = c.SetDeadline(time.Now())
	_ = c.Close()
}
