package cli

import (
	"errors"
	"slices"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/winnow/winnow/internal/words"
)

func newTopicDeleteCommand(o *online) *cobra.Command {
	var yes, ifExists bool
	cmd := &cobra.Command{
		Use:   "delete TOPIC",
		Short: "Delete a topic and its records",
		Long:  "Delete a topic and its records. Without --yes it asks, and refuses where it cannot ask.",
		Args:  arguments("TOPIC"),
		RunE: o.run(func(cmd *cobra.Command, s *session, args []string) error {
			name := args[0]
			err := s.deleteTopic(cmd, name, yes)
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

func (s *session) deleteTopic(cmd *cobra.Command, name string, yes bool) error {
	ctx := cmd.Context()
	topic, err := s.topic(ctx, name)
	if err != nil {
		return err
	}
	if !yes {
		if err := s.confirmTopic(cmd, "This deletes topic "+name+" and all its records.", topic); err != nil {
			return err
		}
	}
	running, err := s.admin.ListBrokers(ctx)
	if err != nil {
		return err
	}
	deleted, err := s.admin.DeleteTopic(ctx, name)
	if err != nil {
		return refusal("topic "+name, err, deleted.ErrMessage)
	}
	down := slices.DeleteFunc(holders(topic), func(id int32) bool { return slices.Contains(running.NodeIDs(), id) })
	if len(down) > 0 {
		notef(cmd, "The records stay on the disk of %s until it runs again.", words.Numbered("broker", down))
	}
	return nil
}
