package cli

import (
	"cmp"

	"github.com/spf13/cobra"

	"github.com/winnow/winnow/internal/scan"
)

// snapshotMemoryBytes holds about five million short keys; more take more passes.
const snapshotMemoryBytes = 512 << 20

func newSnapshotCommand() *cobra.Command {
	var o online
	var printer recordPrinter
	cmd := &cobra.Command{
		Use:   "snapshot TOPIC",
		Short: "Print the latest value of every key",
		Long: `Print the latest committed value of every key that is not deleted.

The result is the same before and after compaction, under any policy. Records
without a key are left out.`,
		Example: `  winnow snapshot users
  winnow snapshot users --json > users.jsonl`,
		Args: arguments("TOPIC"),
		RunE: o.run(func(cmd *cobra.Command, s *session, args []string) error {
			topic, err := s.topic(cmd.Context(), args[0])
			if err != nil {
				return err
			}
			printer.start(cmd, o.json)
			records := scan.NewKafka(s.kafka, topic).Acknowledged()
			err = scan.Snapshot(cmd.Context(), records, int32(len(topic.Partitions)), snapshotMemoryBytes, printer.print)
			return cmp.Or(readFailure(topic.Topic, err), printer.flush())
		}),
	}
	o.addFlags(cmd.Flags())
	printer.addFlags(cmd)
	return cmd
}
