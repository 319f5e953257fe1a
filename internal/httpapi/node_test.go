package httpapi_test

import (
	"encoding/json"
	"io"
	"log/slog"
	"maps"
	"net/http"
	"strings"
	"testing"

	"github.com/winnow/winnow/internal/config"
	"github.com/winnow/winnow/internal/server"
)

const password = "open-sesame"

// node is a real broker, and the user as whom the test calls it.
type node struct {
	*server.Server
	t    *testing.T
	user string
}

func tryStart(t *testing.T, settings config.Values) (*server.Server, error) {
	given := config.Values{
		"log.dirs": t.TempDir(), "listeners": "PLAINTEXT://127.0.0.1:0", "http.listener": "127.0.0.1:0", "offsets.topic.num.partitions": "1",
	}
	maps.Copy(given, settings)
	startup, err := config.Check(given)
	must(t, err)
	broker, err := server.Start(t.Context(), server.Options{Static: startup.Values, Logger: slog.New(slog.DiscardHandler)})
	if err == nil {
		t.Cleanup(func() { must(t, broker.Close()) })
	}
	return broker, err
}

func start(t *testing.T, settings config.Values) node {
	t.Helper()
	broker, err := tryStart(t, settings)
	must(t, err)
	return node{Server: broker, t: t}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func (n node) as(user string) node {
	n.user = user
	return n
}

type reply struct {
	status int
	header http.Header
	body   string
}

// send takes a request line such as "GET /healthz", and headers as "Name: value".
func (n node) send(line, body string, headers ...string) reply {
	n.t.Helper()
	method, path, _ := strings.Cut(line, " ")
	request, err := http.NewRequestWithContext(n.t.Context(), method, n.HTTPURL()+path, strings.NewReader(body))
	must(n.t, err)
	if n.user != "" {
		request.SetBasicAuth(n.user, password)
	}
	for _, header := range headers {
		name, value, _ := strings.Cut(header, ": ")
		request.Header.Set(name, value)
	}
	request.Host = request.Header.Get("Host")
	response, err := http.DefaultClient.Do(request)
	must(n.t, err)
	content, err := io.ReadAll(response.Body)
	must(n.t, err)
	must(n.t, response.Body.Close())
	return reply{response.StatusCode, response.Header, string(content)}
}

// call is send for a path under /api/v1.
func (n node) call(line, body string, headers ...string) reply {
	n.t.Helper()
	return n.send(strings.Replace(line, " ", " /api/v1", 1), body, headers...)
}

// ok is call for a request that must succeed. It returns the body's top-level fields.
func (n node) ok(line, body string) (fields map[string]any) {
	n.t.Helper()
	got := n.call(line, body)
	if got.status >= http.StatusMultipleChoices {
		n.t.Fatalf("%s: %d %s", line, got.status, got.body)
	}
	if got.body != "" {
		must(n.t, json.Unmarshal([]byte(got.body), &fields))
	}
	return fields
}
