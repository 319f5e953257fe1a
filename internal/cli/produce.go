package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/winnow/winnow/internal/config"
	"github.com/winnow/winnow/internal/scan"
	"github.com/winnow/winnow/internal/words"
)

const maxBufferedBytes = 128 << 20

var codecs = map[string]kgo.CompressionCodec{
	"none": kgo.NoCompression(), "gzip": kgo.GzipCompression(), "snappy": kgo.SnappyCompression(),
	"lz4": kgo.Lz4Compression(), "zstd": kgo.ZstdCompression(),
}

type produceCommand struct {
	online
	input       recordParser
	path        string
	compression string
}

func newProduceCommand() *cobra.Command {
	c := &produceCommand{}
	cmd := &cobra.Command{
		Use:   "produce TOPIC",
		Short: "Write records to a topic, one a line",
		Long: `Write records to a topic, one for each line that is not empty.

A line is a value; with --key-separator, a key and a value. With --json it is
{"key":..., "value":...}, as 'winnow consume --json' prints it. A key goes to the
partition that Kafka's producer would choose.

The text null is an ordinary value. A tombstone, which deletes its key from a
compacted topic, is written with --tombstones, --null-marker or "value":null.

A file is checked whole before anything is written.`,
		Example: `  echo 'u1=Ann' | winnow produce users --key-separator =
  echo u1 | winnow produce users --tombstones
  echo '{"key":"u2","value":{"name":"Bob"}}' | winnow produce users --json`,
		Args:    arguments("TOPIC"),
		PreRunE: c.check,
		RunE:    c.run(c.produce),
	}
	flags := cmd.Flags()
	c.addFlags(flags)
	flags.Lookup("json").Usage = "read JSON Lines, and print the result as JSON"
	flags.StringVarP(&c.path, "file", "f", "-", "read this `file` instead of standard input")
	flags.StringVarP(&c.compression, "compression", "z", "none", "the `codec`: none, gzip, snappy, lz4 or zstd")
	c.input.addFlags(cmd)
	return cmd
}

func (c *produceCommand) check(cmd *cobra.Command, _ []string) error {
	c.compression = strings.ToLower(c.compression)
	if _, ok := codecs[c.compression]; !ok {
		return usagef("--compression must be none, gzip, snappy, lz4 or zstd")
	}
	c.input.json = c.json
	return c.input.check(cmd)
}

func (c *produceCommand) produce(cmd *cobra.Command, s *session, args []string) error {
	ctx, name := cmd.Context(), args[0]
	topic, err := s.topic(ctx, name)
	if errors.Is(err, kerr.UnknownTopicOrPartition) {
		return fmt.Errorf("%w; create it with 'winnow topic create %s'", err, name)
	} else if err != nil {
		return err
	}
	c.input.partitions = int32(len(topic.Partitions))
	if c.input.limits, err = s.topicLimits(ctx, name); err != nil {
		return err
	}

	input, err := c.openChecked(cmd)
	if err != nil {
		return err
	}
	defer func() { _ = input.Close() }()
	retries := new(retryLog)
	client, err := s.newClient(
		kgo.RecordPartitioner(partitioner{kgo.StickyKeyPartitioner(nil)}),
		kgo.ProducerBatchCompression(codecs[c.compression]), kgo.ProducerBatchMaxBytes(c.input.batchBytes()),
		kgo.MaxBufferedBytes(maxBufferedBytes), kgo.MaxBufferedRecords(100_000), kgo.WithLogger(retries),
	)
	if err != nil {
		return err
	}
	defer client.Close()
	if c.path == "-" && isTerminal(cmd.InOrStdin()) {
		notef(cmd, "Type one record a line. Ctrl-D ends the input.")
	}

	out := newDelivery(client, name)
	defer out.giveUp(nil)
	watch := &stallWatch{session: s, topic: topic, delivery: out, retries: retries}
	go watch.run(cmd)
	err = c.input.parse(input, func(line int, record scan.Record) error {
		if ctx.Err() != nil {
			return ctx.Err()
		}
		return out.send(line, record)
	})
	sent, failure := out.finish()
	err = cmp.Or(failure, err)
	if errors.Is(err, context.Canceled) {
		// At a terminal, Ctrl-C is one way to end the input.
		if isTerminal(cmd.InOrStdin()) {
			return c.report(cmd, sent)
		}
		err = errInterrupted
	}
	if err != nil {
		return fmt.Errorf("%s (%s written)", err.Error(), words.Count(sent.Records, "record"))
	}
	return c.report(cmd, sent)
}

// topicLimits returns what a topic would refuse. A user who may write to it but
// not see its settings gets the defaults, and the broker's word on the rest.
func (s *session) topicLimits(ctx context.Context, topic string) (config.Topic, error) {
	settings, err := s.visibleTopicSettings(ctx, []string{topic})
	values := config.Values{}
	for _, name := range []string{config.CleanupPolicy.Name, config.MaxMessageBytes.Name, config.SegmentBytes.Name} {
		if found, ok := findSetting(settings[topic], name); ok && found.Value != nil {
			values[name] = *found.Value
		}
	}
	return config.Layers{Topic: values}.TopicSettings(), err
}

// openChecked opens the input. If it is a file, which can be read twice, a bad
// line is found before the first record is written.
func (c *produceCommand) openChecked(cmd *cobra.Command) (io.ReadCloser, error) {
	file, _ := cmd.InOrStdin().(*os.File)
	if c.path != "-" {
		var err error
		if file, err = os.Open(c.path); err != nil {
			return nil, fmt.Errorf("cannot %w", err)
		}
	}
	if info, err := file.Stat(); err != nil || !info.Mode().IsRegular() {
		if file == nil {
			return openInput(cmd, "-")
		}
		return io.NopCloser(interruptible(cmd, file)), nil
	}
	start, err := file.Seek(0, io.SeekCurrent)
	if err == nil {
		err = c.input.parse(file, func(int, scan.Record) error { return cmd.Context().Err() })
	}
	if err == nil {
		_, err = file.Seek(start, io.SeekStart)
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("%w (nothing was written)", err), file.Close())
	}
	return file, nil
}

func (c *produceCommand) report(cmd *cobra.Command, sent delivered) error {
	if sent.NullTexts > 0 {
		notef(cmd, "Warning: %s had the text null as the value, which deletes nothing. For a tombstone, see 'winnow produce --help'.",
			words.Count(sent.NullTexts, "record"))
	}
	if sent.spacedKeys > 0 && !c.json && !c.input.binary {
		notef(cmd, "Warning: %s had white space at an end of the key, and that is part of the key.", words.Count(sent.spacedKeys, "record"))
	}
	if c.json {
		return printJSON(cmd, sent)
	}
	written := words.Count(sent.Records, "record")
	if sent.Tombstones > 0 {
		written += " (" + words.Count(sent.Tombstones, "tombstone") + ")"
	}
	printf(cmd, "Wrote %s to %s.\n", written, sent.Topic)
	return nil
}
