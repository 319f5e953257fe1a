package storage

import (
	"errors"
	"hash/crc32"
	"io"
	"sync"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/winnow/winnow/internal/batch"
	"github.com/winnow/winnow/internal/errcode"
)

const windowBytes = 256 << 10

var windowBuffers = sync.Pool{New: func() any { return new([windowBytes]byte) }}

var errFileShrank = errcode.New(kerr.KafkaStorageError, "a segment file was cut short while the broker was running")

// window reads the first size bytes of a file through one buffer.
// What it returns is valid until its next call.
type window struct {
	src       io.ReaderAt
	size      int64
	readAhead int64

	pooled *[windowBytes]byte
	buf    []byte
	pos    int64 // of buf
}

func (w *window) close() {
	if w.pooled != nil {
		windowBuffers.Put(w.pooled)
		w.pooled, w.buf = nil, nil
	}
}

// at returns at least n bytes from pos on, or all up to the end of the file.
func (w *window) at(pos, n int64) ([]byte, error) {
	n = min(n, w.size-pos)
	if pos >= w.pos && pos+n <= w.pos+int64(len(w.buf)) {
		return w.buf[pos-w.pos:], nil
	}
	if w.pooled == nil {
		w.pooled = windowBuffers.Get().(*[windowBytes]byte)
		w.buf = w.pooled[:]
	}
	n = min(max(n, w.readAhead), w.size-pos)
	if n > int64(cap(w.buf)) {
		w.buf = make([]byte, n)
	}
	w.buf, w.pos = w.buf[:n], pos
	if _, err := w.src.ReadAt(w.buf, pos); err != nil {
		w.buf = w.buf[:0]
		if errors.Is(err, io.EOF) {
			err = errFileShrank
		}
		return nil, err
	}
	return w.buf, nil
}

// headerAt returns nil unless a plausible batch starts at pos and fits the file.
func (w *window) headerAt(pos int64) (batch.Batch, error) {
	buf, err := w.at(pos, batch.HeaderSize)
	if err != nil {
		return nil, err
	}
	if header, err := batch.ParseHeader(buf); err == nil && int64(header.Size()) <= w.size-pos {
		return header, nil
	}
	return nil, nil
}

// extendChecksum continues sum over the bytes from from up to to.
func (w *window) extendChecksum(sum uint32, from, to int64) (uint32, error) {
	for from < to {
		buf, err := w.at(from, 1)
		if err != nil {
			return 0, err
		}
		buf = buf[:min(int64(len(buf)), to-from)]
		sum = crc32.Update(sum, castagnoli, buf)
		from += int64(len(buf))
	}
	return sum, nil
}
