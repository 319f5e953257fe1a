package httpapi

import (
	"context"
	"errors"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/winnow/winnow/internal/budget"
	"github.com/winnow/winnow/internal/erase"
)

// An element is a JSON value or field, or a form's field or line. It takes two or
// three bytes to send and a hundred to decode, so it has a limit of its own.
const (
	maxElements        = 100_000
	maxErasureElements = erase.MaxKeys + maxElements

	// maxOrdinaryBodyBytes is for all but erasures and large records. It is also
	// the most that net/http reads of a form.
	maxOrdinaryBodyBytes = 10 << 20
	// escapedByteBytes is the length of JSON's longest spelling of one byte.
	escapedByteBytes = len(`\u0000`)

	// A body within both of these takes nothing from the budget.
	freeBodyBytes = 64 << 10
	freeElements  = 4096

	// What a body holds while it is decoded and served.
	memoryPerByte    = 5
	memoryPerElement = 128
)

// Limits is what a Server needs to bound the bodies of requests.
type Limits struct {
	// Memory is shared with the Kafka port.
	Memory *budget.Memory
	// MaxMessageBytes returns a topic's max.message.bytes, or else the default.
	MaxMessageBytes func(topic string) int64
}

// limitBodies applies the limits while next reads a body. One that is not read,
// as after a failed login, costs nothing.
func limitBodies(limits Limits, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.ContentLength == 0 {
			next.ServeHTTP(w, r)
			return
		}
		body := limits.bodyOf(w, r)
		defer body.lease.Release()
		r = r.WithContext(r.Context()) // net/http still needs its own Body.
		r.Body = body
		next.ServeHTTP(w, r)
	})
}

func (l Limits) bodyOf(w http.ResponseWriter, r *http.Request) *limitedBody {
	b := &limitedBody{
		ReadCloser: r.Body, request: r, control: http.NewResponseController(w), memory: l.Memory,
		counter: new(jsonCounter), maxBytes: maxOrdinaryBodyBytes, maxElements: maxElements,
	}
	path, inAPI := strings.CutPrefix(r.URL.Path, apiPrefix+"/")
	switch parts := strings.SplitN(path, "/", 3); {
	case !inAPI:
		b.counter = new(formCounter)
	case parts[0] == "erasures":
		b.maxBytes, b.maxElements = maxBodyBytes, maxErasureElements
	case parts[0] == "topics" && len(parts) == 3:
		const mebibyte = 1 << 20
		record := l.MaxMessageBytes(parts[1]) * int64(escapedByteBytes)
		b.maxBytes = min(max(b.maxBytes, (record/mebibyte+1)*mebibyte), maxBodyBytes)
	}
	return b
}

// limitedBody fails as soon as it is over a limit, and waits for its share of the
// memory before it yields more than the free amounts.
type limitedBody struct {
	io.ReadCloser
	request *http.Request
	control *http.ResponseController
	memory  *budget.Memory
	counter elementCounter

	maxBytes, maxElements int64
	bytes, elements       int64

	leased bool
	lease  budget.Lease
	err    error
}

func (b *limitedBody) Read(p []byte) (n int, err error) {
	if b.err != nil {
		return 0, b.err
	}
	if b.request.ContentLength > b.maxBytes {
		return 0, b.refuse(&http.MaxBytesError{Limit: b.maxBytes})
	}
	n, b.err = b.ReadCloser.Read(p)
	b.bytes += int64(n)
	b.elements += int64(b.counter.count(p[:n]))
	if err := b.check(); err != nil {
		return 0, b.refuse(err)
	}
	if errors.Is(b.err, io.EOF) {
		b.lease.Shrink(memoryFor(b.bytes, b.elements))
		_ = b.control.SetReadDeadline(time.Time{}) // Or it would cancel a long operation.
	}
	return n, b.err
}

func (b *limitedBody) check() (err error) {
	switch {
	case b.bytes > b.maxBytes:
		return &http.MaxBytesError{Limit: b.maxBytes}
	case b.elements > b.maxElements:
		return refuse(http.StatusRequestEntityTooLarge, "the request's body has more than %d %s", b.maxElements, b.counter)
	case b.leased || b.bytes <= freeBodyBytes && b.elements <= freeElements:
		return nil
	}
	most := b.request.ContentLength
	if most < 0 {
		most = b.maxBytes
	}
	ctx, cancel := context.WithTimeout(b.request.Context(), bodyTimeout/2)
	defer cancel()
	if b.lease, err = b.memory.AcquireBulk(ctx, memoryFor(most, min(most, b.maxElements))); err != nil {
		return refuse(http.StatusServiceUnavailable, "the broker is busy with other large requests")
	}
	b.leased = true
	return nil
}

func memoryFor(bytes, elements int64) int64 { return bytes*memoryPerByte + elements*memoryPerElement }

// refuse discards the rest of the body, because a client that is cut off while
// it sends may never read the reason.
func (b *limitedBody) refuse(cause error) error {
	b.err = cause
	if awaitsConsent := b.bytes == 0 && b.request.Header.Get("Expect") != ""; !awaitsConsent {
		_, _ = io.CopyN(io.Discard, b.ReadCloser, maxBodyBytes) // The refusal stands either way.
	}
	return cause
}
