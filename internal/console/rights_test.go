package console_test

import (
	"io"
	"net/http"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl/plain"

	"github.com/winnow/winnow/internal/console"
	"github.com/winnow/winnow/winnowtest"
)

// rule is a route, an example of its use, and what it does for a user who has
// no right at all: it answers 403, unless it is open or leaves something out.
// Which right each operation needs is tested with the HTTP API, which shares them.
type rule struct {
	route, query, form string
	// confirm is added to the form and its review's hidden fields, for a second request.
	confirm string
	hides   string
	open    bool
}

// In the order of use: the last ones destroy what the others look at.
var rules = []rule{
	{route: "GET /{$}"},
	{route: "GET /new-topic", open: true},
	{route: "POST /new-topic", form: "name=payroll&cleanup.policy=compact"},
	{route: "GET /topics", hides: "payroll"},
	{route: "GET /topics/{topic}"},
	{route: "GET /topics/{topic}/write"},
	{route: "POST /topics/{topic}/write", form: "key=ann&value=1"},
	{route: "GET /topics/{topic}/records"},
	{route: "GET /topics/{topic}/key"},
	{route: "POST /topics/{topic}/key", form: "key=ann"},
	{route: "GET /topics/{topic}/settings"},
	{route: "POST /topics/{topic}/settings", form: "was:segment.ms=7d&segment.ms=1d", confirm: "action=save"},
	{route: "GET /settings"},
	{route: "POST /settings", form: "was:log.roll.ms=7d&log.roll.ms=1d", confirm: "action=save"},
	{route: "POST /topics/{topic}/compactions"},
	{route: "GET /topics/{topic}/compactions/{id}"},
	{route: "GET /groups", hides: "accounting"},
	{route: "GET /group", query: "?id=accounting"},
	{route: "GET /audit", open: true},
	{route: "POST /audit", form: "deadline=1d", hides: "payroll"},
	{route: "POST /erasure", form: "topic=payroll&keys=ann&reference=DSR-7", confirm: "confirm=payroll&action=erase"},
	{route: "GET /receipts/{id}", hides: "DSR-7"},
	{route: "GET /erasure", hides: "DSR-7"},
	{route: "GET /topics/{topic}/manage"},
	{route: "POST /topics/{topic}/partitions", form: "partitions=2"},
	{route: "POST /topics/{topic}/purge", form: "confirm_purge=payroll"},
	{route: "POST /topics/{topic}/delete", form: "confirm_delete=payroll"},
}

func TestEveryRouteHasARule(t *testing.T) {
	ruled := []string{"/"} // the page for an unknown address
	for _, rule := range rules {
		ruled = append(ruled, rule.route)
	}
	slices.Sort(ruled)
	if served := console.Routes(); !slices.Equal(served, ruled) {
		t.Errorf("served: %q\nwith a rule: %q", served, ruled)
	}
}

func startWithUsers(t *testing.T) *winnowtest.Broker {
	return winnowtest.Start(t, "listeners=SASL_PLAINTEXT://127.0.0.1:0",
		"sasl.enabled.mechanisms=PLAIN", "sasl.mechanism.inter.broker.protocol=PLAIN",
		"listener.name.sasl_plaintext.plain.sasl.jaas.config=org.apache.kafka.common.security.plain.PlainLoginModule required "+
			`username="root" password="pw" user_root="pw" user_nobody="pw";`,
		"authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer", "super.users=User:root")
}

func TestAReviewOfTheDefaultsDoesNotCountHiddenTopicsAsNothing(t *testing.T) {
	broker := startWithUsers(t)
	send(t, "root", http.MethodPost, broker.URL()+"/new-topic", "name=payroll")
	_, err := connectAsRoot(t, broker.Addr()).CreateACLs(t.Context(),
		kadm.NewACLs().Clusters().Operations(kadm.OpAlterConfigs).Allow("User:nobody").ResourcePatternType(kadm.ACLPatternLiteral))
	must(t, err)
	review := send(t, "nobody", http.MethodPost, broker.URL()+"/settings", "was:log.retention.ms=7d&log.retention.ms=1s").body
	if !strings.Contains(review, "is not known") || !strings.Contains(review, "to confirm") || strings.Contains(review, "payroll") {
		t.Errorf("the review is:\n%s", review)
	}
}

func TestEveryRouteNeedsALoginAndARight(t *testing.T) {
	broker := startWithUsers(t)
	id := "" // of what the last redirect led to
	for _, rule := range rules {
		if rule.route == "GET /groups" {
			commitAsRoot(t, broker.Addr(), "accounting", "payroll")
		}
		method, pattern, _ := strings.Cut(rule.route, " ")
		url := broker.URL() + strings.NewReplacer("{$}", "", "{topic}", "payroll", "{id}", id).Replace(pattern) + rule.query

		if rule.confirm != "" {
			if got := send(t, "nobody", method, url, rule.form); got.status != http.StatusForbidden {
				t.Errorf("the review of %s answers %d to a user with no rights", rule.route, got.status)
			}
			rule.form += "&" + rule.confirm + reviewFields(send(t, "root", method, url, rule.form).body)
		}
		if got := send(t, "", method, url, rule.form); got.status != http.StatusUnauthorized {
			t.Errorf("%s answers %d with no login", rule.route, got.status)
		}
		switch got := send(t, "nobody", method, url, rule.form); {
		case rule.hides != "":
			if strings.Contains(got.body, rule.hides) {
				t.Errorf("%s shows %s to a user with no rights", rule.route, rule.hides)
			}
		case rule.open != (got.status == http.StatusOK), !rule.open && got.status != http.StatusForbidden:
			t.Errorf("%s answers %d to a user with no rights", rule.route, got.status)
		}
		got := send(t, "root", method, url, rule.form)
		if got.status >= http.StatusBadRequest || !strings.Contains(got.body, rule.hides) {
			t.Fatalf("%s answers %d to a user with every right:\n%s", rule.route, got.status, got.body)
		}
		if got.location != "" {
			id = path.Base(got.location)
		}
	}
}

var hiddenField = regexp.MustCompile(`type="hidden" name="(\w+)" value="([^"]*)"`)

func reviewFields(page string) (form string) {
	for _, field := range hiddenField.FindAllStringSubmatch(page, -1) {
		form += "&" + field[1] + "=" + field[2]
	}
	return form
}

type answer struct {
	status         int
	location, body string
}

func send(t *testing.T, user, method, url, form string) answer {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), method, url, strings.NewReader(form))
	must(t, err)
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	if user != "" {
		request.SetBasicAuth(user, "pw")
	}
	response, err := http.DefaultTransport.RoundTrip(request)
	must(t, err)
	body, err := io.ReadAll(response.Body)
	must(t, err)
	must(t, response.Body.Close())
	return answer{response.StatusCode, response.Header.Get("Location"), string(body)}
}

func connectAsRoot(t *testing.T, addr string) *kadm.Client {
	t.Helper()
	client, err := kgo.NewClient(kgo.SeedBrokers(addr), kgo.SASL(plain.Auth{User: "root", Pass: "pw"}.AsMechanism()))
	must(t, err)
	t.Cleanup(client.Close)
	return kadm.NewClient(client)
}

func commitAsRoot(t *testing.T, addr, group, topic string) {
	t.Helper()
	client := connectAsRoot(t, addr)
	var position kadm.Offsets
	position.AddOffset(topic, 0, 0, -1)
	for giveUp := time.Now().Add(time.Minute); ; time.Sleep(10 * time.Millisecond) {
		if err := client.CommitAllOffsets(t.Context(), group, position); err == nil || time.Now().After(giveUp) {
			must(t, err)
			return
		}
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
