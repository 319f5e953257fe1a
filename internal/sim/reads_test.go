package sim

import (
	"testing"

	"github.com/winnow/winnow/internal/batch"
	"github.com/winnow/winnow/internal/replica"
)

func TestReadsOfStateSeePastAnOpenTransaction(t *testing.T) {
	for commit, after := range map[bool]string{true: "undecided", false: "old"} {
		script(t, nil, func(s *scenario) {
			value := func(key string) string {
				found, _, err := s.leader(s.tp).Get(s.t.Context(), []byte(key))
				s.check(err)
				return string(found.Value)
			}
			s.write("a=old", "b=old")
			s.writeInTransaction("b=undecided")
			s.write("a")
			s.expect("a deleted key", value("a"), "")
			s.expect("a key that the transaction has written", value("b"), "old")
			var scanned []batch.Offset
			_, err := s.leader(s.tp).ScanRecords(s.t.Context(), 0, replica.ReadAcknowledged, func(r batch.Record) error {
				scanned = append(scanned, r.Offset)
				return nil
			})
			s.check(err)
			s.expect("a scan", scanned, "[0 1 3]")

			s.endTransaction(commit)
			s.expect("that key afterwards", value("b"), after)
		})
	}
}
