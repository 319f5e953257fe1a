package cli

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/winnow/winnow/internal/config"
	"github.com/winnow/winnow/internal/words"
)

type topicAlter struct {
	*online
	partitions  int
	assignments []string
	reset       []string
	yes         bool

	set config.Values
}

func newTopicAlterCommand(o *online) *cobra.Command {
	c := &topicAlter{online: o}
	cmd := &cobra.Command{
		Use:   "alter TOPIC",
		Short: "Change a topic's settings or add partitions",
		Long: `Change a topic's settings or add partitions.

Settings take effect at once. A change that deletes records now says which.
Without --yes it then asks, and refuses where it cannot ask.`,
		Example: `  winnow topic alter clicks --config retention.ms=3d --reset segment.bytes
  winnow topic alter clicks --partitions 12`,
		Args: arguments("TOPIC"),
		PreRunE: func(cmd *cobra.Command, _ []string) (err error) {
			if cmd.Flags().Changed("partitions") && c.partitions < 1 {
				return usagef("--partitions must be at least 1")
			}
			if c.partitions == 0 && len(c.assignments)+len(c.reset) == 0 {
				return usagef("say what to change, with --config, --reset or --partitions")
			}
			c.set, err = parseAssignments(c.assignments)
			return err
		},
		RunE: o.run(c.alter),
	}
	cmd.Flags().IntVarP(&c.partitions, "partitions", "p", 0, "grow the topic to this many partitions")
	addSetFlag(cmd.Flags(), &c.assignments, "config")
	cmd.Flags().StringSliceVar(&c.reset, "reset", nil, "return the setting of this `name` to its default (repeatable)")
	cmd.Flags().BoolVarP(&c.yes, "yes", "y", false, "do not ask, even if the change deletes records")
	return cmd
}

func (c *topicAlter) alter(cmd *cobra.Command, s *session, args []string) error {
	ctx := cmd.Context()
	topic, err := s.topic(ctx, args[0])
	if err != nil {
		return err
	}
	had := len(topic.Partitions)
	if c.partitions > 0 && c.partitions < had {
		return fmt.Errorf("topic %s has %d partitions, and a topic never shrinks", topic.Topic, had)
	}
	// Growth is checked first and done last, so that a refusal of either half changes nothing.
	if err := c.grow(ctx, s.admin.ValidateUpdatePartitions, topic); err != nil {
		return err
	}
	changed := []setting{}
	if len(c.set)+len(c.reset) > 0 {
		if changed, err = s.alterSettings(cmd, target{config.ScopeTopic, topic.Topic}, c.set, c.reset, c.yes); err != nil {
			return err
		}
	}
	if err := c.grow(ctx, s.admin.UpdatePartitions, topic); err != nil {
		return err
	}

	if c.json {
		return printJSON(cmd, map[string]any{"topic": topic.Topic, "partitions": max(had, c.partitions), "settings": changed})
	}
	if c.partitions > 0 {
		printf(cmd, "Topic %s has %s.\n", topic.Topic, words.Count(c.partitions, "partition"))
	}
	if c.partitions > had {
		notef(cmd, "Keys may now go to other partitions than before, and a new value there does not replace the old one.")
		if _, isWinnow := s.httpAddress(); isWinnow {
			notef(cmd, "A tombstone does, on a compacted topic, unless a producer still writes to the old partition: restart the producers.")
		}
	}
	return printSettings(cmd, changed)
}

type growFunc func(ctx context.Context, total int, topics ...string) (kadm.CreatePartitionsResponses, error)

func (c *topicAlter) grow(ctx context.Context, request growFunc, topic kadm.TopicDetail) error {
	if c.partitions <= len(topic.Partitions) {
		return nil
	}
	responses, err := request(ctx, c.partitions, topic.Topic)
	if err == nil {
		err = responses[topic.Topic].Err
	}
	return refusal("topic "+topic.Topic, err, responses[topic.Topic].ErrMessage)
}
