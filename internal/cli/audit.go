package cli

import (
	"bytes"
	"cmp"
	"context"
	"os"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/winnow/winnow/internal/audit"
	"github.com/winnow/winnow/internal/config"
)

type auditCommand struct {
	online
	deadline string
	htmlPath string
	internal bool
	options  audit.Options
}

func newAuditCommand() *cobra.Command {
	c := &auditCommand{}
	cmd := &cobra.Command{
		Use:   "audit [TOPIC...] --deadline DURATION",
		Short: "Tell how long data can stay, on Winnow or Apache Kafka",
		Long: `Tell how long a record, an overwritten value and a deleted key can stay in each
topic, under the real rules of the broker, and what would meet a deadline.

It only reads. The status is 1 if any topic can exceed the deadline.`,
		Example: `  winnow audit --deadline 30d --bootstrap-server kafka:9092
  winnow audit --deadline 30d --command-config client.properties --html report.html`,
		Args:    arguments("[TOPIC]..."),
		PreRunE: c.check,
		RunE:    c.run(c.audit),
	}
	flags := cmd.Flags()
	c.addFlags(flags)
	flags.StringVar(&c.deadline, "deadline", "", "the `duration` within which data must be gone, such as 30d")
	flags.StringVar(&c.htmlPath, "html", "", "also write a self-contained report to this `file`; - prints it instead of the table")
	flags.BoolVar(&c.internal, "internal", false, "audit the broker's own topics too")
	flags.IntVar(&c.options.SampleRecords, "sample", audit.DefaultSampleRecords, "how many `records` of each topic to read; 0 reads none")
	return cmd
}

func (c *auditCommand) check(*cobra.Command, []string) (err error) {
	if c.deadline == "" {
		return usagef("--deadline is missing: say within what time data must be gone, such as --deadline 30d")
	}
	if _, err := strconv.ParseFloat(strings.TrimSpace(c.deadline), 64); err == nil {
		return usagef("--deadline %s needs a unit, such as %[1]sd or %[1]sms", c.deadline)
	}
	if c.options.DeadlineMs, err = config.ParseDurationMs(c.deadline); err != nil {
		return usagef("--deadline: %w", err)
	}
	switch {
	case c.options.DeadlineMs <= 0:
		return usagef("--deadline must be longer than 0")
	case c.options.SampleRecords < 0:
		return usagef("--sample cannot be negative")
	case c.json && c.htmlPath == "-":
		return usagef("--json and --html - would both print; give --html a file")
	}
	return nil
}

// describeCluster looks at a cluster for audit and plan.
func (o *online) describeCluster(ctx context.Context, s *session, selection audit.Selection) (*audit.Cluster, error) {
	broker := audit.Kafka
	if _, isWinnow := s.httpAddress(); isWinnow {
		broker = audit.Winnow
	}
	cluster, err := audit.Describe(ctx, s.kafka, broker, selection)
	if err != nil {
		return nil, refusal("the cluster", err, "")
	}
	cluster.Bootstrap, cluster.CommandConfig = s.address, o.commandConfig
	return cluster, nil
}

func (c *auditCommand) audit(cmd *cobra.Command, s *session, topics []string) error {
	cluster, err := c.describeCluster(cmd.Context(), s, audit.Selection{Topics: topics, Internal: c.internal})
	if err != nil {
		return err
	}
	report, err := audit.Audit(cmd.Context(), cluster, c.options)
	if err != nil {
		return err
	}
	switch {
	case c.htmlPath == "-":
		err = report.WriteHTML(cmd.OutOrStdout())
	case c.json:
		err = printJSON(cmd, report)
	default:
		err = printReport(cmd, report)
	}
	if err == nil && c.htmlPath != "" && c.htmlPath != "-" {
		var page bytes.Buffer
		if err = report.WriteHTML(&page); err == nil {
			err = os.WriteFile(c.htmlPath, page.Bytes(), 0o600)
		}
	}
	if err == nil && !report.OK {
		return errNo
	}
	return err
}

func printReport(cmd *cobra.Command, report audit.Report) error {
	if len(report.Topics) > 0 {
		out := newTable(cmd, "TOPIC", "POLICY", "ANY RECORD", "OVERWRITTEN VALUE", "DELETED KEY", "RESULT")
		for _, topic := range report.Topics {
			longest := topic.Lifetimes()
			out.row(topic.Topic, cmp.Or(topic.CleanupPolicy, "-"), longest[0], longest[1], longest[2], topic.Result())
		}
		if err := out.flush(); err != nil {
			return err
		}
		printf(cmd, "\n")
	}
	for _, topic := range report.Topics {
		if len(topic.Findings) == 0 {
			continue
		}
		var sentences []string
		for _, finding := range topic.Findings {
			sentences = append(sentences, finding.Text)
		}
		sentences = append(sentences, topic.Evidence.Sentence())
		if topic.Fix != nil {
			sentences = append(sentences, strings.TrimSpace("Fix: "+topic.Fix.Note))
		}
		printf(cmd, "%s\n", topic.Topic)
		printSentences(cmd, "  ", sentences)
		if topic.Fix != nil && topic.Fix.Command != "" {
			printf(cmd, "    %s\n", printable(topic.Fix.Command))
		}
		printf(cmd, "\n")
	}
	printSentences(cmd, "", append(append([]string{report.Summary(), report.Sampled}, report.Unseen...), report.Disclaimer))
	return nil
}
