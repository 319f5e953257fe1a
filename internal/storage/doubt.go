package storage

import "github.com/winnow/winnow/internal/batch"

// Doubt has the segment that a read from offset uses checked again as it is
// read. It is for a reader that was sent a bad batch: bytes that were good once
// go out by sendfile unseen, however they have decayed since.
func (l *Log) Doubt(offset batch.Offset) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if i := l.segmentAfter(offset); i < len(l.segments) {
		s := l.segments[i]
		s.unproven, s.recent = []span{{0, s.summary.Bytes}}, nil
	}
}
