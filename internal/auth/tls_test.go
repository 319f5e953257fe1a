package auth

import (
	"bytes"
	"crypto/aes"
	"crypto/cipher"
	"crypto/des"
	"crypto/pbkdf2"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"errors"
	"io"
	"log/slog"
	"os"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/winnow/winnow/internal/auth/authtest"
	"github.com/winnow/winnow/internal/config"
)

// handshake returns the principal that the listener gives the client, and the
// name on the listener's own certificate.
func handshake(t *testing.T, access Access, client *tls.Config) (principal, serverName string, err error) {
	listener, err := tls.Listen("tcp", "127.0.0.1:0", access.TLS)
	check(t, err)
	defer func() { check(t, listener.Close()) }()
	dialed := make(chan error)
	go func() {
		conn, err := tls.Dial("tcp", listener.Addr().String(), client)
		if err == nil {
			serverName = conn.ConnectionState().PeerCertificates[0].Subject.CommonName
			_, _ = io.Copy(io.Discard, conn) // until the server hangs up
			_ = conn.Close()
		}
		dialed <- err
	}()
	conn, err := listener.Accept()
	check(t, err)
	if err = conn.(*tls.Conn).Handshake(); err == nil {
		principal, err = access.CertificatePrincipal(new(conn.(*tls.Conn).ConnectionState()))
	}
	_ = conn.Close()
	err = errors.Join(err, <-dialed)
	return principal, serverName, err
}

// encryptedPEM encrypts a key as openssl pkcs8 -topk8 -v2 aes-256-cbc does.
func encryptedPEM(t testing.TB, holder *authtest.Holder, password string) []byte {
	return encryptedPEMWith(t, holder, password, asn1.ObjectIdentifier{2, 16, 840, 1, 101, 3, 4, 1, 42}, keyCipher{aes.NewCipher, 32, aes.BlockSize})
}

func encryptedPEMWith(t testing.TB, holder *authtest.Holder, password string, id asn1.ObjectIdentifier, kind keyCipher) []byte {
	der, err := x509.MarshalPKCS8PrivateKey(holder.Key)
	check(t, err)
	padding := kind.blockBytes - len(der)%kind.blockBytes
	encrypted := encryptedKey{Data: append(der, bytes.Repeat([]byte{byte(padding)}, padding)...)}
	derivation, cbc := &encrypted.Scheme.Params.Derivation, &encrypted.Scheme.Params.Cipher
	encrypted.Scheme.ID, derivation.ID = asn1.ObjectIdentifier{1, 2, 840, 113549, 1, 5, 13}, asn1.ObjectIdentifier{1, 2, 840, 113549, 1, 5, 12}
	derivation.Params.Salt, derivation.Params.Iterations = []byte("pepper"), 2048
	derivation.Params.Hash.Algorithm = asn1.ObjectIdentifier{1, 2, 840, 113549, 2, 9}
	cbc.ID, cbc.IV = id, make([]byte, kind.blockBytes)
	key, err := pbkdf2.Key(sha256.New, password, derivation.Params.Salt, 2048, kind.keyBytes)
	check(t, err)
	block, err := kind.newBlock(key)
	check(t, err)
	cipher.NewCBCEncrypter(block, cbc.IV).CryptBlocks(encrypted.Data, encrypted.Data)
	der, err = asn1.Marshal(encrypted)
	check(t, err)
	return appendPEM(appendPEM(nil, "CERTIFICATE", holder.Certificate.Raw), "ENCRYPTED PRIVATE KEY", der)
}

func TestStoresWorkInEveryFormThatPeopleHave(t *testing.T) {
	ca := authtest.NewAuthority(t)
	broker := ca.Issue("broker")
	files := func(keys, trusted []byte, more ...string) []string {
		return append(more, "ssl.keystore.location="+authtest.File(t, keys), "ssl.truststore.location="+authtest.File(t, trusted))
	}
	fromWindows := func(text []byte) []byte { return []byte("\ufeff" + strings.ReplaceAll(string(text), "\n", " \r\n")) }
	key, chain, _ := strings.Cut(strings.ReplaceAll(string(broker.PEM()), "\n", " "), "----- -----")
	tripleDES := encryptedPEMWith(t, broker, "secret", asn1.ObjectIdentifier{1, 2, 840, 113549, 3, 7}, keyCipher{des.NewTripleDESCipher, 24, des.BlockSize})
	for name, settings := range map[string][]string{
		"from openssl req": files(tripleDES, ca.PEM(), "ssl.key.password=secret"),
		"PEM":              files(broker.PEM(), ca.PEM(), "ssl.keystore.type=PEM"),
		"authority first":  files(slices.Concat(ca.PEM(), broker.PEM()), ca.PEM()),
		"BOM and CRLF":     files(fromWindows(broker.PEM()), fromWindows(ca.PEM())),
		"encrypted PEM":    files(encryptedPEM(t, broker, "secret"), ca.PEM(), "ssl.key.password=secret"),
		"PKCS#12":          files(broker.PKCS12("a"), ca.PKCS12("b"), "ssl.keystore.password=a", "ssl.truststore.password=b", "ssl.keystore.type=pkcs12"),
		"TLS 1.2":          files(broker.PEM(), ca.PEM(), "ssl.cipher.suites=TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384"),
		"in the settings":  {"ssl.keystore.key=" + key + "-----", "ssl.keystore.certificate.chain=-----" + chain, "ssl.truststore.certificates=" + string(ca.PEM())},
		"for one listener": files([]byte("not used"), ca.PEM(), "listener.name.ssl.ssl.keystore.location="+authtest.File(t, broker.PEM())),
	} {
		t.Run(name, func(t *testing.T) {
			s, err := build(true, append(settings, tlsListener, "ssl.client.auth=required")...)
			check(t, err)
			principal, server, err := handshake(t, s.Access("SSL"), ca.ClientTLS(ca.Issue("ann")))
			if check(t, err); principal != "User:CN=ann" || server != "broker" {
				t.Errorf("%q met %q", principal, server)
			}
			keyPair, trusted, err := (&NodeTLS{source: s.listeners["SSL"].source}).PEM()
			check(t, err)
			if pair, err := tls.X509KeyPair(keyPair, keyPair); err != nil || !pair.Leaf.Equal(broker.Certificate) || !bytes.Equal(trusted, ca.PEM()) {
				t.Errorf("the stores did not convert to PEM: %v", err)
			}
		})
	}
}

func TestClientCertificatesAreCheckedAsTheSettingSays(t *testing.T) {
	ca := authtest.NewAuthority(t)
	stores := []string{"ssl.keystore.location=" + authtest.File(t, ca.Issue("broker").PEM()), "ssl.truststore.location=" + authtest.File(t, ca.PEM())}
	holders := []*authtest.Holder{nil, ca.Issue("ann"), authtest.NewAuthority(t).Issue("ann")}
	for mode, want := range map[string][]string{
		"none":      {Anonymous, Anonymous, Anonymous},
		"requested": {Anonymous, "User:CN=ann", ""},
		"required":  {"", "User:CN=ann", ""},
	} {
		s := start(t, append(stores, tlsListener, "ssl.client.auth="+mode)...)
		for i, holder := range holders {
			if got, _, err := handshake(t, s.Access("SSL"), ca.ClientTLS(holder)); got != want[i] || (err != nil) != (got == "") {
				t.Errorf("%s, client %d: got %q and %v, want %q", mode, i, got, err, want[i])
			}
		}
	}
	for setting, want := range map[string]bool{"ssl.client.auth=required": false, "listener.name.sasl_ssl.ssl.client.auth=required": true} {
		s := start(t, append(stores, "listeners=SASL_SSL://127.0.0.1:0", "sasl.enabled.mechanisms=SCRAM-SHA-256", setting)...)
		if s.Access("SASL_SSL").needsCertificate() != want {
			t.Errorf("SASL_SSL with %s: needing a certificate should be %v", setting, want)
		}
	}
}

func TestChangedStoresAreReloadedAndBrokenOnesIgnored(t *testing.T) {
	ca, nextCA := authtest.NewAuthority(t), authtest.NewAuthority(t)
	keystore, truststore := authtest.File(t, ca.Issue("old").PEM()), authtest.File(t, ca.PEM())
	s := start(t, tlsListener, "ssl.client.auth=required", "ssl.keystore.location="+keystore, "ssl.truststore.location="+truststore)
	expect := func(client *authtest.Holder, want string) {
		t.Helper()
		if _, server, err := handshake(t, s.Access("SSL"), ca.ClientTLS(client)); (err != nil) != (want == "") || err == nil && server != want {
			t.Errorf("met %q with %v, want %q", server, err, want)
		}
	}
	renewed := ca.Issue("renewed").PEM()
	check(t, os.WriteFile(keystore, renewed[:len(renewed)/2], 0o600))
	expect(ca.Issue("ann"), "old")
	check(t, os.WriteFile(keystore, renewed, 0o600))
	expect(ca.Issue("ann"), "renewed")
	check(t, os.WriteFile(truststore, append(nextCA.PEM(), "replaced\n"...), 0o600))
	expect(ca.Issue("ann"), "")
	expect(nextCA.Issue("ann"), "renewed")
}

func TestAStoreThatCouldNotBeUsedIsTriedAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ca := authtest.NewAuthority(t)
		keystore := authtest.File(t, ca.Issue("old").PEM())
		source, err := newTLSSource(config.Layers{Static: config.Values{"ssl.keystore.location": keystore}}, slog.New(slog.DiscardHandler))
		check(t, err)
		// Like a change of owner, the repair alters neither the size nor the time.
		renewed, stamp := ca.Issue("renewed").PEM(), time.Now()
		for _, content := range [][]byte{make([]byte, len(renewed)), renewed} {
			check(t, errors.Join(os.WriteFile(keystore, content, 0o600), os.Chtimes(keystore, stamp, stamp)))
			source.current()
		}
		time.Sleep(reloadRetryDelay)
		if name := source.current().identity.Leaf.Subject.CommonName; name != "renewed" {
			t.Errorf("the certificate in use is %q", name)
		}
	})
}

func TestTheControllerListenerTakesOnlyNodesOverTheEnabledProtocols(t *testing.T) {
	ca, nextCA := authtest.NewAuthority(t), authtest.NewAuthority(t)
	truststore := authtest.File(t, ca.PEM())
	settings := config.Values{
		"ssl.keystore.location": authtest.File(t, ca.Issue("one").PEM()), "ssl.truststore.location": truststore,
		"ssl.enabled.protocols": "TLSv1.3", "ssl.principal.mapping.rules": "RULE:CN=(.*)/$1/",
		"authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer", "super.users": "User:two",
	}
	_, err := NewControllerTLS(config.Layers{Static: settings}, slog.New(slog.DiscardHandler))
	expectError(t, err, `super.users must list every node's certificate, and it lacks "User:one"`)

	settings["super.users"] = "User:one;User:two"
	node, err := NewControllerTLS(config.Layers{Static: settings}, slog.New(slog.DiscardHandler))
	check(t, err)
	server := Access{TLS: node.ServerConfig()}
	expect := func(who string, client *tls.Config, want bool) {
		t.Helper()
		if _, _, err := handshake(t, server, client); (err == nil) != want {
			t.Errorf("%s: admitted should be %v: %v", who, want, err)
		}
	}
	outdated := ca.ClientTLS(ca.Issue("two"))
	outdated.MaxVersion = tls.VersionTLS12
	expect("the node itself", node.ClientConfig(), true)
	expect("another node", ca.ClientTLS(ca.Issue("two")), true)
	expect("a client of the same authority", ca.ClientTLS(ca.Issue("ann")), false)
	expect("no certificate", ca.ClientTLS(nil), false)
	expect("TLS 1.2", outdated, false)
	check(t, os.WriteFile(truststore, append(nextCA.PEM(), "replaced\n"...), 0o600))
	expect("a withdrawn authority", ca.ClientTLS(ca.Issue("two")), false)
	expect("a new authority", ca.ClientTLS(nextCA.Issue("two")), true)
}

func TestAClientMaySkipTheHostCheckButNotTheChain(t *testing.T) {
	ca := authtest.NewAuthority(t)
	s := start(t, tlsListener, "ssl.keystore.location="+authtest.File(t, ca.Issue("broker").PEM()))
	for _, tc := range []struct {
		trusted   *authtest.Authority
		hostCheck string
		want      bool
	}{{ca, "HTTPS", false}, {ca, "", true}, {authtest.NewAuthority(t), "", false}} {
		client, err := clientFrom(config.Values{
			"security.protocol": "ssl", "ssl.truststore.certificates": string(tc.trusted.PEM()), "ssl.endpoint.identification.algorithm": tc.hostCheck,
		})
		check(t, err)
		clientTLS := client.tls.clientConfig()
		clientTLS.ServerName = "elsewhere.invalid"
		if _, _, err := handshake(t, s.Access("SSL"), clientTLS); (err == nil) != tc.want {
			t.Errorf("host check %q: %v", tc.hostCheck, err)
		}
	}
}

func TestCertificatesAreNamedAsInJava(t *testing.T) {
	attribute := func(value string, id ...int) pkix.AttributeTypeAndValue {
		return pkix.AttributeTypeAndValue{Type: id, Value: value}
	}
	holder := authtest.NewAuthority(t).IssueTo(pkix.Name{ExtraNames: []pkix.AttributeTypeAndValue{
		attribute("Ann", 2, 5, 4, 3), attribute("A, B", 2, 5, 4, 10), attribute("org", 0, 9, 2342, 19200300, 100, 1, 25), attribute("a@b", 1, 2, 840, 113549, 1, 9, 1),
	}})
	const subject = `1.2.840.113549.1.9.1=#0c03614062,DC=org,O=A\, B,CN=Ann`
	for rules, want := range map[string]string{
		"DEFAULT":                        "User:" + subject,
		"RULE:.*CN=(.*)/$1x/L":           "User:annx",
		`RULE:.*DC=(\w+).*/a\/$1/U`:      "User:A/ORG",
		"RULE:CN=(.*)/$1/, DEFAULT":      "User:" + subject,
		"RULE:^CN=(.*)$/$1/,RULE:.*/x/L": "User:x",
		"RULE:CN=Ann/ann/":               "",
	} {
		names, err := parseNameRules(rules)
		check(t, err)
		got, err := Access{names: names}.CertificatePrincipal(&tls.ConnectionState{VerifiedChains: [][]*x509.Certificate{{holder.Certificate}}})
		if got != want || (err != nil) != (want == "") {
			t.Errorf("%s: got %q and %v, want %q", rules, got, err, want)
		}
	}
}

func FuzzPEM(f *testing.F) {
	holder := authtest.NewAuthority(f).Issue("a")
	f.Add(holder.PEM())
	f.Add(encryptedPEM(f, holder, "p"))
	f.Fuzz(func(t *testing.T, content []byte) {
		if parsed, err := parsePEM(content, "p"); err == nil {
			if identity, err := parsed.identity(); err == nil && len(identity.Certificate) == 0 {
				t.Error("an identity with no certificate")
			}
		}
	})
}
