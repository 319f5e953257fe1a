package auth

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"golang.org/x/text/cases"
	"golang.org/x/text/language"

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
	subject, err := formatSubject(certificate.RawSubject)
	if err != nil {
		return "", err
	}
	name, ok := rules.apply(subject)
	if !ok {
		return "", fmt.Errorf("no rule in ssl.principal.mapping.rules matches the certificate of %q", subject)
	}
	return userPrefix + name, nil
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
		// Java maps whole words: ß becomes SS, where package strings leaves it.
		switch rule.letterCase {
		case "L":
			name = cases.Lower(language.English).String(name)
		case "U":
			name = cases.Upper(language.English).String(name)
		}
		return name, true
	}
	return subject, len(rules) == 0
}
