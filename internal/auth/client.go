package auth

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/winnow/winnow/internal/config"
	"github.com/winnow/winnow/internal/errcode"
)

const dialTimeout = 10 * time.Second

// Client is how to reach and log in to a broker. The zero value is plain text
// with no login.
type Client struct {
	tls            *tlsSource // nil for plain text
	httpTLS        *tlsSource // for an https address, whatever the Kafka port uses
	mechanism      string     // empty for no login
	user, password string
}

// LoadClient reads the security settings of a Java or librdkafka client's file,
// and ignores its others. An empty path gives the zero Client.
func LoadClient(path string) (*Client, error) {
	if path == "" {
		return &Client{}, nil
	}
	values, err := config.ReadFile(path, parseClientFile)
	if err != nil {
		return nil, err
	}
	client, err := clientFrom(values)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return client, nil
}

func clientFrom(given config.Values) (c *Client, err error) {
	values := config.Values{}
	for name, value := range given {
		name = strings.ToLower(name)
		if name == config.TLSHostCheck.Name && strings.EqualFold(value, "none") { // librdkafka's word
			value = ""
		}
		if setting := config.FindBroker(name); setting != nil && strings.HasPrefix(name, "ssl.") && value != "" {
			if value, err = setting.FromHuman(value); err != nil {
				return nil, err
			}
		}
		values[name] = value
	}
	protocol := config.Protocol(strings.ToUpper(cmp.Or(values["security.protocol"], string(config.Plaintext))))
	if protocol != config.Plaintext && !protocol.TLS() && !protocol.SASL() {
		return nil, fmt.Errorf("security.protocol must be PLAINTEXT, SSL, SASL_PLAINTEXT or SASL_SSL, not %.50q", protocol)
	}

	c = &Client{}
	settings := config.Layers{Static: values}
	if c.httpTLS, err = newTLSSource(settings, slog.New(slog.DiscardHandler)); err != nil {
		return nil, err
	}
	if err := c.httpTLS.useLibrdkafkaTLS(values); err != nil {
		return nil, err
	}
	if protocol.TLS() {
		c.tls = c.httpTLS
	}
	if protocol.SASL() {
		err = c.readLogin(settings, strings.ToUpper(cmp.Or(values["sasl.mechanism"], values["sasl.mechanisms"])))
	}
	return c, err
}

func (c *Client) readLogin(settings config.Layers, mechanism string) error {
	if mechanism != mechanismPlain && scramMechanismNamed(mechanism) == 0 {
		return fmt.Errorf("sasl.mechanism must be PLAIN, SCRAM-SHA-256 or SCRAM-SHA-512, not %.50q", mechanism)
	}
	line, err := jaasFor(settings, mechanism)
	if err != nil {
		return err
	}
	c.mechanism = mechanism
	c.user = cmp.Or(line.options["username"], settings.Static["sasl.username"])
	c.password = cmp.Or(line.options["password"], settings.Static["sasl.password"])
	if c.user == "" || c.password == "" {
		return fmt.Errorf(`sasl.jaas.config for %s needs username="..." and password="..."; or set sasl.username and sasl.password`, mechanism)
	}
	return nil
}

// Dial connects, and does the TLS handshake if there is one.
func (c *Client) Dial(ctx context.Context, address string) (net.Conn, error) {
	dialer := &net.Dialer{Timeout: dialTimeout}
	if c.tls == nil {
		return dialer.DialContext(ctx, "tcp", address)
	}
	return (&tls.Dialer{NetDialer: dialer, Config: c.tls.clientConfig()}).DialContext(ctx, "tcp", address)
}

func (c *Client) saslMechanism() sasl.Mechanism {
	switch scramMechanismNamed(c.mechanism) {
	case ScramSHA256:
		return scram.Auth{User: c.user, Pass: c.password}.AsSha256Mechanism()
	case ScramSHA512:
		return scram.Auth{User: c.user, Pass: c.password}.AsSha512Mechanism()
	}
	return plain.Auth{User: c.user, Pass: c.password}.AsMechanism()
}

// KafkaOptions returns what a franz-go client needs in order to connect.
func (c *Client) KafkaOptions() []kgo.Opt {
	var opts []kgo.Opt
	if c.tls != nil {
		opts = append(opts, kgo.DialTLSConfig(c.tls.clientConfig()))
	}
	if c.mechanism != "" {
		opts = append(opts, kgo.SASL(c.saslMechanism()))
	}
	return opts
}

// Login runs SASL, if that is needed, on a connection fresh from Dial.
func (c *Client) Login(ctx context.Context, roundTrip func(context.Context, kmsg.Request) (kmsg.Response, error)) error {
	if c.mechanism == "" {
		return nil
	}
	resp, err := roundTrip(ctx, &kmsg.SASLHandshakeRequest{Version: 1, Mechanism: c.mechanism})
	if err != nil {
		return err
	}
	if err := kerr.ErrorForCode(resp.(*kmsg.SASLHandshakeResponse).ErrorCode); err != nil {
		return err
	}
	session, message, err := c.saslMechanism().Authenticate(ctx, "")
	for done := false; err == nil && !done; {
		if resp, err = roundTrip(ctx, &kmsg.SASLAuthenticateRequest{Version: 2, SASLAuthBytes: message}); err != nil {
			return err
		}
		step := resp.(*kmsg.SASLAuthenticateResponse)
		if err = errcode.FromResponse(step.ErrorCode, step.ErrorMessage); err == nil {
			done, message, err = session.Challenge(step.SASLAuthBytes)
		}
	}
	return err
}

// HTTPTransport reaches a broker's HTTP API as the same user. It uses no proxy.
func (c *Client) HTTPTransport() http.RoundTripper {
	transport := &http.Transport{DialContext: (&net.Dialer{Timeout: dialTimeout}).DialContext, TLSHandshakeTimeout: dialTimeout}
	if c.httpTLS != nil {
		transport.TLSClientConfig = c.httpTLS.clientConfig()
	}
	if c.mechanism == "" {
		return transport
	}
	return &basicLogin{transport, c}
}

type basicLogin struct {
	*http.Transport
	client *Client
}

// RoundTrip never exposes a password that the Kafka port would have protected.
func (b *basicLogin) RoundTrip(r *http.Request) (*http.Response, error) {
	protected := b.client.tls != nil || b.client.mechanism != mechanismPlain
	if protected && r.URL.Scheme != "https" && !(config.Address{Host: r.URL.Hostname()}).Loopback() {
		err := fmt.Errorf("refusing to send a password in clear text to %s; give the broker an https http.listener", r.URL.Host)
		if r.Body != nil {
			err = errors.Join(err, r.Body.Close())
		}
		return nil, err
	}
	r = r.Clone(r.Context())
	r.SetBasicAuth(b.client.user, b.client.password)
	return b.Transport.RoundTrip(r)
}
