// Package cli is the winnow command. Each command has a file, in which it
// parses its flags, calls a package or a broker, and prints a table or JSON.
package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"
)

// Exit statuses.
const (
	exitDone   = 0
	exitFailed = 1
	exitUsage  = 2
)

// After a signal, a command has stopGrace to hear from a broker about what is
// under way, and is ended at stopTimeout whatever it is doing.
const (
	stopGrace   = time.Second
	stopTimeout = stopGrace + 500*time.Millisecond
)

var errInterrupted = errors.New("interrupted")

// errNo ends a command with status 1 and no message: it has printed its answer,
// and the answer is "no".
var errNo = errors.New("the answer is no")

// usageError is a mistake in the command line.
type usageError struct{ error }

func usagef(format string, args ...any) error {
	return usageError{fmt.Errorf(format, args...)}
}

func newRootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "winnow",
		Short: "A Kafka-compatible broker that forgets on time",
		Long: `Winnow is a Kafka-compatible broker that forgets on time.

Exit status: 0 done, 1 failed or "no", 2 wrong usage.`,
		Version:       version(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	section := func(title string, commands ...*cobra.Command) {
		root.AddGroup(&cobra.Group{ID: title, Title: title + ":"})
		for _, command := range commands {
			command.GroupID = title
			root.AddCommand(command)
		}
	}
	section("Broker", newServeCommand())
	section("Topics and records",
		newTopicCommand(),
		newConfigCommand(),
		newProduceCommand(),
		newConsumeCommand(),
		newGetCommand(),
		newSnapshotCommand(),
	)
	section("Cleanup",
		newExplainCommand(),
		newCompactCommand(),
		newEraseCommand(),
		newReceiptsCommand(),
		newPurgeCommand(),
	)
	section("Also for Apache Kafka",
		newAuditCommand(),
		newPlanCommand(),
	)
	section("Offline, on files",
		newInspectCommand(),
		newImportCommand(),
		newDropDamageCommand(),
	)
	root.AddCommand(newVersionCommand())
	root.SetVersionTemplate("winnow {{.Version}}\n")

	// Known here too, so that in "winnow --json topic list" it takes no value.
	root.Flags().Bool("json", false, "")
	root.Flags().Lookup("json").Hidden = true
	return root
}

func init() { cobra.EnableCommandSorting = false }

// Main runs the command line and returns the exit status.
func Main(args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop) // A second signal kills the process.

	root := newRootCommand()
	root.SetArgs(args)
	root.SetIn(stdin)
	root.SetOut(stdout)
	root.SetErr(stderr)
	started := false
	watchStart(root, &started)

	command, err := execute(ctx, root, args)
	_, misused := errors.AsType[usageError](err)
	switch {
	case err == nil:
		return exitDone
	case errors.Is(err, errNo):
		return exitFailed
	case errors.Is(err, errInterrupted):
	case misused || !started:
		fmt.Fprintf(stderr, "winnow: %s\nRun '%s --help' for usage.\n", strings.TrimSpace(err.Error()), command.CommandPath())
		return exitUsage
	case errors.Is(err, context.Canceled):
		err = errInterrupted
	}
	fmt.Fprintf(stderr, "winnow: %s\n", printable(strings.ReplaceAll(err.Error(), "\n", "; ")))
	return exitFailed
}

// execute runs a command. After a signal it waits no longer than stopTimeout, since
// not every wait can be cancelled: a write to a pipe that nobody reads cannot.
func execute(ctx context.Context, root *cobra.Command, args []string) (*cobra.Command, error) {
	// A broker stops cleanly, and an import removes what it has copied, however long that takes.
	if command, _, _ := root.Find(args); command.Name() == "serve" || command.Name() == "import" {
		return root.ExecuteContextC(ctx)
	}
	type outcome struct {
		command *cobra.Command
		err     error
	}
	ended := make(chan outcome, 1)
	go func() {
		command, err := root.ExecuteContextC(ctx)
		ended <- outcome{command, err}
	}()
	patience, cancel := outlast(ctx, stopTimeout)
	defer cancel()
	select {
	case o := <-ended:
		return o.command, o.err
	case <-patience.Done():
		return root, errInterrupted
	}
}

// outlast returns a context that ends a grace period after ctx does.
func outlast(ctx context.Context, grace time.Duration) (context.Context, context.CancelFunc) {
	later, cancel := context.WithCancel(context.WithoutCancel(ctx))
	stop := context.AfterFunc(ctx, func() { time.AfterFunc(grace, cancel) })
	return later, func() {
		stop()
		cancel()
	}
}

// watchStart notes when a command's own code begins. Whatever fails before
// that is cobra refusing the command line.
func watchStart(command *cobra.Command, started *bool) {
	if run := command.RunE; run != nil {
		command.RunE = func(cmd *cobra.Command, args []string) error {
			*started = true
			return run(cmd, args)
		}
	}
	for _, child := range command.Commands() {
		watchStart(child, started)
	}
}

// arguments checks positional arguments against their names. A name in
// brackets is optional, and a last name that ends in "..." may repeat.
func arguments(names ...string) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if len(args) < len(names) && !strings.HasPrefix(names[len(args)], "[") {
			return usagef("%s is missing", strings.TrimSuffix(names[len(args)], "..."))
		}
		// An unset shell variable must not stand for a name.
		if len(names) > 0 && len(args) > 0 && args[0] == "" {
			return usagef("%s is empty", strings.Trim(names[0], "[]."))
		}
		if len(args) <= len(names) || len(names) > 0 && strings.HasSuffix(names[len(names)-1], "...") {
			return nil
		}
		if !cmd.HasSubCommands() {
			return usagef("too many arguments: expected %d, got %d", len(names), len(args))
		}
		var known []string
		for _, child := range cmd.Commands() {
			known = append(known, child.Name())
		}
		return usagef("unknown command %q: choose from %s", args[0], strings.Join(known, ", "))
	}
}
