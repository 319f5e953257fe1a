package regex

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
)

func TestOnlyWholeNamesMatch(t *testing.T) {
	names := []string{`orders\.[a-z]{2,200}`}
	for i := range 2000 {
		names = append(names, fmt.Sprint("topic-", i))
	}
	whole, err := Whole(strings.Join(names, "|"))
	if err != nil {
		t.Fatal(err)
	}
	for name, want := range map[string]bool{"orders.eu": true, "topic-1999": true, "old.orders.eu": false, "topic-2000": false} {
		if got := whole.MatchString(name); got != want {
			t.Errorf("%s matches: %v", name, got)
		}
	}
}

func TestRefusalsNameTheirCause(t *testing.T) {
	for cause, expression := range map[string]string{
		"RE2 syntax":        ")(",
		"whole names":       `\Qopen`,
		"limit of 32000":    strings.Repeat("a", maxBytes+1),
		"over 100000 terms": strings.Repeat("(.?){1000}", 100),
	} {
		if _, err := Whole(expression); !errors.Is(err, kerr.InvalidRegularExpression) || !strings.Contains(err.Error(), cause) {
			t.Errorf("%.20s: got %v, want %q", expression, err, cause)
		}
	}
}
