//go:build interop

package interop

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/winnow/winnow/internal/auth"
	"github.com/winnow/winnow/test/harness"
)

// securedBroker is a node with a SASL_SSL listener and ACLs, whose stores were
// made by Java's keytool.
type securedBroker struct {
	*harness.Node
	t                     *testing.T
	truststore, authority string
}

func startSecured(t *testing.T) securedBroker {
	dir := t.TempDir()
	keystore := filepath.Join(dir, "broker.p12")
	b := securedBroker{t: t, truststore: filepath.Join(dir, "trust.p12"), authority: filepath.Join(dir, "broker.pem")}
	keytool := func(args ...string) {
		harness.NewCommand(t, append([]string{"keytool", "-J-XX:TieredStopAtLevel=1", "-alias", "broker", "-storepass", "store-secret"}, args...)...).Output()
	}
	keytool("-genkeypair", "-keystore", keystore, "-keyalg", "EC", "-dname", "CN=broker", "-ext", "SAN=IP:127.0.0.1")
	keytool("-exportcert", "-keystore", keystore, "-rfc", "-file", b.authority)
	keytool("-importcert", "-keystore", b.truststore, "-noprompt", "-file", b.authority)

	b.Node = harness.Winnow.NewNode(t,
		"listener.security.protocol.map=CONTROLLER:PLAINTEXT,PLAINTEXT:SASL_SSL",
		"ssl.keystore.location="+keystore, "ssl.keystore.password=store-secret", "ssl.key.password=store-secret",
		"sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-256,SCRAM-SHA-512", "connections.max.reauth.ms=60000",
		"sasl.scram.initial.users=SCRAM-SHA-256=[name=ann,password=ann-secret]",
		`listener.name.plaintext.plain.sasl.jaas.config=org.apache.kafka.common.security.plain.PlainLoginModule required user_admin="admin-secret";`,
		"authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer", "super.users=User:admin")
	admin, err := auth.LoadClient(b.clientFile("PLAIN", "admin", "admin-secret"))
	harness.Check(t, err)
	b.ClientOptions = admin.KafkaOptions()
	b.Start()
	return b
}

func (b securedBroker) clientFile(mechanism, user, password string) string {
	module := "scram.ScramLoginModule"
	if mechanism == "PLAIN" {
		module = "plain.PlainLoginModule"
	}
	path := filepath.Join(b.t.TempDir(), "client.properties")
	harness.WriteProperties(b.t, path, map[string]string{
		"security.protocol": "SASL_SSL", "ssl.truststore.location": b.truststore, "ssl.truststore.password": "store-secret",
		"sasl.mechanism":   mechanism,
		"sasl.jaas.config": fmt.Sprintf("org.apache.kafka.common.security.%s required username=%q password=%q;", module, user, password),
	})
	return path
}

func (b securedBroker) kcat(mechanism, user, password string, args ...string) *harness.Command {
	return harness.NewCommand(b.t, append([]string{
		"kcat", "-b", b.Addr, "-X", "security.protocol=SASL_SSL", "-X", "ssl.ca.location=" + b.authority,
		"-X", "sasl.mechanism=" + mechanism, "-X", "sasl.username=" + user, "-X", "sasl.password=" + password,
	}, args...)...)
}

func TestJavaAndLibrdkafkaConnectBySASLOverTLS(t *testing.T) {
	t.Parallel()
	b := startSecured(t)
	b.CreateTopic("orders", 1, 1)
	b.CreateTopic("payroll", 1, 1)
	tool := func(name, clientFile string, args ...string) *harness.Command {
		return b.Tool(name, append(args, "--command-config", clientFile)...)
	}
	admin, userAnn := b.clientFile("PLAIN", "admin", "admin-secret"), []string{"--entity-type", "users", "--entity-name", "ann"}
	tool("kafka-configs", admin, append(userAnn, "--alter", "--add-config", "SCRAM-SHA-512=[iterations=8192,password=ann-secret]")...).Output()
	tool("kafka-configs", admin, append(userAnn, "--alter", "--add-config", "producer_byte_rate=1048576")...).Output()
	requireMentions(t, tool("kafka-configs", admin, append(userAnn, "--describe")...).Output(),
		"producer_byte_rate=1048576", "SCRAM-SHA-256=iterations=4096", "SCRAM-SHA-512=iterations=8192")
	tool("kafka-acls", admin, "--add", "--allow-principal", "User:ann", "--producer", "--consumer", "--topic", "orders", "--group", "billing").Output()

	tool("kafka-console-producer", b.clientFile("SCRAM-SHA-256", "ann", "ann-secret"), "--topic", "orders").Stdin("from Java\n").Output()
	b.kcat("SCRAM-SHA-256", "ann", "ann-secret", "-P", "-t", "orders").Stdin("from librdkafka\n").Output()
	const both = "from Java\nfrom librdkafka\n"
	requireMentions(t, tool("kafka-console-consumer", b.clientFile("SCRAM-SHA-512", "ann", "ann-secret"),
		"--topic", "orders", "--group", "billing", "--from-beginning", "--max-messages", "2").Output(), both)
	requireMentions(t, b.kcat("SCRAM-SHA-512", "ann", "ann-secret", "-C", "-e", "-t", "orders").Output(), both)
	requireMentions(t, b.kcat("PLAIN", "admin", "admin-secret", "-C", "-e", "-t", "orders").Output(), both)

	requireMentions(t, b.kcat("SCRAM-SHA-512", "ann", "ann-secret", "-C", "-e", "-t", "payroll").Run().Stderr, "Topic authorization failed")
	requireMentions(t, b.kcat("SCRAM-SHA-512", "ann", "guess", "-C", "-e", "-t", "orders").Run().Stderr, "wrong user name or password")

	tool("kafka-acls", admin, "--remove", "--force", "--topic", "orders").Output()
	if left := tool("kafka-acls", admin, "--list").Output(); strings.Contains(left, "orders") || !strings.Contains(left, "billing") {
		t.Errorf("after removing the topic's ACLs:\n%s", left)
	}
}
