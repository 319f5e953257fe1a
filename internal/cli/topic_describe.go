package cli

import (
	"context"
	"slices"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/winnow/winnow/internal/config"
	"github.com/winnow/winnow/internal/words"
)

type topicDescription struct {
	topicRow
	Details  []partitionRow `json:"partition_details"`
	Settings []setting      `json:"settings"`
}

// partitionRow has nil offsets while the partition has no leader to ask.
type partitionRow struct {
	Partition   int32   `json:"partition"`
	Leader      int32   `json:"leader"`
	Replicas    []int32 `json:"replicas"`
	InSync      []int32 `json:"in_sync"`
	StartOffset *int64  `json:"start_offset"`
	EndOffset   *int64  `json:"end_offset"`
}

func newTopicDescribeCommand(o *online) *cobra.Command {
	var all bool
	cmd := &cobra.Command{
		Use:   "describe TOPIC",
		Short: "Show a topic's partitions and settings",
		Long: `Show a topic's partitions and settings.

End minus start is not a record count: compaction and transactions leave gaps.
'winnow explain' gives the true one.`,
		Args: arguments("TOPIC"),
		RunE: o.run(func(cmd *cobra.Command, s *session, args []string) error {
			topic, err := s.topic(cmd.Context(), args[0])
			if err != nil {
				return err
			}
			settings, err := s.visibleTopicSettings(cmd.Context(), args)
			if err != nil {
				return err
			}
			description := topicDescription{
				topicRow: newTopicRow(topic, settings[topic.Topic]),
				Details:  s.describePartitions(cmd.Context(), topic),
				Settings: append([]setting{}, settings[topic.Topic]...),
			}
			if o.json {
				return printJSON(cmd, description)
			}
			if !all {
				description.Settings = notable(description.Settings)
			}
			return description.print(cmd)
		}),
	}
	cmd.Flags().BoolVar(&all, "all", false, "show every setting, defaults included")
	return cmd
}

func (s *session) describePartitions(ctx context.Context, topic kadm.TopicDetail) []partitionRow {
	starts, ends := s.listOffsets(ctx, topic, earliestOffset), s.listOffsets(ctx, topic, latestOffset)
	var rows []partitionRow
	for _, p := range topic.Partitions.Sorted() {
		rows = append(rows, partitionRow{
			Partition: p.Partition, Leader: p.Leader, Replicas: p.Replicas, InSync: append([]int32{}, p.ISR...),
			StartOffset: starts[p.Partition], EndOffset: ends[p.Partition],
		})
	}
	return rows
}

// What ListOffsets takes in place of a time.
const (
	latestOffset   = -1
	earliestOffset = -2
)

// listOffsets asks only about partitions that have a leader, and leaves out
// those that fail: a topic is described most often when something is wrong.
func (s *session) listOffsets(ctx context.Context, topic kadm.TopicDetail, which int64) map[int32]*int64 {
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	wanted := kmsg.ListOffsetsRequestTopic{Topic: topic.Topic}
	for _, p := range topic.Partitions {
		if p.Leader >= 0 {
			partition := kmsg.NewListOffsetsRequestTopicPartition()
			partition.Partition, partition.Timestamp = p.Partition, which
			wanted.Partitions = append(wanted.Partitions, partition)
		}
	}
	request := kmsg.NewPtrListOffsetsRequest()
	request.Topics = append(request.Topics, wanted)
	offsets := map[int32]*int64{}
	for _, shard := range s.kafka.RequestSharded(ctx, request) {
		response, ok := shard.Resp.(*kmsg.ListOffsetsResponse)
		if !ok || shard.Err != nil {
			continue
		}
		for _, answer := range response.Topics {
			for _, p := range answer.Partitions {
				if p.ErrorCode == 0 {
					offsets[p.Partition] = &p.Offset
				}
			}
		}
	}
	return offsets
}

// notable keeps the settings that someone has set, and the policy.
func notable(settings []setting) []setting {
	return slices.DeleteFunc(slices.Clone(settings), func(s setting) bool {
		return s.Source == config.SourceDefault.String() && s.Name != config.CleanupPolicy.Name
	})
}

func (d topicDescription) print(cmd *cobra.Command) error {
	printf(cmd, "Topic %s has %s and %s.\n\n", d.Name, words.Count(d.Partitions, "partition"), words.Count(d.ReplicationFactor, "replica"))
	out := newTable(cmd, "PARTITION", "LEADER", "REPLICAS", "IN SYNC", "START", "END")
	for _, p := range d.Details {
		var leader, start, end any = "none", "?", "?"
		if p.Leader >= 0 {
			leader = p.Leader
		}
		if p.StartOffset != nil && p.EndOffset != nil {
			start, end = *p.StartOffset, *p.EndOffset
		}
		out.row(p.Partition, leader, joinNumbers(p.Replicas), joinNumbers(p.InSync), start, end)
	}
	if err := out.flush(); err != nil || len(d.Settings) == 0 {
		return err
	}
	printf(cmd, "\n")
	return printSettings(cmd, d.Settings)
}
