package auth

import (
	"crypto/tls"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/winnow/winnow/internal/config"
)

var clientAuthTypes = map[string]tls.ClientAuthType{
	"none":      tls.NoClientCert,
	"requested": tls.VerifyClientCertIfGiven,
	"required":  tls.RequireAndVerifyClientCert,
}

// listenerPrefix starts the name of a setting that is for one listener.
func listenerPrefix(listener string) string {
	return "listener.name." + strings.ToLower(listener) + "."
}

func (s *Security) secureListeners(endpoints config.Endpoints) (err error) {
	for _, listener := range append(slices.Clone(endpoints.Brokers), endpoints.HTTP) {
		if listener.Name == endpoints.HTTP.Name && listener != endpoints.HTTP {
			return fmt.Errorf("the listener name %s is taken by http.listener", listener.Name)
		}
		if s.listeners[listener.Name], err = s.secure(listener, listener == endpoints.HTTP); err != nil {
			return fmt.Errorf("the listener %s: %w", listener.Name, err)
		}
	}
	return nil
}

func (s *Security) secure(listener config.Listener, isHTTP bool) (secured securedListener, err error) {
	settings := s.settings.ForListener(listener.Name)
	if listener.Protocol.SASL() {
		if secured.SASL, err = s.newSASL(listener.Name); err != nil {
			return secured, err
		}
	}
	if !listener.Protocol.TLS() {
		return secured, nil
	}
	if secured.names, err = nameRulesOf(settings); err != nil {
		return secured, err
	}
	if secured.source, err = newTLSSource(settings, s.log.With("listener", listener.Name)); err != nil {
		return secured, err
	}
	clientAuth := s.clientAuthOf(listener, isHTTP)
	switch material := secured.source.current(); {
	case material.identity == nil:
		return secured, errors.New("TLS needs ssl.keystore.location, or ssl.keystore.key and ssl.keystore.certificate.chain")
	case material.authorities == nil && clientAuth != tls.NoClientCert:
		return secured, errors.New("ssl.client.auth needs a trust store; without one, any public certificate would be let in")
	}
	secured.TLS = secured.source.serverConfig(clientAuth)
	return secured, nil
}

// clientAuthOf weakens an ssl.client.auth that was not written for this
// listener: SASL_SSL ignores it, as in Kafka, and HTTP also takes passwords.
func (s *Security) clientAuthOf(listener config.Listener, isHTTP bool) tls.ClientAuthType {
	clientAuth := clientAuthTypes[config.TLSClientAuth.In(s.settings.ForListener(listener.Name))]
	_, own := s.settings.Static[listenerPrefix(listener.Name)+config.TLSClientAuth.Name]
	switch {
	case own || clientAuth == tls.NoClientCert:
	case listener.Protocol.SASL():
		return tls.NoClientCert
	case isHTTP:
		return tls.VerifyClientCertIfGiven
	}
	return clientAuth
}

func (s *Security) newSASL(listener string) (*SASL, error) {
	settings := s.settings.ForListener(listener)
	offer := &SASL{Mechanisms: config.SASLMechanisms.In(settings), scramUsers: s.scramUsers, lifetimes: map[string]time.Duration{}}
	if len(offer.Mechanisms) == 0 {
		return nil, errors.New("SASL needs sasl.enabled.mechanisms: PLAIN, SCRAM-SHA-256 or SCRAM-SHA-512")
	}
	for _, mechanism := range offer.Mechanisms {
		settings := s.settings.ForListener(listener, mechanism)
		offer.lifetimes[mechanism] = time.Duration(min(config.MaxReauthMs.In(settings), math.MaxInt32)) * time.Millisecond
		line, err := jaasFor(settings, mechanism)
		if err != nil {
			return nil, err
		}
		if mechanism != mechanismPlain {
			continue
		}
		if offer.plainUsers = line.users(); len(offer.plainUsers) == 0 {
			return nil, fmt.Errorf(`PLAIN needs a user_NAME="password" option in %splain.sasl.jaas.config`, listenerPrefix(listener))
		}
	}
	return offer, nil
}
