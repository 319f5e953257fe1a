// Package wire speaks Kafka's framing: it accepts connections, logs clients in,
// decodes their requests within limits, and writes the replies in order.
package wire

import (
	"context"
	"io"
	"os"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/winnow/winnow/internal/auth"
)

// HTTPAddressTag is the tagged field of an ApiVersions response that tells
// Winnow's own commands the broker's HTTP URL.
const HTTPAddressTag = 22350

// Handler serves decoded requests.
type Handler interface {
	// Versions returns the versions of a request type that Handle accepts.
	Versions(key int16) (minVersion, maxVersion int16, ok bool)
	// Handle answers a request. An error closes the connection. The context
	// ends when the client hangs up or the server stops.
	//
	// A Produce may start while earlier ones are pending. Any other request
	// starts only once all earlier ones on its connection are answered.
	Handle(ctx context.Context, req *Request) (Reply, error)
}

// Request is a decoded request and its origin.
type Request struct {
	// Body is the handler's to keep, except that the records of a Produce lie
	// in a buffer that is reused once Handle returns.
	Body     kmsg.Request
	Size     int // bytes on the wire
	ClientID string
	Identity auth.Identity // Principal is empty before a required login
	Listener string
	// Rationed says that the request is large enough to hold memory that others
	// may be queueing for, so it should not wait idly.
	Rationed bool
}

// Reply is a handler's answer.
type Reply struct {
	// Response is nil for a request that gets none.
	Response kmsg.Response
	// Pending, if set, completes Response later. Only Produce may use it.
	Pending Pending
	// Records holds the records of a Fetch response: an entry for each
	// partition in order, nil where there are none. The connection closes them.
	Records []Records
	// Throttle is how long the connection then stays unread.
	Throttle time.Duration
}

// Pending is work that a response waits for while later requests are read.
type Pending interface {
	// Ready reports whether Wait would return at once.
	Ready() bool
	// Wait completes the response. It is called exactly once.
	Wait(ctx context.Context)
}

// Records is a run of record batches on its way from a segment to a client.
type Records interface {
	io.ReaderAt
	io.Closer
	Len() int
	// File returns where the bytes lie, if they are one range of a real file.
	// The file's owner may close it at any time, which ends the connection.
	File() (file *os.File, position int64, ok bool)
}

func closeRecords(all []Records) {
	for _, records := range all {
		if records != nil {
			_ = records.Close() // only read from, so nothing can be lost
		}
	}
}
