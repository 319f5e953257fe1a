package storage

import (
	"bytes"
	"io"
	"os"

	"github.com/winnow/winnow/internal/batch"
	"github.com/winnow/winnow/internal/vfs"
)

// Records is a run of whole batches, usually still in its file. It must be
// closed. If its segment is removed meanwhile, the bytes stay for half a second;
// after that reading them comes up short.
type Records struct {
	// Next follows the last batch. It is the requested offset if there is none.
	Next batch.Offset
	// Aborted lists the aborted transactions that overlap the batches.
	Aborted []AbortedTxn

	span
	src    io.ReaderAt
	file   vfs.File
	holder *handle
}

func recordsInMemory(data []byte, next batch.Offset) *Records {
	return &Records{Next: next, span: span{0, int64(len(data))}, src: bytes.NewReader(data)}
}

func recordsOf(found extent) (*Records, error) {
	h := found.segment.file
	if !h.cache.lend() {
		data := make([]byte, found.to-found.from)
		_, err := h.ReadAt(data, found.from)
		return recordsInMemory(data, found.next), err
	}
	file, err := h.acquire()
	if err != nil {
		h.cache.giveBack()
		return nil, err
	}
	return &Records{Next: found.next, span: found.span, src: file, file: file, holder: h}, nil
}

// Len returns the number of bytes.
func (r *Records) Len() int { return int(r.to - r.from) }

// ReadAt implements io.ReaderAt.
func (r *Records) ReadAt(p []byte, off int64) (int, error) {
	return io.NewSectionReader(r.src, r.from, r.to-r.from).ReadAt(p, off)
}

// File returns the file and position of the bytes, if sendfile can reach them.
// The file is shared, so its cursor must not be used.
func (r *Records) File() (f *os.File, pos int64, ok bool) {
	f, ok = vfs.OSFile(r.file)
	return f, r.from, ok
}

// Close releases the file. Further calls do nothing.
func (r *Records) Close() error {
	if h := r.holder; h != nil {
		r.holder = nil
		h.cache.giveBack()
		h.release()
	}
	return nil
}
