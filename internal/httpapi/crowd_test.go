package httpapi

import (
	"bytes"
	"io"
	"net/http"
	"net/http/httptest"
	"testing"
	"testing/synctest"

	"github.com/winnow/winnow/internal/auth"
)

func TestACrowdIsTurnedAwayAndThenServedAgain(t *testing.T) {
	for name, test := range map[string]struct{ limit, bodyBytes int }{
		"requests": {maxRequests, 0}, "large bodies": {maxLargeBodies, 2 * smallBodyBytes},
	} {
		synctest.Test(t, func(t *testing.T) {
			release := make(chan struct{})
			anyone := func(*http.Request) (auth.Identity, error) { return auth.Identity{}, nil }
			guard := newGuard(Options{Authenticate: anyone}, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				if _, err := io.Copy(io.Discard, r.Body); err != nil {
					writeError(w, err)
					return
				}
				<-release
			}))
			send := func() int {
				response, body := httptest.NewRecorder(), bytes.NewReader(make([]byte, test.bodyBytes))
				guard.ServeHTTP(response, httptest.NewRequestWithContext(t.Context(), http.MethodPost, "http://localhost/", body))
				return response.Code
			}
			for range test.limit {
				go send()
			}
			synctest.Wait()
			crowded := send()
			close(release)
			synctest.Wait()
			if later := send(); crowded != http.StatusServiceUnavailable || later != http.StatusOK {
				t.Errorf("%s: one too many got %d, and a later one %d", name, crowded, later)
			}
		})
	}
}
