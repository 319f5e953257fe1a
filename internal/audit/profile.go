package audit

import (
	"context"
	"hash/maphash"
	"math"
	"slices"

	"github.com/winnow/winnow/internal/batch"
	"github.com/winnow/winnow/internal/policy"
	"github.com/winnow/winnow/internal/scan"
)

const (
	// slicesPerPartition is how finely a profile follows a log.
	slicesPerPartition = 4096
	// trackedKeys limits the keys of one partition that a profile follows.
	trackedKeys = 1 << 16
	// windowBytes is about what one read returns, and leastWindows how many
	// a partition gets however small its share of the sample.
	windowBytes  = 1 << 20
	leastWindows = 4
	// recordOverheadBytes is what a record takes besides its key, value and headers.
	recordOverheadBytes = 9
)

// profile is a partition's records by offset, size and time, from reading all
// of them or evenly spaced windows. Figures are scaled to the whole partition.
type profile struct {
	Partition
	slices []slice
	// share is the part of the offsets that was read, and read the records in it.
	share float64
	read  int64
	// keyless says that a record without a key was read.
	keyless bool

	// keys holds those whose hash is at most threshold: a fair sample of keys,
	// with every occurrence that was read.
	keys      map[uint64]trackedKey
	threshold uint64
	seed      maphash.Seed
	// diskFactor turns a record's length into its size on the disk.
	diskFactor float64
}

// slice is a run of offsets.
type slice struct {
	first, next        int64
	records, bytes     float64
	oldestMs, newestMs int64
	// The young are those that the minimum compaction lag protects.
	youngRecords, youngBytes float64
	// The keyless are the others without a key.
	keylessRecords, keylessBytes float64
}

// trackedKey is a key's last record, and how often the key was seen.
type trackedKey struct {
	offset  int64
	bytes   int32
	seen    int32
	deleted bool
}

// readProfile reads about budgetBytes. Records dated after youngMs supersede nothing.
func readProfile(ctx context.Context, source scan.Source, p Partition, budgetBytes, youngMs int64) (*profile, error) {
	prof := &profile{Partition: p, keys: map[uint64]trackedKey{}, threshold: math.MaxUint64, seed: maphash.MakeSeed(), diskFactor: 1, share: 1}
	span := p.End - p.Start
	if span == 0 {
		return prof, nil
	}
	windows := min(max(budgetBytes/windowBytes, leastWindows), span)
	whole := p.Bytes > 0 && p.Bytes <= budgetBytes
	var covered int64
	for from, window := p.Start, int64(1); from < p.End; window++ {
		to := p.End
		if !whole && window < windows {
			to = p.Start + int64(float64(span)*float64(window)/float64(windows))
		}
		if to <= from {
			continue
		}
		page, err := source.Read(ctx, p.Number, from)
		if err != nil {
			return nil, err
		}
		// A page that passes the window's end is kept, which saves reading it again.
		next := min(max(page.Next, from+1), p.End)
		if whole || next > to {
			to = next
		}
		prof.addWindow(page.Records, from, next, to, youngMs)
		covered, from = covered+next-from, to
	}
	prof.share = float64(covered) / float64(span)

	if _, lengths := prof.sum(p.Start, p.End); p.Bytes > 0 && lengths > 0 {
		prof.diskFactor = float64(p.Bytes) / lengths
	}
	for i := range prof.slices {
		prof.slices[i].bytes *= prof.diskFactor
		prof.slices[i].youngBytes *= prof.diskFactor
		prof.slices[i].keylessBytes *= prof.diskFactor
	}
	return prof, nil
}

// addWindow lets the records read from [from, next) stand for all of [from, to).
func (p *profile) addWindow(records []scan.Record, from, next, to, youngMs int64) {
	weight := float64(to-from) / float64(next-from)
	width := max((p.End-p.Start)/slicesPerPartition, 1)
	for _, record := range records {
		if record.Offset >= next {
			break
		}
		offset := from + int64(float64(record.Offset-from)*weight)
		if len(p.slices) == 0 || offset >= p.slices[len(p.slices)-1].first+width {
			p.slices = append(p.slices, slice{first: offset, oldestMs: math.MaxInt64})
		}
		size := recordOverheadBytes + len(record.Key) + len(record.Value)
		for _, header := range record.Headers {
			size += 2 + len(header.Key) + len(header.Value)
		}
		s := &p.slices[len(p.slices)-1]
		s.next, s.records, s.bytes = offset+1, s.records+weight, s.bytes+weight*float64(size)
		s.oldestMs, s.newestMs = min(s.oldestMs, record.TimestampMs), max(s.newestMs, record.TimestampMs)
		p.keyless = p.keyless || record.Key == nil
		p.read++
		switch {
		case record.TimestampMs > youngMs:
			s.youngRecords, s.youngBytes = s.youngRecords+weight, s.youngBytes+weight*float64(size)
		case record.Key != nil:
			p.track(record, offset, size)
		default:
			s.keylessRecords, s.keylessBytes = s.keylessRecords+weight, s.keylessBytes+weight*float64(size)
		}
	}
}

func (p *profile) track(record scan.Record, offset int64, size int) {
	hash := maphash.Bytes(p.seed, record.Key)
	if hash > p.threshold {
		return
	}
	p.keys[hash] = trackedKey{offset, int32(size), p.keys[hash].seen + 1, record.Value == nil}
	if len(p.keys) > trackedKeys {
		p.threshold /= 2
		for hash := range p.keys {
			if hash > p.threshold {
				delete(p.keys, hash)
			}
		}
	}
}

// sum totals the slices that begin in [from, to).
func (p *profile) sum(from, to int64) (records, bytes float64) {
	for _, s := range p.slices {
		if s.first >= from && s.first < to {
			records, bytes = records+s.records, bytes+s.bytes
		}
	}
	return records, bytes
}

// latest estimates the records from start on that are the latest of their key.
func (p *profile) latest(start int64, withTombstones bool) (records, bytes float64) {
	var occurrences, singles float64
	for _, key := range p.keys {
		occurrences += float64(key.seen)
		if key.seen == 1 {
			singles++
		}
		if key.offset >= start && (withTombstones || !key.deleted) {
			records, bytes = records+1, bytes+float64(key.bytes)
		}
	}
	if occurrences == 0 {
		return 0, 0
	}
	// The more keys were seen just once, the more the unread offsets hide
	// (the first-order jackknife estimate of distinct values).
	scale := math.MaxUint64 / float64(p.threshold) / (1 - (1-p.share)*singles/occurrences)
	return records * scale, bytes * scale * p.diskFactor
}

// segments rebuilds the segment boundaries, which the protocol does not tell,
// by rolling as the broker would have under its present settings.
func (p *profile) segments(r rules) policy.State {
	spanMs := r.segmentSpanMs()
	state := policy.State{Start: batch.Offset(p.Start), End: batch.Offset(p.End), HighWatermark: batch.Offset(p.End), LastStable: batch.Offset(p.End)}
	segment := policy.Summary{BaseOffset: state.Start, NextOffset: state.Start}
	var records, bytes float64
	for _, s := range p.slices {
		if bytes > 0 && (bytes+s.bytes > float64(r.segmentBytes()) || s.newestMs-segment.FirstBatchMs > spanMs) {
			state.Segments = append(state.Segments, segment)
			segment, records, bytes = policy.Summary{BaseOffset: batch.Offset(s.first)}, 0, 0
		}
		if bytes == 0 {
			segment.FirstBatchMs, segment.MinTimestampMs = s.newestMs, s.oldestMs
		}
		records, bytes = records+s.records, bytes+s.bytes
		segment.NextOffset, segment.Records, segment.Bytes = batch.Offset(s.next), int64(math.Ceil(records)), int64(math.Ceil(bytes))
		segment.MinTimestampMs, segment.MaxTimestampMs = min(segment.MinTimestampMs, s.oldestMs), max(segment.MaxTimestampMs, s.newestMs)
		segment.FirstArrivalMs, segment.LastArrivalMs = r.cluster.NowMs, r.cluster.NowMs
	}
	state.Segments = append(state.Segments, segment)
	return state
}

// cut returns how far Winnow goes beyond start, where the whole segments end: into
// a segment that overshoots retention, and under a deadline record by record.
func (p *profile) cut(start int64, r rules) int64 {
	expiredBeforeMs, excessBytes := r.ExpiredBeforeMs(r.cluster.NowMs), 0.0
	if _, bytes := p.sum(start, p.End); bytes-float64(r.RetentionBytes) > float64(r.OvershootBytes()) {
		excessBytes = bytes - float64(r.RetentionBytes)
	}
	rest := slices.DeleteFunc(slices.Clone(p.slices), func(s slice) bool { return s.first < start })
	if len(rest) > 0 && sum(r.ExpiryMs(rest[0].newestMs), r.OvershootMs()) <= r.cluster.NowMs {
		expiredBeforeMs = r.cluster.NowMs - r.RetentionMs
	}
	for _, s := range rest {
		if excessBytes -= s.bytes; s.newestMs >= expiredBeforeMs && excessBytes < 0 {
			break
		}
		start = s.next
	}
	return start
}

// bytesPerMs is the rate of writing over the last week, or as much of it as
// the log covers. Offsets count the records that compaction has removed since.
func (p *profile) bytesPerMs(nowMs int64) (rate float64, overMs int64) {
	const weekMs, leastMs = 7 * dayMs, 1000
	records, bytes := p.sum(p.Start, p.End)
	for i, s := range p.slices {
		if s.newestMs < nowMs-weekMs {
			continue
		}
		sinceMs := int64(weekMs)
		if i == 0 {
			sinceMs = min(weekMs, max(nowMs-s.oldestMs, leastMs))
		}
		return float64(p.End-s.first) * bytes / records / float64(sinceMs), sinceMs
	}
	return 0, 0
}
