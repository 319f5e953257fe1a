package cli

import (
	"cmp"
	"net/http"
	"time"

	"github.com/spf13/cobra"

	"github.com/winnow/winnow/internal/admin"
)

type explainCommand struct {
	online
	key   string
	isHex bool
}

func newExplainCommand() *cobra.Command {
	c := &explainCommand{}
	cmd := &cobra.Command{
		Use:   "explain TOPIC",
		Short: "Tell what will be cleaned, when, and what holds it back",
		Long: `Tell what a topic holds, what will be cleaned and when, what holds that back,
and how long data can stay. The times hold if nothing more is written.

With --key, tell where one key's records are and when each goes.`,
		Example: `  winnow explain users
  winnow explain users --key u1`,
		Args: arguments("TOPIC"),
		PreRunE: func(cmd *cobra.Command, _ []string) error {
			if c.isHex && !cmd.Flags().Changed("key") {
				return usagef("--hex needs --key")
			}
			return nil
		},
		RunE: c.run(c.explain),
	}
	c.addFlags(cmd.Flags())
	cmd.Flags().StringVarP(&c.key, "key", "k", "", "tell the story of this `key`")
	cmd.Flags().BoolVar(&c.isHex, "hex", false, "the key is written in hex")
	return cmd
}

func (c *explainCommand) explain(cmd *cobra.Command, s *session, args []string) error {
	api, err := s.api(cmd.Context())
	if err != nil {
		return err
	}
	if cmd.Flags().Changed("key") {
		return c.explainKey(cmd, api, args[0])
	}
	var explanation admin.Explanation
	if err := api.call(cmd.Context(), http.MethodGet, topicPath(args[0], "/explain"), nil, &explanation); err != nil {
		return err
	}
	if c.json {
		return printJSON(cmd, explanation)
	}
	for _, section := range explanation.Sections {
		printf(cmd, "%s\n", section.Title)
		printSentences(cmd, "  ", section.Sentences)
		printf(cmd, "\n")
	}
	out := newTable(cmd, "SETTING", "VALUE", "SOURCE")
	for _, setting := range explanation.Settings {
		out.row(setting.Name, cmp.Or(setting.Human, "(empty)"), setting.Source)
	}
	return out.flush()
}

func (c *explainCommand) explainKey(cmd *cobra.Command, api *apiClient, topic string) error {
	key, err := keyBytes(c.key, c.isHex)
	if err != nil {
		return err
	}
	var history admin.KeyHistory
	if err := api.call(cmd.Context(), http.MethodPost, topicPath(topic, "/history"), keyBody{key}, &history); err != nil {
		return err
	}
	if c.json {
		return printJSON(cmd, history)
	}
	printSentences(cmd, "", history.Sentences)
	if len(history.Versions) == 0 {
		return nil
	}
	printf(cmd, "\n")
	out := newTable(cmd, "PARTITION", "OFFSET", "DATED (UTC)", "STATE", "GONE BY (UTC)", "VALUE")
	for _, version := range history.Versions {
		record, goneBy := version.Record, "-"
		if version.GoneBy != nil {
			goneBy = version.GoneBy.UTC().Format(time.DateTime)
		}
		const valueWidth = 40
		out.row(record.Partition, record.Offset, time.UnixMilli(record.TimestampMs).UTC().Format(time.DateTime),
			version.State, goneBy, shorten(valueText(record.Value), valueWidth))
	}
	return out.flush()
}
