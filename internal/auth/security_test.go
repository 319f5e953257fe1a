package auth

import (
	"bytes"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/winnow/winnow/internal/auth/authtest"
	"github.com/winnow/winnow/internal/config"
	"github.com/winnow/winnow/internal/controller/controllertest"
)

const (
	authorizerOn = "authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer"
	saslListener = "listeners=SASL_PLAINTEXT://127.0.0.1:0"
	tlsListener  = "listeners=SSL://127.0.0.1:0"
)

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func expectError(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Errorf("got %v, want an error with %q", err, text)
	}
}

// build reads settings as a broker's start-up does.
func build(clustered bool, settings ...string) (*Security, error) {
	startup, err := config.Load("", nil, settings)
	if err != nil {
		return nil, err
	}
	return New(Options{Static: startup.Values, Logger: slog.New(slog.DiscardHandler), Clustered: clustered})
}

func startOn(t *testing.T, metadata Metadata, settings ...string) *Security {
	t.Helper()
	s, err := build(false, settings...)
	check(t, err)
	check(t, s.UseMetadata(t.Context(), metadata))
	return s
}

func start(t *testing.T, settings ...string) *Security {
	t.Helper()
	return startOn(t, controllertest.Start(t, nil), settings...)
}

func TestASettingThatCannotBeHonouredStopsStartUp(t *testing.T) {
	ca := authtest.NewAuthority(t)
	holder := ca.Issue("broker")
	keystore := "ssl.keystore.location=" + authtest.File(t, holder.PEM())
	keyAlone, _, _ := bytes.Cut(holder.PEM(), []byte("-----BEGIN CERTIFICATE"))
	const plain, scram = "sasl.enabled.mechanisms=PLAIN", "sasl.enabled.mechanisms=SCRAM-SHA-256"
	for cause, settings := range map[string][]string{
		"authorizer.class.name":                   {"authorizer.class.name=com.example.Authorizer"},
		"cannot load Java classes":                {"principal.builder.class=com.example.Builder"},
		"sasl.server.callback.handler.class is a": {"listener.name.x.plain.sasl.server.callback.handler.class=com.example.Handler"},
		"GSSAPI":                                 {saslListener, "sasl.enabled.mechanisms=PLAIN,GSSAPI"},
		"needs sasl.enabled.mechanisms":          {saslListener},
		"sasl_plaintext.plain.sasl.jaas.config":  {saslListener, plain},
		"must end with a semicolon":              {saslListener, plain, `sasl.jaas.config=PlainLoginModule required user_a="hunter2"`},
		"PlainLoginModule or ScramLoginModule":   {saslListener, plain, `sasl.jaas.config=com.example.Ldap required user_a="hunter2";`},
		"brokers cannot log in to each other":    {saslListener, scram},
		"which sasl.enabled.mechanisms does not": {saslListener, scram, "sasl.mechanism.inter.broker.protocol=PLAIN"},
		"entry 1 is not like":                    {"sasl.scram.initial.users=admin:hunter2"},
		"separate several with semicolons":       {authorizerOn, "super.users=User:a,User:b"},
		"is not like User:alice":                 {authorizerOn, "super.users=admin"},
		"TLS needs ssl.keystore.location":        {tlsListener},
		"the listener HTTP: TLS needs":           {"http.listener=https://127.0.0.1:0"},
		"no such file":                           {tlsListener, "ssl.keystore.location=" + filepath.Join(t.TempDir(), "missing")},
		"convert it with keytool":                {tlsListener, "ssl.keystore.location=" + authtest.File(t, append(jksMagic, 0, 0, 0, 2))},
		"is larger than 8 MiB":                   {tlsListener, "ssl.keystore.location=" + authtest.File(t, make([]byte, maxStoreBytes+1))},
		"neither PEM nor PKCS#12":                {tlsListener, "ssl.keystore.location=" + authtest.File(t, nil)},
		"password is wrong":                      {tlsListener, "ssl.keystore.location=" + authtest.File(t, holder.PKCS12("right")), "ssl.keystore.password=hunter2"},
		"there is no private key":                {tlsListener, "ssl.keystore.location=" + authtest.File(t, ca.PEM())},
		"no certificate belongs to":              {tlsListener, "ssl.keystore.location=" + authtest.File(t, slices.Concat(keyAlone, ca.PEM()))},
		"not both":                               {tlsListener, keystore, "ssl.keystore.key=" + string(keyAlone)},
		"needs a trust store":                    {tlsListener, keystore, "ssl.client.auth=required"},
		"must include TLSv1.2 or":                {tlsListener, keystore, "ssl.enabled.protocols=TLSv1.1"},
		"ssl.cipher.suites must name":            {tlsListener, keystore, "ssl.cipher.suites=TLS_RSA_WITH_RC4_128_SHA"},
		"ssl.principal.mapping.rules":            {tlsListener, keystore, "ssl.principal.mapping.rules=RULE:(/$1/"},
	} {
		_, err := build(true, settings...)
		if expectError(t, err, cause); err != nil && strings.Contains(err.Error(), "hunter2") {
			t.Errorf("the error shows a password: %v", err)
		}
	}
}

func TestSettingsThatProtectNothingArePointedOut(t *testing.T) {
	startup, err := config.Load("", nil, []string{
		"super.users=User:admin", "listener.name.plaintxet.ssl.client.auth=required",
		"listener.name.plaintext.ssl.client.auth=none", "listener.name.controller.ssl.client.auth=none", "listener.name.http.ssl.client.auth=none",
	})
	check(t, err)
	var logged strings.Builder
	_, err = New(Options{Static: startup.Values, Logger: slog.New(slog.NewTextHandler(&logged, nil))})
	check(t, err)
	if log := logged.String(); strings.Count(log, "\n") != 2 || !strings.Contains(log, "plaintxet") || !strings.Contains(log, "authorizer.class.name") {
		t.Errorf("the log is:\n%s", log)
	}
}

func TestANodeAloneNeedsNoLoginOfItsOwn(t *testing.T) {
	_, err := build(false, saslListener, "sasl.enabled.mechanisms=SCRAM-SHA-256")
	check(t, err)
}

func TestHTTPTakesTheUsersOfTheClientListeners(t *testing.T) {
	s := start(t, "listeners=OUT://127.0.0.1:0,IN://127.0.0.1:0", "inter.broker.listener.name=IN",
		"listener.security.protocol.map=OUT:SASL_PLAINTEXT,IN:SASL_PLAINTEXT",
		"sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-512", "sasl.scram.initial.users=SCRAM-SHA-512=[name=bob,password=b]",
		`listener.name.out.plain.sasl.jaas.config=PlainLoginModule required user_ann="a";`,
		`listener.name.in.plain.sasl.jaas.config=PlainLoginModule required username="broker" password="x" user_broker="x";`)
	for login, want := range map[string]string{"ann:a": "User:ann", "bob:b": "User:bob", "": "", "ann:b": "", "bob:": "", "eve:a": "", "broker:x": ""} {
		r := httptest.NewRequest(http.MethodGet, "/", nil)
		if user, password, ok := strings.Cut(login, ":"); ok {
			r.SetBasicAuth(user, password)
		}
		if who, err := s.AuthenticateHTTP(r); who.Principal != want || (err == nil) != (want != "") {
			t.Errorf("%q: got %q and %v, want %q", login, who.Principal, err, want)
		}
	}
}

func TestHTTPTakesTheBrokersPasswordsOnlyIfThereIsNoOtherLogin(t *testing.T) {
	ca := authtest.NewAuthority(t)
	for clientAuth, want := range map[string]bool{"required": false, "none": true} {
		s := start(t, "listeners=OUT://127.0.0.1:0,IN://127.0.0.1:0", "inter.broker.listener.name=IN",
			"listener.security.protocol.map=OUT:SSL,IN:SASL_PLAINTEXT", "ssl.client.auth="+clientAuth, "sasl.enabled.mechanisms=PLAIN",
			"ssl.keystore.location="+authtest.File(t, ca.Issue("broker").PEM()), "ssl.truststore.location="+authtest.File(t, ca.PEM()),
			`listener.name.in.plain.sasl.jaas.config=PlainLoginModule required user_broker="x";`)
		r := httptest.NewRequest(http.MethodGet, "/", nil)
		r.SetBasicAuth("broker", "x")
		if _, err := s.AuthenticateHTTP(r); (err == nil) != want {
			t.Errorf("with ssl.client.auth=%s: %v", clientAuth, err)
		}
	}
}

func TestHTTPIsAnonymousWhileNoListenerNeedsALogin(t *testing.T) {
	s := start(t)
	r := httptest.NewRequest(http.MethodGet, "/", nil)
	r.RemoteAddr = "[::ffff:127.0.0.1]:4000"
	r.SetBasicAuth("admin", "made up")
	if who, err := s.AuthenticateHTTP(r); s.LoginRequired() || err != nil || who != (Identity{Anonymous, "127.0.0.1"}) {
		t.Errorf("got %+v, %v", who, err)
	}
}

func TestHTTPTakesClientCertificates(t *testing.T) {
	ca := authtest.NewAuthority(t)
	s := start(t, tlsListener, "http.listener=https://127.0.0.1:0", "ssl.client.auth=required",
		"ssl.keystore.location="+authtest.File(t, ca.Issue("broker").PEM()), "ssl.truststore.location="+authtest.File(t, ca.PEM()))
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		who, err := s.AuthenticateHTTP(r)
		fmt.Fprint(w, who.Principal, err)
	}))
	server.Listener = tls.NewListener(server.Listener, s.ServerTLS("HTTP"))
	server.Start()
	defer server.Close()

	trust := "security.protocol=SSL\nssl.truststore.location=" + authtest.File(t, ca.PEM())
	for properties, want := range map[string]string{
		trust: "this broker needs a login",
		trust + "\nssl.keystore.location=" + authtest.File(t, ca.Issue("ann").PEM()): "User:CN=ann<nil>",
	} {
		client, err := LoadClient(authtest.File(t, []byte(properties)))
		check(t, err)
		resp, err := (&http.Client{Transport: client.HTTPTransport()}).Get("https://" + server.Listener.Addr().String())
		check(t, err)
		body, err := io.ReadAll(resp.Body)
		if check(t, errors.Join(err, resp.Body.Close())); string(body) != want {
			t.Errorf("got %q, want %q", body, want)
		}
	}
}
