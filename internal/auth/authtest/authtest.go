// Package authtest makes certificates for tests.
package authtest

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"os"
	"path/filepath"
	"testing"
	"time"

	"software.sslmate.com/src/go-pkcs12"
)

// Authority is a certificate authority that lives as long as a test.
type Authority struct {
	Certificate *x509.Certificate
	key         crypto.Signer
	t           testing.TB
}

// Holder is a key and its certificate, which is good for servers on loopback
// and for clients.
type Holder struct {
	Certificate *x509.Certificate
	Key         crypto.Signer
	t           testing.TB
}

// NewAuthority makes a self-signed authority.
func NewAuthority(t testing.TB) *Authority {
	t.Helper()
	template := &x509.Certificate{
		Subject:  pkix.Name{CommonName: "test authority " + rand.Text()},
		KeyUsage: x509.KeyUsageCertSign, IsCA: true, BasicConstraintsValid: true,
	}
	a := &Authority{Certificate: template, t: t}
	self := a.sign(template)
	a.Certificate, a.key = self.Certificate, self.Key
	return a
}

// Issue makes a certificate for 127.0.0.1 with the subject CN=name.
func (a *Authority) Issue(name string) *Holder {
	return a.IssueTo(pkix.Name{CommonName: name})
}

// IssueTo is Issue with a whole subject.
func (a *Authority) IssueTo(subject pkix.Name) *Holder {
	return a.sign(&x509.Certificate{
		Subject:     subject,
		KeyUsage:    x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
		IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
	})
}

func (a *Authority) sign(template *x509.Certificate) *Holder {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	check(a.t, err)
	signer := a.key
	if signer == nil {
		signer = key
	}
	template.NotBefore, template.NotAfter = time.Now().Add(-time.Hour), time.Now().Add(24*time.Hour)
	der, err := x509.CreateCertificate(rand.Reader, template, a.Certificate, key.Public(), signer)
	check(a.t, err)
	certificate, err := x509.ParseCertificate(der)
	check(a.t, err)
	return &Holder{certificate, key, a.t}
}

// PEM returns the authority's certificate.
func (a *Authority) PEM() []byte { return certificatePEM(a.Certificate) }

// PKCS12 returns a trust store.
func (a *Authority) PKCS12(password string) []byte {
	store, err := pkcs12.Modern.EncodeTrustStore([]*x509.Certificate{a.Certificate}, password)
	check(a.t, err)
	return store
}

// ClientTLS trusts the authority, and shows the holder's certificate unless that is nil.
func (a *Authority) ClientTLS(holder *Holder) *tls.Config {
	client := &tls.Config{RootCAs: x509.NewCertPool(), ServerName: "127.0.0.1"}
	client.RootCAs.AddCert(a.Certificate)
	if holder != nil {
		client.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
			return &tls.Certificate{Certificate: [][]byte{holder.Certificate.Raw}, PrivateKey: holder.Key}, nil
		}
	}
	return client
}

// PEM returns the key followed by the certificate.
func (h *Holder) PEM() []byte {
	der, err := x509.MarshalPKCS8PrivateKey(h.Key)
	check(h.t, err)
	return append(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der}), certificatePEM(h.Certificate)...)
}

// PKCS12 returns a key store.
func (h *Holder) PKCS12(password string) []byte {
	store, err := pkcs12.Modern.Encode(h.Key, h.Certificate, nil, password)
	check(h.t, err)
	return store
}

// File saves content in the test's temporary folder and returns its path.
func File(t testing.TB, content []byte) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "file")
	check(t, os.WriteFile(path, content, 0o600))
	return path
}

func certificatePEM(certificate *x509.Certificate) []byte {
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate.Raw})
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
