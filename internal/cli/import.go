package cli

import (
	"github.com/spf13/cobra"

	"github.com/winnow/winnow/internal/config"
	"github.com/winnow/winnow/internal/migrate"
	"github.com/winnow/winnow/internal/words"
)

func newImportCommand() *cobra.Command {
	var opts migrate.Options
	var properties string
	var asJSON, kafkaDefaults bool
	cmd := &cobra.Command{
		Use:   "import KAFKA_LOG_DIR... --into DIR",
		Short: "Turn a stopped Kafka's folders into a Winnow folder",
		Long: `Copy the folders of a stopped Apache Kafka (KRaft, 3.9 or 4.x) into the data
folder of one Winnow node, with the same offsets, topic ids, settings, group
positions, transaction outcomes, ACLs, SCRAM users and quotas. The source is
never changed.

Give every log folder of every broker that holds the only in-sync copy of a
partition. Defaults in Kafka's properties file, such as log.retention.hours, are
not in those folders, and a guess could delete data: pass the file with
--properties, or say with --kafka-defaults that it set none.`,
		Example: `  winnow import /var/lib/kafka --into /var/lib/winnow --properties server.properties
  winnow import broker1 broker2 broker3 --into winnow-data --kafka-defaults`,
		Args: arguments("KAFKA_LOG_DIR..."),
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			if opts.Sources = args; opts.Into == "" {
				return usagef("--into DIR is missing")
			}
			if !cmd.Flags().Changed("node-id") {
				opts.NodeID = -1
			} else if opts.NodeID < 0 {
				return usagef("--node-id must not be negative")
			}
			if properties == "" && !kafkaDefaults {
				return usagef("give Kafka's file with --properties, or --kafka-defaults if Kafka ran on its default settings: " +
					"its folders do not hold settings such as log.retention.hours, and a guess could delete data")
			}
			if properties != "" {
				if opts.Static, err = migrate.ReadDefaults(properties); err != nil {
					return err
				}
			}
			progress := newProgress(cmd)
			if progress.terminal {
				opts.Progress = func(done, total int64) { progress.show("Copying: %d%%", 100*done/max(total, 1)) }
			}
			result, err := migrate.Import(cmd.Context(), opts)
			if progress.clear(); err != nil {
				return err
			}
			if asJSON {
				return printJSON(cmd, result)
			}
			return printImport(cmd, result)
		},
	}
	cmd.Flags().StringVar(&opts.Into, "into", "", "the new data folder, which must be empty or missing")
	cmd.Flags().StringVar(&properties, "properties", "", "a Kafka broker's properties file, whose defaults apply where Winnow's own file gives none")
	cmd.Flags().BoolVar(&kafkaDefaults, "kafka-defaults", false, "Kafka ran on its default settings, such as 7 days of retention")
	cmd.MarkFlagsMutuallyExclusive("properties", "kafka-defaults")
	cmd.Flags().Int32Var(&opts.NodeID, "node-id", 0, "node.id of the new node (default: that of the first broker)")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return cmd
}

func printImport(cmd *cobra.Command, result migrate.Result) error {
	table := newTable(cmd, "TOPIC", "PARTITIONS", "RECORDS", "BYTES", "OWN SETTINGS")
	for _, t := range result.Topics {
		table.row(t.Name, t.Partitions, words.Number(t.Records), words.Number(t.Bytes), len(t.Settings))
	}
	if err := table.flush(); err != nil {
		return err
	}
	printf(cmd, "\n")
	printSentences(cmd, "", result.Notes)
	printf(cmd, "Imported %s of cluster %s. Serve them with %s=%s and %s=%d.\n", words.Count(len(result.Topics), "topic"),
		printable(result.ClusterID), config.LogDirs.Name, printable(result.Into), config.NodeID.Name, result.NodeID)
	return nil
}
