package auth

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/winnow/winnow/internal/config"
)

// reloadRetryDelay spaces out attempts to read stores that could not be used.
// A corrected owner or mode does not show in a file's stamp.
const reloadRetryDelay = time.Second

// tlsSource is the ssl.* settings of one listener or client, and the contents
// of the files that they name. It looks at the files before each handshake, so
// a renewed certificate needs no restart and nothing polls.
type tlsSource struct {
	settings config.Layers
	log      *slog.Logger
	base     *tls.Config // versions and cipher suites

	// Only a librdkafka client's file sets these.
	fallback       tlsMaterial // stands in for a store that is not set
	trustAnyServer bool

	mu       sync.Mutex
	material tlsMaterial
	stamps   [2]fileStamp
	retryAt  time.Time // zero unless the last reload failed
}

type tlsMaterial struct {
	identity    *tls.Certificate    // nil without a key store
	authorities *x509.CertPool      // nil means the system's
	trusted     []*x509.Certificate // the same, as a list
}

type fileStamp struct{ size, modifiedNs int64 }

func newTLSSource(settings config.Layers, log *slog.Logger) (*tlsSource, error) {
	base, err := baseTLSConfig(settings)
	if err != nil {
		return nil, err
	}
	s := &tlsSource{settings: settings, log: log, base: base}
	s.stamps = s.stampFiles()
	s.material, err = s.load()
	return s, err
}

func baseTLSConfig(l config.Layers) (*tls.Config, error) {
	// A resumed session would outlive the removal of its authority from the trust store.
	base := &tls.Config{MinVersion: tls.VersionTLS13, MaxVersion: tls.VersionTLS12, SessionTicketsDisabled: true}
	protocols := config.TLSProtocols.In(l)
	if len(protocols) == 0 || slices.Contains(protocols, "TLSv1.2") {
		base.MinVersion = tls.VersionTLS12
	}
	if len(protocols) == 0 || slices.Contains(protocols, "TLSv1.3") {
		base.MaxVersion = tls.VersionTLS13
	}
	if base.MinVersion > base.MaxVersion {
		return nil, errors.New("ssl.enabled.protocols must include TLSv1.2 or TLSv1.3")
	}
	return base, limitCipherSuites(base, config.TLSCipherSuites.In(l))
}

// limitCipherSuites allows no suite that is not named. TLS 1.3's cannot be
// chosen in Go, so that version is on only if both of its AES suites are named.
func limitCipherSuites(base *tls.Config, names []string) error {
	if len(names) == 0 {
		return nil
	}
	for _, suite := range tls.CipherSuites() {
		if slices.Contains(names, suite.Name) && slices.Contains(suite.SupportedVersions, tls.VersionTLS12) {
			base.CipherSuites = append(base.CipherSuites, suite.ID)
		}
	}
	if len(base.CipherSuites) == 0 {
		base.MinVersion = tls.VersionTLS13
	}
	if !slices.Contains(names, "TLS_AES_128_GCM_SHA256") || !slices.Contains(names, "TLS_AES_256_GCM_SHA384") {
		base.MaxVersion = tls.VersionTLS12
	}
	if base.MinVersion > base.MaxVersion {
		return errors.New("ssl.cipher.suites must name a secure suite of TLS 1.2, or both AES suites of TLS 1.3, for an enabled protocol")
	}
	return nil
}

func (s *tlsSource) load() (material tlsMaterial, err error) {
	l, material := s.settings, s.fallback
	inline := config.KeystoreKey.In(l) + config.KeystoreChain.In(l)
	keys, where, err := s.loadStore(config.KeystoreLocation, config.KeystorePassword, config.KeystoreKey.Name, inline)
	if err == nil && where != "" {
		material.identity, err = keys.identity()
	}
	if err != nil {
		return material, fmt.Errorf("%s: %w", where, err)
	}
	inline = config.TruststoreCertificates.In(l)
	trusted, where, err := s.loadStore(config.TruststoreLocation, config.TruststorePassword, config.TruststoreCertificates.Name, inline)
	if err == nil && where != "" {
		material.trusted = trusted.certificates
		material.authorities, err = trusted.authorities()
	}
	if err != nil {
		return material, fmt.Errorf("%s: %w", where, err)
	}
	return material, nil
}

// loadStore reads a file or inline PEM. It says where from, or "" if neither is set.
func (s *tlsSource) loadStore(location, password config.Key[string], inlineName, inline string) (_ store, where string, err error) {
	content, path := []byte(inline), location.In(s.settings)
	switch {
	case path != "" && inline != "":
		return store{}, inlineName, fmt.Errorf("set either this or %s, not both", location.Name)
	case path != "":
		where = location.Name + "=" + path
		if content, err = readStoreFile(path); err != nil {
			return store{}, location.Name, err
		}
	case inline != "":
		where = inlineName
	default:
		return store{}, "", nil
	}
	parsed, err := parseStore(content, password.In(s.settings), config.KeyPassword.In(s.settings))
	return parsed, where, err
}

func (s *tlsSource) stampFiles() (stamps [2]fileStamp) {
	for i, location := range [...]config.Key[string]{config.KeystoreLocation, config.TruststoreLocation} {
		if info, err := os.Stat(location.In(s.settings)); err == nil {
			stamps[i] = fileStamp{info.Size(), info.ModTime().UnixNano()}
		}
	}
	return stamps
}

// current keeps the last good material while a file is missing or half written.
func (s *tlsSource) current() tlsMaterial {
	s.mu.Lock()
	defer s.mu.Unlock()
	stamps := s.stampFiles()
	changed := stamps != s.stamps
	if !changed && (s.retryAt.IsZero() || time.Now().Before(s.retryAt)) {
		return s.material
	}
	s.stamps = stamps
	material, err := s.load()
	if err == nil {
		s.material, s.retryAt = material, time.Time{}
		s.log.Info("reloaded the TLS certificates")
		return material
	}
	if s.retryAt = time.Now().Add(reloadRetryDelay); changed {
		s.log.Warn("keeping the old TLS certificates, as the changed ones cannot be used", "cause", err)
	}
	return s.material
}

// serverConfig follows the files for as long as it is used.
func (s *tlsSource) serverConfig(clientAuth tls.ClientAuthType) *tls.Config {
	outer := s.base.Clone()
	outer.ClientAuth = clientAuth
	outer.GetConfigForClient = func(*tls.ClientHelloInfo) (*tls.Config, error) {
		material, inner := s.current(), outer.Clone()
		inner.Certificates, inner.ClientCAs = []tls.Certificate{*material.identity}, material.authorities
		return inner, nil
	}
	return outer
}

// clientConfig holds the files as they are now, so it is for one connection.
func (s *tlsSource) clientConfig() *tls.Config {
	material, client := s.current(), s.base.Clone()
	client.RootCAs = material.authorities
	if material.identity != nil {
		client.Certificates = []tls.Certificate{*material.identity}
	}
	if s.trustAnyServer {
		client.InsecureSkipVerify = true
	} else if config.TLSHostCheck.In(s.settings) == "" {
		// Go can skip the host name only along with the chain, which is checked here instead.
		client.InsecureSkipVerify = true
		client.VerifyConnection = func(state tls.ConnectionState) error {
			opts := x509.VerifyOptions{Roots: material.authorities, Intermediates: x509.NewCertPool()}
			for _, intermediate := range state.PeerCertificates[1:] {
				opts.Intermediates.AddCert(intermediate)
			}
			_, err := state.PeerCertificates[0].Verify(opts)
			return err
		}
	}
	return client
}
