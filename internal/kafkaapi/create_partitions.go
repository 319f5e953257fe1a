package kafkaapi

import (
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/winnow/winnow/internal/auth"
	"github.com/winnow/winnow/internal/errcode"
)

func (a *API) createPartitions(ctx context.Context, c *caller, req *kmsg.CreatePartitionsRequest, resp *kmsg.CreatePartitionsResponse) {
	ctx, cancel := withTimeout(ctx, req.TimeoutMillis)
	defer cancel()
	topics, repeated := distinctEntries(req.Topics, func(t kmsg.CreatePartitionsRequestTopic) string { return t.Topic })
	resp.Topics = make([]kmsg.CreatePartitionsResponseTopic, len(topics))
	forEachConcurrently(len(topics), func(i int) {
		topic := topics[i]
		err := c.checkTopic(auth.Alter, topic.Topic)
		if repeated[topic.Topic] {
			err = repeatedEntry("topic")
		}
		if err == nil {
			err = a.Controller.GrowTopic(ctx, topic.Topic, topic.Count, assignmentOf(topic), req.ValidateOnly)
		}
		resp.Topics[i] = kmsg.CreatePartitionsResponseTopic{Topic: topic.Topic, ErrorCode: errcode.Of(err), ErrorMessage: errcode.Message(err)}
	})
}

// assignmentOf returns nil when the placement is left to the cluster.
func assignmentOf(topic kmsg.CreatePartitionsRequestTopic) [][]int32 {
	if topic.Assignment == nil {
		return nil
	}
	assignment := make([][]int32, len(topic.Assignment))
	for i, assigned := range topic.Assignment {
		assignment[i] = assigned.Replicas
	}
	return assignment
}
