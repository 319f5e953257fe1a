package replica

import (
	"sync"
	"time"

	"github.com/winnow/winnow/internal/config"
)

// throttle limits the bytes copied by replicas that are catching up. The size
// of a transfer is known only afterwards, so it runs up a debt, and the next
// one waits until time has paid that off.
type throttle struct {
	mu sync.Mutex
	// debt is in bytes as of settled. It is negative while there is credit.
	debt    float64
	settled time.Time
}

// delay returns how long the next transfer must wait at a rate in bytes a
// second. It is capped, because the rate may change.
func (t *throttle) delay(rate int64) time.Duration {
	t.mu.Lock()
	defer t.mu.Unlock()
	now := time.Now()
	t.debt = max(t.debt-float64(rate)*now.Sub(t.settled).Seconds(), -float64(rate))
	t.settled = now
	switch {
	case rate == config.Unlimited:
		t.debt = 0
		return 0
	case t.debt < 0:
		return 0
	case t.debt >= float64(rate):
		return time.Second
	default:
		return time.Millisecond + time.Duration(t.debt/float64(rate)*float64(time.Second))
	}
}

func (t *throttle) charge(bytes int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.debt += float64(bytes)
}
