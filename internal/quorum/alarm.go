package quorum

import (
	"context"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/winnow/winnow/internal/meta/etcdstore"
)

const alarmInterval = 2 * time.Second

// spaceAlarm is what a node last heard of etcd's alarm NOSPACE. Sessions go on
// under it, so without asking, a node would find out only when it needs a write.
type spaceAlarm struct {
	// raised is nil until etcd has answered.
	raised atomic.Pointer[bool]
}

// follow keeps the alarm up to date and logs its changes, until ctx ends.
func (a *spaceAlarm) follow(ctx context.Context, store *etcdstore.Store, log *slog.Logger) {
	for {
		attempt, cancel := context.WithTimeout(ctx, attemptTimeout)
		raised, err := store.OutOfSpace(attempt)
		cancel()
		if err == nil {
			a.set(raised, log)
		}
		select {
		case <-time.After(alarmInterval):
		case <-ctx.Done():
			return
		}
	}
}

func (a *spaceAlarm) set(raised bool, log *slog.Logger) {
	before, _ := a.state()
	a.raised.Store(&raised)
	switch {
	case raised && !before:
		log.Error("no topic, setting or leader can change, and no broker can join", "cause", etcdstore.ErrNoSpace)
	case before && !raised:
		log.Info("the metadata store has room again")
	}
}

func (a *spaceAlarm) state() (full, known bool) {
	raised := a.raised.Load()
	return raised != nil && *raised, raised != nil
}
