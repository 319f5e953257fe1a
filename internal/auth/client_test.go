package auth

import (
	"context"
	"errors"
	"net"
	"net/http"
	"strings"
	"testing"

	"github.com/winnow/winnow/internal/auth/authtest"
)

func TestClientFilesWorkAsPeopleSaveThem(t *testing.T) {
	const clean = "bootstrap.servers=ignored:1\nsecurity.protocol=SASL_PLAINTEXT\nsasl.mechanism=SCRAM-SHA-512\n" +
		"sasl.jaas.config=org.apache.kafka.common.security.scram.ScramLoginModule required \\\n  username=\"ann\" \\\n  password=\"a b\";\n"
	for name, text := range map[string]string{
		"clean":        clean,
		"BOM and CRLF": "\ufeff" + strings.ReplaceAll(clean, "\n", "\r\n"),
		"loose":        strings.NewReplacer("=SASL_PLAINTEXT", " = sasl_plaintext  \n", "=SCRAM-SHA-512", ": scram-sha-512").Replace(clean),
	} {
		client, err := LoadClient(authtest.File(t, []byte(text)))
		if check(t, err); client.mechanism != "SCRAM-SHA-512" || client.user != "ann" || client.password != "a b" || client.tls != nil {
			t.Errorf("%s: got %+v", name, client)
		}
	}
}

func TestABadClientFileNamesTheCause(t *testing.T) {
	for text, cause := range map[string]string{
		"security.protocol=TLS":                             "security.protocol must be",
		"security.protocol=SASL_SSL\nsasl.mechanism=GSSAPI": "sasl.mechanism must be",
		"security.protocol=SASL_SSL\nsasl.mechanism=PLAIN":  "needs username=",
		"security.protocol=SSL\nssl.truststore.type=BKS":    "ssl.truststore.type",
	} {
		_, err := LoadClient(authtest.File(t, []byte(text)))
		expectError(t, err, cause)
	}
}

func TestAProtectedPasswordIsNotSentOverPlainHTTP(t *testing.T) {
	transport := (&Client{mechanism: "SCRAM-SHA-256", user: "ann", password: "a"}).HTTPTransport().(*basicLogin)
	errDialed := errors.New("dialed")
	transport.DialContext = func(context.Context, string, string) (net.Conn, error) { return nil, errDialed }
	for address, want := range map[string]string{"http://broker.invalid": "clear text", "https://broker.invalid": "dialed", "http://127.0.0.1": "dialed"} {
		req, err := http.NewRequest(http.MethodGet, address, nil)
		check(t, err)
		resp, err := transport.RoundTrip(req)
		if expectError(t, err, want); err == nil {
			check(t, resp.Body.Close())
		}
	}
}
