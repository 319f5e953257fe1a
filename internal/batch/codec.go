package batch

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"runtime"
	"slices"
	"sync"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"
)

// Codec is how a batch's records are compressed.
type Codec int8

// The codecs, numbered as in a batch's attributes.
const (
	None Codec = iota
	Gzip
	Snappy
	LZ4
	Zstd
)

var codecNames = []string{"none", "gzip", "snappy", "lz4", "zstd"}

func (c Codec) String() string {
	if c < None || c > Zstd {
		return fmt.Sprintf("codec %d", c)
	}
	return codecNames[c]
}

// ParseCodec takes a name from String, or compression.type's "uncompressed".
func ParseCodec(name string) (Codec, bool) {
	if name == "uncompressed" {
		return None, true
	}
	i := slices.Index(codecNames, name)
	return Codec(max(i, 0)), i >= 0
}

var errTooLarge = errors.New("the records are too large once decompressed")

// The codecs' states are large, and costly to set up.
var (
	gzipReaders = sync.Pool{New: func() any { return new(gzip.Reader) }}
	gzipWriters = sync.Pool{New: func() any { return gzip.NewWriter(nil) }}
	lz4Readers  = sync.Pool{New: func() any { return lz4.NewReader(nil) }}
	lz4Writers  = sync.Pool{New: func() any {
		w := lz4.NewWriter(nil)
		// Small independent blocks are the one form that every client reads.
		check(w.Apply(lz4.BlockSizeOption(lz4.Block64Kb), lz4.ChecksumOption(false)))
		return w
	}}
)

// Zstd's coders serve concurrent calls from channels of their own. They are made
// at start-up, since a channel made inside a synctest bubble is unusable outside it.
var zstdReader, zstdWriter = newZstd()

func newZstd() (*zstd.Decoder, *zstd.Encoder) {
	r, err := zstd.NewReader(nil, zstd.WithDecoderConcurrency(runtime.GOMAXPROCS(0)+1), zstd.WithDecodeAllCapLimit(true),
		zstd.WithDecoderLowmem(false), zstd.WithDecoderMaxMemory(maxStoredBytes))
	check(err)
	w, err := zstd.NewWriter(nil, zstd.WithEncoderConcurrency(min(runtime.GOMAXPROCS(0), 4)), zstd.WithEncoderCRC(false),
		zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithWindowSize(zstdWindowBytes), zstd.WithZeroFrames(false))
	check(err)
	w.EncodeAll(nil, nil)
	return r, w
}

// check is for calls that only a wrong constant can fail: options, and writes to memory.
func check(err error) {
	if err != nil {
		panic(err)
	}
}

// decompress decodes src into buf's storage, growing it to about limit at most.
func (c Codec) decompress(buf, src []byte, limit int) ([]byte, error) {
	wholeSlots <- struct{}{}
	defer func() { <-wholeSlots }()
	switch c {
	case Snappy:
		return decompressSnappy(buf, src, limit)
	case Zstd:
		return decompressZstd(buf, src, limit)
	}
	r, done, err := c.newReader(src, 0)
	defer done()
	if err != nil {
		return nil, err
	}
	return readAll(buf, r, limit)
}

// leastBuffer lets a codec decode a whole block straight into place.
const leastBuffer = 128 << 10

func readAll(buf []byte, r io.Reader, limit int) ([]byte, error) {
	buf = buf[:0]
	for {
		if len(buf) == cap(buf) {
			buf = slices.Grow(buf, min(max(len(buf), leastBuffer), limit+1-len(buf)))
		}
		n, err := r.Read(buf[len(buf):cap(buf)])
		buf = buf[:len(buf)+n]
		switch {
		case len(buf) > limit:
			return nil, errTooLarge
		case errors.Is(err, io.EOF):
			return buf, nil
		case err != nil:
			return nil, err
		}
	}
}

// decompressZstd tries ever larger buffers, because a frame need not state its
// size, and decoding as a stream would allocate whatever window it asks for.
func decompressZstd(buf, src []byte, limit int) ([]byte, error) {
	for size := max(cap(buf), 8*len(src), leastBuffer); ; size *= 4 {
		size = min(size, limit)
		buf = slices.Grow(buf[:0], size)
		out, err := zstdReader.DecodeAll(src, buf[:0:size])
		// A block that crosses the end of the buffer has no error of its own.
		if err == nil || !errors.Is(err, zstd.ErrDecoderSizeExceeded) && len(out)+zstdBlockBytes <= size {
			return out, err
		}
		if size == limit {
			return nil, errTooLarge
		}
	}
}

const (
	zstdBlockBytes = 128 << 10
	// zstdWindowBytes is the window that the broker compresses with.
	zstdWindowBytes = 256 << 10
)

// compress appends the encoding of src to dst.
func (c Codec) compress(dst, src []byte) []byte {
	switch c {
	case Gzip:
		return compressStream(&gzipWriters, dst, src)
	case Snappy:
		return compressSnappy(dst, src)
	case LZ4:
		return compressStream(&lz4Writers, dst, src)
	case Zstd:
		return zstdWriter.EncodeAll(src, dst)
	}
	return append(dst, src...)
}

func compressStream(pool *sync.Pool, dst, src []byte) []byte {
	out := bytes.NewBuffer(dst)
	w := pooledWriterTo(out, pool)
	_, err := w.Write(src)
	check(err)
	check(w.Close())
	return out.Bytes()
}
