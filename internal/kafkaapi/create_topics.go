package kafkaapi

import (
	"context"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/winnow/winnow/internal/auth"
	"github.com/winnow/winnow/internal/config"
	"github.com/winnow/winnow/internal/controller"
	"github.com/winnow/winnow/internal/errcode"
	"github.com/winnow/winnow/internal/meta"
)

// maxCreatedTopics bounds one request, whose response describes every setting of each.
const maxCreatedTopics = 10_000

func (a *API) createTopics(ctx context.Context, c *caller, req *kmsg.CreateTopicsRequest, resp *kmsg.CreateTopicsResponse) {
	topics, repeated := distinctEntries(req.Topics, func(t kmsg.CreateTopicsRequestTopic) string { return t.Topic })
	resp.Topics = make([]kmsg.CreateTopicsResponseTopic, len(topics))
	var specs []controller.TopicSpec
	var results []*kmsg.CreateTopicsResponseTopic // of specs
	for i, topic := range topics {
		result := &resp.Topics[i]
		result.Default()
		result.Topic = topic.Topic
		spec, err := topicSpecOf(topic)
		switch refusal := checkCreate(c, topic.Topic); {
		case repeated[topic.Topic]:
			err = repeatedEntry("topic")
		case refusal != nil:
			err = refusal
		case len(topics) > maxCreatedTopics:
			err = errcode.New(kerr.PolicyViolation, "one request may create at most %d topics", maxCreatedTopics)
		}
		if result.ErrorCode, result.ErrorMessage = errcode.Of(err), errcode.Message(err); err == nil {
			specs, results = append(specs, spec), append(results, result)
		}
	}

	ctx, cancel := withTimeout(ctx, req.TimeoutMillis)
	defer cancel()
	for i, created := range a.Controller.CreateTopics(ctx, specs, req.ValidateOnly) {
		results[i].ErrorCode, results[i].ErrorMessage = errcode.Of(created.Err), errcode.Message(created.Err)
		if created.Err == nil {
			a.describeCreated(c, created.Topic, results[i])
		}
	}
}

// checkCreate accepts the right on the whole cluster or on the topic.
func checkCreate(c *caller, topic string) error {
	if !isPrivateTopic(topic) && c.allowed(auth.Create, auth.Cluster()) {
		return nil
	}
	return c.checkTopic(auth.Create, topic)
}

func topicSpecOf(topic kmsg.CreateTopicsRequestTopic) (controller.TopicSpec, error) {
	spec := controller.TopicSpec{
		Name:              topic.Topic,
		Partitions:        topic.NumPartitions,
		ReplicationFactor: topic.ReplicationFactor,
		Settings:          config.Values{},
	}
	for _, setting := range topic.Configs {
		if setting.Value == nil {
			return spec, errcode.New(kerr.InvalidConfig, "%.200q needs a value", setting.Name)
		}
		spec.Settings[setting.Name] = *setting.Value
	}
	if len(topic.ReplicaAssignment) > 0 {
		spec.Assignment = map[int32][]int32{}
	}
	for _, assigned := range topic.ReplicaAssignment {
		if _, again := spec.Assignment[assigned.Partition]; again {
			return spec, errcode.New(kerr.InvalidReplicaAssignment, "partition %d is assigned twice", assigned.Partition)
		}
		spec.Assignment[assigned.Partition] = assigned.Replicas
	}
	return spec, nil
}

func (a *API) describeCreated(c *caller, topic *meta.Topic, result *kmsg.CreateTopicsResponseTopic) {
	result.TopicID = topic.ID
	if !c.allowed(auth.DescribeConfigs, auth.Topic(topic.Name)) {
		result.ConfigErrorCode = kerr.TopicAuthorizationFailed.Code
		return
	}
	result.NumPartitions = int32(len(topic.Partitions))
	result.ReplicationFactor = int16(len(topic.Partitions[0].Replicas))
	for _, entry := range a.Controller.TopicLayers(topic).DescribeTopic() {
		result.Configs = append(result.Configs, kmsg.CreateTopicsResponseTopicConfig{
			Name: entry.Name, Value: entry.Value, Source: int8(entry.Source), IsSensitive: entry.Sensitive(),
		})
	}
}
