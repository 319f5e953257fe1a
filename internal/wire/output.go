package wire

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	// outputBytes is how much is gathered before a write.
	outputBytes = 128 << 10
	// Below this size, copying records beside their neighbours costs less than
	// a system call and a packet of their own.
	minSendfileBytes = 32 << 10
)

// output gathers replies into few writes. It holds a buffer only while it has
// something to write. After an error it writes nothing more.
type output struct {
	conn    net.Conn
	pool    *bufferPool
	written *atomic.Uint64

	pooled   *[]byte
	buf      []byte
	deadline time.Time // of the Fetch response being written, if any
	err      error
}

func (o *output) reserve() {
	if o.pooled == nil {
		o.pooled = o.pool.get(outputBytes)
		o.buf = (*o.pooled)[:0]
	}
}

func (o *output) flush() {
	if o.pooled == nil {
		return
	}
	if len(o.buf) > 0 && o.armDeadline() {
		var written int
		written, o.err = o.conn.Write(o.buf)
		o.written.Add(uint64(written))
	}
	o.pool.put(o.pooled)
	o.pooled, o.buf = nil, nil
}

func (o *output) armDeadline() bool {
	deadline := o.deadline
	if deadline.IsZero() {
		deadline = time.Now().Add(transferTimeout(len(o.buf)))
	}
	if o.err == nil {
		o.err = o.conn.SetWriteDeadline(deadline)
	}
	return o.err == nil
}

func (o *output) append(data []byte) {
	o.reserve()
	o.buf = append(o.buf, data...)
	o.flushIfFull()
}

func (o *output) flushIfFull() {
	if len(o.buf) >= outputBytes/2 {
		o.flush()
	}
}

// appendResponseHeader leaves the frame's size for setFrameSize.
func appendResponseHeader(dst []byte, correlationID int32, resp kmsg.Response) []byte {
	dst = binary.BigEndian.AppendUint64(dst, uint64(uint32(correlationID)))
	// A client reads an ApiVersions response before it knows which headers the broker has.
	if resp.IsFlexible() && resp.Key() != apiVersionsKey {
		dst = append(dst, 0)
	}
	return dst
}

func setFrameSize(frame []byte, splicedBytes int) {
	binary.BigEndian.PutUint32(frame, uint32(len(frame)-sizeBytes+splicedBytes))
}

func (o *output) writeReply(correlationID int32, reply Reply) {
	if fetch, ok := reply.Response.(*kmsg.FetchResponse); ok {
		o.writeFetch(correlationID, fetch, reply.Records)
		return
	}
	if reply.Response == nil {
		return
	}
	o.reserve()
	start := len(o.buf)
	o.buf = reply.Response.AppendTo(appendResponseHeader(o.buf, correlationID, reply.Response))
	setFrameSize(o.buf[start:], 0)
	o.flushIfFull()
}

// writeFetch gives the whole response one deadline, which bounds how long a
// slow client can hold segments open.
func (o *output) writeFetch(correlationID int32, resp *kmsg.FetchResponse, records []Records) {
	defer closeRecords(records)
	scratch := o.pool.get(outputBytes)
	defer o.pool.put(scratch)

	e := fetchEncoder{buf: appendResponseHeader((*scratch)[:0], correlationID, resp)}
	e.response(resp, records)
	setFrameSize(e.buf, e.splicedBytes)
	o.deadline = time.Now().Add(transferTimeout(len(e.buf) + e.splicedBytes))
	done := 0
	for _, s := range e.splices {
		o.append(e.buf[done:s.at])
		o.writeRecords(s.records)
		done = s.at
	}
	o.append(e.buf[done:])
	o.deadline = time.Time{}
}

func (o *output) writeRecords(records Records) {
	size := records.Len()
	if socket, isTCP := o.conn.(*net.TCPConn); isTCP && canSendfile && size >= minSendfileBytes {
		if file, position, ok := records.File(); ok {
			if o.flush(); o.armDeadline() {
				o.err = sendfile(socket, file, position, size)
				o.written.Add(uint64(size))
			}
			return
		}
	}
	for done := 0; done < size && o.err == nil; {
		o.reserve()
		start, chunk := len(o.buf), min(size-done, outputBytes-len(o.buf))
		o.buf = slices.Grow(o.buf, chunk)[:start+chunk]
		if read, err := records.ReadAt(o.buf[start:], int64(done)); read < chunk {
			o.err = fmt.Errorf("read records: %w", errors.Join(io.ErrUnexpectedEOF, err))
		}
		done += chunk
		o.flushIfFull()
	}
}
