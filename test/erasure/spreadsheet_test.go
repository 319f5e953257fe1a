package erasure

import (
	"strings"
	"testing"

	"github.com/winnow/winnow/test/harness"
)

func TestAFileThatWouldEraseNobodyGetsNoReceipt(t *testing.T) {
	t.Parallel()
	node := harness.Start(t)
	node.CreateTopic("orders", 1, 1)
	node.Produce("orders", harness.Record(person, secret), harness.Record("bob", "1"))
	people := "customer_id,name\n" + person + ",Ann\n"
	for _, c := range []struct {
		name, content string
		flags         []string
		want          string
	}{
		{"people.csv", people, nil, `line 1 has "customer_id", "name"; name the keys' column with --column`},
		{"people.TSV", strings.ReplaceAll(people, ",", "\t"), nil, `"customer_id", "name"`},
		{"headless.csv", person + ",Ann\n", nil, "is CSV"},
		{"people.txt", people, nil, "no receipt was made"},
		{"people.txt", people, []string{"--key", "bob"}, "no receipt was made"},
		{"people.csv", people, []string{"--column", "name"}, "check that --column names the keys"},
		{"people.csv", people, []string{"--column", "id"}, `no column is named "id"; line 1 has "customer_id", "name"`},
		{"people.csv", people + ",Bob\n", []string{"--column", "customer_id"}, "line 3 has nothing in column"},
	} {
		args := append([]string{"erase", "orders", "--yes", "--keys-file", writeNamed(t, c.name, c.content)}, c.flags...)
		result := node.CLI(args...).Run()
		if result.ExitCode != 1 || !strings.Contains(result.Stderr, c.want) || strings.Contains(result.Stderr, person) {
			t.Errorf("%s %q: got %+v, want %q", c.name, c.flags, result, c.want)
		}
	}
	expect(t, "the records", len(node.Read("orders", 0)), 2)
	expect(t, "the receipts", node.CLI("receipts").Output(), "There are no receipts.\n")

	insisted := mustErase(t, node.Endpoint, "orders", "--keys-file", writeNamed(t, "one.csv", "nobody\n"), "--allow-no-match")
	expect(t, "keys found", insisted.KeysFound, 0)
}

func TestAColumnOfASpreadsheetIsErasedAndUnmatchedLinesAreNamed(t *testing.T) {
	t.Parallel()
	const stranger = "stranger@example.org"
	node := harness.Start(t)
	node.CreateTopic("orders", 1, 1)
	node.Produce("orders", harness.Record(person, secret), harness.Record("Ann", "1"), harness.Record("u;2", "2"))
	file := writeNamed(t, "people.csv", "\ufeffLeavers, March;\r\n;\r\nName;Customer_ID\r\n"+
		"Ann;"+person+"\r\nZo\xeb;"+stranger+"\r\n\"Bob\r\nJr.\";\"u;2\"\r\nAgain;"+stranger+"\r\n")
	args := []string{"erase", "orders", "--keys-file", file, "--column", "customer_id", "--json"}

	type outcome struct {
		KeysFound      int   `json:"keys_found"`
		UnmatchedLines []int `json:"unmatched_lines"`
	}
	for _, flag := range []string{"--dry-run", "--yes"} {
		result := node.CLI(append(args, flag)...).Run()
		expect(t, "the outcome of "+flag, []any{result.ExitCode, decode[outcome](t, result.Stdout)}, []any{0, outcome{2, []int{5, 8}}})
		if !strings.Contains(result.Stderr, "Nothing matched lines 5 and 8 of") || strings.Contains(result.Stdout+result.Stderr, "example.org") {
			t.Errorf("%s printed %+v", flag, result)
		}
	}
	expect(t, "what is left", harness.Describe(node.Read("orders", 0)), []string{"1:Ann=1"})
	expect(t, "files with a key", append(node.Find(person), node.Find(stranger)...), []string{})
	expect(t, "the log holds a key", strings.Contains(node.Log(), "example.org"), false)
}
