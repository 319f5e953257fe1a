package audit

import (
	"context"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/winnow/winnow/internal/config"
	"github.com/winnow/winnow/internal/policy"
	"github.com/winnow/winnow/internal/words"
)

const (
	// DefaultSampleRecords is how many of a topic's records an audit reads.
	DefaultSampleRecords = 20_000
	topicsAtOnce         = 4
)

// Disclaimer goes with every report.
const Disclaimer = "This is a technical reading of settings and samples, not a legal verdict. " +
	"It assumes healthy brokers, and does not cover backups, mirrors, tiered storage or consumers' copies."

// Options say what to audit for.
type Options struct {
	DeadlineMs int64
	// SampleRecords is how many of each topic's records to read; 0 reads none.
	SampleRecords int
}

// Report is the result of an audit. OK says that every topic is.
type Report struct {
	OK         bool          `json:"ok"`
	Broker     Broker        `json:"broker"`
	ClusterID  string        `json:"cluster_id"`
	AuditedAt  time.Time     `json:"audited_at"`
	DeadlineMs int64         `json:"deadline_ms"`
	Topics     []TopicReport `json:"topics"`
	// Sampled says what was read, and Unseen what could not be.
	Sampled    string   `json:"sampled"`
	Unseen     []string `json:"unseen"`
	Disclaimer string   `json:"disclaimer"`
}

// TopicReport is one topic's result. OK says that nothing in it can outstay the
// deadline, the latest values of a compacted topic apart.
type TopicReport struct {
	Topic string `json:"topic"`
	OK    bool   `json:"ok"`
	// SettingsHidden says that the policy and the lifetimes are unknown.
	SettingsHidden bool   `json:"settings_hidden"`
	CleanupPolicy  string `json:"cleanup_policy"`
	// The longest that each can stay. Nil is no bound.
	RecordMs      *int64 `json:"record_ms"`
	OverwrittenMs *int64 `json:"overwritten_ms"`
	DeletedKeyMs  *int64 `json:"deleted_key_ms"`

	Findings []Finding `json:"findings"`
	Fix      *Fix      `json:"fix"`
	Evidence Evidence  `json:"evidence"`
}

// Audit holds each of a cluster's topics against a deadline.
func Audit(ctx context.Context, cluster *Cluster, opts Options) (Report, error) {
	report := Report{
		Broker: cluster.Broker, ClusterID: cluster.ID, AuditedAt: time.UnixMilli(cluster.NowMs).UTC(), DeadlineMs: opts.DeadlineMs,
		Topics: make([]TopicReport, len(cluster.Topics)), Unseen: append([]string{}, cluster.Unseen...), Disclaimer: Disclaimer,
	}
	failures := make([]error, len(cluster.Topics))
	var audits errgroup.Group
	audits.SetLimit(topicsAtOnce)
	for i, topic := range cluster.Topics {
		audits.Go(func() error {
			report.Topics[i], failures[i] = cluster.auditTopic(ctx, topic, opts)
			return ctx.Err()
		})
	}
	if err := audits.Wait(); err != nil {
		return Report{}, err
	}

	var records int64
	var complete int
	for i, topic := range report.Topics {
		records += topic.Evidence.SampledRecords
		if topic.Evidence.Complete {
			complete++
		}
		if failures[i] != nil {
			report.Unseen = append(report.Unseen, fmt.Sprintf("The records of %s could not be read: %s.", topic.Topic, whyUnread(failures[i])))
		}
	}
	report.OK = report.Failing() == 0
	report.Sampled = fmt.Sprintf("Read %s: all of %s, and up to %s from both ends of the partitions of the other %s. A topic that this user may not describe is not listed.",
		words.Count(records, "record"), words.Count(complete, "topic"), words.Number(opts.SampleRecords), words.Number(len(report.Topics)-complete))
	if complete == len(report.Topics) {
		report.Sampled = fmt.Sprintf("Read every committed record, %s in all. A topic that this user may not describe is not listed.", words.Number(records))
	}
	return report, nil
}

// auditTopic gives a whole report even with an error, which is why records went unread.
func (c *Cluster) auditTopic(ctx context.Context, topic Topic, opts Options) (TopicReport, error) {
	r := c.rules(topic.Settings)
	evidence, err := gatherEvidence(ctx, topic, r.Compact, opts.SampleRecords)
	report := TopicReport{Topic: topic.Name, Evidence: evidence, SettingsHidden: topic.Settings == nil}
	if report.SettingsHidden {
		report.Findings = []Finding{{SettingsHidden, true, "Its settings could not be read (that needs DescribeConfigs on the topic), so nothing can be promised."}}
		return report, err
	}

	e := examination{rules: r, Evidence: evidence, deadlineMs: opts.DeadlineMs, longest: r.lifetimes(), findings: []Finding{}}
	e.examine()
	report.CleanupPolicy, report.Findings = r.policyName(), e.findings
	report.RecordMs, report.OverwrittenMs, report.DeletedKeyMs = bound(e.longest.RecordMs), bound(e.longest.OverwrittenMs), bound(e.longest.DeletedKeyMs)
	report.OK = !slices.ContainsFunc(e.findings, func(f Finding) bool { return f.Exceeds })
	if !r.meets(opts.DeadlineMs) {
		report.Fix = r.fix(topic.Name, opts.DeadlineMs)
		report.Fix.Sufficient = report.Fix.Sufficient && !e.dataIsAtFault
	} else if !report.OK {
		report.Fix = &Fix{Settings: config.Values{}, Note: "The settings meet the deadline. The cause is in the records, as the findings say."}
	}
	return report, err
}

func bound(ms int64) *int64 {
	if ms == policy.Never {
		return nil
	}
	return &ms
}

// Failing counts the topics that are not OK.
func (r Report) Failing() (count int) {
	for _, topic := range r.Topics {
		if !topic.OK {
			count++
		}
	}
	return count
}

// Summary is the report in one sentence.
func (r Report) Summary() string {
	deadline := config.FormatDurationMs(r.DeadlineMs)
	switch {
	case len(r.Topics) == 0:
		return "There are no topics to audit."
	case r.OK:
		return fmt.Sprintf("No topic can keep data past %s (%s audited).", deadline, words.Number(len(r.Topics)))
	}
	return fmt.Sprintf("%s of %s can keep data past %s.", words.Number(r.Failing()), words.Count(len(r.Topics), "topic"), deadline)
}

// Lifetimes spells how long a record, an overwritten value and a deleted key can stay.
func (t TopicReport) Lifetimes() (spelt [3]string) {
	for i, ms := range []*int64{t.RecordMs, t.OverwrittenMs, t.DeletedKeyMs} {
		switch {
		case t.SettingsHidden:
			spelt[i] = "unknown"
		case ms == nil:
			spelt[i] = "no limit"
		default:
			spelt[i] = words.AtMost(*ms)
		}
	}
	return spelt
}

// Sentence tells what the evidence rests on.
func (e Evidence) Sentence() string {
	if e.Offsets == 0 {
		return "It holds no records."
	}
	sentence := fmt.Sprintf("It spans %s in %s; %s read.", words.Count(e.Offsets, "offset"), words.Count(e.Partitions, "partition"), words.Count(e.SampledRecords, "record"))
	if e.OldestRecordAt != nil && e.NewestRecordAt != nil {
		sentence += fmt.Sprintf(" They are dated from %s to %s UTC.", e.OldestRecordAt.Format(time.DateTime), e.NewestRecordAt.Format(time.DateTime))
	}
	return sentence
}

// Result spells OK.
func (t TopicReport) Result() string {
	switch {
	case t.OK:
		return "ok"
	case t.SettingsHidden:
		return "unknown"
	}
	return "can exceed"
}
