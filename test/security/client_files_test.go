package security

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/winnow/winnow/internal/auth/authtest"
	"github.com/winnow/winnow/test/harness"
)

func TestCommandsReadALibrdkafkaFile(t *testing.T) {
	t.Parallel()
	const password = `back\slash\u`
	ca := authtest.NewAuthority(t)
	node := harness.Winnow.NewNode(t, append(certificates(t, ca), speak("SASL_SSL"), "sasl.enabled.mechanisms=SCRAM-SHA-512",
		"sasl.scram.initial.users=SCRAM-SHA-512=[name=ann,password="+password+"]", "listener.name.plaintext.ssl.client.auth=required")...)
	holder := ca.Issue("ann")
	node.ClientOptions = []kgo.Opt{kgo.DialTLSConfig(ca.ClientTLS(holder)), asScram("ann", password)}
	node.Start()
	node.CreateTopic("orders", 1, 1)

	key, certificate, _ := strings.Cut(string(holder.PEM()), "-----BEGIN CERTIFICATE")
	certificate = "-----BEGIN CERTIFICATE" + certificate
	file := func(content string) string { return authtest.File(t, []byte(content)) }
	oneLine := strings.NewReplacer("\n", " ").Replace
	folder := t.TempDir()
	harness.Check(t, os.WriteFile(filepath.Join(folder, "5ad8a5d6.0"), ca.PEM(), 0o600))

	login := "security.protocol=sasl_ssl\nsasl.mechanisms=scram-sha-512\nsasl.username=ann\nsasl.password=" + password + "\n"
	identity := "ssl.certificate.location=" + file(certificate) + "\nssl.key.location=" + file(key) + "\n"
	trust := "ssl.ca.location=" + file(string(ca.PEM())) + "\n"
	stranger := "ssl.ca.location=" + file(string(authtest.NewAuthority(t).PEM())) + "\n"
	for _, c := range []struct{ name, tls, refusal string }{
		{"files", identity + trust, ""},
		{"a folder of authorities", identity + "ssl.ca.location=" + folder, ""},
		{"PEM text", "ssl.ca.pem=" + oneLine(string(ca.PEM())) + "\nssl.key.pem=" + oneLine(key) + "\nssl.certificate.pem=" + oneLine(certificate), ""},
		{"a key store", trust + "ssl.keystore.password=p\nssl.keystore.location=" + file(string(holder.PKCS12("p"))), ""},
		{"no host check", identity + trust + "ssl.endpoint.identification.algorithm=none", ""},
		{"no check at all", identity + stranger + "enable.ssl.certificate.verification=false", ""},
		{"another authority", identity + stranger + "ssl.endpoint.identification.algorithm=none", "unknown authority"},
		{"a missing file", identity + "ssl.ca.location=missing.pem", "ssl.ca.location: open missing.pem"},
		{"no key", trust + "ssl.certificate.location=" + file(certificate), "ssl.key.location: there is no private key"},
		{"a revocation list", identity + trust + "ssl.crl.location=crl.pem", "does not check revocation lists"},
	} {
		result := node.CLI("topic", "list", "--command-config", file(login+c.tls)).Run()
		if listed := strings.Contains(result.Stdout, "orders"); listed != (c.refusal == "") || !strings.Contains(result.Stderr, c.refusal) {
			t.Errorf("%s: got %+v", c.name, result)
		}
	}
}
