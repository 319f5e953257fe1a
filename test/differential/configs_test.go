//go:build interop

package differential

import (
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// A configChoice is a setting, a value that is valid, and values that may not be.
type configChoice struct {
	name, valid string
	odd         []string
}

var topicConfigs = []configChoice{
	{"cleanup.policy", "compact", []string{"delete", "compact,delete", " delete , compact ", "", "COMPACT", "none", "compact,compact"}},
	{"cleanup.policy", "delete", []string{"compact", "delete,compact"}},
	{"retention.ms", "86400000", []string{"-1", "-2", "0", " 5 ", "+5", "007", "1.5", "1e3", "7d", "", "9223372036854775808"}},
	{"retention.bytes", "1000000", []string{"-1", "-5", "0x10"}},
	{"segment.bytes", "1048576", []string{"1048575", "2147483647", "2147483648"}},
	{"segment.ms", "60000", []string{"0", "1"}},
	{"segment.index.bytes", "1024", []string{"3", "4"}},
	{"delete.retention.ms", "1000", []string{"-1", "0"}},
	{"min.compaction.lag.ms", "5000", []string{"-1", "0", "100000"}},
	{"max.compaction.lag.ms", "50000", []string{"0", "1", "4999"}},
	{"min.cleanable.dirty.ratio", "0.25", []string{"0", "1", "1.01", "-0.1", ".5", "1e-2", "0.0001", "half"}},
	{"max.message.bytes", "2000", []string{"-1", "0"}},
	{"message.timestamp.type", "LogAppendTime", []string{"CreateTime", "createtime", " CreateTime"}},
	{"message.timestamp.after.max.ms", "1000", []string{"-1", "0"}},
	{"compression.type", "zstd", []string{"producer", "uncompressed", "none", "GZIP"}},
	{"compression.gzip.level", "5", []string{"-1", "0", "10"}},
	{"compression.zstd.level", "5", []string{"-131072", "22", "23"}},
	{"min.insync.replicas", "2", []string{"0", "1"}},
	{"preallocate", "true", []string{"TRUE", "False", "yes"}},
	{"flush.messages", "10", []string{"0", "1"}},
	{"leader.replication.throttled.replicas", "0:1", []string{"*", "", "0:1,1:1", "0", "*,0:1"}},
	{"retention.millis", "1", []string{""}},
	{"message.format.version", "3.0", []string{"2.8"}},
}

var brokerConfigs = []configChoice{
	{"log.cleanup.policy", "compact", []string{"delete", "compact,delete", "none"}},
	{"log.retention.ms", "86400000", []string{"-1", "-5", "0", "soon"}},
	{"log.cleaner.threads", "2", []string{"-1"}},
	{"log.retention.hours", "24", []string{"-1"}},
	{"log.retention.bytes", "1000000000", []string{"-1"}},
	{"log.segment.bytes", "2000000", []string{"100"}},
	{"log.cleaner.delete.retention.ms", "1000", []string{"-1"}},
	{"log.cleaner.min.cleanable.ratio", "0.25", []string{"2"}},
	{"message.max.bytes", "2000000", []string{"-1"}},
	{"compression.type", "lz4", []string{"none"}},
	{"delete.topic.enable", "false", []string{"true"}},
}

// comparableConfig leaves out Winnow's own settings, and one that Kafka's
// controller sets for the whole cluster as it starts.
func comparableConfig(name string) bool {
	return !slices.Contains([]string{"erasure.deadline.ms", "flush.before.ack", "min.insync.replicas"}, name)
}

// hasOwnDefault reports whether a value is the default maximum compaction lag:
// unlimited in Kafka, and 7 days after the minimum lag in Winnow.
func hasOwnDefault(name string, source kmsg.ConfigSource) bool {
	return strings.HasSuffix(name, "max.compaction.lag.ms") && source == kmsg.ConfigSourceDefaultConfig
}

func (s *session) config(choices []configChoice) (name string, value *string) {
	choice := pick(s, choices...)
	return choice.name, mostly(s, new(pick(s, choice.valid, pick(s, choice.odd...))), new(choice.valid), new(choice.valid), nil)
}

// A resource is something that has settings.
type resource struct {
	kind    kmsg.ConfigResourceType
	name    string
	choices []configChoice
}

func playTopicConfigs(s *session) {
	topic := resource{kmsg.ConfigResourceTypeTopic, s.createTopic("t", 1), topicConfigs}
	absent := func() string { return pick(s, "missing", "bad name") }
	s.describeConfigs(topic, nil)
	alter := func() { s.describeConfigs(topic, s.alterConfigs(topic)) }
	s.play(alter, alter, alter, alter, alter,
		func() { s.describeConfigs(topic, s.replaceConfigs(topic)) },
		func() { s.ask(setTopicConfig(absent(), "retention.ms", "1")) },
		func() {
			s.describeConfigs(resource{topic.kind, pick(s, topic.name, absent()), nil}, []string{"retention.ms", "unknown"})
		})
}

func playBrokerConfigs(s *session) {
	cluster, broker := resource{kmsg.ConfigResourceTypeBroker, "", brokerConfigs}, resource{kmsg.ConfigResourceTypeBroker, "1", brokerConfigs}
	topic := resource{kmsg.ConfigResourceTypeTopic, s.createTopic("t", 1, "retention.bytes=5000000"), nil}
	defer s.resetConfigs(cluster, broker)
	inherited := []string{"cleanup.policy", "retention.ms", "retention.bytes", "segment.bytes", "delete.retention.ms", "max.message.bytes", "compression.type"}
	for range stepsAPlay / 4 {
		names := s.alterConfigs(mostly(s, pick(s, cluster, broker), resource{broker.kind, "one", brokerConfigs}))
		s.describeConfigs(pick(s, cluster, broker), names)
		s.describeConfigs(topic, inherited)
	}
}

func (s *session) resetConfigs(resources ...resource) {
	for _, r := range resources {
		for _, choice := range r.choices {
			s.askQuietly(&kmsg.IncrementalAlterConfigsRequest{Resources: []kmsg.IncrementalAlterConfigsRequestResource{{
				ResourceType: r.kind, ResourceName: r.name,
				Configs: []kmsg.IncrementalAlterConfigsRequestResourceConfig{{Name: choice.name, Op: kmsg.IncrementalAlterConfigOpDelete}},
			}}})
		}
	}
	s.awaitMetadata()
}

// alterConfigs returns the names that it tried to change.
func (s *session) alterConfigs(r resource) (names []string) {
	request := versioned(s, kmsg.NewPtrIncrementalAlterConfigsRequest(), 0)
	request.ValidateOnly = mostly(s, false, true)
	changes := some(s, func() kmsg.IncrementalAlterConfigsRequestResourceConfig {
		name, value := s.config(r.choices)
		names = append(names, name)
		op := mostly(s, kmsg.IncrementalAlterConfigOpSet, kmsg.IncrementalAlterConfigOpDelete, kmsg.IncrementalAlterConfigOpAppend)
		if strings.HasSuffix(name, "cleanup.policy") {
			op = kmsg.IncrementalAlterConfigOp(s.IntN(4))
		}
		return kmsg.IncrementalAlterConfigsRequestResourceConfig{Name: name, Op: op, Value: value}
	})
	request.Resources = []kmsg.IncrementalAlterConfigsRequestResource{{ResourceType: r.kind, ResourceName: r.name, Configs: changes}}
	s.change(request)
	return names
}

// replaceConfigs uses the older request, which drops every setting that it does not name.
func (s *session) replaceConfigs(r resource) (names []string) {
	request := versioned(s, kmsg.NewPtrAlterConfigsRequest(), 0)
	request.ValidateOnly = mostly(s, false, true)
	configs := some(s, func() kmsg.AlterConfigsRequestResourceConfig {
		name, value := s.config(r.choices)
		return kmsg.AlterConfigsRequestResourceConfig{Name: name, Value: value}
	})
	request.Resources = []kmsg.AlterConfigsRequestResource{{ResourceType: r.kind, ResourceName: r.name, Configs: configs}}
	s.change(request)
	for _, choice := range r.choices {
		names = append(names, choice.name)
	}
	return names
}

func (s *session) describeConfigs(r resource, names []string) {
	request := versioned(s, kmsg.NewPtrDescribeConfigsRequest(), 0)
	request.IncludeSynonyms = mostly(s, true, false)
	request.Resources = []kmsg.DescribeConfigsRequestResource{{ResourceType: r.kind, ResourceName: r.name, ConfigNames: names}}
	response := s.askQuietly(request).(*kmsg.DescribeConfigsResponse)
	for i := range response.Resources {
		described := &response.Resources[i]
		described.Configs = slices.DeleteFunc(described.Configs, func(c kmsg.DescribeConfigsResponseResourceConfig) bool { return !comparableConfig(c.Name) })
		for j := range described.Configs {
			c := &described.Configs[j]
			if hasOwnDefault(c.Name, c.Source) {
				c.Value = nil
			}
			for k, synonym := range c.ConfigSynonyms {
				if hasOwnDefault(synonym.Name, synonym.Source) {
					c.ConfigSynonyms[k].Value = nil
				}
			}
		}
	}
	s.record(request, response)
}
