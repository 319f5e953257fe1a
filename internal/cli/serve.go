package cli

import (
	"errors"
	"log/slog"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/winnow/winnow/internal/config"
	"github.com/winnow/winnow/internal/quorum"
	"github.com/winnow/winnow/internal/server"
)

type serveCommand struct {
	overrides           []string
	logLevel, logFormat string
}

func newServeCommand() *cobra.Command {
	c := &serveCommand{}
	cmd := &cobra.Command{
		Use:   "serve [server.properties]",
		Short: "Run a broker",
		Long: `Run a broker until SIGTERM or Ctrl-C.

Settings come from a Kafka KRaft properties file, then from variables such as
KAFKA_LOG_DIRS, KAFKA_CFG_LOG_DIRS and WINNOW_LOG_DIRS, then from --override; the
later wins. With none, the data is in ./winnow-data, Kafka's protocol on
127.0.0.1:9092 and HTTP on 127.0.0.1:8092.`,
		Example: `  winnow serve
  winnow serve server.properties --override log.dirs=/var/lib/winnow`,
		Args: arguments("[FILE]"),
		RunE: c.serve,
	}
	flags := cmd.Flags()
	flags.StringArrayVar(&c.overrides, "override", nil, "a setting as `key=value` (repeatable)")
	flags.StringVar(&c.logLevel, "log-level", "info", "the least `level` to log: debug, info, warn or error")
	flags.StringVar(&c.logFormat, "log-format", "text", "the log's `format`: text or json")
	return cmd
}

func (c *serveCommand) logger(cmd *cobra.Command) (*slog.Logger, error) {
	var level slog.Level
	if level.UnmarshalText([]byte(c.logLevel)) != nil {
		return nil, usagef("--log-level must be debug, info, warn or error")
	}
	switch options := (&slog.HandlerOptions{Level: level}); strings.ToLower(c.logFormat) {
	case "text":
		return slog.New(slog.NewTextHandler(cmd.ErrOrStderr(), options)), nil
	case "json":
		return slog.New(slog.NewJSONHandler(cmd.ErrOrStderr(), options)), nil
	}
	return nil, usagef("--log-format must be text or json")
}

func (c *serveCommand) serve(cmd *cobra.Command, args []string) error {
	logger, err := c.logger(cmd)
	if err != nil {
		return err
	}
	for _, override := range c.overrides {
		if !strings.Contains(override, "=") {
			return usagef("--override takes key=value")
		}
	}
	path := ""
	if len(args) > 0 {
		path = args[0]
	}
	startup, err := config.Load(path, os.Environ(), c.overrides)
	if err != nil {
		return err
	}
	if len(startup.Variables) > 0 {
		logger.Info("read settings from the environment", "variables", strings.Join(startup.Variables, ", "))
	}

	ctx := cmd.Context()
	broker, err := server.Start(ctx, server.Options{
		Static: startup.Values, Ignored: startup.Ignored, Logger: logger, Version: version(),
		ClusterOptions: server.ClusterOptions{OpenCluster: quorum.Open},
	})
	if err != nil {
		select {
		case <-ctx.Done():
			// Being told to stop is no failure, however early, and whatever step it cut short.
			logger.Info("stopped while starting", "error", err)
			return nil
		default:
			return err
		}
	}
	select {
	case <-ctx.Done():
		return broker.Close()
	case fault := <-broker.Failed():
		return errors.Join(fault, broker.Close())
	}
}
