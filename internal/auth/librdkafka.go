package auth

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/winnow/winnow/internal/config"
)

// Names that tell a Java client's file from one for librdkafka, the library
// beneath kcat and Confluent's Python, Go and .NET clients.
var (
	javaNames = []string{
		config.JAASConfig.Name, config.TruststoreLocation.Name, config.TruststoreCertificates.Name, config.KeystoreKey.Name,
	}
	librdkafkaNames = []string{
		"sasl.mechanisms", "sasl.username", "sasl.password",
		"ssl.ca.location", "ssl.ca.pem", "ssl.certificate.location", "ssl.certificate.pem", "ssl.key.location", "ssl.key.pem",
	}
)

// parseClientFile reads either kind of file. The kind matters because a
// backslash, in a password or a path, is an escape only to Java.
func parseClientFile(content []byte) (config.Values, error) {
	literal, err := config.ParseLiteralProperties(content)
	has := func(name string) bool { return literal[name] != "" }
	if err == nil && slices.ContainsFunc(librdkafkaNames, has) && !slices.ContainsFunc(javaNames, has) {
		return literal, nil
	}
	return config.ParseProperties(content)
}

// useLibrdkafkaTLS applies librdkafka's TLS settings where Java's give nothing.
func (s *tlsSource) useLibrdkafkaTLS(values config.Values) (err error) {
	if values["ssl.crl.location"] != "" {
		return errors.New("ssl.crl.location: Winnow does not check revocation lists; remove it to connect without")
	}
	s.trustAnyServer = strings.EqualFold(values["enable.ssl.certificate.verification"], "false")
	if s.material.authorities == nil {
		if err := s.fallback.loadLibrdkafkaAuthorities(values); err != nil {
			return err
		}
	}
	if s.material.identity == nil {
		if err := s.fallback.loadLibrdkafkaIdentity(values); err != nil {
			return err
		}
	}
	s.material, err = s.load()
	return err
}

func (m *tlsMaterial) loadLibrdkafkaAuthorities(values config.Values) error {
	if values["ssl.ca.location"] == "probe" { // asks for the system's
		return nil
	}
	trusted, name, err := librdkafkaStore(values, "ssl.ca")
	if err != nil || name == "" {
		return err
	}
	if m.authorities, err = trusted.authorities(); err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	return nil
}

func (m *tlsMaterial) loadLibrdkafkaIdentity(values config.Values) error {
	chain, chainName, err := librdkafkaStore(values, "ssl.certificate")
	if err != nil {
		return err
	}
	key, keyName, err := librdkafkaStore(values, "ssl.key")
	if err != nil || chainName+keyName == "" {
		return err
	}
	if m.identity, err = (store{key.key, chain.certificates}).identity(); err != nil {
		return fmt.Errorf("%s and %s: %w", cmp.Or(chainName, "ssl.certificate.location"), cmp.Or(keyName, "ssl.key.location"), err)
	}
	return nil
}

// librdkafkaStore reads PREFIX.location or PREFIX.pem, and returns the name
// that it read: "" if neither is set.
func librdkafkaStore(values config.Values, prefix string) (parsed store, name string, err error) {
	var content []byte
	switch location, inline := prefix+".location", prefix+".pem"; {
	case values[location] != "":
		name = location
		content, err = readFileOrFolder(values[location])
	case values[inline] != "":
		name, content = inline, []byte(values[inline])
	default:
		return store{}, "", nil
	}
	if err == nil {
		parsed, err = parseStore(content, "", values[config.KeyPassword.Name])
	}
	if err != nil {
		return store{}, name, fmt.Errorf("%s: %w", name, err)
	}
	return parsed, name, nil
}

// readFileOrFolder joins the files of a folder that OpenSSL would look in for
// an authority: those named by a subject's hash, such as 5ad8a5d6.0.
func readFileOrFolder(path string) ([]byte, error) {
	if info, err := os.Stat(path); err != nil || !info.IsDir() {
		return readStoreFile(path)
	}
	entries, err := os.ReadDir(path)
	if err != nil {
		return nil, err
	}
	var joined []byte
	for _, entry := range entries {
		if hashed, _ := filepath.Match("????????.[0-9]", entry.Name()); !hashed {
			continue
		}
		content, err := readStoreFile(filepath.Join(path, entry.Name()))
		if err != nil {
			return nil, err
		}
		if joined = append(joined, content...); len(joined) > maxStoreBytes {
			return nil, fmt.Errorf("%s holds more than %s", path, config.FormatBytes(maxStoreBytes))
		}
	}
	if len(joined) == 0 {
		return nil, fmt.Errorf("%s holds no file named by openssl rehash; name the certificate's file instead", path)
	}
	return joined, nil
}
