package commands

import (
	"fmt"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl/plain"

	"github.com/winnow/winnow/internal/auth/authtest"
	"github.com/winnow/winnow/test/harness"
)

const plainLogin = "org.apache.kafka.common.security.plain.PlainLoginModule required"

func TestCommandsLogInOverTLSAndKeepToTheUsersRights(t *testing.T) {
	t.Parallel()
	authority, node := authtest.NewAuthority(t), harness.Winnow.NewNode(t)
	trust := authtest.File(t, authority.PEM())
	node.Set(
		"listener.security.protocol.map=PLAINTEXT:SASL_SSL,CONTROLLER:PLAINTEXT", "http.listener=https://"+node.HTTPAddr,
		"ssl.keystore.location="+authtest.File(t, authority.Issue("broker").PEM()), "ssl.truststore.location="+trust,
		"sasl.enabled.mechanisms=PLAIN", "sasl.mechanism.inter.broker.protocol=PLAIN",
		"listener.name.plaintext.plain.sasl.jaas.config="+plainLogin+` username="root" password="r" user_root="r" user_auditor="a" user_operator="a";`,
		"authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer", "super.users=User:root",
	)
	node.ClientOptions = []kgo.Opt{kgo.DialTLSConfig(authority.ClientTLS(nil)), kgo.SASL(plain.Auth{User: "root", Pass: "r"}.AsMechanism())}
	node.Start()
	for _, topic := range []string{"readable", "described", "named", "secret"} {
		node.CreateTopic(topic, 1, 1)
		node.Produce(topic, harness.Record("k", "v"))
	}
	for _, grant := range []*kadm.ACLBuilder{
		kadm.NewACLs().Topics("readable").Operations(kadm.OpRead, kadm.OpDescribeConfigs),
		kadm.NewACLs().Topics("described").Operations(kadm.OpDescribe, kadm.OpDescribeConfigs),
		kadm.NewACLs().Topics("named").Operations(kadm.OpDescribe),
	} {
		_, err := node.Admin().CreateACLs(t.Context(), grant.Allow("User:auditor").ResourcePatternType(kadm.ACLPatternLiteral))
		harness.Check(t, err)
	}
	_, err := node.Admin().CreateACLs(t.Context(),
		kadm.NewACLs().Clusters().Operations(kadm.OpAlterConfigs).Allow("User:operator").ResourcePatternType(kadm.ACLPatternLiteral))
	harness.Check(t, err)
	login := func(user, password string) string {
		return "--command-config=" + authtest.File(t, fmt.Appendf(nil,
			"security.protocol=SASL_SSL\nssl.truststore.location=%s\nsasl.mechanism=PLAIN\nsasl.jaas.config=%s username=%q password=%q;\n",
			trust, plainLogin, user, password))
	}
	auditor, operator := login("auditor", "a"), login("operator", "a")

	for _, test := range []struct {
		command, login string
		status         int
		says           []string
	}{
		{"topic list", "--json", 1, []string{"--command-config"}},
		{"topic list", login("auditor", "wrong"), 1, []string{"refused the login"}},
		{"topic list", auditor, 0, []string{"described", "named", "readable"}},
		{"topic describe named", auditor, 0, []string{"has 1 partition"}},
		{"get readable k", auditor, 0, []string{"v\n"}},
		{"consume readable", auditor, 0, []string{"k\tv\n"}},
		{"get described k", auditor, 1, []string{"lacks the READ right"}},
		{"consume described", auditor, 1, []string{"lacks the right"}},
		{"purge readable --yes", auditor, 1, []string{"lacks the DELETE right"}},
		{"topic delete readable --yes", auditor, 1, []string{"lacks the right"}},
		{"config set log.retention.ms=1", operator, 2, []string{"topics that this user may not describe is not known"}},
		{"config set log.retention.ms=30d", operator, 0, []string{"30d"}},
		{"audit --deadline 30d", auditor, 1, []string{
			"Its settings could not be read", "The records of described could not be read: that needs Read", "The brokers' settings could not be read",
		}},
		{"plan readable --set retention.bytes=0", auditor, 0, []string{"would delete about 1 record"}},
	} {
		result := node.CLI(append(strings.Fields(test.command), test.login)...).Run()
		for _, text := range test.says {
			if output := result.Stdout + result.Stderr; result.ExitCode != test.status || !strings.Contains(output, text) || strings.Contains(output, "secret") {
				t.Errorf("%s: status %d, want %d and %q:\n%s", test.command, result.ExitCode, test.status, text, output)
			}
		}
	}
}
