//go:build interop

package differential

import (
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/winnow/winnow/test/harness"
)

// playCleaning writes plain and transactional batches, lets each broker compact
// them, and compares the records that are left.
func playCleaning(s *session) {
	at := place{topic: s.createTopic("t", 1, "cleanup.policy=compact", "min.cleanable.dirty.ratio=0", "segment.ms=86400000")}
	brokers := s.node.With(s.t)
	write := func(d *draft) { s.produce(at, d.encode(s.t)) }
	x := s.newTransactor("id")
	for range stepsAPlay / 2 {
		if s.IntN(3) > 0 {
			write(s.draft())
			continue
		}
		if !x.newer {
			x.addPartition(at, x.epoch)
		}
		x.write(at, x.epoch)
		write(s.draft())
		x.end(pick(s, true, false), x.epoch)
	}

	// Dated more than segment.ms after the rest, this batch closes their segment.
	closer := s.draft()
	closer.dateAt(s.began.Add(30 * time.Minute).UnixMilli())
	s.change(setTopicConfig(at.topic, "segment.ms", "3600000"))
	_, closed := brokers.Offsets(at.topic, 0)
	write(closer)

	var left []*kgo.Record
	harness.Eventually(s.t, func() error {
		left = brokers.Read(at.topic, 0)
		return oneRecordAKey(left, closed)
	})
	s.noteRecords("records left", left)
	s.noteRecords("committed records left", brokers.ReadCommitted(at.topic, 0))
	start, end := brokers.Offsets(at.topic, 0)
	s.note("log start and end", fmt.Sprint(start, end))
	s.listOffsets(at)
}

func oneRecordAKey(records []*kgo.Record, below int64) error {
	seen := map[string]bool{}
	for _, r := range records {
		if r.Offset < below && seen[string(r.Key)] {
			return fmt.Errorf("not compacted: %v", harness.Describe(records))
		}
		seen[string(r.Key)] = true
	}
	return nil
}

func (s *session) noteRecords(question string, records []*kgo.Record) {
	var spelled []string
	for _, r := range records {
		spelled = append(spelled, s.render.record(r))
	}
	s.note(question, spelled...)
}
