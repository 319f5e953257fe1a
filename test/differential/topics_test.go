//go:build interop

package differential

import (
	"fmt"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"
)

func playTopics(s *session) {
	s.play(s.createTopics, s.createTopics, s.createTopics, s.createPartitions, s.createPartitions, s.deleteTopics,
		s.metadata, s.describeTopicPartitions, s.describeCluster)
}

func (s *session) topicName() string {
	usual := s.prefix + pick(s, "one", "two", "a.b", "a_b")
	longest := s.prefix + strings.Repeat("n", 249-len(s.prefix))
	return mostly(s, usual, "", ".", "..", s.prefix+" space", s.prefix+"/slash", s.prefix+"é", longest, longest+"n")
}

func (s *session) createTopics() {
	request := versioned(s, kmsg.NewPtrCreateTopicsRequest(), 0)
	request.TimeoutMillis, request.ValidateOnly = timeoutMs, mostly(s, false, true)
	request.Topics = some(s, s.topicToCreate)
	response := s.askQuietly(request).(*kmsg.CreateTopicsResponse)
	for i := range response.Topics {
		created := &response.Topics[i]
		created.Configs = slices.DeleteFunc(created.Configs, func(c kmsg.CreateTopicsResponseTopicConfig) bool { return !comparableConfig(c.Name) })
		for j, c := range created.Configs {
			if hasOwnDefault(c.Name, kmsg.ConfigSource(c.Source)) {
				created.Configs[j].Value = nil
			}
		}
		if request.ValidateOnly {
			created.TopicID = [16]byte{} // Kafka makes one up.
		} else if created.TopicID != [16]byte{} {
			s.topicIDs[created.Topic] = created.TopicID
		}
	}
	s.record(request, response)
	s.awaitMetadata()
}

// topicToCreate has at most one fault, since nothing says which of two a broker must name.
func (s *session) topicToCreate() kmsg.CreateTopicsRequestTopic {
	topic := kmsg.CreateTopicsRequestTopic{Topic: fmt.Sprint(s.prefix, s.Uint32()), NumPartitions: 1 + s.Int32N(3), ReplicationFactor: 1}
	assign := func(second int32, replicas []int32) {
		topic.NumPartitions, topic.ReplicationFactor = -1, -1
		topic.ReplicaAssignment = []kmsg.CreateTopicsRequestTopicReplicaAssignment{{Replicas: []int32{brokerID}}, {Partition: second, Replicas: replicas}}
	}
	rename := func() { topic.Topic = s.topicName() }
	pick(s, rename, rename, rename, rename,
		func() { topic.NumPartitions = pick[int32](s, -1, 0, -2) },
		func() { topic.ReplicationFactor = pick[int16](s, -1, 0, 2) },
		func() { assign(s.Int32N(3), []int32{brokerID}) },
		func() { assign(1, s.replicas()) },
		func() { assign(1, []int32{brokerID}); topic.NumPartitions = 2 },
		func() {
			name, value := s.config(topicConfigs)
			topic.Configs = []kmsg.CreateTopicsRequestTopicConfig{{Name: name, Value: value}}
		})()
	return topic
}

func (s *session) replicas() []int32 {
	return pick(s, []int32{brokerID}, pick(s, []int32{brokerID}, []int32{}, []int32{9}, []int32{brokerID, brokerID}))
}

func (s *session) createPartitions() {
	request := versioned(s, kmsg.NewPtrCreatePartitionsRequest(), 0)
	request.TimeoutMillis, request.ValidateOnly = timeoutMs, mostly(s, false, true)
	request.Topics = some(s, func() kmsg.CreatePartitionsRequestTopic {
		topic := kmsg.CreatePartitionsRequestTopic{Topic: s.topicName(), Count: s.Int32N(7) - 1}
		if s.IntN(3) == 0 {
			topic.Assignment = some(s, func() kmsg.CreatePartitionsRequestTopicAssignment {
				return kmsg.CreatePartitionsRequestTopicAssignment{Replicas: s.replicas()}
			})
		}
		return topic
	})
	s.change(request)
}

func (s *session) deleteTopics() {
	request := versioned(s, kmsg.NewPtrDeleteTopicsRequest(), 0)
	request.TimeoutMillis, request.TopicNames = timeoutMs, some(s, s.topicName)
	for _, name := range request.TopicNames {
		byName, byID := kmsg.DeleteTopicsRequestTopic{Topic: &name}, kmsg.DeleteTopicsRequestTopic{TopicID: s.topicID(name)}
		both, neither := kmsg.DeleteTopicsRequestTopic{Topic: &name, TopicID: s.topicID(name)}, kmsg.DeleteTopicsRequestTopic{}
		request.Topics = append(request.Topics, mostly(s, pick(s, byName, byID), both, neither))
	}
	s.change(request)
}

func (s *session) metadata() {
	// Before version 4 every request may create its topics, and brokers race to say so.
	request := versioned(s, kmsg.NewPtrMetadataRequest(), 4)
	request.IncludeTopicAuthorizedOperations, request.IncludeClusterAuthorizedOperations = pick(s, false, true), pick(s, false, true)
	byID := request.Version >= 12 && s.IntN(3) == 0
	request.Topics = some(s, func() kmsg.MetadataRequestTopic {
		name := s.topicName()
		if byID {
			return kmsg.MetadataRequestTopic{TopicID: s.topicID(name)}
		}
		return kmsg.MetadataRequestTopic{Topic: &name}
	})
	s.ask(request)
}

func (s *session) describeTopicPartitions() {
	request := versioned(s, kmsg.NewPtrDescribeTopicPartitionsRequest(), 0)
	request.ResponsePartitionLimit = pick[int32](s, 2000, 1, 2)
	request.Topics = some(s, func() kmsg.DescribeTopicPartitionsRequestTopic {
		return kmsg.DescribeTopicPartitionsRequestTopic{Topic: s.topicName()}
	})
	if s.IntN(3) == 0 {
		request.Cursor = &kmsg.DescribeTopicPartitionsRequestCursor{Topic: mostly(s, request.Topics[0].Topic, "other"), Partition: mostly[int32](s, 1, -1)}
	}
	s.ask(request)
}

func (s *session) describeCluster() {
	request := versioned(s, kmsg.NewPtrDescribeClusterRequest(), 0)
	request.IncludeClusterAuthorizedOperations, request.EndpointType = pick(s, false, true), mostly[int8](s, 1, 2, 3)
	s.ask(request)
}
