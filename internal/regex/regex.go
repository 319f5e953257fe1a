// Package regex compiles the regular expressions that clients send.
package regex

import (
	"regexp"
	"regexp/syntax"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/winnow/winnow/internal/errcode"
)

const (
	maxBytes = 32_000
	// maxTerms bounds the compiled program, which counted repetitions can make
	// a thousand times the size of the expression.
	maxTerms = 100_000
)

// Whole compiles an expression in RE2 syntax so that it matches only whole names.
func Whole(expression string) (*regexp.Regexp, error) {
	if len(expression) > maxBytes {
		return nil, errcode.New(kerr.InvalidRegularExpression,
			"a regular expression of %d bytes is over the limit of %d", len(expression), maxBytes)
	}
	// Parsed alone first, or ")(" would pass.
	parsed, err := syntax.Parse(expression, syntax.Perl)
	if err != nil {
		return nil, errcode.New(kerr.InvalidRegularExpression, "not a regular expression in RE2 syntax: %w", err)
	}
	if terms(parsed) > maxTerms {
		return nil, errcode.New(kerr.InvalidRegularExpression,
			"with its repetitions written out, the regular expression has over %d terms", maxTerms)
	}
	whole, err := regexp.Compile(`^(?:` + expression + `)$`)
	if err != nil {
		return nil, errcode.New(kerr.InvalidRegularExpression, "the regular expression cannot match whole names: %w", err)
	}
	return whole, nil
}

func terms(re *syntax.Regexp) int {
	count := 1
	if re.Op == syntax.OpLiteral {
		count = len(re.Rune)
	}
	for _, sub := range re.Sub {
		count += terms(sub)
	}
	if re.Op == syntax.OpRepeat {
		count *= max(re.Min, re.Max, 1)
	}
	return count
}
