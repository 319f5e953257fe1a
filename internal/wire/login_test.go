package wire

import (
	"context"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/winnow/winnow/internal/auth"
	"github.com/winnow/winnow/internal/config"
)

// serveWithLogin answers Metadata with the client's principal as the cluster id.
func serveWithLogin(t *testing.T, settings config.Values) *testServer {
	static := config.Values{
		"listeners":               "SASL_PLAINTEXT://127.0.0.1:0",
		"sasl.enabled.mechanisms": "PLAIN",
		"sasl.jaas.config":        `PlainLoginModule required user_ann="a" user_bob="b";`,
	}
	maps.Copy(static, settings)
	security, err := auth.New(auth.Options{Static: static, Logger: slog.New(slog.DiscardHandler)})
	check(t, err)
	return serveInMemory(t, func(ctx context.Context, req *Request) (Reply, error) {
		if req.Body.Key() == int16(kmsg.Metadata) {
			return Reply{Response: &kmsg.MetadataResponse{Version: req.Body.GetVersion(), ClusterID: &req.Identity.Principal}}, nil
		}
		return answerEmpty(ctx, req)
	}, nil, security.Access("SASL_PLAINTEXT"))
}

func (c *client) logIn(user, password string) *kmsg.SASLAuthenticateResponse {
	c.t.Helper()
	c.call(&kmsg.SASLHandshakeRequest{Version: 1, Mechanism: "PLAIN"})
	return c.call(&kmsg.SASLAuthenticateRequest{Version: 2, SASLAuthBytes: []byte("\x00" + user + "\x00" + password)}).(*kmsg.SASLAuthenticateResponse)
}

func (c *client) expectPrincipal(want string) {
	c.t.Helper()
	if got := *c.call(metadataRequest()).(*kmsg.MetadataResponse).ClusterID; got != want {
		c.t.Errorf("the handler saw %q, want %q", got, want)
	}
}

func TestALoginNamesTheClientAndLiftsTheLimits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := serveWithLogin(t, nil).connect()
		c.call(&kmsg.ApiVersionsRequest{Version: 3})
		c.logIn("ann", "a")
		time.Sleep(2 * loginTimeout)
		c.expectPrincipal("User:ann")
		c.call(produceRequest(make([]byte, 1<<20)))
	})
}

func TestAVersionZeroHandshakeIsFollowedByBareTokens(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := serveWithLogin(t, nil).connect()
		c.call(&kmsg.SASLHandshakeRequest{Version: 0, Mechanism: "PLAIN"})
		c.outgoing <- []byte("\x00\x00\x00\x06\x00bob\x00b")
		if reply, err := c.readFrame(); err != nil || len(reply) != 0 {
			t.Fatalf("got %q, %v", reply, err)
		}
		c.expectPrincipal("User:bob")
	})
}

func TestNothingIsServedWithoutALogin(t *testing.T) {
	for cause, attempt := range map[string]func(*client){
		"before logging in": func(c *client) { c.send(metadataRequest()) },
		"over the limit of 1638": func(c *client) {
			c.send(&kmsg.SASLAuthenticateRequest{SASLAuthBytes: make([]byte, maxLoginFrameBytes)})
		},
		"more than 16 elements": func(c *client) {
			c.send(&kmsg.MetadataRequest{Version: 4, Topics: make([]kmsg.MetadataRequestTopic, maxLoginElements+1)})
		},
		"in the middle of a login": func(c *client) {
			c.call(&kmsg.SASLHandshakeRequest{Version: 1, Mechanism: "PLAIN"})
			c.send(metadataRequest())
		},
		"handshake must come first": func(c *client) { c.call(&kmsg.SASLAuthenticateRequest{SASLAuthBytes: []byte("\x00ann\x00a")}) },
		"offers only PLAIN": func(c *client) {
			resp := c.call(&kmsg.SASLHandshakeRequest{Version: 1, Mechanism: "GSSAPI"}).(*kmsg.SASLHandshakeResponse)
			if resp.ErrorCode != kerr.UnsupportedSaslMechanism.Code || !slices.Equal(resp.SupportedMechanisms, []string{"PLAIN"}) {
				c.t.Errorf("got %+v", resp)
			}
		},
		"wrong user name or password": func(c *client) {
			start := time.Now()
			if code := c.logIn("ann", "guess").ErrorCode; code != kerr.SaslAuthenticationFailed.Code || time.Since(start) != auth.FailedLoginDelay {
				c.t.Errorf("got error %d after %v", code, time.Since(start))
			}
		},
		"cannot change its user": func(c *client) {
			c.logIn("ann", "a")
			c.logIn("bob", "b")
		},
	} {
		t.Run(cause, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s := serveWithLogin(t, nil)
				c := s.connect()
				attempt(c)
				if took := c.expectClosed(); took > 0 {
					t.Errorf("closing took %v", took)
				}
				s.expectLog(cause)
				if strings.Contains(s.logged.String(), "guess") {
					t.Error("a password was logged")
				}
			})
		})
	}
}

func TestGreetingsDoNotExtendTheTimeToLogIn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := serveWithLogin(t, nil).connect()
		time.Sleep(loginTimeout - time.Second)
		c.call(&kmsg.ApiVersionsRequest{})
		if took := c.expectClosed(); took != time.Second {
			t.Errorf("closed after another %v", took)
		}
	})
}

func TestSilentConnectionsCannotLockUsersOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := serveWithLogin(t, nil)
		established, oldest := s.connect(), s.connect()
		established.logIn("ann", "a")
		for range maxLoggingIn - 1 {
			s.connect()
		}
		latest := s.connect()
		if took := oldest.expectClosed(); took > 0 {
			t.Errorf("the oldest was closed only after %v", took)
		}
		latest.logIn("bob", "b")
		latest.expectPrincipal("User:bob")
		established.expectPrincipal("User:ann")
	})
}

func TestALoginMustBeRepeatedWithinItsLifetime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := serveWithLogin(t, config.Values{"connections.max.reauth.ms": "60000"}).connect()
		for range 2 {
			if lifetime := c.logIn("ann", "a").SessionLifetimeMillis; lifetime != 60_000 {
				t.Errorf("told a lifetime of %d ms", lifetime)
			}
			time.Sleep(50 * time.Second)
			c.expectPrincipal("User:ann")
		}
		time.Sleep(11 * time.Second)
		c.send(metadataRequest())
		c.expectClosed()
	})
}

func TestAListenerWithoutSASLSaysSo(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := serveInMemory(t, answerEmpty, nil, auth.Access{}).connect()
		if code := c.logIn("ann", "a").ErrorCode; code != kerr.IllegalSaslState.Code {
			t.Errorf("got error %d", code)
		}
	})
}
