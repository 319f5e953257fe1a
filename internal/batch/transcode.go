package batch

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"math"
)

// transcoding says how to encode the records of a streamed batch again.
type transcoding struct {
	codec Codec
	// keep is nil to keep every record.
	keep func(index int) bool
	// shiftMs is added to each timestamp's delta.
	shiftMs  int64
	renumber bool
	// maxBytes bounds the result, unless it is 0.
	maxBytes int
}

var errOutputTooLarge = errors.New("the records are too large once encoded again")

// transcode appends the records to dst, holding none of them whole. They must
// have been read once, and found sound.
func (r *Reader) transcode(dst []byte, t transcoding) ([]byte, error) {
	// zstd writes the size first.
	size := 0
	if t.codec == Zstd {
		err := r.eachKept(t, func(s *stream, lead []byte) error {
			size += len(lead) + s.left
			return s.skip(s.left)
		})
		if err != nil {
			return dst, err
		}
	}

	out := boundedBuffer{Buffer: bytes.NewBuffer(dst), limit: math.MaxInt}
	if t.maxBytes > 0 {
		out.limit = t.maxBytes
	}
	var compressor io.WriteCloser
	var buffered *bufio.Writer
	err := r.eachKept(t, func(s *stream, lead []byte) error {
		if buffered == nil { // Made only now, within the stream's slot.
			compressor = t.codec.newWriter(out, size, s.window)
			buffered = bufio.NewWriterSize(compressor, xerialBlockBytes)
		}
		if _, err := buffered.Write(lead); err != nil {
			return err
		}
		return s.copyTo(buffered)
	})
	if buffered != nil {
		err = errors.Join(err, buffered.Flush(), compressor.Close())
	}
	return out.Bytes(), err
}

// eachKept gives visit each kept record's new lead, with the stream at its key.
func (r *Reader) eachKept(t transcoding, visit func(s *stream, lead []byte) error) error {
	s, err := openStream(r.batch, r.limit)
	if err != nil {
		return err
	}
	defer s.close()
	lead := make([]byte, 0, maxLeadSize)
	for index := range int(r.batch.Count()) {
		if _, err := s.begin(); err != nil {
			return err
		}
		if t.keep != nil && !t.keep(index) {
			if err := s.skip(s.left); err != nil {
				return err
			}
			continue
		}
		timestampDelta, offsetDelta, err := s.lead()
		if err != nil {
			return err
		}
		if t.renumber {
			offsetDelta = int64(index)
		}
		if err := visit(s, appendLead(lead, timestampDelta+t.shiftMs, offsetDelta, s.left)); err != nil {
			return err
		}
	}
	return nil
}

type boundedBuffer struct {
	*bytes.Buffer
	limit int
}

func (b boundedBuffer) Write(p []byte) (int, error) {
	if len(p) > b.limit-b.Len() {
		return 0, errOutputTooLarge
	}
	return b.Buffer.Write(p)
}
