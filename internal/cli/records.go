package cli

import (
	"bufio"
	"errors"
	"fmt"
	"strconv"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/winnow/winnow/internal/scan"
)

// tombstoneText stands for a tombstone in lines. A value of that very text is
// printed in quotes.
const tombstoneText = "<tombstone>"

// recordPrinter prints one record a line, as text or as JSON.
type recordPrinter struct {
	separator           string
	valuesOnly, offsets bool

	json bool
	out  *bufio.Writer
}

func (p *recordPrinter) addFlags(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.Lookup("json").Usage = "print JSON Lines, with every byte, header, offset and timestamp"
	flags.StringVarP(&p.separator, "key-separator", "s", "", "the `text` between a key and its value (default: a tab)")
	flags.BoolVar(&p.valuesOnly, "values-only", false, "leave out the keys")
	flags.BoolVar(&p.offsets, "offsets", false, "start each line with partition:offset")
	cmd.MarkFlagsMutuallyExclusive("json", "key-separator", "values-only")
}

func (p *recordPrinter) start(cmd *cobra.Command, asJSON bool) {
	if !cmd.Flags().Changed("key-separator") {
		p.separator = "\t"
	}
	p.separator, p.json, p.out = separator(p.separator), asJSON, bufio.NewWriterSize(cmd.OutOrStdout(), 64<<10)
}

// print leaves write errors to its last write: a bufio.Writer keeps the first.
func (p *recordPrinter) print(record scan.Record) error {
	if p.json {
		line, _ := record.MarshalJSON()
		_, err := p.out.Write(append(line, '\n'))
		return err
	}
	if p.offsets {
		fmt.Fprintf(p.out, "%d:%d\t", record.Partition, record.Offset)
	}
	if record.Key != nil && !p.valuesOnly {
		fmt.Fprint(p.out, printable(string(record.Key)), p.separator)
	}
	fmt.Fprint(p.out, valueText(record.Value))
	return p.out.WriteByte('\n')
}

func (p *recordPrinter) flush() error { return p.out.Flush() }

// readFailure puts the commonest failure of a scan in plain words.
func readFailure(topic string, err error) error {
	if errors.Is(err, kerr.TopicAuthorizationFailed) {
		return refusal("topic "+topic, err, "")
	}
	return err
}

func valueText(value []byte) string {
	switch {
	case value == nil:
		return tombstoneText
	case string(value) == tombstoneText:
		return strconv.Quote(tombstoneText)
	}
	return printable(string(value))
}
