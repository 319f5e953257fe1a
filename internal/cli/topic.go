package cli

import "github.com/spf13/cobra"

func newTopicCommand() *cobra.Command {
	o := &online{}
	cmd := &cobra.Command{
		Use:     "topic",
		Aliases: []string{"topics"},
		Short:   "Create, list, describe, alter and delete topics",
		Args:    arguments(),
		RunE: func(*cobra.Command, []string) error {
			return usagef("say what to do: create, list, describe, alter or delete")
		},
	}
	o.addFlags(cmd.PersistentFlags())
	cmd.AddCommand(
		newTopicCreateCommand(o),
		newTopicListCommand(o),
		newTopicDescribeCommand(o),
		newTopicAlterCommand(o),
		newTopicDeleteCommand(o),
	)
	return cmd
}
