package httpapi_test

import (
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/sasl/plain"

	"github.com/winnow/winnow/internal/config"
	"github.com/winnow/winnow/internal/errcode"
	"github.com/winnow/winnow/internal/httpapi"
)

// rule is what a route needs, with an example of its use. Without the right, a
// route answers 403, unless it hides the thing named by shows.
type rule struct {
	route, rights string
	query, body   string
	shows         string
}

// In the order of use: the last ones destroy what the others look at.
var rules = []rule{
	{route: "GET /openapi.yaml"},
	{route: "GET /cluster", rights: "cluster:Describe"},
	{route: "GET /cluster/settings", rights: "cluster:DescribeConfigs"},
	{route: "POST /cluster/settings/preview", rights: "cluster:AlterConfigs", body: `{"set":{"log.retention.ms":"3d"}}`},
	{route: "PATCH /cluster/settings", rights: "cluster:AlterConfigs", body: `{"set":{"log.retention.ms":"3d"}}`},
	{route: "GET /topics", rights: "topic:Describe", shows: "users"},
	{route: "POST /topics", rights: "topic:Create", body: `{"name":"fresh","partitions":2,"settings":{"retention.ms":"1h"}}`},
	{route: "GET /topics/{topic}", rights: "topic:Describe topic:DescribeConfigs"},
	{route: "GET /topics/{topic}/settings", rights: "topic:DescribeConfigs"},
	{route: "POST /topics/{topic}/settings/preview", rights: "topic:AlterConfigs", body: `{"set":{"segment.ms":"1h"}}`},
	{route: "PATCH /topics/{topic}/settings", rights: "topic:AlterConfigs", body: `{"reset":["segment.ms"]}`},
	{route: "POST /topics/{topic}/records", rights: "topic:Write", body: `{"key":"k","value_base64":"/w==","headers":[{"key":"h","value":"v"}]}`},
	{route: "GET /topics/{topic}/explain", rights: "topic:Describe topic:DescribeConfigs"},
	{route: "GET /topics/{topic}/records", rights: "topic:Read", query: "?offset=-1&limit=2"},
	{route: "POST /topics/{topic}/get", rights: "topic:Read", body: `{"key":"k"}`},
	{route: "POST /topics/{topic}/history", rights: "topic:Read", body: `{"key_base64":"aw=="}`},
	{route: "GET /topics/{topic}/snapshot", rights: "topic:Read"},
	{route: "GET /audit", rights: "topic:Describe", query: "?deadline_ms=1000", shows: "users"},
	{route: "GET /groups", rights: "group:Describe", shows: "readers"},
	{route: "GET /groups/{group}", rights: "group:Describe"},
	{route: "POST /topics/{topic}/compactions", rights: "topic:Alter"},
	{route: "GET /topics/{topic}/compactions/{id}", rights: "topic:Describe"},
	{route: "POST /topics/{topic}/partitions", rights: "topic:Alter", body: `{"partitions":2}`},
	{route: "POST /erasures/dry-run", rights: "topic:Delete", body: `{"topic":"users","keys":["k"]}`},
	{route: "POST /erasures", rights: "topic:Delete", body: `{"topic":"users","keys":["k"],"confirm":"users"}`},
	{route: "GET /receipts", rights: "topic:Describe", shows: "users"},
	{route: "GET /receipts/{id}", rights: "topic:Describe", shows: "users"},
	{route: "POST /topics/{topic}/purge", rights: "topic:Delete", body: `{"confirm":"users"}`},
	{route: "GET /topics/{topic}/damage", rights: "topic:Delete"},
	{route: "POST /topics/{topic}/damage/drop", rights: "topic:Delete", body: `{"damage":[]}`},
	{route: "DELETE /topics/{topic}", rights: "topic:Delete"},
}

func TestEveryRouteHasARule(t *testing.T) {
	var ruled []string
	for _, rule := range rules {
		ruled = append(ruled, rule.route)
	}
	slices.Sort(ruled)
	if served := slices.Sorted(maps.Keys(httpapi.Routes())); !slices.Equal(served, ruled) {
		t.Errorf("served: %q\nwith a rule: %q", served, ruled)
	}
}

func userName(kind, rights string) string {
	return kind + strings.NewReplacer(":", "", " ", "").Replace(rights)
}

// startGuarded starts a broker on which, for each rule, one user has only its
// rights, and for each right, one user has everything else.
func startGuarded(t *testing.T) (node, *kadm.Client) {
	users := map[string][]kmsg.CreateACLsRequestCreation{"root": nil}
	for _, rule := range rules {
		only := userName("only", rule.rights)
		users[only] = nil
		for right := range strings.FieldsSeq(rule.rights) {
			users[only] = append(users[only], entry(t, only, right, kmsg.ACLPermissionTypeAllow))
			except := userName("except", right)
			users[except] = []kmsg.CreateACLsRequestCreation{
				entry(t, except, right, kmsg.ACLPermissionTypeDeny), entry(t, except, "topic:All", kmsg.ACLPermissionTypeAllow),
				entry(t, except, "group:All", kmsg.ACLPermissionTypeAllow), entry(t, except, "cluster:Alter", kmsg.ACLPermissionTypeAllow),
				entry(t, except, "cluster:AlterConfigs", kmsg.ACLPermissionTypeAllow),
			}
		}
	}
	login := fmt.Sprintf("org.apache.kafka.common.security.plain.PlainLoginModule required username=\"root\" password=%q", password)
	request := kmsg.NewPtrCreateACLsRequest()
	for user, entries := range users {
		login += fmt.Sprintf(" user_%s=%q", user, password)
		request.Creations = append(request.Creations, entries...)
	}
	n := start(t, config.Values{
		"listeners": "SASL_PLAINTEXT://127.0.0.1:0", "sasl.enabled.mechanisms": "PLAIN", "sasl.mechanism.inter.broker.protocol": "PLAIN",
		"listener.name.sasl_plaintext.plain.sasl.jaas.config": login + ";",
		"authorizer.class.name":                               "org.apache.kafka.metadata.authorizer.StandardAuthorizer", "super.users": "User:root",
	})
	client, err := kgo.NewClient(kgo.SeedBrokers(n.Addr()), kgo.SASL(plain.Auth{User: "root", Pass: password}.AsMechanism()))
	must(t, err)
	t.Cleanup(client.Close)
	response, err := request.RequestWith(t.Context(), client)
	must(t, err)
	for _, result := range response.Results {
		must(t, errcode.FromResponse(result.ErrorCode, result.ErrorMessage))
	}
	return n, kadm.NewClient(client)
}

func entry(t *testing.T, user, right string, permission kmsg.ACLPermissionType) kmsg.CreateACLsRequestCreation {
	resource, operation, _ := strings.Cut(right, ":")
	creation := kmsg.CreateACLsRequestCreation{
		ResourceName: "*", ResourcePatternType: kmsg.ACLResourcePatternTypeLiteral, Principal: "User:" + user, Host: "*", PermissionType: permission,
	}
	must(t, creation.ResourceType.UnmarshalText([]byte(resource)))
	must(t, creation.Operation.UnmarshalText([]byte(operation)))
	if resource == "cluster" {
		creation.ResourceName = "kafka-cluster"
	}
	return creation
}

func TestEveryRouteNeedsItsRightAndAnswersAsDescribed(t *testing.T) {
	n, kafka := startGuarded(t)
	root, spec := n.as("root"), loadSpec(t)
	root.ok("POST /topics", `{"name":"users","settings":{"cleanup.policy":"compact,delete"}}`)
	root.ok("POST /topics/users/records", `{"key":"k","value":"old"}`)
	var position kadm.Offsets
	position.AddOffset("users", 0, 0, -1)
	for giveUp := time.Now().Add(time.Minute); kafka.CommitAllOffsets(t.Context(), "readers", position) != nil; time.Sleep(10 * time.Millisecond) {
		if time.Now().After(giveUp) {
			t.Fatal("the group got no coordinator")
		}
	}

	lastID := ""
	for _, rule := range rules {
		line := strings.NewReplacer("{topic}", "users", "{group}", "readers", "{id}", lastID).Replace(rule.route) + rule.query
		if got := n.call(line, rule.body); got.status != http.StatusUnauthorized || got.header.Get("WWW-Authenticate") == "" {
			t.Errorf("%s without a login: %d %s", rule.route, got.status, got.body)
		}
		for right := range strings.FieldsSeq(rule.rights) {
			got := n.as(userName("except", right)).call(line, rule.body)
			if rule.shows == "" && got.status != http.StatusForbidden || rule.shows != "" && strings.Contains(got.body, rule.shows) {
				t.Errorf("%s without %s: %d %s", rule.route, right, got.status, got.body)
			}
			spec.checkReply(t, rule.route, got)
		}

		got := n.as(userName("only", rule.rights)).call(line, rule.body)
		if got.status != httpapi.Routes()[rule.route] || !strings.Contains(got.body, rule.shows) {
			t.Fatalf("%s with %s: %d %s", rule.route, rule.rights, got.status, got.body)
		}
		spec.checkRequest(t, rule.route, rule.query, rule.body)
		spec.checkReply(t, rule.route, got)
		if strings.HasPrefix(rule.route, "GET") {
			spec.checkReply(t, rule.route, root.call(line, "")) // Who sees everything gets every list filled.
		}
		if location := got.header.Get("Location"); location != "" {
			lastID = location[strings.LastIndex(location, "/")+1:]
		}
	}

	for line, want := range map[string]int{"GET /healthz": 200, "GET /readyz": 200, "GET /": 401, "GET /metrics": 401} {
		if got := n.send(line, ""); got.status != want {
			t.Errorf("%s without a login: %d, want %d", line, got.status, want)
		}
	}
	for user, want := range map[string]int{userName("only", "cluster:Describe"): 200, userName("except", "cluster:Describe"): 403} {
		if got := n.as(user).send("GET /metrics", ""); got.status != want {
			t.Errorf("the metrics as %s: %d, want %d", user, got.status, want)
		}
	}
	if got := n.as("nobody").call("GET /topics", ""); got.status != http.StatusUnauthorized {
		t.Errorf("an unknown user: %d", got.status)
	}
}
