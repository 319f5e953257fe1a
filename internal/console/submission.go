package console

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/winnow/winnow/internal/errcode"
)

// Hidden fields tie what a form asks for to the page that it was on.
const (
	// tokenField is drawn afresh for each page, so a repeat of it is a second click.
	tokenField = "token"
	// topicIDField names the topic that the page showed.
	topicIDField = "topic_id"
	// reviewField is the fingerprint of what the page's review showed.
	reviewField = "reviewed"
)

const (
	// repeatWindow is how long after its action a form counts as a repeat. Later it
	// is somebody who went back to the page, and means to send it again.
	repeatWindow   = time.Minute
	maxSubmissions = 10_000
	// actionTimeout bounds an action whose browser has gone.
	actionTimeout = 30 * time.Minute
)

// fingerprint stands for values that encode as JSON.
func fingerprint(values ...any) string {
	hash := sha256.New()
	_ = json.NewEncoder(hash).Encode(values) // A hash takes every write.
	return hex.EncodeToString(hash.Sum(nil))
}

// submissions holds the outcomes of recent forms, by fingerprint.
type submissions struct {
	mu       sync.Mutex
	outcomes map[string]func() (page, error)
}

// once runs an action for the first of identical submissions, and gives them all its outcome.
func (s *submissions) once(key string, action func() (page, error)) (page, error) {
	s.mu.Lock()
	outcome, known := s.outcomes[key]
	if !known && len(s.outcomes) < maxSubmissions {
		outcome = sync.OnceValues(func() (page, error) {
			defer s.forgetLater(key)
			return action()
		})
		s.outcomes[key] = outcome
	}
	s.mu.Unlock()
	if outcome == nil {
		return page{}, errcode.New(kerr.ThrottlingQuotaExceeded,
			"the console has taken %d forms in a minute; try again", maxSubmissions)
	}
	return outcome()
}

func (s *submissions) forgetLater(key string) {
	time.AfterFunc(repeatWindow, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.outcomes, key)
	})
}

// act does what a form asks for: once, however often the form is sent, and only
// to the topic that its page showed. The action's page is remembered, so it must
// be small and hold no key or value.
func (c *Console) act(r *request, action func(context.Context) (page, error)) (page, error) {
	run := func() (page, error) {
		// At a second click the browser drops its first request, which must go on.
		ctx, cancel := context.WithTimeout(context.WithoutCancel(r.Context()), actionTimeout)
		defer cancel()
		if err := c.checkTopic(ctx, r); err != nil {
			return page{}, err
		}
		return action(ctx)
	}
	if r.form.Value(tokenField) == "" {
		return run()
	}
	return c.submissions.once(fingerprint(r.who.Principal, r.URL.Path, r.form.values.Encode()), run)
}

func (c *Console) checkTopic(ctx context.Context, r *request) error {
	shown := r.form.Value(topicIDField)
	if shown == "" {
		return nil
	}
	if err := c.admin.Sync(ctx); err != nil {
		return err
	}
	id, err := c.admin.TopicID(r.who, r.topic)
	if err == nil && id.String() != shown {
		return errcode.New(kerr.UnknownTopicID,
			"topic %s has been deleted and created again since the page was loaded, so nothing was changed; "+
				"this page shows the new one", r.topic)
	}
	return err
}
