package cli

import (
	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/winnow/winnow/internal/config"
)

type topicRow struct {
	Name              string `json:"name"`
	Internal          bool   `json:"internal"`
	Partitions        int    `json:"partitions"`
	ReplicationFactor int    `json:"replication_factor"`
	// CleanupPolicy is nil where the user may not see the topic's settings.
	CleanupPolicy *string `json:"cleanup_policy"`
}

func newTopicRow(topic kadm.TopicDetail, settings []setting) topicRow {
	row := topicRow{
		Name: topic.Topic, Internal: topic.IsInternal,
		Partitions: len(topic.Partitions), ReplicationFactor: topic.Partitions.NumReplicas(),
	}
	if policy, ok := findSetting(settings, config.CleanupPolicy.Name); ok {
		row.CleanupPolicy = policy.Value
	}
	return row
}

func newTopicListCommand(o *online) *cobra.Command {
	var internal bool
	cmd := &cobra.Command{
		Use:     "list",
		Aliases: []string{"ls"},
		Short:   "List topics",
		Args:    arguments(),
		RunE: o.run(func(cmd *cobra.Command, s *session, _ []string) error {
			topics, err := s.admin.ListTopicsWithInternal(cmd.Context())
			if err != nil {
				return err
			}
			if !internal {
				topics.FilterInternal()
			}
			settings, err := s.visibleTopicSettings(cmd.Context(), topics.Names())
			if err != nil {
				return err
			}
			rows := []topicRow{}
			for _, topic := range topics.Sorted() {
				rows = append(rows, newTopicRow(topic, settings[topic.Topic]))
			}
			if o.json {
				return printJSON(cmd, map[string]any{"topics": rows})
			}
			return printTopicRows(cmd, rows, settings)
		}),
	}
	cmd.Flags().BoolVar(&internal, "internal", false, "list the broker's own topics too")
	return cmd
}

func printTopicRows(cmd *cobra.Command, rows []topicRow, settings map[string][]setting) error {
	if len(rows) == 0 {
		notef(cmd, "There are no topics. Create one with 'winnow topic create NAME'.")
		return nil
	}
	out := newTable(cmd, "TOPIC", "PARTITIONS", "REPLICAS", "POLICY", "RETENTION")
	for _, row := range rows {
		policy, retention := "?", "?"
		if row.CleanupPolicy != nil {
			policy, retention = *row.CleanupPolicy, "-"
			if policy == "" {
				policy = "none"
			}
			if (config.Layers{Topic: config.Values{config.CleanupPolicy.Name: *row.CleanupPolicy}}).TopicSettings().Delete {
				value, _ := findSetting(settings[row.Name], config.RetentionMs.Name)
				retention = value.human
			}
		}
		out.row(row.Name, row.Partitions, row.ReplicationFactor, policy, retention)
	}
	return out.flush()
}
