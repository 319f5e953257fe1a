package auth

import (
	"fmt"
	"strings"
	"testing"
)

var jaasLines = map[string]string{
	`org.apache.kafka.common.security.plain.PlainLoginModule required username="a" password="b";`: "map[password:b username:a]",
	"PlainLoginModule   REQUIRED\n\tusername = 'a'\r\n password=b-1 ; ":                           "map[password:b-1 username:a]",
	`PlainLoginModule required /* who */ user_a="x;y=\"z\" \\ // /*" ; // done`:                   `map[user_a:x;y="z" \ // /*]`,
	`PlainLoginModule required user_a="";`:                                                        "map[user_a:]",
	`PlainLoginModule required user_a=";" user_b="=";`:                                            "map[user_a:; user_b:=]",
	`PlainLoginModule required;`:                                                                  "map[]",
	`PlainLoginModule required user_a="x"`:                                                        "the line must end with a semicolon",
	`PlainLoginModule required user_a="x;`:                                                        "a quotation mark is not closed",
	`PlainLoginModule user_a="x";`:                                                                "the line must start with a login module and the word required",
	`PlainLoginModule required user_a="x" user_b;`:                                                `option 2 is not like name="value"`,
	`A required; B required;`:                                                                     "the line must hold one login module, and nothing after its semicolon",
}

func TestParseJAAS(t *testing.T) {
	for text, want := range jaasLines {
		line, err := parseJAAS(text)
		if got := fmt.Sprint(line.options); err != nil && err.Error() != want || err == nil && (got != want || line.module != "PlainLoginModule") {
			t.Errorf("%s: got %s of %q and %v, want %s", text, got, line.module, err, want)
		}
	}
}

// FuzzJAAS parses the text as a line, and also as a password within one.
func FuzzJAAS(f *testing.F) {
	for text := range jaasLines {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if line, err := parseJAAS(text); err == nil && line.options == nil {
			t.Error("a line was accepted without being read")
		}
		line, err := parseJAAS(`M required password="` + strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace(text) + `";`)
		if err != nil || line.options["password"] != text {
			t.Errorf("got %q, %v", line.options["password"], err)
		}
	})
}

func FuzzSettingLists(f *testing.F) {
	f.Add(`RULE:^CN=(.*?),OU=a\/b.*$/$1x/L, DEFAULT`, "CN=Ann,OU=a/b")
	f.Add(`SCRAM-SHA-256=[name=a,password="b,]"]`, "")
	f.Fuzz(func(t *testing.T, text, subject string) {
		if rules, err := parseNameRules(text); err == nil {
			rules.apply(subject)
		}
		users, _ := parseInitialUsers(text)
		for _, user := range users {
			if user.password == "" || user.mechanism == 0 {
				t.Errorf("an incomplete user: %+v", user)
			}
		}
	})
}
