package quorum

import (
	"bytes"
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"time"

	"go.etcd.io/etcd/client/pkg/v3/transport"

	"github.com/winnow/winnow/internal/auth"
)

// rereadInterval is how soon etcd gets a renewed certificate.
const rereadInterval = 5 * time.Second

// credentials is the copy of a voter's TLS stores that etcd needs: it can dial
// its peers only with PEM files. It reads the key pair anew for every
// connection, and the authorities once. It is for one goroutine at a time.
type credentials struct {
	keys                     *auth.NodeTLS
	keyPair, trusted         []byte
	keyPairFile, trustedFile *secretFile
}

// exportCredentials makes the copy. folder is where it goes if it needs a disk.
func exportCredentials(keys *auth.NodeTLS, folder string) (c *credentials, err error) {
	// A crash may have left an earlier copy.
	if err := os.RemoveAll(folder); err != nil {
		return nil, err
	}
	c = &credentials{keys: keys}
	if c.keyPair, c.trusted, err = keys.PEM(); err != nil {
		return nil, err
	}
	if c.keyPairFile, err = newSecretFile(filepath.Join(folder, "keypair.pem"), c.keyPair); err != nil {
		return nil, err
	}
	if c.trustedFile, err = newSecretFile(filepath.Join(folder, "trusted.pem"), c.trusted); err != nil {
		return nil, errors.Join(err, c.keyPairFile.remove())
	}
	return c, nil
}

func (c *credentials) info() transport.TLSInfo {
	settings := c.keys.ClientConfig()
	return transport.TLSInfo{
		CertFile: c.keyPairFile.path, KeyFile: c.keyPairFile.path, TrustedCAFile: c.trustedFile.path,
		MinVersion: settings.MinVersion, MaxVersion: settings.MaxVersion, CipherSuites: settings.CipherSuites,
	}
}

// renew brings the copy of the key pair up to date.
func (c *credentials) renew(log *slog.Logger) {
	keyPair, trusted, err := c.keys.PEM()
	if err == nil && !bytes.Equal(keyPair, c.keyPair) {
		err = c.keyPairFile.replace(keyPair)
	}
	if err != nil {
		log.Warn("cannot pass the renewed certificate to etcd", "cause", err)
		return
	}
	if !bytes.Equal(trusted, c.trusted) {
		log.Warn("the controller listener's authorities have changed; " +
			"restart this voter before the others use certificates from a new one")
	}
	c.keyPair, c.trusted = keyPair, trusted
}

func (c *credentials) remove() error {
	return errors.Join(c.keyPairFile.remove(), c.trustedFile.remove())
}
