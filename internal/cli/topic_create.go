package cli

import (
	"errors"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/winnow/winnow/internal/config"
	"github.com/winnow/winnow/internal/words"
)

type topicCreate struct {
	*online
	partitions  int32
	replicas    int16
	assignments []string
	ifNotExists bool

	settings config.Values
}

func newTopicCreateCommand(o *online) *cobra.Command {
	c := &topicCreate{online: o}
	cmd := &cobra.Command{
		Use:   "create TOPIC",
		Short: "Create a topic",
		Example: `  winnow topic create clicks --partitions 3 --config retention.ms=7d
  winnow topic create users --config cleanup.policy=compact --config max.compaction.lag.ms=1d`,
		Args:    arguments("TOPIC"),
		PreRunE: c.check,
		RunE:    o.run(c.create),
	}
	flags := cmd.Flags()
	flags.Int32VarP(&c.partitions, "partitions", "p", 0, "how many partitions (default: the broker's num.partitions)")
	flags.Int16VarP(&c.replicas, "replication-factor", "r", 0, "how many copies of each (default: the broker's default.replication.factor)")
	addSetFlag(flags, &c.assignments, "config")
	flags.BoolVar(&c.ifNotExists, "if-not-exists", false, "succeed, changing nothing, if the topic exists")
	return cmd
}

func (c *topicCreate) check(cmd *cobra.Command, _ []string) (err error) {
	const brokersDefault = -1
	if !cmd.Flags().Changed("partitions") {
		c.partitions = brokersDefault
	} else if c.partitions < 1 {
		return usagef("--partitions must be at least 1")
	}
	if !cmd.Flags().Changed("replication-factor") {
		c.replicas = brokersDefault
	} else if c.replicas < 1 {
		return usagef("--replication-factor must be at least 1")
	}
	c.settings, err = parseAssignments(c.assignments)
	return err
}

func (c *topicCreate) create(cmd *cobra.Command, s *session, args []string) error {
	name := args[0]
	typed, err := fromHuman(config.ScopeTopic, c.settings)
	if err != nil {
		return err
	}
	settings := map[string]*string{}
	for setting, value := range typed {
		settings[setting] = &value
	}
	created, err := s.admin.CreateTopic(cmd.Context(), c.partitions, c.replicas, settings, name)
	existed := c.ifNotExists && errors.Is(err, kerr.TopicAlreadyExists)
	switch {
	case err != nil && !existed:
		return refusal("topic "+name, err, created.ErrMessage)
	case c.json && existed:
		return printJSON(cmd, map[string]any{"topic": name, "created": false})
	case c.json:
		return printJSON(cmd, map[string]any{
			"topic": name, "created": true, "partitions": created.NumPartitions, "replication_factor": created.ReplicationFactor,
		})
	case existed:
		printf(cmd, "Topic %s exists already.\n", name)
	default:
		printf(cmd, "Created topic %s with %s and %s.\n", name,
			words.Count(created.NumPartitions, "partition"), words.Count(created.ReplicationFactor, "replica"))
	}
	return nil
}
