package storage_test

import (
	"runtime"
	"testing"
	"testing/synctest"
	"weak"

	"github.com/winnow/winnow/internal/storage"
)

func TestRemovedSegmentsLeaveMemory(t *testing.T) {
	for name, remove := range map[string]func(*fixture) error{
		"retention":  func(f *fixture) error { return f.AdvanceStart(f.Offsets().End) },
		"rewrite":    func(f *fixture) error { return filter(f.Log, except(0), always, f.Segments()...) },
		"truncation": func(f *fixture) error { return f.TruncateTo(0) },
	} {
		t.Run(name, func(t *testing.T) {
			withLog(t, func(f *fixture) {
				f.fill(4, 3)
				f.roll()
				synctest.Wait() // their indexes are saved, and so cached
				var segments []weak.Pointer[storage.Segment]
				for _, s := range f.Segments() {
					segments = append(segments, weak.Make(s))
				}
				must(f.T, remove(f))
				synctest.Wait()
				runtime.GC()
				for i := range 4 {
					if segments[i].Value() != nil {
						f.Errorf("segment %d is still referred to", i)
					}
				}
			})
		})
	}
}
