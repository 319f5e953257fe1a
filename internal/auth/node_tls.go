package auth

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"log/slog"
	"slices"

	"github.com/winnow/winnow/internal/config"
)

// NodeTLS is the mutual TLS with which a node reaches the cluster's metadata,
// and serves it if it is a voter.
type NodeTLS struct {
	source *tlsSource
	names  nameRules
	// While ACLs are off, any trusted certificate has all rights anyway.
	aclsOn     bool
	superUsers []string
}

// NewNodeTLS reads one listener's settings. Either store may be missing.
func NewNodeTLS(settings config.Layers, log *slog.Logger) (*NodeTLS, error) {
	source, err := newTLSSource(settings, log)
	return &NodeTLS{source: source}, err
}

// NewControllerTLS is NewNodeTLS for the controller listener. That gives all
// rights, so it needs both stores, and under ACLs it is for super users only:
// the same authority often signs the certificates of clients.
func NewControllerTLS(settings config.Layers, log *slog.Logger) (*NodeTLS, error) {
	n, err := NewNodeTLS(settings, log)
	if err != nil {
		return nil, err
	}
	material := n.source.current()
	if material.identity == nil || material.authorities == nil {
		return nil, errors.New("it uses mutual TLS, and needs both a key store and a trust store")
	}
	if n.aclsOn = config.AuthorizerClass.In(settings) != ""; !n.aclsOn {
		return n, nil
	}
	if n.names, err = nameRulesOf(settings); err != nil {
		return nil, err
	}
	if n.superUsers, err = superUsersOf(settings); err != nil {
		return nil, err
	}
	return n, n.admit(material.identity.Leaf)
}

func (n *NodeTLS) admit(certificate *x509.Certificate) error {
	if !n.aclsOn {
		return nil
	}
	principal, err := n.names.principalOf(certificate)
	if err == nil && !slices.Contains(n.superUsers, principal) {
		err = fmt.Errorf("with ACLs on, super.users must list every node's certificate, and it lacks %q", principal)
	}
	return err
}

// ServerConfig follows both stores, and always demands a certificate.
func (n *NodeTLS) ServerConfig(protocols ...string) *tls.Config {
	server := n.source.serverConfig(tls.RequireAndVerifyClientCert)
	server.NextProtos = protocols
	warnings := newWarningLimiter()
	server.VerifyConnection = func(state tls.ConnectionState) error {
		err := n.admit(state.PeerCertificates[0])
		if err != nil && warnings.Allow() {
			n.source.log.Warn("refused a login", "cause", err)
		}
		return err
	}
	return server
}

// ClientConfig follows the key store. It keeps the authorities that it has now,
// as Go cannot change those of a configuration that is in use.
func (n *NodeTLS) ClientConfig() *tls.Config {
	client := n.source.base.Clone()
	client.RootCAs = n.source.current().authorities
	client.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
		if identity := n.source.current().identity; identity != nil {
			return identity, nil
		}
		return new(tls.Certificate), nil
	}
	return client
}

// PEM returns the stores as they are now, for a library that takes only that
// format. keyPair is the certificate chain and its key, not encrypted.
func (n *NodeTLS) PEM() (keyPair, trusted []byte, err error) {
	material := n.source.current()
	for _, authority := range material.trusted {
		trusted = appendPEM(trusted, "CERTIFICATE", authority.Raw)
	}
	if material.identity == nil {
		return nil, trusted, nil
	}
	for _, certificate := range material.identity.Certificate {
		keyPair = appendPEM(keyPair, "CERTIFICATE", certificate)
	}
	key, err := x509.MarshalPKCS8PrivateKey(material.identity.PrivateKey)
	return appendPEM(keyPair, "PRIVATE KEY", key), trusted, err
}

func appendPEM(dst []byte, label string, der []byte) []byte {
	return append(dst, pem.EncodeToMemory(&pem.Block{Type: label, Bytes: der})...)
}
