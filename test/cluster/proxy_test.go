package cluster

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/winnow/winnow/test/harness"
)

func TestNodesReachEachOtherPastAProxyInTheEnvironment(t *testing.T) {
	t.Parallel()
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		t.Errorf("the proxy was asked to %s %s", r.Method, r.Host)
		w.WriteHeader(http.StatusForbidden)
	}))
	t.Cleanup(proxy.Close)

	c := harness.Winnow.NewCluster(t, 2)
	// Go never sends loopback addresses or "localhost" to a proxy. In capitals it
	// is a host name like any other.
	named := func(setting string) string { return strings.ReplaceAll(setting, "127.0.0.1", "LOCALHOST") }
	voters := named(votersSetting(c.Nodes...))
	c.AddNode()
	for _, node := range c.Nodes {
		node.Set(voters, named("advertised.listeners=PLAINTEXT://"+node.Addr))
		node.Env = []string{"HTTP_PROXY=" + proxy.URL, "HTTPS_PROXY=" + proxy.URL, "NO_PROXY=", "no_proxy="}
	}
	c.Start()
	c.CreateTopic("t", 3, 3)
	c.Produce("t", harness.Record("k", "v"))
	if status, body := c.Node(3).Get("/api/v1/topics/t"); status != http.StatusOK || !strings.Contains(body, `"complete":true`) {
		t.Fatalf("asking the other brokers about the topic gave %d: %s", status, body)
	}
}
