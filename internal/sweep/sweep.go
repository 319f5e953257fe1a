// Package sweep removes dead records from a log's closed segments. Compaction,
// the expiry of single records and erasure are one sweep with different marks:
//
//  1. Spare the clean segments that hold none of the keys written since.
//  2. Mark dead records in a bitmap, newest first. A survey of each segment's
//     batch headers numbers its records, and cuts it into spans. Several cores
//     decode runs of spans, and take turns to judge them in order.
//  3. Rewrite the segments that have any, oldest first, so that a crash cannot
//     leave a value without its tombstone or a transaction without its marker.
package sweep

import (
	"context"
	"errors"
	"math"
	"slices"

	"github.com/winnow/winnow/internal/batch"
	"github.com/winnow/winnow/internal/policy"
	"github.com/winnow/winnow/internal/storage"
)

// Job is what a sweep is to do. Every sweep also drops what Settings let go at
// NowMs without comparing keys.
type Job struct {
	Settings policy.Settings
	NowMs    int64
	// Compact says to compare keys, within KeyMemoryBytes.
	Compact        bool
	KeyMemoryBytes int64
	// PurgeBelow is the offset below which the replicas allow dropping what
	// shadows older records: tombstones, markers, and a compacted topic's
	// expired records.
	PurgeBelow batch.Offset
	// Erase, if set, names keys to remove under any policy.
	Erase *Erasure
	// Pace, if set, is told of each read and write and may delay or end the sweep.
	Pace func(ctx context.Context, bytes int) error
	// Progress, if set, is told how far the sweep has come.
	Progress func(doneBytes, totalBytes int64)
	// Cores, if set, is asked from time to time how many cores marking may use.
	// Whatever it says, no two of the job's functions are called at once.
	Cores func() int
}

// Result is what a sweep did, also when it failed part-way.
type Result struct {
	// BytesBefore and the next three describe the closed segments.
	BytesBefore       int64 `json:"bytes_before"`
	BytesAfter        int64 `json:"bytes_after"`
	RecordsBefore     int64 `json:"records_before"`
	RecordsAfter      int64 `json:"records_after"`
	RecordsRemoved    int64 `json:"records_removed"`
	BytesRead         int64 `json:"bytes_read"`
	BytesWritten      int64 `json:"bytes_written"`
	SegmentsRewritten int   `json:"segments_rewritten"`
	// RecordsErased counts the records that Job.Erase matched and that are gone.
	RecordsErased int64 `json:"records_erased"`
	// HorizonMs is the delete horizon of the tombstones first kept, or 0.
	HorizonMs int64 `json:"horizon_ms"`
	// Hold is what kept compaction from reaching the end of the closed segments,
	// HeldRecords how many offsets it left dirty there, and HeldUntilMs when the
	// minimum lag lets the first of them go.
	Hold        policy.Hold `json:"hold,omitempty"`
	HeldRecords int64       `json:"held_records"`
	HeldUntilMs int64       `json:"held_until_ms"`
	// Purged is set if anything that needed Job.PurgeBelow may have gone.
	Purged bool `json:"-"`
	// Helpers is the most cores beyond the first that it was allowed and could use.
	Helpers int `json:"-"`
}

// Run sweeps the log's closed segments. One sweep may run on a log at a time,
// beside anything else. If the log is truncated meanwhile, Run fails with
// storage.ErrStale and can simply be called again.
func Run(ctx context.Context, log *storage.Log, job Job) (Result, error) {
	for {
		s := &sweep{Job: job, log: log, unstamp: map[ordinal]bool{}}
		s.reader.KeysOnly = true
		err := s.run(ctx)
		s.reader.Close()
		if bad, ok := errors.AsType[*badBatch](err); ok && s.result.SegmentsRewritten == 0 && bad.record() {
			continue
		}
		return s.result, err
	}
}

// sweep is the state of one attempt.
type sweep struct {
	Job
	log    *storage.Log
	result Result

	segments []*segment
	start    batch.Offset
	end      batch.Offset // of the closed segments
	// Only records below stable are committed and durable, and may decide anything.
	stable batch.Offset
	// The checkpoint as it was, and as it is once the sweep is done.
	before, after policy.Checkpoint
	purgeBelow    batch.Offset
	aborted       abortedRanges
	pinned        []batch.Offset

	oldest ordinal // of the records surveyed so far
	dead   bitmap
	// restamp is set for a batch's first record if the batch is to gain a delete
	// horizon or get an earlier one, or, if it is in unstamp too, to lose it.
	restamp bitmap
	unstamp map[ordinal]bool
	stash   stash

	reader        batch.Reader
	buffer        []byte
	surveyedBytes int64
	doneBytes     int64
	totalBytes    int64
}

func (s *sweep) run(ctx context.Context) error {
	generation := s.log.Generation()
	if err := s.snapshot(); err != nil {
		return err
	}
	for _, step := range []func(context.Context) error{s.bound, s.spare, s.choose, s.mark, s.markMarkers, s.rewrite} {
		if err := step(ctx); err != nil {
			return err
		}
	}
	if s.after != s.before {
		if err := s.log.SetCheckpoint(s.after, generation); err != nil {
			return err
		}
	}
	if s.Erase != nil {
		return s.readBack(ctx)
	}
	return nil
}

func (s *sweep) snapshot() error {
	// Offsets come first: what was stable then is the same in any later segments.
	offsets := s.log.Offsets()
	summaries := s.log.Summaries()
	durable := s.log.Segments()
	if len(durable) < len(summaries)-1 {
		if err := s.log.Sync(math.MaxInt64); err != nil {
			return err
		}
		durable = s.log.Segments()
	}
	for i, closed := range durable {
		if i == len(summaries)-1 {
			break
		}
		if closed.Summary().BaseOffset != summaries[i].BaseOffset {
			return storage.ErrStale
		}
		s.segments = append(s.segments, &segment{file: closed, Summary: closed.Summary(), end: summaries[i+1].BaseOffset})
		s.result.BytesBefore += summaries[i].Bytes
		s.result.RecordsBefore += summaries[i].Records
	}
	s.end = summaries[len(s.segments)].BaseOffset
	s.result.BytesAfter, s.result.RecordsAfter = s.result.BytesBefore, s.result.RecordsBefore
	s.start, s.stable = offsets.Start, min(offsets.LastStable, s.end)
	if s.Compact && s.stable < s.end {
		s.result.Hold = policy.State{LastStable: offsets.LastStable, HighWatermark: offsets.HighWatermark}.Unstable()
	}
	// A reader of committed records needs a batch to carry it to the stable offset.
	s.pinned = append(s.log.Pinned(), offsets.LastStable-1)
	slices.Sort(s.pinned)
	s.before = s.log.Checkpoint()
	return nil
}

// bound settles how far each kind of mark may reach.
func (s *sweep) bound(ctx context.Context) error {
	s.after = s.before
	s.after.TrimmedOffset = max(s.before.TrimmedOffset, min(s.start, s.end))
	s.after.CleanOffset = max(s.before.CleanOffset, min(s.start, s.end))
	abortedBelow := s.before.AbortedOffset
	if s.Compact {
		reach, heldSinceMs, err := s.agedPrefix(ctx)
		if err != nil {
			return err
		}
		s.Compact = reach > s.after.CleanOffset
		s.after.CleanOffset, s.after.DirtySinceMs = max(s.after.CleanOffset, reach), heldSinceMs
		abortedBelow = reach
		if reach < s.stable {
			s.result.Hold, s.result.HeldUntilMs = policy.MinLag, s.Settings.AgedMs(heldSinceMs)
		}
		s.result.HeldRecords = int64(max(s.end-s.after.CleanOffset, 0))
	} else if !s.Settings.Compact && s.Settings.ErasureDeadlineMs >= 0 {
		abortedBelow = s.stable
	}
	s.after.AbortedOffset = max(s.before.AbortedOffset, abortedBelow)
	// From the lesser offset, because aborted records must never overwrite.
	s.aborted = newAbortedRanges(s.log, min(s.before.AbortedOffset, s.before.CleanOffset), abortedBelow)
	s.purgeBelow = min(s.PurgeBelow, s.after.CleanOffset, s.stable)
	return nil
}

// agedPrefix returns the offset below which every record is stable and as old as
// the minimum lag. If the lag sets it, heldSinceMs is the time from which the
// records in the way count their age.
func (s *sweep) agedPrefix(ctx context.Context) (reach batch.Offset, heldSinceMs int64, err error) {
	reach = s.stable
	for _, seg := range s.segments {
		if seg.BaseOffset >= max(reach, s.after.CleanOffset) {
			break
		}
		if s.Settings.Aged(&seg.Summary, s.NowMs) {
			continue
		}
		err := s.walk(ctx, seg, func(_ int64, header batch.Batch) bool {
			if header.BaseOffset() >= max(reach, s.after.CleanOffset) {
				return false
			}
			sinceMs := seg.AgeStartMs(header.MaxTimestampMs())
			if seg.Untimed > 0 {
				sinceMs = seg.LastArrivalMs
			}
			if header.Count() > 0 && !header.Control() && header.NextOffset() > s.start && s.Settings.AgedMs(sinceMs) > s.NowMs {
				reach, heldSinceMs = min(reach, header.BaseOffset()), max(heldSinceMs, sinceMs)
			}
			return true
		})
		if err != nil {
			return 0, 0, err
		}
	}
	return reach, heldSinceMs, nil
}

// isPinned reports whether a batch with an offset in [from, to) must stay, if
// only as a header.
func (s *sweep) isPinned(from, to batch.Offset) bool {
	i, _ := slices.BinarySearch(s.pinned, from)
	return to > s.start && i < len(s.pinned) && s.pinned[i] < to
}

// paid accounts for bytes that were read.
func (s *sweep) paid(ctx context.Context, bytes int) error {
	s.result.BytesRead += int64(bytes)
	return s.pace(ctx, bytes)
}

func (s *sweep) pace(ctx context.Context, bytes int) error {
	if s.Pace != nil {
		return s.Pace(ctx, bytes)
	}
	return ctx.Err()
}

func (s *sweep) cores() int {
	if s.Cores == nil {
		return 1
	}
	cores := max(min(s.Cores(), maxWorkers), 1)
	s.result.Helpers = max(s.result.Helpers, cores-1)
	return cores
}

func (s *sweep) advance(bytes int64) {
	s.doneBytes += bytes
	if s.Progress != nil {
		s.Progress(min(s.doneBytes, s.totalBytes), s.totalBytes)
	}
}
