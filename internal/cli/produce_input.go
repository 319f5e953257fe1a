package cli

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/winnow/winnow/internal/config"
	"github.com/winnow/winnow/internal/lines"
	"github.com/winnow/winnow/internal/scan"
	"github.com/winnow/winnow/internal/words"
)

// recordParser turns produce's input into records that the topic will take.
type recordParser struct {
	json, binary, tombstones, repartition bool
	keyText, separator, nullMarker        string
	headerTexts                           []string
	partition                             int32

	key           []byte
	hasNullMarker bool
	headers       []scan.Header

	partitions int32
	limits     config.Topic
}

func (p *recordParser) addFlags(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVarP(&p.separator, "key-separator", "s", "", "a line is a key, this `text` and a value (\\t is a tab)")
	flags.StringVarP(&p.keyText, "key", "k", "", "give every record this `key`")
	flags.BoolVar(&p.tombstones, "tombstones", false, "each line is a key to delete")
	flags.StringVar(&p.nullMarker, "null-marker", "", "a value of exactly this `text` stands for a tombstone")
	flags.StringArrayVarP(&p.headerTexts, "header", "H", nil, "add a header to every record, as `name=value` (repeatable)")
	flags.Int32VarP(&p.partition, "partition", "p", 0, "write every record to this partition")
	flags.BoolVar(&p.repartition, "repartition", false, `ignore the "partition" of JSON records`)
	flags.BoolVar(&p.binary, "binary", false, "take the input's bytes as they are, split at LF only")
	cmd.MarkFlagsMutuallyExclusive("json", "key-separator", "key", "tombstones")
	cmd.MarkFlagsMutuallyExclusive("json", "tombstones", "null-marker")
	cmd.MarkFlagsMutuallyExclusive("json", "binary")
	cmd.MarkFlagsMutuallyExclusive("partition", "repartition")
}

func (p *recordParser) check(cmd *cobra.Command) error {
	given := cmd.Flags().Changed
	if given("key-separator") && p.separator == "" {
		return usagef("--key-separator is empty")
	}
	p.separator, p.hasNullMarker = separator(p.separator), given("null-marker")
	if given("key") {
		p.key = append([]byte{}, p.keyText...)
	}
	if !given("partition") {
		p.partition = scan.Unset
	} else if p.partition < 0 {
		return usagef("--partition cannot be negative")
	}
	for _, header := range p.headerTexts {
		name, value, ok := strings.Cut(header, "=")
		if !ok {
			return usagef("--header takes name=value")
		}
		p.headers = append(p.headers, scan.Header{Key: name, Value: append([]byte{}, value...)})
	}
	return nil
}

// parse calls emit for each record, whose bytes are valid only during the call.
func (p *recordParser) parse(input io.Reader, emit func(line int, record scan.Record) error) error {
	reader := lines.NewExactReader(input)
	if !p.binary {
		reader = lines.NewReader(input)
	}
	for reader.Next() {
		if !p.binary && len(bytes.TrimSpace(reader.Line())) == 0 {
			continue
		}
		record, err := p.parseLine(reader.Line())
		if err == nil {
			err = p.checkRecord(record)
		}
		if err != nil {
			return fmt.Errorf("line %d: %w", reader.Number(), err)
		}
		if err := emit(reader.Number(), record); err != nil {
			return err
		}
	}
	if err := reader.Err(); errors.Is(err, lines.ErrNotText) && !p.json {
		return fmt.Errorf("%w, or send the bytes as they are with --binary", err)
	}
	return reader.Err()
}

func (p *recordParser) parseLine(line []byte) (scan.Record, error) {
	record := scan.Record{Partition: scan.Unset, TimestampMs: scan.Unset, Key: p.key, Value: line}
	switch {
	case p.json && (line[0] == '[' || string(bytes.TrimSpace(line)) == "{"):
		return record, errors.New("this is a JSON document, and JSON Lines has one record on each line; jq -c converts it")
	case p.json:
		if err := record.UnmarshalJSON(line); err != nil {
			return record, fmt.Errorf(`%w; each line must be like {"key":"k","value":"v"}`, err)
		}
	case p.tombstones:
		record.Key, record.Value = line, nil
	case p.separator != "":
		var ok bool
		if record.Key, record.Value, ok = bytes.Cut(line, []byte(p.separator)); !ok {
			return record, fmt.Errorf("there is no %q between a key and a value", p.separator)
		}
	}
	if p.hasNullMarker && string(record.Value) == p.nullMarker {
		record.Value = nil
	}
	if p.repartition || p.partition != scan.Unset {
		record.Partition = p.partition
	}
	record.Headers = append(record.Headers, p.headers...)
	return record, nil
}

func (p *recordParser) checkRecord(record scan.Record) error {
	size := int64(len(record.Key) + len(record.Value))
	switch {
	case record.Partition >= p.partitions && p.partition == scan.Unset:
		return fmt.Errorf("there is no partition %d, for the topic has %s; --repartition places records by their keys",
			record.Partition, words.Count(p.partitions, "partition"))
	case record.Partition >= p.partitions:
		return fmt.Errorf("there is no partition %d, for the topic has %s", record.Partition, words.Count(p.partitions, "partition"))
	case record.Key == nil && p.limits.Compact:
		return errors.New("the topic is compacted, so a record needs a key: see --key-separator, --key and --json")
	case size > p.limits.MaxMessageBytes:
		return fmt.Errorf("the record takes %s, and the topic's max.message.bytes is %d", words.Count(size, "byte"), p.limits.MaxMessageBytes)
	}
	return nil
}

// batchBytes is the largest batch that the topic takes, within the client's own limits.
func (p *recordParser) batchBytes() int32 {
	const least, most = 512, 100<<20 - 1<<10
	return int32(max(least, min(p.limits.MaxMessageBytes, p.limits.SegmentBytes, most)))
}
