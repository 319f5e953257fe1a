package wire

import (
	"io"
	"math/bits"
	"sync"
)

const (
	sizeBytes = 4 // the prefix that gives a frame's size

	minInputBytes = 2 << 10
	maxInputBytes = 64 << 10
	// A frame up to this size is served from its connection's own buffer. It
	// takes nothing from the shared budget, so heartbeats never queue for memory.
	smallFrameBytes = maxInputBytes - sizeBytes
)

// input buffers what a connection has sent. The buffer starts small and grows
// with the frames, so that one read brings in several pipelined requests.
type input struct {
	source     io.Reader
	buf        []byte
	start, end int
}

func (in *input) buffered() []byte { return in.buf[in.start:in.end] }

func (in *input) discard(size int) { in.start += size }

// fill reads until size bytes are buffered, which is at most maxInputBytes.
// Slices from earlier calls of buffered become invalid.
func (in *input) fill(size int) error {
	if in.end-in.start >= size {
		return nil
	}
	target := in.buf
	if roomy := min(max(4*size, minInputBytes), maxInputBytes); roomy > len(target) {
		target = make([]byte, 1<<bits.Len(uint(roomy-1)))
	}
	in.buf, in.start, in.end = target, 0, copy(target, in.buffered())
	read, err := io.ReadAtLeast(in.source, in.buf[in.end:], size-in.end)
	in.end += read
	return err
}

// readFull fills a frame that is too large for the buffer.
func (in *input) readFull(frame []byte) error {
	copied := copy(frame, in.buffered())
	in.discard(copied)
	_, err := io.ReadFull(in.source, frame[copied:])
	return err
}

// maxPooledBits keeps the rare frame above 16 MiB from lingering in a pool.
const maxPooledBits = 24

// bufferPool reuses large buffers, sized in powers of two.
type bufferPool [maxPooledBits + 1]sync.Pool

func (p *bufferPool) get(size int) *[]byte {
	class := bits.Len(uint(size - 1))
	if class > maxPooledBits {
		return new(make([]byte, size))
	}
	buf, ok := p[class].Get().(*[]byte)
	if !ok {
		buf = new(make([]byte, 1<<class))
	}
	*buf = (*buf)[:size]
	return buf
}

func (p *bufferPool) put(buf *[]byte) {
	if class := bits.Len(uint(cap(*buf) - 1)); class <= maxPooledBits {
		p[class].Put(buf)
	}
}
