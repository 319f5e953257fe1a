package quorum

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"os"
	"path/filepath"
	"sync"
	"time"

	"go.etcd.io/etcd/client/pkg/v3/transport"

	"github.com/winnow/winnow/internal/auth"
	"github.com/winnow/winnow/internal/config"
)

// rereadInterval is how soon a renewed certificate comes into use.
const rereadInterval = 5 * time.Second

// credentials is this node's certificate and the authorities that it trusts.
// The certificate is reloaded when its files change. The authorities are read
// once, because etcd does so.
type credentials struct {
	settings   config.Layers
	trustedPEM []byte
	// trusted is nil without a trust store.
	trusted *x509.CertPool

	mu          sync.Mutex
	readAt      time.Time
	keyPairPEM  []byte
	certificate *tls.Certificate
	// exported is the folder in which etcd finds them, if it needs to.
	exported string
}

func loadCredentials(settings config.Layers) (*credentials, error) {
	keyPair, trusted, err := auth.LoadPEM(settings)
	if err != nil {
		return nil, err
	}
	c := &credentials{settings: settings, trustedPEM: trusted, readAt: time.Now(), certificate: new(tls.Certificate)}
	if trusted != nil {
		c.trusted = x509.NewCertPool()
		c.trusted.AppendCertsFromPEM(trusted)
	}
	return c, c.use(keyPair)
}

// use needs c.mu, once c is shared.
func (c *credentials) use(keyPair []byte) error {
	if bytes.Equal(keyPair, c.keyPairPEM) {
		return nil
	}
	certificate, err := tls.X509KeyPair(keyPair, keyPair)
	if err == nil && c.exported != "" {
		err = replaceFile(filepath.Join(c.exported, keyPairFile), keyPair)
	}
	if err == nil {
		c.keyPairPEM, c.certificate = keyPair, &certificate
	}
	return err
}

// current keeps the last good certificate while the files are half written.
func (c *credentials) current() *tls.Certificate {
	c.mu.Lock()
	defer c.mu.Unlock()
	if time.Since(c.readAt) >= rereadInterval {
		c.readAt = time.Now()
		if keyPair, _, err := auth.LoadPEM(c.settings); err == nil {
			_ = c.use(keyPair) // Tried again at the next reading.
		}
	}
	return c.certificate
}

func (c *credentials) clientConfig() *tls.Config {
	return &tls.Config{
		RootCAs:              c.trusted,
		GetClientCertificate: func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return c.current(), nil },
	}
}

// serverConfig always demands a certificate: the port gives all rights.
func (c *credentials) serverConfig() *tls.Config {
	return &tls.Config{
		ClientAuth:     tls.RequireAndVerifyClientCert,
		ClientCAs:      c.trusted,
		NextProtos:     []string{"h2", "http/1.1"},
		GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return c.current(), nil },
	}
}

const (
	keyPairFile = "keypair.pem"
	trustedFile = "trusted.pem"
)

// export writes the credentials to folder, as etcd can dial its peers only with
// PEM files. It reads the key pair anew for every connection.
func (c *credentials) export(folder string) (transport.TLSInfo, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.exported = folder
	keyPair, trusted := filepath.Join(folder, keyPairFile), filepath.Join(folder, trustedFile)
	err := errors.Join(os.MkdirAll(folder, 0o700), replaceFile(keyPair, c.keyPairPEM), replaceFile(trusted, c.trustedPEM))
	return transport.TLSInfo{CertFile: keyPair, KeyFile: keyPair, TrustedCAFile: trusted}, err
}

// withdraw removes what export wrote.
func (c *credentials) withdraw() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	folder := c.exported
	c.exported = ""
	return os.RemoveAll(folder)
}

func replaceFile(path string, content []byte) error {
	if err := os.WriteFile(path+".tmp", content, 0o600); err != nil {
		return err
	}
	return os.Rename(path+".tmp", path)
}
