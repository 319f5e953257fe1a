// Package scan reads a topic's committed records to a definite end, from any
// source, and reduces them to the latest value of each key.
//
// An ordinary consumer cannot tell that it has reached the end of a log whose
// last offsets were compacted away or aborted. A Source reports its position,
// so a scan always can.
package scan

import (
	"context"
	"errors"
)

// Page is a run of one partition's committed records.
type Page struct {
	Records []Record `json:"records"`
	// Next is the offset at which to read on. It passes gaps, so it advances
	// even when Records is empty.
	Next int64 `json:"next_offset"`
	// Start is the log start offset and End the last stable offset.
	Start int64 `json:"start_offset"`
	End   int64 `json:"end_offset"`
}

// Source is one topic's committed records.
type Source interface {
	// Read returns the records from an offset on, or from the log start if
	// that is higher. It does not wait for records to arrive.
	Read(ctx context.Context, partition int32, from int64) (Page, error)
}

// ErrStop ends a scan early without failing it.
var ErrStop = errors.New("the scan was stopped")

// Range calls visit for a partition's records with offsets in [from, to), as
// far as they exist, and returns the offset at which to read on. A record for
// which visit returns ErrStop counts as read.
func Range(ctx context.Context, source Source, partition int32, from, to int64, visit func(Record) error) (int64, error) {
	for from < to {
		page, err := source.Read(ctx, partition, from)
		if err != nil {
			return from, err
		}
		for _, record := range page.Records {
			if record.Offset >= to {
				return to, nil
			}
			if err := visit(record); errors.Is(err, ErrStop) {
				return record.Offset + 1, nil
			} else if err != nil {
				return record.Offset, err
			}
		}
		from = min(page.Next, to)
		if page.Next >= page.End {
			break
		}
	}
	return from, nil
}
