package httpapi

import (
	"net/http"
	"net/http/httptest"
	"testing"
	"testing/synctest"

	"github.com/winnow/winnow/internal/auth"
)

func TestACrowdIsTurnedAwayAndThenServedAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		release := make(chan struct{})
		anyone := func(*http.Request) (auth.Identity, error) { return auth.Identity{}, nil }
		guard := newGuard(Options{Authenticate: anyone}, http.HandlerFunc(func(http.ResponseWriter, *http.Request) { <-release }))
		send := func() int {
			response := httptest.NewRecorder()
			guard.ServeHTTP(response, httptest.NewRequestWithContext(t.Context(), http.MethodPost, "http://localhost/", nil))
			return response.Code
		}
		for range maxRequests {
			go send()
		}
		synctest.Wait()
		crowded := send()
		close(release)
		synctest.Wait()
		if later := send(); crowded != http.StatusServiceUnavailable || later != http.StatusOK {
			t.Errorf("one too many got %d, and a later one %d", crowded, later)
		}
	})
}
