package auth

import (
	"bytes"
	"cmp"
	"crypto"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"slices"
	"strings"

	"software.sslmate.com/src/go-pkcs12"

	"github.com/winnow/winnow/internal/config"
)

// maxStoreBytes bounds a key store or trust store; a system's whole list of
// authorities is about 250 KiB.
const maxStoreBytes = 8 << 20

var (
	// pemBlock also matches PEM in a properties file, which has lost its line breaks.
	pemBlock = regexp.MustCompile(`(?s)-----BEGIN ([A-Z0-9 ]+)-----(.*?)-----END [A-Z0-9 ]+-----`)
	jksMagic = []byte{0xfe, 0xed, 0xfe, 0xed}
)

// store is the keys and certificates of a PEM or PKCS#12 file.
type store struct {
	key          crypto.Signer // nil if there is none
	certificates []*x509.Certificate
}

func readStoreFile(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	content, err := io.ReadAll(io.LimitReader(file, maxStoreBytes+1))
	if len(content) > maxStoreBytes {
		err = fmt.Errorf("%s is larger than %s", path, config.FormatBytes(maxStoreBytes))
	}
	return content, errors.Join(err, file.Close())
}

// parseStore tells the format from the content, as Java does: a store whose
// type is left at JKS is usually PKCS#12.
func parseStore(content []byte, storePassword, keyPassword string) (store, error) {
	switch {
	case bytes.HasPrefix(content, jksMagic):
		return store{}, errors.New("this is a JKS file; convert it with keytool -importkeystore -deststoretype PKCS12")
	case bytes.Contains(content, []byte("-----BEGIN ")):
		return parsePEM(content, cmp.Or(keyPassword, storePassword))
	case len(content) == 0 || content[0] != 0x30: // an ASN.1 sequence
		return store{}, errors.New("this is neither PEM nor PKCS#12")
	}
	if certificates, err := pkcs12.DecodeTrustStore(content, storePassword); err == nil {
		return store{certificates: certificates}, nil
	}
	key, leaf, others, err := pkcs12.DecodeChain(content, storePassword)
	if errors.Is(err, pkcs12.ErrIncorrectPassword) {
		return store{}, errors.New("the password is wrong or missing")
	} else if err != nil {
		return store{}, fmt.Errorf("%w; a PKCS#12 file must hold one key, or be a trust store made by keytool; PEM always works", err)
	}
	signer, _ := key.(crypto.Signer)
	return store{signer, append([]*x509.Certificate{leaf}, others...)}, nil
}

func parsePEM(content []byte, keyPassword string) (s store, err error) {
	for _, block := range pemBlock.FindAllSubmatch(content, -1) {
		label := string(block[1])
		der, err := base64.StdEncoding.DecodeString(strings.Join(strings.Fields(string(block[2])), ""))
		switch {
		case bytes.Contains(block[2], []byte("Proc-Type:")):
			err = errors.New("its encryption is obsolete; convert it with openssl pkcs8 -topk8 -v2 aes-256-cbc")
		case err != nil:
		case label == "CERTIFICATE":
			var certificate *x509.Certificate
			certificate, err = x509.ParseCertificate(der)
			s.certificates = append(s.certificates, certificate)
		case strings.HasSuffix(label, "PRIVATE KEY"):
			s.key, err = parsePrivateKey(label, der, keyPassword)
		}
		if err != nil {
			return store{}, fmt.Errorf("the %s block: %w", label, err)
		}
	}
	return s, nil
}

func parsePrivateKey(label string, der []byte, password string) (_ crypto.Signer, err error) {
	switch label {
	case "RSA PRIVATE KEY":
		return x509.ParsePKCS1PrivateKey(der)
	case "EC PRIVATE KEY":
		return x509.ParseECPrivateKey(der)
	case "ENCRYPTED PRIVATE KEY":
		if der, err = decryptPKCS8(der, password); err != nil {
			return nil, err
		}
	}
	key, err := x509.ParsePKCS8PrivateKey(der)
	if signer, ok := key.(crypto.Signer); ok {
		return signer, nil
	}
	return nil, cmp.Or(err, errors.New("this kind of key cannot sign"))
}

// identity returns the key with its certificate first, wherever the file has that.
func (s store) identity() (*tls.Certificate, error) {
	if s.key == nil {
		return nil, errors.New("there is no private key")
	}
	public, _ := s.key.Public().(interface{ Equal(crypto.PublicKey) bool })
	own := slices.IndexFunc(s.certificates, func(c *x509.Certificate) bool { return public != nil && public.Equal(c.PublicKey) })
	if own < 0 {
		return nil, errors.New("no certificate belongs to the private key")
	}
	identity := &tls.Certificate{PrivateKey: s.key, Leaf: s.certificates[own], Certificate: [][]byte{s.certificates[own].Raw}}
	for _, other := range s.certificates {
		if !slices.ContainsFunc(identity.Certificate, func(raw []byte) bool { return bytes.Equal(raw, other.Raw) }) {
			identity.Certificate = append(identity.Certificate, other.Raw)
		}
	}
	return identity, nil
}

func (s store) authorities() (*x509.CertPool, error) {
	if len(s.certificates) == 0 {
		return nil, errors.New("there is no certificate")
	}
	pool := x509.NewCertPool()
	for _, certificate := range s.certificates {
		pool.AddCert(certificate)
	}
	return pool, nil
}
