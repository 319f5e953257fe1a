package kafkaapi

import (
	"fmt"
	"runtime/debug"

	"github.com/twmb/franz-go/pkg/kerr"
	"golang.org/x/sync/errgroup"

	"github.com/winnow/winnow/internal/errcode"
)

// maxConcurrentEntries bounds the goroutines that one request may occupy.
const maxConcurrentEntries = 128

// forEachConcurrently runs work for the entries of one request side by side,
// so that their fsyncs and metadata changes are grouped. A panic is raised
// again in the caller, where it closes only the connection.
func forEachConcurrently(count int, work func(i int)) {
	var group errgroup.Group
	group.SetLimit(maxConcurrentEntries)
	for i := range count {
		group.Go(func() (err error) {
			defer func() {
				if cause := recover(); cause != nil {
					err = fmt.Errorf("%v\n%s", cause, debug.Stack())
				}
			}()
			work(i)
			return nil
		})
	}
	if err := group.Wait(); err != nil {
		panic(err)
	}
}

// distinctEntries keeps the first entry for each key, and reports which keys
// the request gave more than once.
func distinctEntries[Entry any, Key comparable](entries []Entry, keyOf func(Entry) Key) (distinct []Entry, repeated map[Key]bool) {
	repeated = make(map[Key]bool, len(entries))
	for _, entry := range entries {
		key := keyOf(entry)
		_, seen := repeated[key]
		if repeated[key] = seen; !seen {
			distinct = append(distinct, entry)
		}
	}
	return distinct, repeated
}

func repeatedEntry(what string) error {
	return errcode.New(kerr.InvalidRequest, "the request names this %s more than once", what)
}
