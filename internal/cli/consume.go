package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/winnow/winnow/internal/config"
	"github.com/winnow/winnow/internal/scan"
	"github.com/winnow/winnow/internal/words"
)

type consumeCommand struct {
	online
	printer    recordPrinter
	fromText   string
	partitions []int32
	group      string
	follow     bool
	limit      int64

	from    startingPoint
	printed int64
}

func newConsumeCommand() *cobra.Command {
	c := &consumeCommand{}
	cmd := &cobra.Command{
		Use:   "consume TOPIC",
		Short: "Print a topic's records, one a line",
		Long: `Print a topic's committed records, from its start to its present end.

A line is the key, a tab and the value; a tombstone's value shows as <tombstone>.
Whatever is not plain text on one line is quoted. --json gives the exact bytes.`,
		Example: `  winnow consume users
  winnow consume clicks --from 15m --follow
  winnow consume clicks --partition 0 --from -10 --json`,
		Args:    arguments("TOPIC"),
		PreRunE: c.check,
		RunE:    c.run(c.consume),
	}
	flags := cmd.Flags()
	c.addFlags(flags)
	c.printer.addFlags(cmd)
	flags.StringVar(&c.fromText, "from", "start", "`where` to begin: start, end, an offset, -N before the end, a time ago (15m) or a date")
	flags.Int32SliceVarP(&c.partitions, "partition", "p", nil, "read only the partition of this `number` (repeatable)")
	flags.Lookup("partition").DefValue = ""
	flags.StringVarP(&c.group, "group", "g", "", "resume at the position of the group of this `name`, and move it on")
	flags.BoolVarP(&c.follow, "follow", "f", false, "wait for new records instead of stopping at the end")
	flags.Int64VarP(&c.limit, "max-messages", "n", 0, "stop after this many records")
	flags.Bool("from-beginning", false, "the same as --from start")
	flags.Lookup("from-beginning").Hidden = true
	cmd.MarkFlagsMutuallyExclusive("from", "from-beginning")
	cmd.MarkFlagsMutuallyExclusive("group", "partition")
	return cmd
}

func (c *consumeCommand) check(cmd *cobra.Command, _ []string) (err error) {
	if cmd.Flags().Changed("max-messages") && c.limit < 1 {
		return usagef("--max-messages must be at least 1")
	}
	c.from, err = parseStartingPoint(c.fromText, time.Now())
	return err
}

func (c *consumeCommand) consume(cmd *cobra.Command, s *session, args []string) error {
	topic, err := s.topic(cmd.Context(), args[0])
	if err != nil {
		return err
	}
	for _, partition := range c.partitions {
		if _, ok := topic.Partitions[partition]; !ok {
			return fmt.Errorf("there is no partition %d, for topic %s has %s", partition, topic.Topic, words.Count(len(topic.Partitions), "partition"))
		}
	}
	c.printer.start(cmd, c.json)
	if c.follow {
		err = c.tail(cmd, s, topic)
	} else {
		err = c.readToEnd(cmd.Context(), s, topic)
	}
	return cmp.Or(readFailure(topic.Topic, err), c.printer.flush())
}

func (c *consumeCommand) satisfied() bool { return c.limit > 0 && c.printed >= c.limit }

func (c *consumeCommand) print(record scan.Record) error {
	if err := c.printer.print(record); err != nil {
		return err
	}
	if c.printed++; c.satisfied() {
		return scan.ErrStop
	}
	return nil
}

// span is the offsets of one partition that are to be read.
type span struct{ from, end int64 }

// spans begin at the position of the group, where it has one, and else at --from.
func (c *consumeCommand) spans(ctx context.Context, s *session, topic, group string) (map[int32]span, error) {
	ends, err := s.admin.ListCommittedOffsets(ctx, topic)
	if err != nil {
		return nil, err
	}
	var timed kadm.ListedOffsets
	if !c.from.at.IsZero() {
		if timed, err = s.admin.ListOffsetsAfterMilli(ctx, max(0, c.from.at.UnixMilli()), topic); err != nil {
			return nil, err
		}
	}
	var committed kadm.OffsetResponses
	if group != "" {
		if committed, err = s.admin.FetchOffsets(ctx, group); err != nil && !errors.Is(err, kerr.GroupIDNotFound) {
			return nil, refusal("group "+group, err, "")
		}
	}
	spans := map[int32]span{}
	for partition, end := range ends[topic] {
		if len(c.partitions) > 0 && !slices.Contains(c.partitions, partition) {
			continue
		}
		if err := cmp.Or(end.Err, timed[topic][partition].Err); err != nil {
			return nil, refusal(fmt.Sprintf("partition %d of %s", partition, topic), err, "")
		}
		from := c.from.offset
		if position, ok := committed.Lookup(topic, partition); ok && position.At >= 0 {
			from = position.At
		} else if timed != nil {
			from = timed[topic][partition].Offset
		} else if c.from.fromEnd {
			from += end.Offset
		}
		spans[partition] = span{min(max(from, 0), end.Offset), end.Offset}
	}
	return spans, nil
}

func (c *consumeCommand) readToEnd(ctx context.Context, s *session, topic kadm.TopicDetail) error {
	if err := c.checkGroupIsIdle(ctx, s); err != nil {
		return err
	}
	spans, err := c.spans(ctx, s, topic.Topic, c.group)
	if err != nil {
		return err
	}
	source := scan.NewKafka(s.kafka, topic)
	var reached kadm.Offsets
	for _, partition := range slices.Sorted(maps.Keys(spans)) {
		next := spans[partition].from
		if !c.satisfied() {
			if next, err = scan.Range(ctx, source, partition, next, spans[partition].end, c.print); err != nil {
				return err
			}
		}
		reached.AddOffset(topic.Topic, partition, next, -1)
	}
	if err := c.printer.flush(); err != nil || c.group == "" {
		return err
	}
	return refusal("group "+c.group, s.admin.CommitAllOffsets(ctx, c.group, reached), "")
}

func (c *consumeCommand) checkGroupIsIdle(ctx context.Context, s *session) error {
	if c.group == "" {
		return nil
	}
	groups, err := s.admin.DescribeGroups(ctx, c.group)
	// A cluster has no coordinator until a moment after its first group asks for one.
	for began := time.Now(); kerr.IsRetriable(err) && time.Since(began) < retryTimeout; {
		if err := pause(ctx, began); err != nil {
			return err
		}
		groups, err = s.admin.DescribeGroups(ctx, c.group)
	}
	if err == nil && len(groups[c.group].Members) > 0 {
		return fmt.Errorf("group %s has running members; add --follow to join them", c.group)
	}
	return refusal("group "+c.group, err, "")
}

// startingPoint is a time if at is set, and otherwise an offset.
type startingPoint struct {
	at      time.Time
	offset  int64
	fromEnd bool
}

func parseStartingPoint(text string, now time.Time) (startingPoint, error) {
	switch text = strings.TrimSpace(text); strings.ToLower(text) {
	case "start", "beginning", "earliest":
		return startingPoint{}, nil
	case "end", "latest":
		return startingPoint{fromEnd: true}, nil
	}
	if offset, err := strconv.ParseInt(text, 10, 64); err == nil {
		return startingPoint{offset: offset, fromEnd: offset < 0}, nil
	}
	if ago, err := config.ParseDurationMs(strings.TrimPrefix(text, "-")); err == nil {
		return startingPoint{at: time.UnixMilli(max(0, now.UnixMilli()-ago))}, nil
	}
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04:05", "2006-01-02T15:04", time.DateOnly} {
		if at, err := time.ParseInLocation(layout, strings.Replace(text, " ", "T", 1), now.Location()); err == nil {
			return startingPoint{at: at}, nil
		}
	}
	return startingPoint{}, usagef("--from %q is none of: start, end, an offset, -N, a time ago such as 15m, a date such as 2026-01-31T09:00", text)
}
