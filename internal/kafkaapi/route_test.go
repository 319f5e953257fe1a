package kafkaapi

import (
	"math"
	"testing"
	"time"
)

func TestARequestsOwnTimeoutIsBounded(t *testing.T) {
	for timeoutMs, want := range map[int32]time.Duration{-1: 30 * time.Second, 0: 30 * time.Second, 1: time.Millisecond, math.MaxInt32: 5 * time.Minute} {
		if got := timeoutOf(timeoutMs); got != want {
			t.Errorf("%d ms became %v, want %v", timeoutMs, got, want)
		}
	}
}
