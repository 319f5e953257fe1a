package config

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"unicode/utf8"

	"github.com/magiconair/properties"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// MaxFileBytes bounds a properties file.
const MaxFileBytes = 1 << 20

// ReadProperties reads a Java properties file.
func ReadProperties(path string) (Values, error) { return ReadFile(path, ParseProperties) }

// ReadFile reads a file of settings once, so it may be a pipe, and parses it.
func ReadFile(path string, parse func(content []byte) (Values, error)) (Values, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	content, err := io.ReadAll(io.LimitReader(file, MaxFileBytes+1))
	if err = errors.Join(err, file.Close()); err != nil {
		return nil, err
	}
	values, err := parse(content)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return values, nil
}

// ParseProperties reads UTF-8, or UTF-16 with a byte order mark, and trims the
// values. Comments may hold any bytes but NUL.
func ParseProperties(content []byte) (Values, error) { return parseProperties(content, `\`) }

// ParseLiteralProperties is ParseProperties for librdkafka's files, in which a
// backslash stands for itself.
func ParseLiteralProperties(content []byte) (Values, error) { return parseProperties(content, `\\`) }

// parseProperties shows each backslash to the parser as the given text.
func parseProperties(content []byte, backslash string) (Values, error) {
	if len(content) > MaxFileBytes {
		return nil, fmt.Errorf("a properties file may hold at most %s", FormatBytes(MaxFileBytes))
	}
	content, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), content)
	if err != nil {
		return nil, err
	}
	if bytes.IndexByte(content, 0) >= 0 {
		return nil, errors.New("it holds a NUL byte, as UTF-32 does, and UTF-16 without a byte order mark; save it as UTF-8")
	}
	// The parser continues a line only across a bare line feed. Files joined
	// with cat carry their byte order marks into the middle.
	text := strings.NewReplacer("\r\n", "\n", "\r", "\n", "\ufeff", "", `\`, backslash).Replace(string(content))
	loader := properties.Loader{Encoding: properties.UTF8, DisableExpansion: true}
	parsed, err := loader.LoadBytes([]byte(text))
	if err != nil {
		return nil, err
	}
	values := Values{}
	for _, name := range parsed.Keys() {
		value, _ := parsed.Get(name)
		// Both the decoder and the parser write U+FFFD in place of bad bytes.
		if strings.ContainsRune(name+value, utf8.RuneError) {
			return nil, fmt.Errorf("the setting %.200q is not UTF-8 text; save the file as UTF-8", name)
		}
		values[strings.TrimSpace(name)] = strings.TrimSpace(value)
	}
	return values, nil
}
