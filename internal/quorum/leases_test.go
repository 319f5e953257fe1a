package quorum

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/winnow/winnow/internal/config"
)

func TestLeasesStayShortWhileAVoterWouldNotExpireThem(t *testing.T) {
	const current, older, down = `{"expires_leases":true}`, `{}`, ""
	for _, test := range []struct {
		statuses []string
		want     bool
	}{{[]string{current, current}, true}, {[]string{current, down}, true}, {[]string{current, older}, false}} {
		v := &voters{client: newHTTPClient(nil)}
		for _, status := range test.statuses {
			server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, status) }))
			t.Cleanup(server.Close)
			address, err := config.ParseAddress(server.Listener.Addr().String())
			check(t, err)
			v.list = append(v.list, config.Voter{ID: -1, Address: address})
		}
		if got := v.expireLeases(t.Context()); got != test.want {
			t.Errorf("beside %q, long leases are granted: %v", test.statuses, got)
		}
	}
}
