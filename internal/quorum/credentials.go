package quorum

import (
	"bytes"
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"sync"
	"time"

	"go.etcd.io/etcd/client/pkg/v3/transport"

	"github.com/winnow/winnow/internal/auth"
)

// rereadInterval is how soon etcd gets a renewed certificate.
const rereadInterval = 5 * time.Second

const (
	keyPairFile = "keypair.pem"
	trustedFile = "trusted.pem"
)

// credentials is this node's TLS on the controller listener, and the copy of it
// that etcd needs: it can dial its peers only with PEM files. It reads the key
// pair anew for every connection, and the authorities once.
type credentials struct {
	*auth.NodeTLS

	mu sync.Mutex
	// folder is empty unless the copy exists.
	folder           string
	keyPair, trusted []byte
}

// export writes the copy to folder.
func (c *credentials) export(folder string) (transport.TLSInfo, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	keyPair, trusted, err := c.PEM()
	c.folder, c.keyPair, c.trusted = folder, keyPair, trusted
	settings, keyPairPath := c.ClientConfig(), filepath.Join(folder, keyPairFile)
	info := transport.TLSInfo{
		CertFile: keyPairPath, KeyFile: keyPairPath, TrustedCAFile: filepath.Join(folder, trustedFile),
		MinVersion: settings.MinVersion, MaxVersion: settings.MaxVersion, CipherSuites: settings.CipherSuites,
	}
	return info, errors.Join(err, os.MkdirAll(folder, 0o700), replaceFile(keyPairPath, keyPair), replaceFile(info.TrustedCAFile, trusted))
}

// renew brings the copy of the key pair up to date.
func (c *credentials) renew(log *slog.Logger) {
	c.mu.Lock()
	defer c.mu.Unlock()
	keyPair, trusted, err := c.PEM()
	if err == nil && c.folder != "" && !bytes.Equal(keyPair, c.keyPair) {
		err = replaceFile(filepath.Join(c.folder, keyPairFile), keyPair)
	}
	if err != nil {
		log.Warn("cannot pass the renewed certificate to etcd", "cause", err)
		return
	}
	if !bytes.Equal(trusted, c.trusted) {
		log.Warn("the controller listener's authorities have changed; restart this node before the other voters use certificates from a new one")
	}
	c.keyPair, c.trusted = keyPair, trusted
}

// withdraw removes the copy.
func (c *credentials) withdraw() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	folder := c.folder
	c.folder = ""
	return os.RemoveAll(folder)
}

func replaceFile(path string, content []byte) error {
	if err := os.WriteFile(path+".tmp", content, 0o600); err != nil {
		return err
	}
	return os.Rename(path+".tmp", path)
}
