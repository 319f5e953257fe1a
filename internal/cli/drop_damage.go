package cli

import (
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/winnow/winnow/internal/storage"
	"github.com/winnow/winnow/internal/vfs"
	"github.com/winnow/winnow/internal/words"
)

func newDropDamageCommand() *cobra.Command {
	var yes, asJSON bool
	cmd := &cobra.Command{
		Use:   "drop-damage PARTITION_DIR",
		Short: "Remove a stopped broker's unreadable bytes",
		Long: `Remove the bytes of a partition that fail their checksum. The broker must be
stopped. Every readable record keeps its offset.

Nobody knows what damaged bytes hold, so they keep deadlines overdue and erasures
pending. Use this only if there is no other replica: a broker copies a damaged
partition again by itself, but not one whose damage has been dropped.
Without --yes it asks, and refuses where it cannot ask.`,
		Example: "  winnow drop-damage winnow-data/users-0",
		Args:    arguments("PARTITION_DIR"),
		RunE: func(cmd *cobra.Command, args []string) error {
			folder, err := filepath.Abs(args[0])
			if err != nil {
				return err
			}
			name := filepath.Base(folder)
			dropped, err := storage.DropDamage(cmd.Context(), vfs.OS, folder, func(damage []storage.Damage) error {
				if yes {
					return nil
				}
				for _, d := range damage {
					notef(cmd, "%s.", printable(d.Error()))
				}
				return confirm(cmd, "This gives up those records for good.", name)
			})
			if err != nil {
				return err
			}
			if asJSON {
				return printJSON(cmd, map[string][]storage.Damage{"dropped": append([]storage.Damage{}, dropped...)})
			}
			if len(dropped) == 0 {
				printf(cmd, "%s has no damage.\n", printable(name))
			}
			for _, d := range dropped {
				printf(cmd, "Dropped %s of %s, offsets %d to %d.\n", words.Count(d.Bytes, "byte"), printable(name), d.First, d.Next-1)
			}
			return nil
		},
	}
	cmd.Flags().BoolVarP(&yes, "yes", "y", false, "do not ask")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return cmd
}
