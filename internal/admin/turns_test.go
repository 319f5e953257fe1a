package admin

import (
	"sync/atomic"
	"testing"
	"testing/synctest"
)

func TestLongScansTakeTurns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, finish := &Service{scans: make(chan struct{}, scansAtOnce)}, make(chan error)
		var begun atomic.Int32
		for range scansAtOnce + 1 {
			go func() {
				_ = s.inTurn(t.Context(), func() error {
					begun.Add(1)
					return <-finish
				})
			}()
		}
		synctest.Wait()
		atFirst := begun.Load()
		close(finish)
		if synctest.Wait(); atFirst != scansAtOnce || begun.Load() != scansAtOnce+1 {
			t.Errorf("%d began at once, and %d in all", atFirst, begun.Load())
		}
	})
}
