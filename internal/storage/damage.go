package storage

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/winnow/winnow/internal/batch"
)

// proofBytes is the least that is checked at a time.
const proofBytes = 128 << 10

// errSurveyed tells a reader that the damage it knew of may be out of date.
var errSurveyed = errors.New("a segment's batches do not match its summary")

// Damage is a stretch of a segment that holds no readable batch. Its bytes stay
// on the disk. This package's reads skip it, so their callers ask DamageIn.
type Damage struct {
	File     string `json:"file"`
	Position int64  `json:"position"`
	Bytes    int64  `json:"bytes"`
	// The lost records lie at or above First and below Next.
	First batch.Offset `json:"first_offset"`
	Next  batch.Offset `json:"next_offset"`
}

func (d Damage) Error() string {
	return fmt.Sprintf("%s is damaged: %d bytes at position %d, offsets %d to %d", d.File, d.Bytes, d.Position, d.First, d.Next-1)
}

func (d Damage) end() int64 { return d.Position + d.Bytes }

// Damage lists what has been found damaged so far.
func (l *Log) Damage() []Damage {
	l.mu.Lock()
	defer l.mu.Unlock()
	var all []Damage
	for _, s := range l.segments {
		all = append(all, s.damage()...)
	}
	return all
}

// DamageIn returns the first known damage that may have cost an offset from from
// up to to.
func (l *Log) DamageIn(from, to batch.Offset) (Damage, bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, s := range l.segments[l.segmentAfter(from):] {
		if s.base >= to {
			break
		}
		if d, found := s.summary.damageIn(from, to); found {
			d.File = l.pathAt(s.base, logExt)
			return d, true
		}
	}
	return Damage{}, false
}

func (s *summary) damageIn(from, to batch.Offset) (Damage, bool) {
	for _, d := range s.damage {
		if max(from, d.First) < min(to, d.Next) {
			return d, true
		}
	}
	return Damage{}, false
}

// Damage lists what has been found damaged so far, by position.
func (s *Segment) Damage() []Damage {
	s.log.mu.Lock()
	defer s.log.mu.Unlock()
	return s.damage()
}

func (s *Segment) damage() []Damage {
	named := slices.Clone(s.summary.damage)
	for i := range named {
		named[i].File = s.log.pathAt(s.base, logExt)
	}
	return named
}

// LostData reports whether opening the log found less than had been synced, or
// had to guess its topic. Such a copy cannot be trusted even after a clean stop.
func (l *Log) LostData() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.lostData
}

// Verify checks every batch that has not been checked since the log was opened.
// What it finds is logged and joins Damage.
func (l *Log) Verify(ctx context.Context) error {
	return l.verify(func(int64) error { return ctx.Err() })
}

// verify calls pace with the size of each piece before it reads it.
func (l *Log) verify(pace func(bytes int64) error) error {
	const pieceBytes = 4 << 20
	l.mu.Lock()
	segments := l.segments
	l.mu.Unlock()
	for _, s := range segments {
		for {
			v, err := s.view()
			if err == nil && len(v.unproven) == 0 {
				break
			}
			if err == nil {
				piece := v.unproven[0]
				piece.to = min(piece.to, piece.from+pieceBytes)
				if err = pace(piece.to - piece.from); err == nil {
					err = v.prove(piece)
				}
			}
			if errors.Is(err, ErrStale) {
				break
			}
			if err != nil && !errors.Is(err, errSurveyed) {
				return err
			}
		}
	}
	return nil
}

// Scan calls fn with each good batch, which is valid during the call.
// It records the damage that it finds.
func (s *Segment) Scan(fn func(pos int64, b batch.Batch) error) error {
	v, _ := s.lockedView()
	return s.survey(v, fn)
}

func (v *view) scanner() *scanner {
	scan := newScanner(v.file, v.Bytes, v.BaseOffset, v.NextOffset)
	scan.epochs, scan.known = v.epochs, v.damage
	return scan
}

// survey reads all that v covers, so that afterwards its damage is known.
func (s *Segment) survey(v view, fn func(pos int64, b batch.Batch) error) error {
	scan := v.scanner()
	defer scan.close()
	var found []Damage
	if err := scan.run(fn, func(d Damage) { found = append(found, d) }); err != nil {
		return err
	}
	l := s.log
	l.mu.Lock()
	defer l.mu.Unlock()
	s.unproven = nil
	for _, d := range found {
		overlaps := func(known Damage) bool { return known.Position < d.end() && d.Position < known.end() }
		if slices.ContainsFunc(s.summary.damage, overlaps) {
			continue
		}
		damage := append(slices.Clone(s.summary.damage), d)
		slices.SortFunc(damage, func(a, b Damage) int { return int(a.Position - b.Position) })
		s.summary.damage, s.saved = damage, false
		s.summary.DamagedBytes += d.Bytes
		s.reportDamage(d)
		l.tidyLater()
	}
	return nil
}

func (s *Segment) reportDamage(d Damage) {
	s.log.logger.Error("found a damaged batch", "file", s.log.pathAt(s.base, logExt),
		"position", d.Position, "bytes", d.Bytes, "first_offset", d.First, "last_offset", d.Next-1)
}

// resurvey is for a reader that met a batch that should have been good.
// It returns errSurveyed, after which the reader starts again.
func (v *view) resurvey() error {
	s := v.segment
	s.surveying.Lock()
	defer s.surveying.Unlock()
	current, _ := s.lockedView()
	if len(current.damage) == len(v.damage) {
		if err := s.survey(current, func(int64, batch.Batch) error { return nil }); err != nil {
			return err
		}
	}
	return errSurveyed
}

// prove checks the batches that overlap want, unless that has been done.
// Sendfile never sees the bytes, so those that an earlier run left on the disk
// are checked once, when they are first needed.
func (v *view) prove(want span) error {
	for _, todo := range v.unproven {
		from, to := max(todo.from, want.from), min(todo.to, want.to)
		if from >= to {
			continue
		}
		proven, err := v.check(span{from, min(todo.to, max(to, from+proofBytes))})
		if err != nil {
			return err
		}
		s := v.segment
		s.log.mu.Lock()
		s.unproven = without(s.unproven, proven)
		v.unproven = s.unproven
		s.log.mu.Unlock()
	}
	return nil
}

// check starts at an index entry, which vouches for the first batch's offset.
func (v *view) check(want span) (span, error) {
	// A reader that goes by position has had no need of the index until now.
	if v.index.len() == 0 {
		indexed, err := v.segment.view()
		if err != nil {
			return span{}, err
		}
		v.index = indexed.index
	}
	scan := v.scanner()
	defer scan.close()
	entry := v.index.floorByPosition(want.from)
	start := v.index.position(entry)
	for scan.pos = start; scan.pos < want.to; {
		if _, skipped := scan.skipKnown(); skipped {
			continue
		}
		indexed := scan.pos == start && entry >= 0
		b, err := scan.read()
		if err != nil {
			return span{}, err
		}
		if b == nil || (indexed && b.LastOffset() != v.index.offset(entry)) {
			return span{}, v.resurvey()
		}
	}
	return span{start, scan.pos}, nil
}

func without(spans []span, cut span) []span {
	var rest []span
	for _, s := range spans {
		if s.from < cut.from {
			rest = append(rest, span{s.from, min(s.to, cut.from)})
		}
		if s.to > cut.to {
			rest = append(rest, span{max(s.from, cut.to), s.to})
		}
	}
	return rest
}
