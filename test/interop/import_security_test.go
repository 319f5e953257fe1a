//go:build interop

package interop

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/winnow/winnow/test/harness"
)

var securedSettings = []string{
	"listener.security.protocol.map=CONTROLLER:PLAINTEXT,PLAINTEXT:SASL_PLAINTEXT", "inter.broker.listener.name=PLAINTEXT",
	"sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-256,SCRAM-SHA-512", "sasl.mechanism.inter.broker.protocol=PLAIN",
	`listener.name.plaintext.plain.sasl.jaas.config=org.apache.kafka.common.security.plain.PlainLoginModule required username="admin" password="a" user_admin="a";`,
	"listener.name.plaintext.scram-sha-256.sasl.jaas.config=org.apache.kafka.common.security.scram.ScramLoginModule required;",
	"listener.name.plaintext.scram-sha-512.sasl.jaas.config=org.apache.kafka.common.security.scram.ScramLoginModule required;",
	"authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer",
	"super.users=User:admin;User:ANONYMOUS", "allow.everyone.if.no.acl.found=true",
}

var asAdmin = []kgo.Opt{kgo.SASL(plain.Auth{User: "admin", Pass: "a"}.AsMechanism())}

// grantRights leaves ann and bob with logins, and payroll open to ann alone. It
// also makes and removes one of each kind of thing, which must stay removed.
func grantRights(t *testing.T, kafka *harness.Node) {
	ctx, admin := t.Context(), kafka.Admin()
	must := func(_ any, err error) { t.Helper(); harness.Check(t, err) }
	login := func(user string, mechanism kadm.ScramMechanism) kadm.UpsertSCRAM {
		return kadm.UpsertSCRAM{User: user, Mechanism: mechanism, Iterations: 8192, Password: user + "-secret"}
	}
	must(admin.AlterUserSCRAMs(ctx, nil, []kadm.UpsertSCRAM{login("ann", kadm.ScramSha512), login("bob", kadm.ScramSha512), login("left", kadm.ScramSha512)}))
	must(admin.AlterUserSCRAMs(ctx, nil, []kadm.UpsertSCRAM{login("ann", kadm.ScramSha256)}))
	acl := func(pattern kadm.ACLPattern) *kadm.ACLBuilder {
		return kadm.NewACLs().ResourcePatternType(pattern).Operations(kadm.OpRead, kadm.OpDelete)
	}
	withdrawn := acl(kadm.ACLPatternLiteral).Topics("payroll").Allow("User:bob").AllowHosts("*")
	must(admin.CreateACLs(ctx, withdrawn))
	must(admin.CreateACLs(ctx, acl(kadm.ACLPatternLiteral).Topics("payroll").Allow("User:ann")))
	must(admin.CreateACLs(ctx, acl(kadm.ACLPatternPrefixed).Groups("pay").Deny("User:CN=zoë,O=A").DenyHosts("10.0.0.1")))

	quota := func(key string, value float64, entity ...kadm.ClientQuotaEntityComponent) {
		op := kadm.AlterClientQuotaOp{Key: key, Value: value, Remove: value == 0}
		must(admin.AlterClientQuotas(ctx, []kadm.AlterClientQuotaEntry{{Entity: entity, Ops: []kadm.AlterClientQuotaOp{op}}}))
	}
	ann := kadm.ClientQuotaEntityComponent{Type: "user", Name: new("CN=ann, the first")}
	anyClient := kadm.ClientQuotaEntityComponent{Type: "client-id"}
	quota("producer_byte_rate", 1<<20, ann)
	quota("consumer_byte_rate", 2<<20, ann)
	quota("consumer_byte_rate", 3<<20, ann, anyClient)
	quota("producer_byte_rate", 4<<20, anyClient)
	quota("request_percentage", 50, ann)
	quota("connection_creation_rate", 100, kadm.ClientQuotaEntityComponent{Type: "ip", Name: new("10.0.0.1")})

	quota("producer_byte_rate", 0, anyClient)
	must(admin.DeleteACLs(ctx, withdrawn))
	must(admin.AlterUserSCRAMs(ctx, []kadm.DeleteSCRAM{{User: "left", Mechanism: kadm.ScramSha512}}, nil))
}

// describeRights lists the ACLs, the users and the quotas on bytes.
func describeRights(t *testing.T, node *harness.Node) (rights []string) {
	acls := node.Request(&kmsg.DescribeACLsRequest{
		ResourceType: kmsg.ACLResourceTypeAny, ResourcePatternType: kmsg.ACLResourcePatternTypeAny,
		Operation: kmsg.ACLOperationAny, PermissionType: kmsg.ACLPermissionTypeAny,
	})
	for _, r := range acls.(*kmsg.DescribeACLsResponse).Resources {
		for _, acl := range r.ACLs {
			rights = append(rights, fmt.Sprintln(r.ResourceType, r.ResourceName, r.ResourcePatternType, acl.Principal, acl.Host, acl.Operation, acl.PermissionType))
		}
	}
	users, err := node.Admin().DescribeUserSCRAMs(t.Context())
	harness.Check(t, err)
	for _, user := range users {
		for _, credential := range user.CredInfos {
			rights = append(rights, fmt.Sprintln(user.User, credential))
		}
	}
	quotas, err := node.Admin().DescribeClientQuotas(t.Context(), false, nil)
	harness.Check(t, err)
	for _, quota := range quotas {
		slices.SortFunc(quota.Entity, func(a, b kadm.ClientQuotaEntityComponent) int { return len(a.Type) - len(b.Type) })
		for _, value := range quota.Values {
			if value.Key == "producer_byte_rate" || value.Key == "consumer_byte_rate" {
				rights = append(rights, fmt.Sprintln(quota.Entity, value))
			}
		}
	}
	slices.Sort(rights)
	return rights
}

func TestKafkasRightsAreImported(t *testing.T) {
	t.Parallel()
	kafka := harness.Kafka.NewNode(t, append(securedSettings, "metadata.log.max.record.bytes.between.snapshots=2000")...)
	kafka.ClientOptions = asAdmin
	kafka.Start()
	kafka.CreateTopic("payroll", 1, 1)
	grantRights(t, kafka)
	var want []string
	harness.Eventually(t, func() error { want = describeRights(t, kafka); return difference(10, len(want)) })
	kafka.Stop()

	winnow := harness.Winnow.NewNode(t, securedSettings...)
	winnow.ClientOptions = asAdmin
	output := harness.CLI(t, "import", kafka.DataDir, "--into", winnow.DataDir, "--properties", filepath.Join(kafka.Dir, "server.properties")).Output()
	winnow.Start()
	harness.Check(t, difference(want, describeRights(t, winnow)))
	requireMentions(t, output, "4 ACLs, 2 SCRAM users and 2 quotas", "connection_creation_rate, request_percentage are left out")

	for user, refusal := range map[string]error{"ann": nil, "bob": kerr.TopicAuthorizationFailed, "left": kerr.SaslAuthenticationFailed} {
		client, err := kgo.NewClient(kgo.SeedBrokers(winnow.Addr), kgo.SASL(scram.Auth{User: user, Pass: user + "-secret"}.AsSha512Mechanism()))
		harness.Check(t, err)
		topics, err := kadm.NewClient(client).ListTopics(t.Context(), "payroll")
		client.Close()
		if err = errors.Join(err, topics.Error()); !errors.Is(err, refusal) {
			t.Errorf("%s: got %v, want %v", user, err, refusal)
		}
	}

	winnow.Unset("authorizer.class.name")
	winnow.Restart()
	requireMentions(t, winnow.Log(), "the cluster has ACLs, but everyone has all rights")
}

func TestKafkasFileGivesDefaultsThatALaterFileOutranks(t *testing.T) {
	t.Parallel()
	kafka := harness.Kafka.Start(t, "log.retention.hours=-1", "offsets.retention.minutes=525600")
	kafka.CreateTopic("ledger", 1, 1)
	lastYear := harness.Record("k", "from last year")
	lastYear.Timestamp = time.Now().AddDate(-1, 0, 0)
	kafka.Produce("ledger", lastYear)
	harness.Eventually(t, func() error { return kafka.Admin().FindTxnCoordinators(t.Context(), "till").Error() })
	kafka.Stop()

	winnow := harness.Winnow.NewNode(t)
	importing := []string{"import", kafka.DataDir, "--into", winnow.DataDir}
	if result := harness.CLI(t, importing...).Run(); result.ExitCode == 0 {
		t.Fatalf("imported without knowing Kafka's defaults:\n%s", result.Stdout)
	}
	harness.CLI(t, append(importing, "--properties", filepath.Join(kafka.Dir, "server.properties"))...).Output()
	setting := func(args ...string) string { return winnow.CLI(append([]string{"config", "get"}, args...)...).Output() }

	winnow.Start()
	harness.Check(t, difference("-1\n", setting("--topic", "ledger", "retention.ms")))
	harness.Check(t, difference("525600\n", setting("--broker", "1", "offsets.retention.minutes")))
	harness.Check(t, difference([]string{"0:k=from last year"}, harness.Describe(winnow.Read("ledger", 0))))
	requireMentions(t, winnow.Log(), "imported from Kafka", "log.retention.ms=-1")

	winnow.Set("min.insync.replicas=2", "log.retention.hours=20000")
	winnow.Restart()
	winnow.CreateTopic("new", 1, 1)
	for _, topic := range []string{"new", "ledger", "__transaction_state"} {
		harness.Check(t, difference("2\n", setting("--topic", topic, "min.insync.replicas")))
	}
	harness.Check(t, difference("72000000000\n", setting("--topic", "ledger", "retention.ms")))

	// A command that foresees a loss must rank them as the broker does.
	winnow.AlterTopic("ledger", "retention.ms=-1")
	winnow.Set("log.retention.hours=24")
	winnow.Restart()
	requireMentions(t, winnow.CLI("config", "reset", "--topic", "ledger", "retention.ms").Run().Stderr, "1 record", "--yes")
}
