package wire

import (
	"context"
	"crypto/tls"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/winnow/winnow/internal/auth"
	"github.com/winnow/winnow/internal/errcode"
)

// LoginVersions lists the requests that connections answer themselves.
func LoginVersions() [2]kmsg.ApiVersionsResponseApiKey {
	return [...]kmsg.ApiVersionsResponseApiKey{
		{ApiKey: int16(kmsg.SASLHandshake), MaxVersion: 1},
		{ApiKey: int16(kmsg.SASLAuthenticate), MaxVersion: 2},
	}
}

func isLoginKey(key int16) bool {
	return key == int16(kmsg.SASLHandshake) || key == int16(kmsg.SASLAuthenticate)
}

// loginState is a connection's progress through SASL.
type loginState struct {
	deadline  time.Time  // for the first login
	expires   time.Time  // zero if the login lasts as long as the connection
	exchange  auth.Login // set from a handshake until its exchange ends
	mechanism string
	// bareTokens is set after a version 0 handshake, when frames hold SASL
	// messages with no request around them.
	bareTokens bool
}

func (c *conn) loggedIn() bool { return c.identity.Principal != "" }

// open does the TLS handshake, and names the client unless it has to log in.
func (c *conn) open() error {
	access := c.listener.Access
	c.login.deadline = time.Now().Add(loginTimeout)
	c.socket = c.raw
	var state *tls.ConnectionState
	if access.TLS != nil {
		secured := tls.Server(c.raw, access.TLS)
		ctx, cancel := context.WithDeadline(c.ctx, c.login.deadline)
		defer cancel()
		if err := secured.HandshakeContext(ctx); err != nil {
			// A health check connects and leaves without a word.
			if !errors.Is(err, io.EOF) && c.ctx.Err() == nil {
				c.loginFailed(fmt.Errorf("TLS handshake: %w", err))
			}
			return err
		}
		c.socket, state = secured, new(secured.ConnectionState())
	}
	c.in.source, c.replies.out.conn = c.socket, c.socket
	if access.SASL != nil {
		return nil
	}
	principal, err := access.CertificatePrincipal(state)
	if err != nil {
		c.loginFailed(err)
		return err
	}
	c.admit(principal)
	return nil
}

func (c *conn) admit(principal string) {
	c.identity.Principal = principal
	c.server.loggedIn(c)
}

// loginFailed also delays the answer, to slow the guessing of passwords.
func (c *conn) loginFailed(cause error) {
	c.server.stats.failedLogins.Add(1)
	c.warn("refused a login", cause)
	_ = c.pause(auth.FailedLoginDelay) // the connection is closing either way
}

// checkLogin refuses a request that needs a login which the client lacks.
func (c *conn) checkLogin(key int16, now time.Time) error {
	switch {
	case isLoginKey(key):
		return nil
	case c.login.exchange != nil:
		return fmt.Errorf("%s was sent in the middle of a login", kmsg.NameForKey(key))
	case !c.loggedIn() && key != apiVersionsKey:
		return fmt.Errorf("%s was sent before logging in; this listener needs SASL", kmsg.NameForKey(key))
	case !c.login.expires.IsZero() && now.After(c.login.expires):
		return errors.New("the login is older than connections.max.reauth.ms and was not repeated")
	}
	return nil
}

// serveLogin may return both a response and the error that then closes the connection.
func (c *conn) serveLogin(req kmsg.Request) (kmsg.Response, error) {
	offer := c.listener.Access.SASL
	switch resp := req.ResponseKind().(type) {
	case *kmsg.SASLHandshakeResponse:
		if offer == nil {
			resp.ErrorCode = kerr.IllegalSaslState.Code
			return resp, nil
		}
		err := c.handshake(req.(*kmsg.SASLHandshakeRequest))
		resp.ErrorCode, resp.SupportedMechanisms = errcode.Of(err), offer.Mechanisms
		return resp, err
	case *kmsg.SASLAuthenticateResponse:
		if offer == nil {
			resp.ErrorCode, resp.ErrorMessage = kerr.IllegalSaslState.Code, new("this listener does not use SASL")
			return resp, nil
		}
		var err error
		resp.SASLAuthBytes, err = c.authenticate(req.(*kmsg.SASLAuthenticateRequest).SASLAuthBytes)
		resp.ErrorCode, resp.ErrorMessage = errcode.Of(err), errcode.Message(err)
		if err == nil && c.login.exchange == nil {
			resp.SessionLifetimeMillis = offer.Lifetime(c.login.mechanism, c.identity.Principal).Milliseconds()
		}
		return resp, err
	}
	return nil, errors.ErrUnsupported
}

func (c *conn) handshake(req *kmsg.SASLHandshakeRequest) (err error) {
	if c.login.exchange != nil {
		err = errcode.New(kerr.IllegalSaslState, "a second SASL handshake was sent during a login")
	} else {
		c.login.exchange, err = c.listener.Access.SASL.Start(req.Mechanism)
	}
	if err != nil {
		c.loginFailed(err)
		return err
	}
	c.login.mechanism, c.login.bareTokens = req.Mechanism, req.Version == 0
	return nil
}

func (c *conn) authenticate(message []byte) ([]byte, error) {
	var reply []byte
	var principal string
	err := errcode.New(kerr.IllegalSaslState, "a SASL handshake must come first")
	if c.login.exchange != nil {
		reply, principal, err = c.login.exchange.Step(message)
	}
	if principal != "" && c.loggedIn() && principal != c.identity.Principal {
		err = errcode.New(kerr.SaslAuthenticationFailed, "a connection cannot change its user")
	}
	if err != nil {
		c.loginFailed(err)
		return nil, err
	}
	if principal != "" {
		c.login = loginState{mechanism: c.login.mechanism}
		if lifetime := c.listener.Access.SASL.Lifetime(c.login.mechanism, principal); lifetime > 0 {
			c.login.expires = time.Now().Add(lifetime)
		}
		c.admit(principal)
	}
	return reply, nil
}

func (c *conn) serveBareToken(token []byte) error {
	reply, err := c.authenticate(token)
	if err != nil {
		return err
	}
	c.replies.drain()
	c.replies.out.append(append(binary.BigEndian.AppendUint32(nil, uint32(len(reply))), reply...))
	return nil
}
