package cli

import (
	"errors"
	"net/http"

	"github.com/spf13/cobra"

	"github.com/winnow/winnow/internal/admin"
	"github.com/winnow/winnow/internal/words"
)

// keyBody carries a key's exact bytes; JSON spells them in base64.
type keyBody struct {
	Key []byte `json:"key_base64"`
}

func newGetCommand() *cobra.Command {
	var o online
	var isHex, raw bool
	cmd := &cobra.Command{
		Use:   "get TOPIC KEY",
		Short: "Print the latest value of one key",
		Long: `Print the latest committed value of one key, without scanning the topic.

The status is 1 if the key has no value: never written, deleted or expired.`,
		Example: `  winnow get users u1
  winnow get images 00ff12 --hex --raw > photo.png`,
		Args: arguments("TOPIC", "KEY"),
		RunE: o.run(func(cmd *cobra.Command, s *session, args []string) error {
			key, err := keyBytes(args[1], isHex)
			if err != nil {
				return err
			}
			api, err := s.api(cmd.Context())
			if err != nil {
				return err
			}
			var lookup admin.Lookup
			if err := api.call(cmd.Context(), http.MethodPost, topicPath(args[0], "/get"), keyBody{key}, &lookup); err != nil {
				return err
			}
			if !o.json {
				return printLookup(cmd, lookup, raw)
			}
			if err := printJSON(cmd, lookup); err != nil || lookup.Found {
				return err
			}
			return errNo
		}),
	}
	o.addFlags(cmd.Flags())
	cmd.Flags().BoolVar(&isHex, "hex", false, "KEY is written in hex")
	cmd.Flags().BoolVar(&raw, "raw", false, "print the value's bytes alone: no newline, and no quoting at a terminal")
	cmd.MarkFlagsMutuallyExclusive("json", "raw")
	return cmd
}

func printLookup(cmd *cobra.Command, lookup admin.Lookup, raw bool) error {
	if len(lookup.Partitions) > 1 {
		notef(cmd, "Warning: the key is in %s; the record with the newest timestamp counts.", words.Numbered("partition", lookup.Partitions))
	}
	switch {
	case lookup.Record == nil:
		return errors.New("the topic holds no record of that key")
	case !lookup.Found:
		return errors.New("the key is deleted: its latest record is a tombstone")
	}
	value := lookup.Record.Value
	if !raw && isTerminal(cmd.OutOrStdout()) {
		value = []byte(printable(string(value)))
	}
	if !raw {
		value = append(value, '\n')
	}
	_, err := cmd.OutOrStdout().Write(value)
	return err
}
