package clock

import (
	"testing"
	"testing/synctest"
	"time"
)

func TestAdvanceMovesTimeAndWakesSleepers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var c Clock
		start, stepped := c.NowMs(), c.Stepped()
		time.Sleep(time.Second)
		c.Advance(time.Hour)

		if got := c.NowMs() - start; got != 3_601_000 {
			t.Errorf("%d ms passed, want an hour and a second", got)
		}
		select {
		case <-stepped:
		default:
			t.Error("the step woke nobody")
		}
		select {
		case <-c.Stepped():
			t.Error("an earlier step woke a later sleeper")
		default:
		}
	})
}
