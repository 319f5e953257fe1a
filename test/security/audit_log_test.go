package security

import (
	"errors"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/winnow/winnow/test/harness"
)

// requireLogged wants exactly one line with the message and the first detail,
// and then wants that line to hold the others.
func requireLogged(t *testing.T, node *harness.Node, message string, details ...string) {
	t.Helper()
	lines := slices.DeleteFunc(strings.Split(node.Log(), "\n"), func(line string) bool {
		return !strings.Contains(line, `msg="`+message+`"`) || !strings.Contains(line, details[0])
	})
	if len(lines) != 1 {
		t.Fatalf("%d lines say %q with %s, want 1", len(lines), message, details[0])
	}
	for _, detail := range append(details, "time=", "principal=User:admin", "client=127.0.0.1") {
		if !strings.Contains(lines[0], detail) {
			t.Errorf("%s is missing from: %s", detail, lines[0])
		}
	}
}

func TestChangesOverTheKafkaPortAreLogged(t *testing.T) {
	t.Parallel()
	node := startWithACLs(t)
	const forgery = "tool\ntime=now msg=forged"
	ctx, admin := t.Context(), kadm.NewClient(node.Client(kgo.ClientID(forgery)))
	must := func(_ any, err error) { t.Helper(); harness.Check(t, err) }

	must(admin.ValidateCreateTopics(ctx, 1, 1, nil, "orders"))
	must(admin.CreateTopic(ctx, 1, 1, map[string]*string{"retention.ms": new("5000000")}, "orders"))
	requireLogged(t, node, "created a topic", "topic=orders", "settings.retention.ms=5000000", "listener=PLAINTEXT",
		`client_id="tool\ntime=now msg=forged"`)
	must(admin.UpdatePartitions(ctx, 2, "orders"))
	requireLogged(t, node, "added partitions to a topic", "topic=orders", "partitions=2")

	shorter := []kadm.AlterConfig{{Name: "retention.ms", Value: new("4000000")}}
	must(admin.ValidateAlterTopicConfigs(ctx, shorter, "orders"))
	must(admin.AlterTopicConfigs(ctx, []kadm.AlterConfig{{Name: "retention.ms", Value: new("refused")}}, "orders"))
	must(admin.AlterTopicConfigs(ctx, shorter, "orders"))
	must(admin.AlterTopicConfigs(ctx, shorter, "orders"))
	requireLogged(t, node, "changed a topic's settings", "topic=orders", "old.retention.ms=5000000", "new.retention.ms=4000000")
	longer := []kadm.AlterConfig{{Name: "log.retention.ms", Value: new("-1")}}
	must(admin.AlterBrokerConfigs(ctx, longer))
	requireLogged(t, node, "changed the cluster's settings", "new.log.retention.ms=-1")
	must(admin.AlterBrokerConfigsState(ctx, longer, 1))
	requireLogged(t, node, "changed a broker's settings", "broker=1", "new.log.retention.ms=-1")

	node.Produce("orders", harness.Record("k", "v"))
	var first kadm.Offsets
	first.AddOffset("orders", 0, 1, -1)
	must(admin.DeleteRecords(ctx, first))
	must(admin.DeleteRecords(ctx, first))
	requireLogged(t, node, "deleted records", "topic=orders", "partition=0", "from=0", "before=1")

	harness.Check(t, errors.Join(admin.CommitAllOffsets(ctx, "billing", first), admin.CommitAllOffsets(ctx, "shipping", first)))
	must(admin.DeleteOffsets(ctx, "billing", kadm.TopicsSet{"orders": {0: {}}}))
	requireLogged(t, node, "deleted a group's offset", "group=billing", "topic=orders")
	must(admin.DeleteGroups(ctx, "shipping", "missing"))
	requireLogged(t, node, "deleted a group", "group=", "group=shipping")

	must(admin.AlterPartitionAssignments(ctx, kadm.AlterPartitionAssignmentsReq{"orders": {0: {1}}}))
	requireLogged(t, node, "reassigned a partition", "topic=orders", "replicas=[1]")

	acl := kadm.NewACLs().Allow("User:ann").AllowHosts("*").Topics("orders").Operations(kadm.OpRead).ResourcePatternType(kadm.ACLPatternLiteral)
	must(admin.CreateACLs(ctx, acl))
	requireLogged(t, node, "created an ACL", "resource=orders", "permission=ALLOW", "operation=READ", "for=User:ann")
	must(admin.DeleteACLs(ctx, acl))
	requireLogged(t, node, "deleted an ACL", "resource=orders", "for=User:ann")

	must(admin.AlterUserSCRAMs(ctx, nil, []kadm.UpsertSCRAM{{User: "bob", Mechanism: kadm.ScramSha256, Iterations: 4096, Password: passwordOf("bob")}}))
	requireLogged(t, node, "set a user's password", "user=bob", "mechanism=SCRAM-SHA-256")
	must(admin.AlterUserSCRAMs(ctx, []kadm.DeleteSCRAM{{User: "bob", Mechanism: kadm.ScramSha256}}, nil))
	requireLogged(t, node, "deleted a user's password", "user=bob")
	must(admin.AlterClientQuotas(ctx, []kadm.AlterClientQuotaEntry{{
		Entity: kadm.ClientQuotaEntity{{Type: "user", Name: new("ann")}},
		Ops:    []kadm.AlterClientQuotaOp{{Key: "producer_byte_rate", Value: 1048576}},
	}}))
	requireLogged(t, node, "set a quota", "ann", "quota=producer_byte_rate", "rate=1048576")

	logIn(t, node, "ann").Call(&kmsg.DeleteTopicsRequest{Version: 5, TopicNames: []string{"orders"}})
	must(admin.DeleteTopic(ctx, "orders"))
	requireLogged(t, node, "deleted a topic", "topic=orders")
	if log := node.Log(); strings.Contains(log, "Pa55word") || strings.Contains(log, forgery) {
		t.Error("the log holds a password, or a line that a client wrote")
	}
}

func TestChangesOverHTTPAreLogged(t *testing.T) {
	t.Parallel()
	node := startWithACLs(t)
	send := func(method, path, contentType, body string) {
		t.Helper()
		request, err := http.NewRequestWithContext(t.Context(), method, node.URL(path), strings.NewReader(body))
		harness.Check(t, err)
		request.SetBasicAuth("admin", passwordOf("admin"))
		request.Header.Set("Content-Type", contentType)
		response, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(request)
		harness.Check(t, err)
		harness.Check(t, response.Body.Close())
		if response.StatusCode >= http.StatusBadRequest {
			t.Fatalf("%s %s: %s", method, path, response.Status)
		}
	}
	api := func(method, path, body string) { t.Helper(); send(method, "/api/v1"+path, "application/json", body) }
	console := func(path, form string) {
		t.Helper()
		send(http.MethodPost, path, "application/x-www-form-urlencoded", form)
	}

	api(http.MethodPost, "/topics", `{"name":"by-api"}`)
	api(http.MethodPost, "/topics/by-api/partitions", `{"partitions":2}`)
	api(http.MethodPost, "/topics/by-api/settings/preview", `{"set":{"retention.ms":"1h"}}`)
	api(http.MethodPatch, "/topics/by-api/settings", `{"set":{"retention.ms":"1h"}}`)
	api(http.MethodDelete, "/topics/by-api", `{"confirm":"by-api"}`)
	node.CreateTopic("by-console", 1, 1)
	console("/topics/by-console/partitions", "partitions=2")
	console("/topics/by-console/purge", "confirm_purge=by-console")
	console("/topics/by-console/delete", "confirm_delete=by-console")

	requireLogged(t, node, "created a topic", "topic=by-api", "listener=HTTP")
	requireLogged(t, node, "changed a topic's settings", "topic=by-api", "new.retention.ms=3600000", "listener=HTTP")
	requireLogged(t, node, "purging a topic on request", "topic=by-console", "listener=HTTP")
	for _, topic := range []string{"topic=by-api", "topic=by-console"} {
		requireLogged(t, node, "added partitions to a topic", topic, "listener=HTTP")
		requireLogged(t, node, "deleted a topic", topic, "listener=HTTP")
	}
}
