package cli

import (
	"net/http"
	"time"

	"github.com/spf13/cobra"

	"github.com/winnow/winnow/internal/admin"
	"github.com/winnow/winnow/internal/config"
	"github.com/winnow/winnow/internal/words"
)

func newCompactCommand() *cobra.Command {
	var o online
	cmd := &cobra.Command{
		Use:   "compact TOPIC",
		Short: "Compact a topic now",
		Long: `Compact every replica of a topic now, the active segments included, and wait.

Records younger than min.compaction.lag.ms stay, as do tombstones until their
delete.retention.ms is over. An interrupt ends the waiting, not the compaction.`,
		Args: arguments("TOPIC"),
		RunE: o.run(func(cmd *cobra.Command, s *session, args []string) error {
			compaction, err := awaitCompaction(cmd, s, args[0])
			if err != nil {
				return err
			}
			if o.json {
				err = printJSON(cmd, compaction)
			} else {
				printCompaction(cmd, compaction)
			}
			if err == nil && compaction.State != admin.CompactionDone {
				return errNo
			}
			return err
		}),
	}
	o.addFlags(cmd.Flags())
	return cmd
}

func awaitCompaction(cmd *cobra.Command, s *session, topic string) (compaction admin.Compaction, err error) {
	ctx, began := cmd.Context(), time.Now()
	api, err := s.api(ctx)
	if err != nil {
		return compaction, err
	}
	progress := newProgress(cmd)
	defer progress.clear()
	err = api.call(ctx, http.MethodPost, topicPath(topic, "/compactions"), nil, &compaction)
	for err == nil && compaction.State == admin.CompactionRunning {
		if time.Since(began) > quietSpell {
			progress.show("Compacting %s: %d%%, with %s to go", topic, compaction.Percent,
				words.Count(compaction.TotalReplicas-compaction.DoneReplicas, "partition replica"))
		}
		if err = pause(ctx, began); err == nil {
			err = api.call(ctx, http.MethodGet, topicPath(topic, "/compactions/"+compaction.ID), nil, &compaction)
		}
	}
	return compaction, err
}

func printCompaction(cmd *cobra.Command, c admin.Compaction) {
	if c.State == admin.CompactionDone {
		printf(cmd, "Compacted %s from %s (%s) to %s (%s).\n", c.Topic,
			words.Count(c.RecordsBefore, "record"), config.FormatBytes(c.BytesBefore), words.Number(c.RecordsAfter), config.FormatBytes(c.BytesAfter))
	} else {
		printf(cmd, "Could not compact all of %s.\n", c.Topic)
	}
	printSentences(cmd, "", c.Notes)
}
