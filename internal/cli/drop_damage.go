package cli

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/winnow/winnow/internal/admin"
	"github.com/winnow/winnow/internal/storage"
	"github.com/winnow/winnow/internal/vfs"
	"github.com/winnow/winnow/internal/words"
)

type dropDamage struct {
	online
	yes bool
}

func newDropDamageCommand() *cobra.Command {
	var d dropDamage
	cmd := &cobra.Command{
		Use:   "drop-damage TOPIC | PARTITION_DIR",
		Short: "Give up bytes that cannot be read",
		Long: `Remove the bytes of a topic that fail their checksum. Every readable record keeps
its offset. Given a partition's folder, it also works while the broker is stopped.

Nobody knows what damaged bytes hold, so reads stop at them, deadlines are overdue
and erasures stay pending. Once they are dropped, a value that one of the lost
records had overwritten or deleted can show again.

Use this only if there is no other replica: a broker copies a damaged partition
again by itself, but not one whose damage has been dropped.
Without --yes it asks, and refuses where it cannot ask.`,
		Example: `  winnow drop-damage users
  winnow drop-damage winnow-data/users-0`,
		Args: arguments("TOPIC"),
		RunE: d.execute,
	}
	d.addFlags(cmd.Flags())
	cmd.Flags().BoolVarP(&d.yes, "yes", "y", false, "do not ask")
	return cmd
}

func (d *dropDamage) execute(cmd *cobra.Command, args []string) error {
	if !isPartitionFolder(args[0]) {
		return d.run(func(cmd *cobra.Command, s *session, _ []string) error {
			return d.onBroker(cmd, s, args[0], func(admin.Damage) bool { return true })
		})(cmd, args)
	}
	folder, err := filepath.Abs(args[0])
	if err != nil {
		return err
	}
	if err := d.onDisk(cmd, folder); !errors.Is(err, vfs.ErrLocked) {
		return err
	}
	err = d.run(func(cmd *cobra.Command, s *session, _ []string) error { return d.onOwner(cmd, s, folder) })(cmd, args)
	if err != nil {
		return fmt.Errorf("a broker is running on that folder, and was asked to do it: %w", err)
	}
	return nil
}

// isPartitionFolder tells a path from a topic's name, which has no separator.
func isPartitionFolder(arg string) bool {
	_, named := storage.SplitFolderName(arg)
	info, err := os.Stat(arg)
	return arg == "." || strings.ContainsRune(arg, filepath.Separator) || named && err == nil && info.IsDir()
}

func (d *dropDamage) onDisk(cmd *cobra.Command, folder string) error {
	name := filepath.Base(folder)
	dropped, err := storage.DropDamage(cmd.Context(), vfs.OS, folder, func(damage []storage.Damage) error {
		return d.approve(cmd, name, damage)
	})
	if err != nil {
		return err
	}
	return d.print(cmd, name, dropped)
}

// onOwner asks the broker that holds a folder's lock, and no other.
func (d *dropDamage) onOwner(cmd *cobra.Command, s *session, folder string) error {
	tp, _ := storage.SplitFolderName(filepath.Base(folder))
	owner, err := storage.ReadIdentity(vfs.OS, filepath.Dir(folder))
	if err != nil {
		return err
	}
	metadata, err := s.admin.Metadata(cmd.Context(), tp.Topic)
	switch leader := metadata.Topics[tp.Topic].Partitions[tp.Partition].Leader; {
	case err != nil:
		return err
	case metadata.Cluster != owner.ClusterID:
		return fmt.Errorf("the broker at %s is of another cluster; give --bootstrap-server", s.address)
	case leader != owner.NodeID:
		return fmt.Errorf("broker %d does not lead %s, so it copies that partition again by itself", owner.NodeID, tp)
	}
	return d.onBroker(cmd, s, tp.Topic, func(damage admin.Damage) bool { return damage.Partition == tp.Partition })
}

func (d *dropDamage) onBroker(cmd *cobra.Command, s *session, topic string, chosen func(admin.Damage) bool) error {
	api, err := s.api(cmd.Context())
	if err != nil {
		return err
	}
	var list, left admin.DamageList
	if err := api.call(cmd.Context(), http.MethodGet, topicPath(topic, "/damage"), nil, &list); err != nil {
		return err
	}
	list.Damage = slices.DeleteFunc(list.Damage, func(damage admin.Damage) bool { return !chosen(damage) })
	var stretches []storage.Damage
	for _, damage := range list.Damage {
		stretches = append(stretches, damage.Damage)
	}
	if len(stretches) == 0 {
		return d.print(cmd, topic, nil)
	}
	if err := d.approve(cmd, topic, stretches); err != nil {
		return err
	}
	if err := api.call(cmd.Context(), http.MethodPost, topicPath(topic, "/damage/drop"), list, &left); err != nil {
		return err
	}
	if slices.ContainsFunc(left.Damage, chosen) {
		return fmt.Errorf("%s has damage that was not listed a moment ago; run this again", topic)
	}
	return d.print(cmd, topic, stretches)
}

func (d *dropDamage) approve(cmd *cobra.Command, name string, damage []storage.Damage) error {
	if d.yes {
		return nil
	}
	for _, stretch := range damage {
		notef(cmd, "%s.", printable(stretch.Error()))
	}
	return confirm(cmd, "This gives up those records for good, and values that they overwrote or deleted can show again.", name)
}

func (d *dropDamage) print(cmd *cobra.Command, name string, dropped []storage.Damage) error {
	if d.json {
		return printJSON(cmd, map[string][]storage.Damage{"dropped": append([]storage.Damage{}, dropped...)})
	}
	if len(dropped) == 0 {
		printf(cmd, "%s has no damage that has been found.\n", printable(name))
	}
	for _, stretch := range dropped {
		printf(cmd, "Dropped %s of %s, offsets %d to %d.\n", words.Count(stretch.Bytes, "byte"),
			printable(filepath.Base(filepath.Dir(stretch.File))), stretch.First, stretch.Next-1)
	}
	return nil
}
