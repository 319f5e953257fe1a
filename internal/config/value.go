package config

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
)

// MaxValueBytes bounds one value, as the protocol's strings do.
const MaxValueBytes = math.MaxInt16

// Canonical checks a value and returns it as Kafka would spell it back. The
// error names the setting, and the value unless it is secret.
func (s *Setting) Canonical(value string) (string, error) {
	if len(value) > MaxValueBytes {
		return "", fmt.Errorf("%s: the value is %d bytes long; the limit is %d", s.Name, len(value), MaxValueBytes)
	}
	canonical, err := s.respell(strings.TrimSpace(value))
	for i := 0; err == nil && i < len(s.checks); i++ {
		err = s.checks[i](canonical)
	}
	if err != nil {
		return "", s.refuse(value, err)
	}
	return canonical, nil
}

func (s *Setting) refuse(value string, cause error) error {
	if s.Sensitive() {
		return fmt.Errorf("%s: %w", s.Name, cause)
	}
	return fmt.Errorf("%s=%.200q: %w", s.Name, value, cause)
}

func (s *Setting) respell(value string) (string, error) {
	switch s.Kind {
	case KindBool:
		b, err := parseBool(value)
		return strconv.FormatBool(b), err
	case KindShort:
		return respellInteger(value, 16)
	case KindInt:
		return respellInteger(value, 32)
	case KindLong:
		return respellInteger(value, 64)
	case KindDouble:
		f, err := parseDouble(value)
		return formatDouble(f), err
	case KindList:
		items, _ := parseList(value)
		return strings.Join(items, ","), s.checkChoices(items...)
	default:
		return value, s.checkChoices(value)
	}
}

func (s *Setting) checkChoices(items ...string) error {
	for _, item := range items {
		if s.Choices != nil && !slices.Contains(s.Choices, item) {
			return fmt.Errorf("%.200q is not one of %s", item, strings.Join(s.Choices, ", "))
		}
	}
	return nil
}

func respellInteger(value string, bits int) (string, error) {
	n, err := strconv.ParseInt(value, 10, bits)
	switch {
	case errors.Is(err, strconv.ErrRange):
		return "", fmt.Errorf("is beyond %d, the limit of its type", n)
	case err != nil:
		return "", errors.New("must be a whole number")
	}
	return strconv.FormatInt(n, 10), nil
}

func parseString(value string) (string, error) { return value, nil }

func parseInt64(value string) (int64, error) { return strconv.ParseInt(value, 10, 64) }

func parseBool(value string) (bool, error) {
	if strings.EqualFold(value, "true") {
		return true, nil
	}
	if strings.EqualFold(value, "false") {
		return false, nil
	}
	return false, errors.New("must be true or false")
}

func parseDouble(value string) (float64, error) {
	f, err := strconv.ParseFloat(value, 64)
	if err != nil || math.IsNaN(f) || math.IsInf(f, 0) {
		return 0, errors.New("must be a number, with a point before any decimals")
	}
	return f, nil
}

// parseList splits at commas and drops repeats.
func parseList(value string) ([]string, error) {
	if value == "" {
		return nil, nil
	}
	var items []string
	seen := map[string]bool{}
	for item := range strings.SplitSeq(value, ",") {
		if item = strings.TrimSpace(item); !seen[item] {
			seen[item] = true
			items = append(items, item)
		}
	}
	return items, nil
}

// formatDouble spells a number as the JVM does, since tools compare the text.
func formatDouble(f float64) string {
	withPoint := func(digits string) string {
		if strings.Contains(digits, ".") {
			return digits
		}
		return digits + ".0"
	}
	if size := math.Abs(f); f == 0 || (size >= 1e-3 && size < 1e7) {
		return withPoint(strconv.FormatFloat(f, 'f', -1, 64))
	}
	digits, exponent, _ := strings.Cut(strconv.FormatFloat(f, 'e', -1, 64), "e")
	power, _ := strconv.Atoi(exponent)
	return withPoint(digits) + "E" + strconv.Itoa(power)
}
