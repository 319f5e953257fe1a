package auth

import (
	"crypto/tls"
	"net/http"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/winnow/winnow/internal/config"
	"github.com/winnow/winnow/internal/errcode"
)

// FailedLoginDelay holds back the answer to a wrong password, to slow guessing.
const FailedLoginDelay = 100 * time.Millisecond

var errNoLogin = errcode.New(kerr.SaslAuthenticationFailed, "this broker needs a login")

// httpLogin is how HTTP clients prove who they are: as they would on the Kafka ports.
type httpLogin struct {
	access   Access
	required bool
	offers   []*SASL
}

func (s *Security) httpLoginFor(endpoints config.Endpoints) httpLogin {
	login := httpLogin{access: s.Access(endpoints.HTTP.Name)}
	login.required = login.access.needsCertificate()
	var brokersOffer *SASL
	clientsLogIn := false
	for _, listener := range endpoints.Brokers {
		access := s.Access(listener.Name)
		needsLogin := access.SASL != nil || access.needsCertificate()
		login.required = login.required || needsLogin
		if listener.Name == endpoints.InterBroker && config.InterBrokerListenerName.SetIn(s.settings) {
			brokersOffer = access.SASL
			continue
		}
		if clientsLogIn = clientsLogIn || needsLogin; access.SASL != nil {
			login.offers = append(login.offers, access.SASL)
		}
	}
	// Passwords kept for a listener that only brokers can reach must not work
	// elsewhere. If no other listener has a login, people use that one too.
	if brokersOffer != nil && !clientsLogIn {
		login.offers = append(login.offers, brokersOffer)
	}
	return login
}

func (a Access) needsCertificate() bool {
	return a.TLS != nil && a.TLS.ClientAuth == tls.RequireAndVerifyClientCert
}

// LoginRequired reports whether any listener needs SASL or a client certificate.
func (s *Security) LoginRequired() bool { return s.http.required }

// AuthenticateHTTP names a request's sender by Basic credentials, else by a
// client certificate, else as anonymous if no login is required. An error
// calls for status 401.
func (s *Security) AuthenticateHTTP(r *http.Request) (who Identity, err error) {
	who.Host = HostOf(r.RemoteAddr)
	if user, password, ok := r.BasicAuth(); ok && len(s.http.offers) > 0 {
		if slices.ContainsFunc(s.http.offers, func(offer *SASL) bool { return offer.accepts(user, password) }) {
			who.Principal = userPrefix + user
			return who, nil
		}
		if s.warnings.Allow() {
			s.log.Warn("refused a login", "client", r.RemoteAddr, "listener", "HTTP", "cause", errBadLogin)
		}
		time.Sleep(FailedLoginDelay)
		return Identity{}, errBadLogin
	}
	if who.Principal, err = s.http.access.CertificatePrincipal(r.TLS); err != nil {
		return Identity{}, errcode.New(kerr.SaslAuthenticationFailed, "%w", err)
	}
	if who.Principal == Anonymous && s.http.required {
		return Identity{}, errNoLogin
	}
	return who, nil
}

// accepts checks a password under each mechanism on offer.
func (s *SASL) accepts(user, password string) bool {
	return password != "" && slices.ContainsFunc(s.Mechanisms, func(mechanism string) bool {
		if mechanism == mechanismPlain {
			return s.plainUsers.verify(user, password)
		}
		return s.scramUsers.verify(scramUser{user, scramMechanismNamed(mechanism)}, password)
	})
}
