package sweep

import (
	"context"
	"errors"
	"slices"

	"github.com/winnow/winnow/internal/batch"
)

// marker makes one pass over the surveyed segments, newest first.
type marker struct {
	*sweep
	keys   *keys // nil unless the sweep compacts
	hasher *hasher
	// The pass compares the keys of one part in parts.
	part, parts int

	decoders [maxWorkers]decoder
}

func (s *sweep) mark(ctx context.Context) error {
	m := &marker{sweep: s, parts: 1}
	for i := range m.decoders {
		m.decoders[i].marker = m
	}
	if !s.Compact {
		return m.pass(ctx)
	}
	var dirty, all ordinal // at most, by the summaries
	for _, seg := range s.segments {
		if seg.marked && s.compacts(seg) {
			if all += ordinal(seg.Records); seg.end > s.before.CleanOffset {
				dirty += ordinal(seg.Records)
			}
		}
	}
	m.hasher, m.keys = newHasher(), newKeys(&s.dead, dirty, all, s.KeyMemoryBytes, s.log.Scratch)
	defer m.keys.close()
	err := m.pass(ctx)
	if err == nil {
		err = m.keys.finish(ctx, s.cores)
	}
	// Without a spill, as on a full disk, read the log once for each tableful of keys.
	m.keys.dropSpill()
	for m.parts = int(dirty)/m.keys.table.capacity() + 1; errors.Is(err, errOverflow); m.parts *= 2 {
		s.totalBytes += int64(m.parts) * s.surveyedBytes
		for m.part, err = 0, nil; m.part < m.parts && err == nil; m.part++ {
			m.keys.restart(dirty)
			err = m.pass(ctx)
		}
	}
	return err
}

func (m *marker) pass(ctx context.Context) error {
	lastSurveyed(m.segments).noteCold()
	for i, seg := range slices.Backward(m.segments) {
		if seg.surveyed && seg.spans == nil {
			if err := m.survey(ctx, seg); err != nil {
				return err
			}
			if m.keys != nil && seg.firstDirty > seg.first {
				m.keys.firstDirty = max(m.keys.firstDirty, seg.firstDirty)
			}
		}
		if !seg.marked {
			m.advance(seg.surveyedBytes())
			continue
		}
		seg.erased = 0
		following := lastSurveyed(m.segments[:i])
		following.noteCold()
		if err := m.markSegment(ctx, seg, following); m.expired(seg, err) {
			return nil
		} else if err != nil {
			return err
		}
		m.evictIfDone(seg)
	}
	return nil
}

func lastSurveyed(segments []*segment) *segment {
	for _, seg := range slices.Backward(segments) {
		if seg.surveyed {
			return seg
		}
	}
	return nil
}

// markSegment has the disk read as much of following, if any, as it marks of seg.
func (m *marker) markSegment(ctx context.Context, seg, following *segment) error {
	runs := seg.runsBackward()
	return inTurns(m.cores, len(runs), func(worker, job int, t *turn) error {
		if position := int64(job) * readBytes; following != nil && position < following.Bytes {
			following.file.Prefetch(position, readBytes)
		}
		return m.decoders[worker].markRun(ctx, seg, runs[job], t)
	})
}

// markRun holds its turn only to judge, unless the run is too large to decode at once.
func (d *decoder) markRun(ctx context.Context, seg *segment, spans []span, t *turn) error {
	if err := d.load(seg, spans); err != nil {
		return err
	}
	for i := range spans {
		spans[i].stats = batch.Stats{}
	}
	for rest := d.batches; len(rest) > 0; {
		count, err := d.decode(seg, rest)
		if err == nil && d.keys != nil {
			d.offered.reset(d.entries)
			d.keys.sift(&d.offered)
		}
		if err == nil {
			err = t.wait()
		}
		if err == nil {
			err = d.judge(seg, rest[:count])
		}
		if err == nil && count == len(rest) {
			if err = d.paid(ctx, len(d.buffer)); err == nil {
				d.advance(int64(len(d.buffer)))
				t.pass()
			}
		}
		if err == nil {
			err = d.stashSurvivors(seg, rest[:count])
		}
		if err != nil {
			return err
		}
		rest = rest[count:]
	}
	return nil
}

// judge marks the batches just decoded, and counts those that are not dropped as they are.
func (d *decoder) judge(seg *segment, batches []decoded) error {
	for i := range batches {
		b := &batches[i]
		if b.dropped {
			d.dead.setRange(b.first, b.next())
			continue
		}
		b.span.stats.Add(b.stats)
		rule := d.ruleFor(seg, b.Batch)
		if rule.applies {
			d.reader.Resume(b.Batch, b.body)
			for i := b.first; d.reader.Next(); i++ {
				if d.dies(&rule, &d.reader.Record) {
					d.dead.set(i)
				}
			}
		}
		d.stampTombstones(b.Batch, b.first, &rule, b.stats)
	}
	judged, err := true, error(nil)
	if d.keys != nil {
		judged, err = d.keys.offer(&d.offered)
	}
	if judged && err == nil && d.parts == 1 {
		d.chooseForStash(seg, batches)
	}
	return err
}
