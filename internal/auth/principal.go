package auth

import (
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/winnow/winnow/internal/config"
)

// Access is how clients of one listener prove who they are. The zero value is
// plain text with no login.
type Access struct {
	TLS  *tls.Config // nil for plain text
	SASL *SASL       // nil if there is no login

	names nameRules
}

// CertificatePrincipal names the client of a finished TLS handshake.
func (a Access) CertificatePrincipal(state *tls.ConnectionState) (string, error) {
	if state == nil || len(state.VerifiedChains) == 0 {
		return Anonymous, nil
	}
	return a.names.principalOf(state.VerifiedChains[0][0])
}

func (rules nameRules) principalOf(certificate *x509.Certificate) (string, error) {
	subject := subjectOf(certificate)
	name, ok := rules.apply(subject)
	if !ok {
		return "", fmt.Errorf("no rule in ssl.principal.mapping.rules matches the certificate of %q", subject)
	}
	return userPrefix + name, nil
}

// subjectOf keeps the certificate's own order of attributes, as Java does;
// pkix.Name would sort them, and ACLs written for Kafka would not match.
func subjectOf(certificate *x509.Certificate) string {
	var subject pkix.RDNSequence
	if _, err := asn1.Unmarshal(certificate.RawSubject, &subject); err != nil {
		return certificate.Subject.String()
	}
	parts := make([]string, 0, len(subject))
	for i := len(subject) - 1; i >= 0; i-- {
		attributes := make([]string, 0, len(subject[i]))
		for _, attribute := range subject[i] {
			attributes = append(attributes, formatAttribute(attribute))
		}
		parts = append(parts, strings.Join(attributes, "+"))
	}
	return strings.Join(parts, ",")
}

// attributeKeywords are those of RFC 2253. Other types are written in hex.
var attributeKeywords = map[string]string{
	"2.5.4.3": "CN", "2.5.4.6": "C", "2.5.4.7": "L", "2.5.4.8": "ST", "2.5.4.9": "STREET", "2.5.4.10": "O",
	"2.5.4.11": "OU", "0.9.2342.19200300.100.1.25": "DC", "0.9.2342.19200300.100.1.1": "UID",
}

var (
	attributeSpecials = regexp.MustCompile(`[,=+<>#;"\\]|^ | $`)
	emailAddress      = asn1.ObjectIdentifier{1, 2, 840, 113549, 1, 9, 1}
)

func formatAttribute(attribute pkix.AttributeTypeAndValue) string {
	keyword, known := attributeKeywords[attribute.Type.String()]
	if text, isText := attribute.Value.(string); known && isText {
		return keyword + "=" + attributeSpecials.ReplaceAllString(text, `\$0`)
	}
	encoding := ""
	if attribute.Type.Equal(emailAddress) {
		encoding = "ia5"
	}
	der, _ := asn1.MarshalWithParams(attribute.Value, encoding) // it was decoded from DER, so it encodes
	return fmt.Sprintf("%s=#%x", attribute.Type, der)
}

// nameRules is ssl.principal.mapping.rules: the first rule that matches a
// certificate's subject turns it into a user name. With none, it is the name.
type nameRules []nameRule

type nameRule struct {
	pattern     *regexp.Regexp // nil for DEFAULT
	replacement string
	letterCase  string // "L", "U" or ""
}

var (
	nameRuleSyntax = regexp.MustCompile(`^\s*(?:DEFAULT|RULE:((?:\\.|[^\\/])*)/((?:\\.|[^\\/])*)/([LU]?))\s*(?:,|$)`)
	javaReference  = regexp.MustCompile(`\\.|\$\d+`)
)

func nameRulesOf(settings config.Layers) (nameRules, error) {
	rules, err := parseNameRules(config.PrincipalMappingRules.In(settings))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", config.PrincipalMappingRules.Name, err)
	}
	return rules, nil
}

func parseNameRules(text string) (nameRules, error) {
	var rules nameRules
	for strings.TrimSpace(text) != "" {
		match := nameRuleSyntax.FindStringSubmatch(text)
		if match == nil {
			return nil, errors.New("each rule must be DEFAULT or RULE:pattern/replacement/ with an optional L or U")
		}
		text = text[len(match[0]):]
		if strings.HasPrefix(strings.TrimSpace(match[0]), "DEFAULT") {
			rules = append(rules, nameRule{})
			continue
		}
		pattern, err := regexp.Compile("^(?:" + match[1] + ")$")
		if err != nil {
			return nil, err
		}
		rules = append(rules, nameRule{pattern, javaReference.ReplaceAllStringFunc(match[2], goReference), match[3]})
	}
	return rules, nil
}

// goReference rewrites a group reference or an escape in Java's replacement
// syntax. Go would read "$1x" as the group named "1x".
func goReference(reference string) string {
	switch {
	case reference[0] == '$':
		return "${" + reference[1:] + "}"
	case reference == `\$`:
		return "$$"
	}
	return reference[1:]
}

func (rules nameRules) apply(subject string) (string, bool) {
	for _, rule := range rules {
		if rule.pattern == nil {
			return subject, true
		}
		if !rule.pattern.MatchString(subject) {
			continue
		}
		name := rule.pattern.ReplaceAllString(subject, rule.replacement)
		switch rule.letterCase {
		case "L":
			name = strings.ToLower(name)
		case "U":
			name = strings.ToUpper(name)
		}
		return name, true
	}
	return subject, len(rules) == 0
}
