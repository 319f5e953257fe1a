package audit

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/winnow/winnow/internal/config"
	"github.com/winnow/winnow/internal/scan"
	"github.com/winnow/winnow/internal/words"
)

// Kafka's defaults, for a user who may not see the brokers' settings.
const (
	defaultCheckIntervalMs  = 300_000
	defaultCleanerBackoffMs = 15_000
)

// Selection says which topics to look at: those named, or else all.
type Selection struct {
	Topics   []string
	Internal bool
}

// Describe asks a cluster about itself over Kafka's protocol. What the user may
// not see is noted in the result; a topic that was named must exist.
func Describe(ctx context.Context, client *kgo.Client, broker Broker, selection Selection) (*Cluster, error) {
	admin := kadm.NewClient(client)
	metadata, err := admin.Metadata(ctx, selection.Topics...)
	if err != nil {
		return nil, err
	}
	if len(selection.Topics) == 0 && !selection.Internal {
		metadata.Topics.FilterInternal()
	}
	c := &Cluster{Broker: broker, ID: metadata.Cluster, NowMs: time.Now().UnixMilli()}
	for _, detail := range metadata.Topics.Sorted() {
		if errors.Is(detail.Err, kerr.UnknownTopicOrPartition) {
			return nil, fmt.Errorf("topic %s does not exist", detail.Topic)
		} else if detail.Err != nil {
			return nil, fmt.Errorf("topic %s: %w", detail.Topic, detail.Err)
		}
		c.Topics = append(c.Topics, Topic{Name: detail.Topic, Records: scan.NewKafka(client, detail)})
	}
	c.describeBrokers(ctx, admin, metadata.Brokers.NodeIDs())
	if len(c.Topics) == 0 {
		return c, nil
	}
	if err := c.describeSettings(ctx, client); err != nil {
		return nil, err
	}
	c.describePartitions(ctx, admin, metadata.Topics)
	return c, ctx.Err()
}

// describeBrokers takes the worst of the brokers' settings.
func (c *Cluster) describeBrokers(ctx context.Context, admin *kadm.Client, brokers []int32) {
	described, _ := admin.DescribeBrokerConfigs(ctx, brokers...)
	for _, broker := range described {
		for _, setting := range broker.Configs {
			number, _ := strconv.ParseInt(setting.MaybeValue(), 10, 64)
			switch setting.Key {
			case config.RetentionCheckIntervalMs.Name:
				c.CheckIntervalMs = max(c.CheckIntervalMs, number)
			case "log.cleaner.backoff.ms":
				c.CleanerBackoffMs = max(c.CleanerBackoffMs, number)
			case "log.cleaner.enable":
				c.CleanerOff = c.CleanerOff || setting.MaybeValue() == "false"
			}
		}
	}
	if c.CheckIntervalMs == 0 {
		c.CheckIntervalMs, c.CleanerBackoffMs = defaultCheckIntervalMs, defaultCleanerBackoffMs
		c.Unseen = append(c.Unseen, "The brokers' settings could not be read (that needs DescribeConfigs on the cluster), so their cleaning intervals are taken to be the defaults.")
	}
}

func (c *Cluster) describeSettings(ctx context.Context, client *kgo.Client) error {
	const topicsPerRequest = 1000
	for topics := range slices.Chunk(c.Topics, topicsPerRequest) {
		request, byName := kmsg.NewPtrDescribeConfigsRequest(), map[string]*Topic{}
		for i, topic := range topics {
			byName[topic.Name] = &topics[i]
			request.Resources = append(request.Resources, kmsg.DescribeConfigsRequestResource{ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: topic.Name})
		}
		response, err := request.RequestWith(ctx, client)
		if err != nil {
			return fmt.Errorf("reading the topics' settings: %w", err)
		}
		for _, resource := range response.Resources {
			if topic := byName[resource.ResourceName]; topic != nil && resource.ErrorCode == 0 {
				topic.takeSettings(resource.Configs)
			}
		}
	}
	return nil
}

func (t *Topic) takeSettings(described []kmsg.DescribeConfigsResponseResourceConfig) {
	t.Settings, t.Overrides = config.Values{}, map[string]bool{}
	for _, setting := range described {
		if setting.Value != nil {
			t.Settings[setting.Name] = *setting.Value
		}
		source := config.Source(setting.Source)
		if source == config.SourceTopic || source == config.SourceBroker {
			t.Overrides[setting.Name] = true
		}
		if setting.Name == config.MaxCompactionLagMs.Name {
			t.DefaultMaxLag = source == config.SourceDefault
		}
	}
	// Before Kafka 3.6 one setting limited timestamps in both directions.
	if limit, old := t.Settings["message.timestamp.difference.max.ms"]; old && t.Settings[config.TimestampAfterMaxMs.Name] == "" {
		t.Settings[config.TimestampAfterMaxMs.Name] = limit
	}
}

// describePartitions goes on past a failure, which leaves that figure unknown.
func (c *Cluster) describePartitions(ctx context.Context, admin *kadm.Client, details kadm.TopicDetails) {
	names := details.Names()
	starts, _ := admin.ListStartOffsets(ctx, names...)
	ends, _ := admin.ListCommittedOffsets(ctx, names...)
	newest, _ := admin.ListMaxTimestampOffsets(ctx, names...)
	dirs, err := admin.DescribeAllLogDirs(ctx, details.TopicsSet())
	if err != nil || len(dirs) == 0 {
		c.Unseen = append(c.Unseen, "Not every broker told its sizes on disk (that needs Describe on the cluster), so some come from the records' lengths.")
	}
	type partitionID struct {
		topic  string
		number int32
	}
	sizes := map[partitionID]int64{}
	for _, broker := range dirs {
		broker.EachPartition(func(p kadm.DescribedLogDirPartition) {
			id := partitionID{p.Topic, p.Partition}
			sizes[id] = max(sizes[id], p.Size)
		})
	}

	for i := range c.Topics {
		topic := &c.Topics[i]
		var silent []int32
		for _, detail := range details[topic.Name].Partitions.Sorted() {
			start, hasStart := starts.Lookup(topic.Name, detail.Partition)
			end, hasEnd := ends.Lookup(topic.Name, detail.Partition)
			if !hasStart || !hasEnd || start.Err != nil || end.Err != nil {
				silent = append(silent, detail.Partition)
				continue
			}
			topic.Partitions = append(topic.Partitions, Partition{
				Number: detail.Partition, Replicas: len(detail.Replicas), Start: start.Offset, End: max(start.Offset, end.Offset),
				Bytes: sizes[partitionID{topic.Name, detail.Partition}], NewestMs: max(0, newest[topic.Name][detail.Partition].Timestamp),
			})
		}
		if len(silent) > 0 {
			c.Unseen = append(c.Unseen, fmt.Sprintf("No leader answered for %s of %s.", words.Numbered("partition", silent), topic.Name))
		}
	}
}

// DescribeGroups adds the positions of the groups that the user may see.
func (c *Cluster) DescribeGroups(ctx context.Context, client *kgo.Client) {
	admin := kadm.NewClient(client)
	listed, err := admin.ListGroups(ctx)
	fetched := admin.FetchManyOffsets(ctx, listed.Groups()...)
	if err != nil || fetched.Error() != nil {
		c.Unseen = append(c.Unseen, "Not every group's positions could be read.")
	}
	for _, group := range slices.Sorted(maps.Keys(fetched)) {
		for i, topic := range c.Topics {
			for partition, committed := range fetched[group].Fetched[topic.Name] {
				if committed.Err == nil && committed.At >= 0 {
					c.Topics[i].Groups = append(c.Topics[i].Groups, Position{group, partition, committed.At})
				}
			}
		}
	}
}
