package cli

import (
	"errors"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kerr"
)

func newTopicDeleteCommand(o *online) *cobra.Command {
	var yes, ifExists bool
	cmd := &cobra.Command{
		Use:   "delete TOPIC",
		Short: "Delete a topic and its records",
		Long:  "Delete a topic and its records. At a terminal it asks first.",
		Args:  arguments("TOPIC"),
		RunE: o.run(func(cmd *cobra.Command, s *session, args []string) error {
			name := args[0]
			_, err := s.topic(cmd.Context(), name)
			if err == nil && !yes && isTerminal(cmd.InOrStdin()) {
				err = confirm(cmd, "This deletes topic "+name+" and all its records.", name)
			}
			if err == nil {
				deleted, failure := s.admin.DeleteTopic(cmd.Context(), name)
				err = refusal("topic "+name, failure, deleted.ErrMessage)
			}
			missing := ifExists && errors.Is(err, kerr.UnknownTopicOrPartition)
			switch {
			case err != nil && !missing:
				return err
			case o.json:
				return printJSON(cmd, map[string]any{"topic": name, "deleted": !missing})
			case missing:
				printf(cmd, "Topic %s does not exist.\n", printable(name))
			default:
				printf(cmd, "Deleted topic %s.\n", name)
			}
			return nil
		}),
	}
	cmd.Flags().BoolVarP(&yes, "yes", "y", false, "do not ask")
	cmd.Flags().BoolVar(&ifExists, "if-exists", false, "succeed if the topic does not exist")
	return cmd
}
