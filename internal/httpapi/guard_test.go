package httpapi_test

import (
	"bufio"
	"fmt"
	"net"
	"net/http"
	"strings"
	"testing"

	"github.com/winnow/winnow/internal/auth/authtest"
	"github.com/winnow/winnow/internal/config"
)

func TestOtherSitesAndOtherNamesAreRefused(t *testing.T) {
	n := start(t, config.Values{"http.allowed.hosts": "winnow.example"})
	n.ok("POST /topics", `{"name":"users"}`)
	const purge, confirmed = "POST /topics/users/purge", `{"confirm":"users"}`
	for _, test := range []struct {
		line, header string
		want         int
	}{
		{purge, "Sec-Fetch-Site: same-origin", 200},
		{purge, "Origin: " + n.HTTPURL(), 200},
		{purge, "Host: localhost:8092", 200},
		{purge, "Host: WINNOW.example", 200},
		{purge, "Host: [::1]:1", 200},
		{purge, "Sec-Fetch-Site: cross-site", 403},
		{purge, "Sec-Fetch-Site: same-site", 403},
		{purge, "Origin: http://other.example", 403},
		{purge, "Origin: null", 403},
		{purge, "Host: other.example", 403},
		{purge, "Host: localhost.other.example", 403},
		{purge, "Winnow-Cluster-Id: another", 421},
		{"GET /topics", "Sec-Fetch-Site: cross-site", 403},
		{"GET /topics", "Origin: http://other.example", 403},
		{"GET /topics", "Host: other.example", 403},
	} {
		got := n.call(test.line, confirmed, test.header)
		if got.status != test.want || !strings.Contains(got.header.Get("Content-Security-Policy"), "default-src 'none'") {
			t.Errorf("%s with %s: %d %s, want %d", test.line, test.header, got.status, got.body, test.want)
		}
	}
	if got := n.send("GET /readyz", "", "Host: balancer.example"); got.status != http.StatusOK {
		t.Errorf("a probe under another name: %d", got.status)
	}
}

func TestBadRequestsAreExplainedAndChangeNothing(t *testing.T) {
	n := start(t, nil)
	n.ok("POST /topics", `{"name":"users","settings":{"cleanup.policy":"compact"}}`)
	n.ok("POST /topics", `{"name":"clicks"}`)
	n.ok("POST /topics/users/records", `{"key":"k","value":"v"}`)
	n.ok("POST /erasures", `{"topic":"clicks","keys":["k"],"confirm":"clicks"}`) // so that __erasures exists
	before := n.call("GET /topics", "").body + n.call("GET /topics/users/settings", "").body
	for _, test := range []struct {
		line, body string
		status     int
		says       string
	}{
		{"GET /nothing", "", 404, "openapi.yaml lists them"},
		{"PUT /topics", "", 405, "GET or POST"},
		{"GET /topics/missing/explain", "", 404, `"code":"UNKNOWN_TOPIC_OR_PARTITION"`},
		{"GET /groups/missing", "", 404, "does not exist"},
		{"GET /topics/users/compactions/missing", "", 404, "no broker knows"},
		{"GET /topics?internal=perhaps", "", 400, "true or false"},
		{"POST /topics", `{"name":"users"}`, 409, `"fields":{"name":`},
		{"POST /topics", `{"name":"a b","settings":{"retention.ms":"soon"}}`, 400, `"retention.ms":"retention.ms=`},
		{"POST /topics", `{"name":"__consumer_offsets"}`, 400, "internal"},
		{"POST /topics", `{"name":"wide","replication_factor":3}`, 400, `"fields":{"replication_factor":`},
		{"POST /topics", `{"name":"x","partition":3}`, 400, "unknown field"},
		{"POST /topics", "", 400, "missing or incomplete"},
		{"POST /topics/users/partitions", `{"partitions":1}`, 400, `"fields":{"partitions":`},
		{"PATCH /topics/users/settings", `{"set":{"segment.ms":"1h","retention.mss":"1"}}`, 400, "there is no setting"},
		{"PATCH /topics/users/settings", `{"set":{"min.compaction.lag.ms":"2d","max.compaction.lag.ms":"1d"}}`, 400, `"fields":{"max.compaction.lag.ms":`},
		{"POST /topics/users/purge", `{}`, 400, "cannot be undone"},
		{"POST /topics/users/purge", `{"confirm":"clicks"}`, 400, "cannot be undone"},
		{"POST /topics/__consumer_offsets/purge", `{"confirm":"__consumer_offsets"}`, 400, "internal"},
		{"GET /topics/__erasures/records", "", 400, "internal"},
		{"PATCH /topics/__erasures/settings", `{"set":{"cleanup.policy":"delete"}}`, 400, "are fixed"},
		{"POST /erasures", `{"topic":"users","keys":["secret"]}`, 400, "cannot be undone"},
		{"POST /erasures", `{"topic":"users","keys":["secret",null],"confirm":"users"}`, 400, "key 2"},
		{"POST /erasures", `{"topic":"users","key":"secret","confirm":"users"}`, 400, "unknown field"},
		{"POST /topics/clicks/compactions", "", 400, "not compacted"},
		{"GET /topics/users/get?key=secret", "", 405, "takes POST"},
		{"POST /topics/users/get", `{}`, 400, "key is missing"},
		{"POST /topics/users/get", `{"key":secret}`, 400, "invalid JSON"},
		{"GET /topics/users/records?key=secret", "", 400, "no parameter"},
		{"GET /topics/users/records?partition=1", "", 400, "no partition 1"},
		{"GET /topics/users/records?limit=1001", "", 400, "between 1 and 1000"},
		{"POST /topics/users/records", `{"value":"secret"}`, 400, "needs a key"},
		{"POST /topics/users/records", `{"key":"secret"}`, 400, "tombstone"},
		{"POST /topics/users/records", `{"key":"k","value":"` + strings.Repeat("secret", 1<<19) + `"}`, 413, "max.message.bytes"},
		{"GET /audit", "", 400, "deadline_ms is missing"},
	} {
		got := n.call(test.line, test.body)
		if got.status != test.status || !strings.Contains(got.body, test.says) || strings.Contains(got.body, "secret") {
			t.Errorf("%s %.60s: %d %s, want %d and %s", test.line, test.body, got.status, got.body, test.status, test.says)
		}
	}
	if after := n.call("GET /topics", "").body + n.call("GET /topics/users/settings", "").body; after != before {
		t.Errorf("before: %s\nafter: %s", before, after)
	}
}

func TestAHugeRequestIsRefusedBeforeItsBodyIsSent(t *testing.T) {
	n := start(t, nil)
	for header, want := range map[string]string{
		"Content-Length: 1000000000":             "413",
		"Cookie: " + strings.Repeat("c", 30<<10): "200",
		"Cookie: " + strings.Repeat("c", 40<<10): "431",
	} {
		conn, err := net.Dial("tcp", strings.TrimPrefix(n.HTTPURL(), "http://"))
		must(t, err)
		fmt.Fprintf(conn, "GET /api/v1/topics HTTP/1.1\r\nHost: localhost\r\n%s\r\n\r\n", header)
		if status, err := bufio.NewReader(conn).ReadString('\n'); !strings.Contains(status, want) {
			t.Errorf("got %q and %v, want %s", status, err, want)
		}
		must(t, conn.Close())
	}
}

func TestFacingTheNetworkWithoutALoginTakesAChoice(t *testing.T) {
	_, err := tryStart(t, config.Values{"http.listener": "0.0.0.0:0"})
	if err == nil || !strings.Contains(err.Error(), "http.allow.anonymous=true") {
		t.Errorf("start-up gave %v", err)
	}
}

func TestAClientCertificateIsALogin(t *testing.T) {
	authority := authtest.NewAuthority(t)
	n := start(t, config.Values{
		"listeners": "SSL://127.0.0.1:0", "http.listener": "https://127.0.0.1:0", "ssl.client.auth": "required",
		"listener.name.http.ssl.client.auth": "requested",
		"ssl.keystore.location":              authtest.File(t, authority.Issue("broker").PEM()), "ssl.truststore.location": authtest.File(t, authority.PEM()),
	})
	for holder, want := range map[*authtest.Holder]int{authority.Issue("operator"): http.StatusOK, nil: http.StatusUnauthorized} {
		client := http.Client{Transport: &http.Transport{TLSClientConfig: authority.ClientTLS(holder), DisableKeepAlives: true}}
		response, err := client.Get(n.HTTPURL() + "/api/v1/topics")
		must(t, err)
		must(t, response.Body.Close())
		if response.StatusCode != want {
			t.Errorf("with a certificate (%t): %d, want %d", holder != nil, response.StatusCode, want)
		}
	}
}
