package auth

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/winnow/winnow/internal/config"
)

// jaasLine is a value of sasl.jaas.config:
//
//	module.Class required name="value" name=value ...;
type jaasLine struct {
	module  string // the class's last name, such as PlainLoginModule
	options map[string]string
}

var (
	// jaasToken matches, after any spaces and comments, a quoted string, a bare word, = or ;.
	jaasToken   = regexp.MustCompile(`^(?s)(?:\s|/\*.*?\*/|//[^\n]*)*("(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|[^\s"'=;]+|=|;|$)`)
	jaasEscape  = regexp.MustCompile(`(?s)\\.`)
	jaasEscapes = map[string]string{`\n`: "\n", `\t`: "\t", `\r`: "\r", `\b`: "\b", `\f`: "\f", `\a`: "\a", `\v`: "\v"}
	jaasFlags   = []string{"required", "requisite", "sufficient", "optional"}
)

// parseJAAS reads a line. Its errors quote nothing, as the line holds passwords.
func parseJAAS(text string) (jaasLine, error) {
	tokens, err := jaasTokens(text)
	switch end := slices.Index(tokens, ";"); {
	case err != nil:
		return jaasLine{}, err
	case end < 0:
		return jaasLine{}, errors.New("the line must end with a semicolon")
	case end != len(tokens)-1:
		return jaasLine{}, errors.New("the line must hold one login module, and nothing after its semicolon")
	case end < 2 || !slices.Contains(jaasFlags, strings.ToLower(tokens[1])):
		return jaasLine{}, errors.New("the line must start with a login module and the word required")
	}
	line := jaasLine{module: tokens[0][strings.LastIndexByte(tokens[0], '.')+1:], options: map[string]string{}}
	position := 0
	for option := range slices.Chunk(tokens[2:len(tokens)-1], 3) {
		if position++; len(option) < 3 || option[0] == "=" || option[1] != "=" || option[2] == "=" {
			return jaasLine{}, fmt.Errorf(`option %d is not like name="value"`, position)
		}
		line.options[jaasUnquote(option[0])] = jaasUnquote(option[2])
	}
	return line, nil
}

func jaasTokens(text string) (tokens []string, err error) {
	for {
		match := jaasToken.FindStringSubmatch(text)
		switch {
		case match == nil:
			return nil, errors.New("a quotation mark is not closed")
		case match[1] == "":
			return tokens, nil
		}
		tokens, text = append(tokens, match[1]), text[len(match[0]):]
	}
}

func jaasUnquote(token string) string {
	if token[0] != '"' && token[0] != '\'' {
		return token
	}
	return jaasEscape.ReplaceAllStringFunc(token[1:len(token)-1], func(escape string) string {
		return cmp.Or(jaasEscapes[escape], escape[1:])
	})
}

// jaasFor reads the line for a mechanism, and refuses a module that Winnow
// cannot stand in for. An absent line has no options.
func jaasFor(l config.Layers, mechanism string) (jaasLine, error) {
	text := config.JAASConfig.In(l)
	if text == "" {
		return jaasLine{}, nil
	}
	line, err := parseJAAS(text)
	if err == nil && line.module != "PlainLoginModule" && line.module != "ScramLoginModule" {
		err = errors.New("the login module must be Kafka's PlainLoginModule or ScramLoginModule")
	}
	if err != nil {
		return line, fmt.Errorf("sasl.jaas.config for %s: %w", mechanism, err)
	}
	return line, nil
}

// users returns the user_NAME="password" options.
func (l jaasLine) users() passwords {
	users := passwords{}
	for option, password := range l.options {
		if name, ok := strings.CutPrefix(option, "user_"); ok && name != "" {
			users[name] = sha256.Sum256([]byte(password))
		}
	}
	return users
}
