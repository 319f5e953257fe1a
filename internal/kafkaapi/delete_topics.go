package kafkaapi

import (
	"context"
	"errors"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/winnow/winnow/internal/auth"
	"github.com/winnow/winnow/internal/errcode"
	"github.com/winnow/winnow/internal/meta"
)

func (a *API) deleteTopics(ctx context.Context, c *caller, req *kmsg.DeleteTopicsRequest, resp *kmsg.DeleteTopicsResponse) {
	for _, name := range req.TopicNames {
		req.Topics = append(req.Topics, kmsg.DeleteTopicsRequestTopic{Topic: &name})
	}
	keyOf := func(t kmsg.DeleteTopicsRequestTopic) requestedTopic {
		if t.Topic == nil {
			return requestedTopic{id: t.TopicID}
		}
		return requestedTopic{name: *t.Topic, id: t.TopicID}
	}
	topics, repeated := distinctEntries(req.Topics, keyOf)

	ctx, cancel := withTimeout(ctx, req.TimeoutMillis)
	defer cancel()
	resp.Topics = make([]kmsg.DeleteTopicsResponseTopic, len(topics))
	forEachConcurrently(len(topics), func(i int) {
		result := &resp.Topics[i]
		result.Topic, result.TopicID = topics[i].Topic, topics[i].TopicID
		var err error
		switch {
		case (result.Topic == nil) == (result.TopicID == meta.TopicID{}):
			err = errcode.New(kerr.InvalidRequest, "give either a topic's name or its id")
		case repeated[keyOf(topics[i])]:
			err = repeatedEntry("topic")
		default:
			err = a.deleteTopic(ctx, c, result)
		}
		if req.Version < 3 && errors.Is(err, kerr.TopicDeletionDisabled) {
			err = kerr.InvalidRequest
		}
		result.ErrorCode, result.ErrorMessage = errcode.Of(err), errcode.Message(err)
	})
}

// deleteTopic deletes the topic that result names, and completes its name and id.
func (a *API) deleteTopic(ctx context.Context, c *caller, result *kmsg.DeleteTopicsResponseTopic) error {
	if result.Topic != nil {
		if err := a.checkDelete(c, *result.Topic); err != nil {
			return err
		}
		deleted, err := a.Controller.DeleteTopic(ctx, *result.Topic)
		if err == nil {
			result.TopicID = deleted.ID
		}
		return err
	}
	topic := a.Controller.Image().TopicByID(result.TopicID)
	if topic == nil {
		return errcode.New(kerr.UnknownTopicID, "no topic has the id %s", meta.TopicID(result.TopicID))
	}
	err := a.checkDelete(c, topic.Name)
	if err == nil || c.allowed(auth.Describe, auth.Topic(topic.Name)) {
		result.Topic = &topic.Name
	}
	if err == nil {
		_, err = a.Controller.DeleteTopicByID(ctx, topic.ID)
	}
	return err
}

// checkDelete tells a caller who may only describe a topic that it is missing.
func (a *API) checkDelete(c *caller, name string) error {
	switch {
	case !isPrivateTopic(name) && c.allowed(auth.Delete, auth.Cluster()):
		return nil
	case c.allowed(auth.Describe, auth.Topic(name)) && !c.allowed(auth.Delete, auth.Topic(name)) && a.Controller.Image().Topic(name) == nil:
		return errcode.New(kerr.UnknownTopicOrPartition, "there is no topic %.249q", name)
	}
	return c.checkTopic(auth.Delete, name)
}
