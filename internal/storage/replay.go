package storage

import (
	"errors"
	"io/fs"
	"math"
	"slices"

	"github.com/winnow/winnow/internal/batch"
	"github.com/winnow/winnow/internal/vfs"
)

// replay rebuilds a log's segments and producer state, reading as little as its
// summaries and snapshots allow.
type replay struct {
	log       *Log
	snapshots []batch.Offset
	segments  []*Segment

	producers producers
	at        batch.Offset // producers has seen every batch below it
	loadedAt  batch.Offset // the snapshot that was used last
	lostData  bool
	// padded are the segments that were found short.
	padded []*Segment
}

func (r *replay) segmentsOf(files listing, start batch.Offset) ([]*Segment, error) {
	// A crash may have left any of the segments below the start, with holes between.
	bases := files.bases(logExt)
	for len(bases) > 1 && bases[1] <= start {
		bases = bases[1:]
	}
	for i, base := range bases {
		limit := everything
		if i+1 < len(bases) {
			limit = bases[i+1]
		}
		if err := r.addSegment(base, logExt, limit); err != nil {
			return nil, err
		}
	}
	// A pending segment counts only if nothing is missing before it.
	for _, base := range files.bases(pendingExt) {
		if n := len(r.segments); (n == 0 && base > start) || (n > 0 && base != r.segments[n-1].summary.NextOffset) {
			break
		}
		if err := r.addSegment(base, pendingExt, everything); err != nil {
			return nil, err
		}
	}
	if len(r.segments) == 0 {
		return nil, nil
	}
	if err := r.advanceTo(r.segments[len(r.segments)-1].summary.NextOffset); err != nil {
		return nil, err
	}
	return r.segments, r.forgetSweptTxns()
}

// forgetSweptTxns closes transactions that only seem open, because an old
// snapshot has them and a sweep has since removed their marker. A marker
// outlives its records, so these are the ones with no record left.
func (r *replay) forgetSweptTxns() error {
	for _, p := range r.producers.byID {
		if p.TxnFirst == noOffset || p.lastRecords >= r.loadedAt || r.loadedAt == r.at {
			continue
		}
		if left, err := r.holdsRecordsAt(p.lastRecords); err != nil {
			return err
		} else if !left {
			r.producers.closeTxn(p)
		}
	}
	return nil
}

func (r *replay) holdsRecordsAt(last batch.Offset) (found bool, err error) {
	for _, s := range r.segments {
		if s.base <= last && last < s.summary.NextOffset {
			err = r.eachBatch(s, func(b batch.Batch) { found = found || (b.LastOffset() == last && b.Count() > 0) })
		}
	}
	return found, err
}

// addSegment takes in a file whose offsets lie below limit. Only a file that no
// durable segment follows has no limit, and only such a file can be torn.
func (r *replay) addSegment(base batch.Offset, ext string, limit batch.Offset) error {
	l := r.log
	s := l.newSegment(base, l.store.files.handleFor(l.pathAt(base, ext)))
	s.pending = ext == pendingExt
	info, err := l.fs.Stat(s.file.name())
	if err != nil {
		return err
	}
	size := info.Size()
	stored, known, err := l.readSummary(base)
	if err != nil {
		return err
	}
	if size < stored.Bytes {
		l.logger.Error("a segment is shorter than what had been synced", "file", s.file.name(), "bytes", size, "synced_bytes", stored.Bytes)
		// Filled up with zeros, the lost part is damage and keeps its offsets.
		if err := l.resizeFile(s.file.name(), stored.Bytes); err != nil {
			return err
		}
		r.lostData, r.padded, size = true, append(r.padded, s), stored.Bytes
	}
	switch {
	case size == 0:
		s.saved = true
	case size == stored.Bytes && stored.NextOffset <= limit:
		s.summary, s.indexed, s.saved = stored, false, true
		s.synced.bytes, s.unproven = size, []span{{0, size}}
	default:
		if !known {
			stored.arrivalBoundMs = l.store.clock.NowMs()
		}
		if err := r.rebuild(s, size, limit, &stored); err != nil {
			s.file.retire()
			return err
		}
		// The file was opened only for this, and the load may yet fail.
		scanned := s.file
		s.file = l.store.files.handleFor(scanned.name())
		scanned.retire()
	}
	if s.summary.HorizonMs != 0 && s.summary.StampedMs == 0 {
		// Nothing says when its horizons were given, only that it was before now.
		s.summary.StampedMs, s.saved = l.store.clock.NowMs(), false
	}
	for _, d := range s.summary.damage {
		s.reportDamage(d)
	}
	r.segments = append(r.segments, s)
	return nil
}

func (l *Log) readSummary(base batch.Offset) (sum summary, known bool, err error) {
	data, err := vfs.ReadFile(l.fs, l.pathAt(base, summaryExt))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return summary{}, false, err
	}
	if sum, err := decodeSummary(data); err == nil && sum.BaseOffset == base {
		return sum, true, nil
	}
	return newSummary(base), false, nil
}

// rebuild scans a segment whose stored summary covers only a prefix, if anything.
func (r *replay) rebuild(s *Segment, size int64, limit batch.Offset, stored *summary) error {
	if err := r.advanceTo(s.base); err != nil {
		return err
	}
	l := r.log
	l.store.recoveredBytes.Add(size)
	s.summary = stored.arrivalsOnly()
	s.summary.LastArrivalMs = max(stored.LastArrivalMs, min(stored.arrivalBoundMs, l.store.clock.NowMs()))
	interval := l.currentSettings().IndexIntervalBytes
	take := func(_ int64, b batch.Batch) error {
		stats, err := batch.Scan(b)
		if err != nil {
			l.logger.Error("a batch with a good checksum cannot be decoded", "offset", b.BaseOffset(), "error", err)
		}
		s.add(b, stats, interval)
		if txn, ended := r.producers.apply(b); ended && txn.aborted {
			s.summary.aborted = append(s.summary.aborted, txn.AbortedTxn)
		}
		return nil
	}

	scan := newScanner(s.file, size, s.base, limit)
	defer scan.close()
	scan.known = stored.damage
	if limit == everything {
		scan.size, scan.limit = stored.Bytes, stored.NextOffset
	}
	s.synced.bytes = scan.size
	if err := scan.run(take, s.summary.countDamage); err != nil {
		return err
	}
	if limit == everything {
		scan.size, scan.limit = size, batch.Offset(saturatingSum(int64(s.base), math.MaxInt32+1))
		if err := r.scanTail(s, scan, take); err != nil {
			return err
		}
	}
	r.at = s.summary.NextOffset
	return nil
}

// scanTail reads bytes that may never have been synced, and cuts them where they
// are torn. A bad batch is damage instead if good ones clearly follow it and it
// shows no lost write, since it and they may have been acknowledged.
func (r *replay) scanTail(s *Segment, scan *scanner, take func(int64, batch.Batch) error) error {
	l := r.log
	for scan.pos < scan.size {
		pos := scan.pos
		b, err := scan.read()
		if b != nil {
			err = take(pos, b)
		} else if err == nil {
			err = r.judgeBadBatch(s, scan)
		}
		if err != nil {
			return err
		}
	}
	if l.dir.durableAtOpen && s.summary.Bytes == scan.size {
		s.synced.bytes = scan.size
	} else {
		s.changes++
	}
	if s.summary.Bytes == scan.size {
		return nil
	}
	l.logger.Warn("cutting a torn tail", "file", s.file.name(), "position", s.summary.Bytes,
		"bytes", scan.size-s.summary.Bytes, "end_offset", s.summary.NextOffset)
	if err := s.forgetContent(); err != nil {
		return err
	}
	return s.file.use(func(file vfs.File) error { return file.Truncate(s.summary.Bytes) })
}

func (r *replay) judgeBadBatch(s *Segment, scan *scanner) error {
	d, certain, err := scan.skipDamage()
	if err != nil || d.end() == scan.size {
		return err
	}
	unwritten, err := scan.holdsUnwrittenSector(d)
	if certain && !unwritten {
		s.summary.countDamage(d)
	} else {
		scan.pos = scan.size
	}
	return err
}

// advanceTo brings the producer state up to offset, which ends r.segments,
// from the newest snapshot that is intact.
func (r *replay) advanceTo(offset batch.Offset) error {
	l := r.log
	first := offset
	if len(r.segments) > 0 {
		first = r.segments[0].base
	}
	for _, at := range slices.Backward(r.snapshots) {
		if at > offset || at <= r.at || at < first {
			continue
		}
		data, err := vfs.ReadFile(l.fs, l.pathAt(at, snapshotExt))
		if err != nil {
			return err
		}
		if loaded, err := decodeSnapshot(data); err == nil {
			r.producers, r.at, r.loadedAt = loaded, at, at
			break
		}
	}
	for _, s := range r.segments {
		if s.summary.NextOffset > r.at && s.summary.Bytes > 0 {
			if err := r.eachBatch(s, r.applyUnseen); err != nil {
				return err
			}
		}
	}
	r.at = offset
	return nil
}

func (r *replay) applyUnseen(b batch.Batch) {
	if b.BaseOffset() >= r.at {
		r.producers.apply(b)
	}
}

func (r *replay) eachBatch(s *Segment, visit func(batch.Batch)) error {
	v, _ := s.lockedView()
	v.file = r.log.store.files.handleFor(v.file.name())
	defer v.file.retire()
	r.log.store.recoveredBytes.Add(v.Bytes)
	scan := v.scanner()
	defer scan.close()
	return scan.run(func(_ int64, b batch.Batch) error {
		visit(b)
		return nil
	}, func(Damage) {})
}
