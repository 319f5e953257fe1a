package auth

import (
	"crypto/sha256"
	"crypto/subtle"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/winnow/winnow/internal/errcode"
)

const mechanismPlain = "PLAIN"

// errBadLogin is the same for an unknown user and for a wrong password.
var errBadLogin = errcode.New(kerr.SaslAuthenticationFailed, "authentication failed: wrong user name or password")

func malformedLogin(cause string) error {
	return errcode.New(kerr.SaslAuthenticationFailed, "authentication failed: %s", cause)
}

// SASL is the login that a listener asks for.
type SASL struct {
	// Mechanisms are the ones on offer.
	Mechanisms []string

	plainUsers      passwords
	scramUsers      *scramUsers
	lifetimes       map[string]time.Duration // by mechanism
	brokerPrincipal string
}

// Lifetime is how long a login lasts before the client must repeat it, or zero
// for as long as the connection. Brokers do not repeat theirs.
func (s *SASL) Lifetime(mechanism, principal string) time.Duration {
	if principal == s.brokerPrincipal {
		return 0
	}
	return s.lifetimes[mechanism]
}

// Login is the server's side of one SASL exchange.
type Login interface {
	// Step answers the client's next message. The principal is empty until the
	// exchange has succeeded.
	Step(message []byte) (reply []byte, principal string, err error)
}

// Start begins an exchange.
func (s *SASL) Start(mechanism string) (Login, error) {
	switch {
	case !slices.Contains(s.Mechanisms, mechanism):
		return nil, errcode.New(kerr.UnsupportedSaslMechanism, "this listener offers only %s", strings.Join(s.Mechanisms, ", "))
	case mechanism == mechanismPlain:
		return s.plainUsers, nil
	}
	return &scramLogin{mechanism: scramMechanismNamed(mechanism), users: s.scramUsers}, nil
}

// passwords holds the users of a PLAIN JAAS line. Digests are compared so that
// the time taken says nothing about a password's length.
type passwords map[string][sha256.Size]byte

func (p passwords) verify(user, password string) bool {
	want, known := p[user]
	got := sha256.Sum256([]byte(password))
	return subtle.ConstantTimeCompare(want[:], got[:]) == 1 && known
}

// Step checks the one message of RFC 4616.
func (p passwords) Step(message []byte) (reply []byte, principal string, err error) {
	fields := strings.Split(string(message), "\x00")
	if len(fields) != 3 {
		return nil, "", malformedLogin("a PLAIN message has three fields")
	}
	actAs, user, password := fields[0], fields[1], fields[2]
	if password == "" || !p.verify(user, password) {
		return nil, "", errBadLogin
	}
	if actAs != "" && actAs != user {
		return nil, "", malformedLogin("a user cannot act as another")
	}
	return nil, userPrefix + user, nil
}
