package batch

// Stats are the counts that segment summaries need. The zero value stands for
// no records.
type Stats struct {
	// Records counts data records, tombstones included.
	Records    int64 `json:"records"`
	Tombstones int64 `json:"tombstones"`
	// NullTexts counts values that are the text "null", probably meant as tombstones.
	NullTexts int64 `json:"null_texts"`
	// Markers counts commit and abort markers; Aborts, the latter alone.
	Markers int64 `json:"markers"`
	Aborts  int64 `json:"aborts"`
	// Untimed counts data records with no timestamp.
	Untimed int64 `json:"untimed"`
	// MinTimestampMs and MaxTimestampMs cover data records, and are 0 unless Timed.
	MinTimestampMs int64 `json:"min_timestamp_ms"`
	MaxTimestampMs int64 `json:"max_timestamp_ms"`
	// HorizonMs is the earliest delete horizon of a tombstone or marker, or 0.
	HorizonMs int64 `json:"horizon_ms"`
	// Expired counts records older than Rules.ExpiredBeforeMs. Only Admit sets
	// it, and Add leaves it out: it describes an arrival, not what is stored.
	Expired int64 `json:"-"`
}

// Timed reports whether any data record has a timestamp.
func (s Stats) Timed() bool { return s.Records > s.Untimed }

// Add joins other to s.
func (s *Stats) Add(other Stats) {
	if other.Timed() {
		s.cover(other.MinTimestampMs, other.MaxTimestampMs)
	}
	s.Records += other.Records
	s.Tombstones += other.Tombstones
	s.NullTexts += other.NullTexts
	s.Markers += other.Markers
	s.Aborts += other.Aborts
	s.Untimed += other.Untimed
	if other.HorizonMs != 0 && (s.HorizonMs == 0 || other.HorizonMs < s.HorizonMs) {
		s.HorizonMs = other.HorizonMs
	}
}

func (s *Stats) cover(minMs, maxMs int64) {
	if s.Records > s.Untimed {
		minMs, maxMs = min(minMs, s.MinTimestampMs), max(maxMs, s.MaxTimestampMs)
	}
	s.MinTimestampMs, s.MaxTimestampMs = minMs, maxMs
}

// Count adds a record of b. All that s has counted so far must be of b too.
func (s *Stats) Count(b Batch, r *Record) {
	if b.Control() {
		s.countControl(b, r)
		return
	}
	if r.TimestampMs < 0 {
		s.Untimed++
	} else {
		s.cover(r.TimestampMs, r.TimestampMs)
	}
	s.Records++
	if r.Tombstone() {
		s.Tombstones++
		s.noteHorizon(b)
	} else if string(r.Value) == "null" {
		s.NullTexts++
	}
}

func (s *Stats) countControl(b Batch, r *Record) {
	marker, ok := r.marker()
	if !ok {
		return
	}
	s.Markers++
	if !marker.Commit {
		s.Aborts++
	}
	s.noteHorizon(b)
}

func (s *Stats) noteHorizon(b Batch) {
	if horizonMs, ok := b.DeleteHorizonMs(); ok {
		s.HorizonMs = max(horizonMs, 1)
	}
}

// Scan decodes a stored batch and counts its records.
func Scan(b Batch) (Stats, error) {
	r := readers.Get().(*Reader)
	defer r.release()
	r.shapeOnly = true
	var stats Stats
	for r.Reset(b); r.Next(); {
		stats.Count(b, &r.Record)
	}
	return stats, r.err
}
