package cli

import (
	"context"
	"fmt"
	"slices"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/winnow/winnow/internal/config"
)

type configCommand struct {
	online
	topic  string
	broker int32
	all    bool
	yes    bool
}

func newConfigCommand() *cobra.Command {
	c := &configCommand{}
	cmd := &cobra.Command{
		Use:   "config",
		Short: "Show and change the settings of a topic, a broker or the cluster",
		Long: `Show and change the settings of a topic (--topic), of a broker (--broker) or,
with neither, the cluster's defaults.

A topic's own value wins over a broker's, then the cluster's, then the one that
the broker was started with. Durations and sizes may be typed as 7d or 1GiB.

A change that deletes records now says which. Without --yes it then asks, and
refuses where it cannot ask.`,
		Example: `  winnow config list --topic clicks --all
  winnow config set --topic clicks retention.ms=3d segment.bytes=64MiB
  winnow config set log.cleanup.policy=compact
  winnow config reset log.cleanup.policy`,
		Args: arguments(),
		RunE: c.run(c.list),
	}
	flags := cmd.PersistentFlags()
	c.addFlags(flags)
	flags.StringVarP(&c.topic, "topic", "t", "", "the `name` of a topic")
	flags.Int32Var(&c.broker, "broker", 0, "the `id` of a broker")
	flags.Bool("cluster", false, "the cluster's defaults, which is what no --topic or --broker means")
	cmd.MarkFlagsMutuallyExclusive("topic", "broker", "cluster")

	list := &cobra.Command{
		Use: "list", Aliases: []string{"describe", "ls"}, Short: "List the settings that are not at their defaults",
		Args: arguments(), RunE: c.run(c.list),
	}
	for _, lister := range []*cobra.Command{cmd, list} {
		lister.Flags().BoolVar(&c.all, "all", false, "list every setting")
	}
	get := &cobra.Command{Use: "get NAME", Short: "Print one setting's exact value", Args: arguments("NAME"), RunE: c.run(c.get)}
	set := &cobra.Command{
		Use: "set NAME=VALUE...", Short: "Change settings: all of them, or none",
		Args: arguments("NAME=VALUE..."), RunE: c.run(c.set),
	}
	reset := &cobra.Command{
		Use: "reset NAME...", Aliases: []string{"unset"}, Short: "Return settings to their defaults",
		Args: arguments("NAME..."), RunE: c.run(c.reset),
	}
	for _, changer := range []*cobra.Command{set, reset} {
		changer.Flags().BoolVarP(&c.yes, "yes", "y", false, "do not ask, even if the change deletes records")
	}
	cmd.AddCommand(list, get, set, reset)
	return cmd
}

func (c *configCommand) target(cmd *cobra.Command, s *session) (target, error) {
	switch {
	case cmd.Flags().Changed("topic"):
		// An empty name, as from an unset shell variable, must not mean the cluster.
		if c.topic == "" {
			return target{}, usagef("--topic is empty")
		}
		return target{config.ScopeTopic, c.topic}, nil
	case cmd.Flags().Changed("broker"):
		return target{config.ScopeBroker, strconv.Itoa(int(c.broker))}, s.checkBroker(cmd.Context(), c.broker)
	}
	return target{scope: config.ScopeCluster}, nil
}

func (s *session) checkBroker(ctx context.Context, id int32) error {
	brokers, err := s.admin.ListBrokers(ctx)
	if err == nil && !slices.Contains(brokers.NodeIDs(), id) {
		return fmt.Errorf("broker %d is not running; those that are: %s", id, joinNumbers(brokers.NodeIDs()))
	}
	return err
}

func (c *configCommand) list(cmd *cobra.Command, s *session, _ []string) error {
	t, err := c.target(cmd, s)
	if err != nil {
		return err
	}
	settings, err := s.effectiveSettings(cmd.Context(), t)
	if err != nil {
		return err
	}
	if !c.all {
		settings = notable(settings)
	}
	if len(settings) == 0 && !c.json {
		notef(cmd, "Nothing is set for %s. --all lists every setting.", t)
	}
	return c.print(cmd, settings)
}

func (c *configCommand) get(cmd *cobra.Command, s *session, args []string) error {
	t, err := c.target(cmd, s)
	if err != nil {
		return err
	}
	if err := checkScope(t.scope, args[0]); err != nil {
		return err
	}
	settings, err := s.effectiveSettings(cmd.Context(), t)
	if err != nil {
		return err
	}
	found, ok := findSetting(settings, args[0])
	switch {
	case !ok:
		return fmt.Errorf("there is no setting %s for %s", args[0], t)
	case c.json:
		return printJSON(cmd, found)
	case found.Value == nil:
		return fmt.Errorf("%s has no value to show: it is not set, or is a secret", found.Name)
	}
	printf(cmd, "%s\n", printable(*found.Value))
	return nil
}

func (c *configCommand) set(cmd *cobra.Command, s *session, args []string) error {
	typed, err := parseAssignments(args)
	if err != nil {
		return err
	}
	return c.alter(cmd, s, typed, nil)
}

func (c *configCommand) reset(cmd *cobra.Command, s *session, args []string) error {
	return c.alter(cmd, s, nil, args)
}

func (c *configCommand) alter(cmd *cobra.Command, s *session, typed config.Values, reset []string) error {
	t, err := c.target(cmd, s)
	if err != nil {
		return err
	}
	changed, err := s.alterSettings(cmd, t, typed, reset, c.yes)
	if err != nil {
		return err
	}
	return c.print(cmd, changed)
}

func (c *configCommand) print(cmd *cobra.Command, settings []setting) error {
	if c.json {
		return printJSON(cmd, map[string]any{"settings": settings})
	}
	return printSettings(cmd, settings)
}
