package server

import (
	"context"
	"sync"
	"time"

	"golang.org/x/time/rate"
)

// seenInterval spaces the saves, so that a burst of changes costs one fsync or two.
const seenInterval = time.Second

// guardAgainstOlderMetadata refuses metadata that is behind the data folders, and
// from then on notes in them how far it has come. No change waits for that note.
func (s *Server) guardAgainstOlderMetadata(context.Context) error {
	if err := s.store.CheckSeen(s.controller.Image()); err != nil {
		return err
	}
	warning := rate.Sometimes{Interval: time.Minute}
	save := func() bool {
		err := s.store.SaveSeen(s.controller.Image())
		if err != nil {
			warning.Do(func() { s.opts.Logger.Warn("cannot note how far the metadata has come", "error", err) })
		}
		return err == nil
	}
	stop := make(chan struct{})
	var saving sync.WaitGroup
	saving.Go(func() {
		for {
			_, changed := s.controller.Watcher().Latest()
			saved := save()
			if !arrives(time.After(seenInterval), stop) || (saved && !arrives(changed, stop)) {
				return
			}
		}
	})
	s.onStopDo(func() { close(stop); saving.Wait(); save() })
	return nil
}

// arrives waits for event, and is false if stop comes first.
func arrives[T any](event <-chan T, stop <-chan struct{}) bool {
	select {
	case <-event:
		return true
	case <-stop:
		return false
	}
}
