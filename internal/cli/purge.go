package cli

import (
	"net/http"

	"github.com/spf13/cobra"

	"github.com/winnow/winnow/internal/admin"
	"github.com/winnow/winnow/internal/words"
)

func newPurgeCommand() *cobra.Command {
	var o online
	var yes bool
	cmd := &cobra.Command{
		Use:   "purge TOPIC",
		Short: "Remove all of a topic's records",
		Long: `Remove all of a topic's records from the disk, under any policy.

The topic, its settings and its offsets stay. Consumers get no tombstones.
Without --yes it asks, and refuses where it cannot ask.`,
		Args: arguments("TOPIC"),
		RunE: o.run(func(cmd *cobra.Command, s *session, args []string) error {
			name := args[0]
			api, err := s.api(cmd.Context())
			if err != nil {
				return err
			}
			topic, err := s.topic(cmd.Context(), name)
			if err != nil {
				return err
			}
			if !yes {
				if err := s.confirmTopic(cmd, "This removes every record of topic "+name+".", topic); err != nil {
					return err
				}
			}
			var purged admin.Purged
			if err := api.call(cmd.Context(), http.MethodPost, topicPath(name, "/purge"), map[string]string{"confirm": name}, &purged); err != nil {
				return err
			}
			if o.json {
				return printJSON(cmd, purged)
			}
			printf(cmd, "Purged %s from %s.\n", words.Count(purged.RecordsRemoved, "record"), name)
			printSentences(cmd, "", purged.Notes)
			return nil
		}),
	}
	o.addFlags(cmd.Flags())
	cmd.Flags().BoolVarP(&yes, "yes", "y", false, "do not ask")
	return cmd
}
