package security

import (
	"bytes"
	"crypto/tls"
	"crypto/x509/pkix"
	"encoding/asn1"
	"errors"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/winnow/winnow/internal/auth/authtest"
	"github.com/winnow/winnow/test/harness"
)

// certificates are the stores of a node that may also stand for its peers.
func certificates(t *testing.T, ca *authtest.Authority) []string {
	return []string{
		"ssl.keystore.location=" + authtest.File(t, ca.Issue("broker").PKCS12("store-Pa55word")), "ssl.keystore.password=store-Pa55word",
		"ssl.truststore.location=" + authtest.File(t, ca.PEM()), "ssl.truststore.type=PEM",
	}
}

func asScram(user, password string) kgo.Opt {
	return kgo.SASL(scram.Auth{User: user, Pass: password}.AsSha512Mechanism())
}

func ping(t *testing.T, addr string, opts ...kgo.Opt) error {
	client, err := kgo.NewClient(append(opts, kgo.SeedBrokers(addr), kgo.RequestRetries(0))...)
	harness.Check(t, err)
	defer client.Close()
	return client.Ping(t.Context())
}

func TestScramUsersAreManagedLiveAndOutliveARestart(t *testing.T) {
	t.Parallel()
	ca := authtest.NewAuthority(t)
	secure := kgo.DialTLSConfig(ca.ClientTLS(nil))
	node := harness.Winnow.NewNode(t, append(certificates(t, ca), speak("SASL_SSL"), "sasl.enabled.mechanisms=SCRAM-SHA-512",
		"sasl.scram.initial.users=SCRAM-SHA-512=[name=admin,password="+passwordOf("admin")+"]")...)
	node.ClientOptions = []kgo.Opt{secure, asScram("admin", passwordOf("admin"))}
	node.Start()
	node.CreateTopic("orders", 1, 1)
	large := strings.Repeat("through TLS ", 50_000)
	node.Produce("orders", harness.Record("k", large))

	altered, err := node.Admin().AlterUserSCRAMs(t.Context(), nil,
		[]kadm.UpsertSCRAM{{User: "ann", Mechanism: kadm.ScramSha512, Iterations: 4096, Password: passwordOf("ann")}})
	harness.Check(t, errors.Join(err, altered.Error()))
	node.Restart()
	records := harness.Poll(t, node.Client(asScram("ann", passwordOf("ann")), kgo.ConsumeTopics("orders")), 1)
	if string(records[0].Value) != large {
		t.Error("the record changed on the way")
	}
	if err := ping(t, node.Addr, secure, asScram("ann", "wrong-Pa55word")); !errors.Is(err, kerr.SaslAuthenticationFailed) {
		t.Errorf("a wrong password: %v", err)
	}
	if ping(t, node.Addr, secure) == nil || ping(t, node.Addr, asScram("ann", passwordOf("ann"))) == nil {
		t.Error("a client got in without a login, or without TLS")
	}

	altered, err = node.Admin().AlterUserSCRAMs(t.Context(), []kadm.DeleteSCRAM{{User: "ann", Mechanism: kadm.ScramSha512}}, nil)
	harness.Check(t, errors.Join(err, altered.Error()))
	if err := ping(t, node.Addr, secure, asScram("ann", passwordOf("ann"))); !errors.Is(err, kerr.SaslAuthenticationFailed) {
		t.Errorf("a deleted user: %v", err)
	}

	settings := node.Request(&kmsg.DescribeConfigsRequest{
		IncludeSynonyms: true, Resources: []kmsg.DescribeConfigsRequestResource{{ResourceType: kmsg.ConfigResourceTypeBroker, ResourceName: "1"}},
	}).AppendTo(nil)
	if !bytes.Contains(settings, []byte("ssl.keystore.password")) || bytes.Contains(settings, []byte("Pa55word")) {
		t.Error("DescribeConfigs should list the secret settings without their values")
	}
	if found := node.Find("Pa55word"); len(found) != 1 || filepath.Base(found[0]) != "server.properties" {
		t.Errorf("passwords are in %v", found)
	}
}

func TestACertificateIsALogin(t *testing.T) {
	t.Parallel()
	ca := authtest.NewAuthority(t)
	node := harness.Winnow.NewNode(t, append(certificates(t, ca), speak("SSL"), "ssl.client.auth=required",
		"ssl.principal.mapping.rules=RULE:^CN=(.*)$/$1/L", standardAuthorizer, "super.users=User:admin")...)
	node.ClientOptions = []kgo.Opt{kgo.DialTLSConfig(ca.ClientTLS(ca.Issue("Admin")))}
	node.Start()
	node.CreateTopic(protectedTopic, 1, 1)
	setRights(t, node, []right{needs(write, topic)})

	for user, want := range map[string]error{"Ann": nil, "Bob": kerr.ClusterAuthorizationFailed} {
		client := node.Client(kgo.DialTLSConfig(ca.ClientTLS(ca.Issue(user))))
		if _, _, err := client.ProducerID(t.Context()); !errors.Is(err, want) {
			t.Errorf("%s: got %v, want %v", user, err, want)
		}
	}
	for _, holder := range []*authtest.Holder{nil, authtest.NewAuthority(t).Issue("Admin")} {
		if ping(t, node.Addr, kgo.DialTLSConfig(ca.ClientTLS(holder))) == nil {
			t.Error("a client got in without a trusted certificate")
		}
	}
}

func TestBrokersLogInToEachOther(t *testing.T) {
	t.Parallel()
	ca := authtest.NewAuthority(t)
	brokers := harness.Winnow.NewCluster(t, 3, append(certificates(t, ca),
		"listener.security.protocol.map=CONTROLLER:SSL,PLAINTEXT:SASL_SSL", "sasl.enabled.mechanisms=SCRAM-SHA-512",
		`listener.name.plaintext.scram-sha-512.sasl.jaas.config=org.apache.kafka.common.security.scram.ScramLoginModule required username="broker" password="b";`,
		standardAuthorizer, "super.users=User:broker;User:CN=broker", "connections.max.reauth.ms=1500")...)
	brokers.ClientOptions = []kgo.Opt{kgo.DialTLSConfig(ca.ClientTLS(nil)), asScram("broker", "b")}
	brokers.Start()
	brokers.CreateTopic("orders", 1, 3, "min.insync.replicas=3")
	brokers.Produce("orders", harness.Record("k", "on every replica"))
	for _, node := range brokers.Nodes {
		if len(harness.FindInDir(t, node.DataDir, "on every replica")) == 0 {
			t.Errorf("node %d has no copy", node.ID)
		}
	}

	for name, want := range map[string]bool{"broker": true, "ann": false} {
		client := http.Client{Transport: &http.Transport{TLSClientConfig: ca.ClientTLS(ca.Issue(name)), DisableKeepAlives: true}}
		response, err := client.Get("https://" + brokers.Node(1).ControllerAddr + "/version")
		if err == nil {
			harness.Check(t, response.Body.Close())
		}
		if (err == nil) != want {
			t.Errorf("%s on the controller listener: %v", name, err)
		}
	}
}

func TestARenewedCertificateIsServedOnEveryListener(t *testing.T) {
	t.Parallel()
	ca := authtest.NewAuthority(t)
	keystore := authtest.File(t, ca.Issue("first").PEM())
	node := harness.Winnow.NewNode(t, speak("SSL"), "ssl.keystore.location="+keystore)
	node.Set("http.listener=https://" + node.HTTPAddr)
	node.ClientOptions = []kgo.Opt{kgo.DialTLSConfig(ca.ClientTLS(nil))}
	node.Start()
	for _, name := range []string{"second", "the third one"} {
		harness.Check(t, os.WriteFile(keystore, ca.Issue(name).PEM(), 0o600))
		for _, addr := range []string{node.Addr, node.HTTPAddr} {
			conn, err := tls.Dial("tcp", addr, ca.ClientTLS(nil))
			harness.Check(t, err)
			if got := conn.ConnectionState().PeerCertificates[0].Subject.CommonName; got != name {
				t.Errorf("%s shows the certificate %q, want %q", addr, got, name)
			}
			harness.Check(t, conn.Close())
		}
	}
}

func TestASecuritySettingThatCannotBeHonouredStopsStartUp(t *testing.T) {
	t.Parallel()
	for cause, settings := range map[string][]string{
		"sasl.kerberos.service.name": {"sasl.kerberos.service.name=kafka"},
		"ssl.keystore.location":      {speak("SSL")},
		"sasl.enabled.mechanisms":    {speak("SASL_PLAINTEXT"), "sasl.enabled.mechanisms=OAUTHBEARER"},
	} {
		node := harness.Winnow.NewNode(t, settings...)
		node.Launch()
		code := node.WaitExit()
		if lines := strings.Split(strings.TrimSpace(node.Log()), "\n"); code == 0 || !strings.Contains(lines[len(lines)-1], cause) {
			t.Errorf("exit code %d, and the last line should name %s:\n%s", code, cause, node.Log())
		}
		if _, err := os.Stat(node.DataDir); err == nil {
			t.Errorf("%s: the data folder was made", cause)
		}
	}
}

func TestFilesArePrivateToTheirOwner(t *testing.T) {
	t.Parallel()
	node := startWithACLs(t)
	ensureProtected(t, node)
	node.Produce(protectedTopic, harness.Record("k", "v"))
	node.Stop()
	harness.Check(t, filepath.Walk(node.DataDir, func(path string, info os.FileInfo, err error) error {
		if err == nil && info.Mode().Perm()&0o077 != 0 {
			t.Errorf("%s has the mode %v", path, info.Mode())
		}
		return err
	}))
}

func TestADenialMatchesTheCertificatesOwnBytes(t *testing.T) {
	t.Parallel()
	ca := authtest.NewAuthority(t)
	node := harness.Winnow.NewNode(t, append(certificates(t, ca), speak("SSL"), "ssl.client.auth=required",
		standardAuthorizer, "super.users=User:CN=admin")...)
	node.ClientOptions = []kgo.Opt{kgo.DialTLSConfig(ca.ClientTLS(ca.Issue("admin")))}
	node.Start()
	node.CreateTopic(protectedTopic, 1, 1)
	_, err := node.Admin().CreateACLs(t.Context(), kadm.NewACLs().Topics(protectedTopic).ResourcePatternType(kadm.ACLPatternLiteral).
		Operations(kadm.OpAll).Allow("User:*").Deny("User:2.5.4.42=#0c03416e6e"))
	harness.Check(t, err)

	for tag, want := range map[int]error{asn1.TagUTF8String: kerr.TopicAuthorizationFailed, asn1.TagPrintableString: nil} {
		givenName := pkix.AttributeTypeAndValue{Type: asn1.ObjectIdentifier{2, 5, 4, 42}, Value: asn1.RawValue{Tag: tag, Bytes: []byte("Ann")}}
		holder := ca.IssueTo(pkix.Name{ExtraNames: []pkix.AttributeTypeAndValue{givenName}})
		topics, err := kadm.NewClient(node.Client(kgo.DialTLSConfig(ca.ClientTLS(holder)))).ListTopics(t.Context(), protectedTopic)
		if err = errors.Join(err, topics.Error()); !errors.Is(err, want) {
			t.Errorf("a string of type %d: got %v, want %v", tag, err, want)
		}
	}
}

func TestASingleNodeTakesNoCallFromABroker(t *testing.T) {
	t.Parallel()
	node := harness.Start(t)
	call := &kmsg.EnvelopeRequest{RequestData: []byte(`{"method":"admin.groups","timeout_ms":5000,"argument":{}}`)}
	if resp := harness.Dial(t, node.Addr).Call(call).(*kmsg.EnvelopeResponse); resp.ErrorCode == 0 {
		t.Errorf("the call was served: %s", resp.ResponseData)
	}
}
