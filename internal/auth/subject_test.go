package auth

import (
	"encoding/asn1"
	"encoding/hex"
	"testing"
)

// The wanted names are what X500Principal.getName gives in Java 25.
func TestEveryTypeOfValueIsWrittenAsInJava(t *testing.T) {
	for value, want := range map[string]string{
		"0c03416e6e":         "CN=Ann",
		"1e060041006e00eb":   "CN=Anë",
		"14035a6feb":         "CN=Zoë",
		"1203313233":         "CN=#1203313233",
		"020105":             "CN=#020105",
		"0c0720204120612020": `CN=\ \ A a\ \ `,
		"0c03202020":         `CN=\ \ \ `,
		"0c050d4100410d":     "CN=\\\rA\\00A\\\r",
		"0c0323412b":         `CN=\#A\+`,
		"0c00":               "CN=",
	} {
		encoded, err := hex.DecodeString(value)
		check(t, err)
		subject, err := asn1.Marshal([]attributeSET{{{asn1.ObjectIdentifier{2, 5, 4, 3}, asn1.RawValue{FullBytes: encoded}}}})
		check(t, err)
		if got, err := formatSubject(subject); got != want || err != nil {
			t.Errorf("%s: got %q and %v, want %q", value, got, err, want)
		}
	}
}

func TestRulesChangeCaseAsJavaDoes(t *testing.T) {
	rules, err := parseNameRules("RULE:^CN=(.*)$/$1/U")
	check(t, err)
	if got, _ := rules.apply("CN=Weiß"); got != "WEISS" {
		t.Errorf("got %q", got)
	}
}
