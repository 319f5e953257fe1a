package auth

import (
	"encoding/asn1"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/unicode"
)

// attribute keeps its value as the certificate encodes it.
type attribute struct {
	Type  asn1.ObjectIdentifier
	Value asn1.RawValue
}

// attributeSET is one part of a name. Package asn1 reads it as a set because of its name.
type attributeSET []attribute

// attributeKeywords are those of RFC 2253. Other types are written in hex.
var attributeKeywords = map[string]string{
	"2.5.4.3": "CN", "2.5.4.6": "C", "2.5.4.7": "L", "2.5.4.8": "ST", "2.5.4.9": "STREET", "2.5.4.10": "O",
	"2.5.4.11": "OU", "0.9.2342.19200300.100.1.25": "DC", "0.9.2342.19200300.100.1.1": "UID",
}

// stringEncodings are the types of value that Java writes as text. Others are written in hex.
var stringEncodings = map[int]encoding.Encoding{
	asn1.TagUTF8String:      encoding.Nop,
	asn1.TagPrintableString: encoding.Nop,
	asn1.TagIA5String:       encoding.Nop,
	asn1.TagT61String:       charmap.ISO8859_1,
	asn1.TagBMPString:       unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM),
}

var (
	attributeSpecials = regexp.MustCompile(`[,=+<>#;"\\]`)
	outerSpaces       = regexp.MustCompile(`^[ \r]+|[ \r]+$`)
	escapeSpaces      = strings.NewReplacer(" ", `\ `, "\r", "\\\r")
)

// formatSubject writes a certificate's encoded subject as Java does, so that
// ACLs written for Kafka match. pkix.Name would not do: it sorts the attributes,
// and forgets which type of string each was.
func formatSubject(der []byte) (string, error) {
	var subject []attributeSET
	if _, err := asn1.Unmarshal(der, &subject); err != nil {
		return "", fmt.Errorf("the certificate's subject cannot be read: %w", err)
	}
	var parts []string
	for _, set := range slices.Backward(subject) {
		var attributes []string
		for _, a := range set {
			text, err := a.format()
			if err != nil {
				return "", fmt.Errorf("the certificate's subject cannot be read: %w", err)
			}
			attributes = append(attributes, text)
		}
		parts = append(parts, strings.Join(attributes, "+"))
	}
	return strings.Join(parts, ","), nil
}

func (a attribute) format() (string, error) {
	keyword, known := attributeKeywords[a.Type.String()]
	if !known {
		keyword = a.Type.String()
	}
	charset, isText := stringEncodings[a.Value.Tag]
	if !known || !isText || a.Value.Class != asn1.ClassUniversal {
		return fmt.Sprintf("%s=#%x", keyword, a.Value.FullBytes), nil
	}
	text, err := charset.NewDecoder().String(string(a.Value.Bytes))
	text = attributeSpecials.ReplaceAllString(text, `\$0`)
	text = strings.ReplaceAll(text, "\x00", `\00`)
	return keyword + "=" + outerSpaces.ReplaceAllStringFunc(text, escapeSpaces.Replace), err
}
