// Package audit answers two questions about a running cluster, Apache Kafka's
// or Winnow's, and changes nothing: how long can data stay (Audit), and what
// would a change of settings do (Plan).
//
// Keys and values are sampled, and never appear in a result.
package audit

import (
	"maps"
	"strconv"

	"github.com/winnow/winnow/internal/config"
	"github.com/winnow/winnow/internal/policy"
	"github.com/winnow/winnow/internal/scan"
)

// Broker is the kind of broker, whose rules decide how long data stays.
type Broker string

// The kinds of broker.
const (
	Kafka  Broker = "kafka"
	Winnow Broker = "winnow"
)

// Cluster is what the caller was allowed to see of a cluster.
type Cluster struct {
	Broker Broker
	ID     string
	NowMs  int64
	// Bootstrap and CommandConfig complete the commands in a report.
	Bootstrap, CommandConfig string

	// CheckIntervalMs is log.retention.check.interval.ms. The two below concern Kafka alone.
	CheckIntervalMs  int64
	CleanerBackoffMs int64
	CleanerOff       bool

	Topics []Topic
	// Unseen has a sentence for each thing that could not be looked at.
	Unseen []string
}

// Topic is one topic of a Cluster.
type Topic struct {
	Name string
	// Settings are the effective ones, or nil if they could not be read.
	Settings config.Values
	// Overrides names the settings that a change of the cluster's default does not reach.
	Overrides map[string]bool
	// DefaultMaxLag says that nothing sets max.compaction.lag.ms.
	DefaultMaxLag bool
	Partitions    []Partition
	// Records is nil if they cannot be read.
	Records scan.Source
	Groups  []Position
}

// Partition is a partition whose offsets are known.
type Partition struct {
	Number     int32
	Replicas   int
	Start, End int64
	// Bytes is one copy's size on the disk, and NewestMs the greatest timestamp. Each is 0 if unknown.
	Bytes    int64
	NewestMs int64
}

// Position is where a group stands in a partition.
type Position struct {
	Group     string
	Partition int32
	Offset    int64
}

const fileDeleteDelay = "file.delete.delay.ms"

// rules is a topic's settings together with the broker that applies them.
type rules struct {
	policy.Settings
	cluster *Cluster
	values  config.Values

	fileDelayMs int64
}

func (c *Cluster) rules(values config.Values) rules {
	r := rules{cluster: c, values: values}
	r.Topic, r.CheckIntervalMs = config.Layers{Topic: values}.TopicSettings(), c.CheckIntervalMs
	// Older Kafkas allow smaller segments than Winnow's table does.
	if bytes, err := strconv.ParseInt(values[config.SegmentBytes.Name], 10, 64); err == nil {
		r.SegmentBytes = min(r.SegmentBytes, bytes)
	}
	if c.Broker == Kafka {
		r.ErasureDeadlineMs = -1
		r.fileDelayMs, _ = strconv.ParseInt(values[fileDeleteDelay], 10, 64)
	}
	return r
}

func (r rules) with(changes config.Values) rules {
	values := maps.Clone(r.values)
	maps.Copy(values, changes)
	return r.cluster.rules(values)
}

func (r rules) onKafka() bool { return r.cluster.Broker == Kafka }

func (r rules) policyName() string { return r.values[config.CleanupPolicy.Name] }
