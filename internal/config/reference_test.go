package config

import (
	"flag"
	"fmt"
	"os"
	"strings"
	"testing"
)

var rewrite = flag.Bool("rewrite", false, "write the tables in docs/settings.md from the table of settings")

const (
	referencePath   = "../../docs/settings.md"
	referenceMarker = "<!-- `make docs` writes the rest of this page from internal/config. -->\n"
)

func TestReferenceMatchesTheTable(t *testing.T) {
	page, err := os.ReadFile(referencePath)
	if err != nil {
		t.Fatal(err)
	}
	prose, tables, found := strings.Cut(string(page), referenceMarker)
	if !found {
		t.Fatalf("%s has lost its marker", referencePath)
	}
	want := referenceTables()
	if *rewrite {
		if err := os.WriteFile(referencePath, []byte(prose+referenceMarker+want), 0o600); err != nil {
			t.Fatal(err)
		}
	} else if tables != want {
		t.Errorf("%s is out of date: run make docs", referencePath)
	}
}

func referenceTables() string {
	var page strings.Builder
	page.WriteString("\n## Topic settings\n\nThe second name sets the default, for a broker or for the cluster.\n\n" +
		"| Setting | Default | Meaning |\n|---|---|---|\n")
	twins := map[string]bool{}
	for _, s := range TopicTable() {
		names := "`" + s.Name + "`"
		if twin := s.BrokerName(); twin != "" {
			twins[twin] = true
			names += "<br>`" + twin + "`"
		}
		fmt.Fprintf(&page, "| %s | %s | %s |\n", names, referenceDefault(s), referenceMeaning(s))
	}
	page.WriteString("\n## Broker settings\n\nThose marked live also change without a restart.\n\n" +
		"| Setting | Default | Meaning |\n|---|---|---|\n")
	for _, s := range BrokerTable() {
		if twins[s.Name] {
			continue
		}
		name := "`" + s.Name + "`"
		if s.Update != OnRestart {
			name += " (live)"
		}
		fmt.Fprintf(&page, "| %s | %s | %s |\n", name, referenceDefault(s), referenceMeaning(s))
	}
	return page.String()
}

func referenceDefault(s *Setting) string {
	if s.Default == "" {
		return "none"
	}
	text := "`" + strings.ReplaceAll(s.Default, ",", ", ") + "`"
	if human := s.ToHuman(s.Default); human != s.Default && human != s.Default+"ms" {
		text += " (" + human + ")"
	}
	return text
}

func referenceMeaning(s *Setting) string {
	text := s.Help
	if s.Choices != nil {
		text += " Values: `" + strings.Join(s.Choices, "`, `") + "`."
	} else if s.Range != "" && !strings.HasPrefix(s.Range, "only") {
		text += " " + strings.ToUpper(s.Range[:1]) + s.Range[1:] + "."
	}
	return strings.NewReplacer("|", `\|`, "*", `\*`, "<", "&lt;").Replace(text)
}
