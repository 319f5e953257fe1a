package batch

import (
	"bytes"
	"errors"
	"io"
	"math/bits"
	"sync"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"
)

// windowBytes is how much decompressed data the codec keeps at once while it
// reads src as a stream. It is 0 if that is fixed, and below maxWindowBytes.
func (c Codec) windowBytes(src []byte) int {
	switch c {
	case Snappy:
		return largestSnappyBlock(src)
	case Zstd:
		return largestZstdWindow(src)
	}
	return 0
}

// largestZstdWindow stops at the first fault, which the decoder will report.
func largestZstdWindow(src []byte) int {
	var largest uint64
	var frame zstd.Header
	for len(src) > 0 && frame.Decode(src) == nil {
		src = src[frame.HeaderSize:]
		if frame.Skippable {
			src = src[min(int(frame.SkippableSize), len(src)):]
			continue
		}
		if frame.SingleSegment {
			frame.WindowSize = frame.FrameContentSize
		}
		largest = max(largest, frame.WindowSize)
		src = skipZstdBlocks(src)
		if frame.HasCheckSum {
			src = src[min(4, len(src)):]
		}
	}
	return int(min(largest, maxStoredBytes))
}

// skipZstdBlocks returns what follows a frame's last block. A block's header is
// three bytes, little-endian: last (1 bit), type (2) and size (21).
func skipZstdBlocks(src []byte) []byte {
	const headerSize, repeatedByte = 3, 1
	for last := false; !last; {
		if len(src) < headerSize {
			return nil
		}
		header := int(src[0]) | int(src[1])<<8 | int(src[2])<<16
		size := header >> 3
		if header>>1&3 == repeatedByte {
			size = 1
		}
		last, src = header&1 == 1, src[min(headerSize+size, len(src)):]
	}
	return src
}

// newReader decompresses src as it is read, given its windowBytes. done recycles
// the reader.
func (c Codec) newReader(src []byte, window int) (r io.Reader, done func(), err error) {
	switch c {
	case Gzip:
		r := gzipReaders.Get().(*gzip.Reader)
		return r, func() { gzipReaders.Put(r) }, r.Reset(bytes.NewReader(src))
	case Snappy:
		return &snappyReader{blocks: snappyBlocksOf(src)}, func() {}, nil
	case LZ4:
		r := lz4Readers.Get().(*lz4.Reader)
		r.Reset(bytes.NewReader(src))
		return r, func() { lz4Readers.Put(r) }, nil
	case Zstd:
		most := uint64(max(window, zstd.MinWindowSize))
		r, err := zstd.NewReader(bytes.NewReader(src),
			zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(most), zstd.WithDecoderMaxMemory(maxStoredBytes))
		return r, func() {}, err // Without concurrency it has no goroutine to stop.
	}
	return nil, func() {}, errors.New("no such codec")
}

// newWriter compresses exactly size bytes into w. window is that of their source,
// without which they might compress far worse than they came.
func (c Codec) newWriter(w io.Writer, size, window int) io.WriteCloser {
	switch c {
	case Gzip:
		return pooledWriterTo(w, &gzipWriters)
	case Snappy:
		return newSnappyWriter(w)
	case LZ4:
		return pooledWriterTo(w, &lz4Writers)
	case Zstd:
		window = 1 << bits.Len(uint(min(max(window, zstdWindowBytes), maxWindowBytes)-1))
		encoder, err := zstd.NewWriter(nil, zstd.WithEncoderConcurrency(1), zstd.WithEncoderCRC(false),
			zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithWindowSize(window), zstd.WithLowerEncoderMem(true))
		check(err)
		// As from EncodeAll, the frame states its size, which a client may rely on.
		encoder.ResetContentSize(w, int64(size))
		return encoder
	}
	return plainWriter{w}
}

type plainWriter struct{ io.Writer }

func (plainWriter) Close() error { return nil }

type resettableWriter interface {
	io.WriteCloser
	Reset(io.Writer)
}

// pooledWriter goes back to its pool when it is closed.
type pooledWriter struct {
	resettableWriter
	pool *sync.Pool
}

func pooledWriterTo(w io.Writer, pool *sync.Pool) pooledWriter {
	writer := pooledWriter{pool.Get().(resettableWriter), pool}
	writer.Reset(w)
	return writer
}

func (w pooledWriter) Close() error {
	defer w.pool.Put(w.resettableWriter)
	return w.resettableWriter.Close()
}
