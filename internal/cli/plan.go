package cli

import (
	"fmt"
	"math"
	"slices"

	"github.com/spf13/cobra"

	"github.com/winnow/winnow/internal/audit"
	"github.com/winnow/winnow/internal/config"
	"github.com/winnow/winnow/internal/words"
)

type planCommand struct {
	online
	assignments []string
	sample      string

	typed    config.Values
	proposal audit.Proposal
}

func newPlanCommand() *cobra.Command {
	c := &planCommand{}
	cmd := &cobra.Command{
		Use:   "plan [TOPIC] --set NAME=VALUE",
		Short: "Estimate what a change of settings would do, on Winnow or Apache Kafka",
		Long: `Estimate what a change to a topic or, without one, to the cluster's defaults
would delete now, the disk that it would need in the long run, how far back one
could replay, and which groups would lose unread records. It changes nothing.`,
		Example: `  winnow plan clicks --set retention.ms=3d --price 0.08
  winnow plan --set log.cleanup.policy=compact`,
		Args:    arguments("[TOPIC]"),
		PreRunE: c.check,
		RunE:    c.run(c.plan),
	}
	flags := cmd.Flags()
	c.addFlags(flags)
	addSetFlag(flags, &c.assignments, "set")
	flags.Float64Var(&c.proposal.Price, "price", 0, "what one GiB of disk costs a month, in any currency")
	flags.StringVar(&c.sample, "sample", config.FormatBytes(audit.DefaultSampleBytes), "the `size` up to which to read each topic; a larger one is sampled")
	return cmd
}

func (c *planCommand) check(*cobra.Command, []string) (err error) {
	if len(c.assignments) == 0 {
		return usagef("--set is missing: say what to change, such as --set retention.ms=3d")
	}
	if price := c.proposal.Price; price < 0 || math.IsNaN(price) || price > math.MaxInt32 {
		return usagef("--price must be an amount of money, such as 0.08")
	}
	if c.proposal.SampleBytes, err = config.ParseBytes(c.sample); err != nil || c.proposal.SampleBytes <= 0 {
		return usagef("--sample must be a size, such as 256MiB")
	}
	c.typed, err = parseAssignments(c.assignments)
	return err
}

// topicNames takes each setting by its topic name or by the name of its default.
func topicNames(typed config.Values) (config.Values, error) {
	values, table := config.Values{}, config.TopicTable()
	for name, text := range typed {
		at := slices.IndexFunc(table, func(s *config.Setting) bool { return name == s.Name || name == s.BrokerName() })
		if at < 0 {
			return nil, fmt.Errorf("%s is not a topic's setting, nor one of their defaults that can change live", name)
		}
		value, err := table[at].FromHuman(text)
		if err != nil {
			return nil, err
		}
		if _, twice := values[table[at].Name]; twice {
			return nil, usagef("%s is given twice, under its two names", table[at].Name)
		}
		values[table[at].Name] = value
	}
	return values, nil
}

func (c *planCommand) plan(cmd *cobra.Command, s *session, topics []string) (err error) {
	if c.proposal.Settings, err = topicNames(c.typed); err != nil {
		return err
	}
	c.proposal.AsDefaults = len(topics) == 0
	cluster, err := c.describeCluster(cmd.Context(), s, audit.Selection{Topics: topics})
	if err != nil {
		return err
	}
	cluster.DescribeGroups(cmd.Context(), s.kafka)
	forecast, err := audit.Plan(cmd.Context(), cluster, c.proposal)
	if err != nil {
		return err
	}
	if c.json {
		return printJSON(cmd, forecast)
	}

	for _, topic := range forecast.Topics {
		if err := c.printTopic(cmd, topic); err != nil {
			return err
		}
	}
	var closing []string
	if c.proposal.AsDefaults {
		closing = append(closing, fmt.Sprintf("The change reaches %s, and would delete about %s now.", words.Count(len(forecast.Topics), "topic"), spellAmount(forecast.DeleteNow)))
	}
	if len(forecast.Kept) > 0 {
		closing = append(closing, "An override keeps it from "+words.List(forecast.Kept)+".")
	}
	printSentences(cmd, "", slices.Concat(closing, forecast.Unseen, []string{"Nothing was changed."}))
	return nil
}

func spellAmount(amount audit.Amount) string {
	return words.Count(amount.Records, "record") + " (" + config.FormatBytes(amount.Bytes) + ")"
}

func (c *planCommand) printTopic(cmd *cobra.Command, topic audit.TopicForecast) error {
	spell := func(amount *int64, format func(int64) string) string {
		if amount == nil {
			return "no limit"
		}
		return format(*amount)
	}
	replay := func(ms int64) string {
		if ms == 0 {
			return "latest values"
		}
		return words.Span(ms)
	}
	cost := func(amount *float64) string {
		if amount == nil {
			return "keeps rising"
		}
		return fmt.Sprintf("%.2f", *amount)
	}
	out := newTable(cmd, topic.Topic, "NOW", "AFTER")
	for _, change := range topic.Changes {
		out.row("  "+change.Name, change.From, change.To)
	}
	out.row("  Disk in the long run, all replicas", spell(topic.Before.DiskBytes, config.FormatBytes), spell(topic.After.DiskBytes, config.FormatBytes))
	if c.proposal.Price > 0 {
		out.row("  Cost a month", cost(topic.Before.MonthlyCost), cost(topic.After.MonthlyCost))
	}
	out.row("  Replay reaches back", spell(topic.Before.ReplayMs, replay), spell(topic.After.ReplayMs, replay))
	if err := out.flush(); err != nil {
		return err
	}

	sentences := []string{
		fmt.Sprintf("It holds about %s and takes in %s a day.", spellAmount(topic.Holds), config.FormatBytes(topic.BytesPerDay)),
		"The change would delete nothing now.",
	}
	if topic.DeleteNow.Records > 0 {
		sentences[1] = "The change would delete about " + spellAmount(topic.DeleteNow) + " now."
	}
	for _, group := range topic.Groups {
		sentences = append(sentences, fmt.Sprintf("Group %q would lose about %s.", group.Group, words.Count(group.UnreadRecords, "unread record")))
	}
	printSentences(cmd, "  ", append(sentences, topic.Notes...))
	printf(cmd, "\n")
	return nil
}
