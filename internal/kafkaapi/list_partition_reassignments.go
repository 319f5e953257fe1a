package kafkaapi

import (
	"context"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/winnow/winnow/internal/auth"
	"github.com/winnow/winnow/internal/errcode"
)

// listPartitionReassignments answers from this broker's image without asking
// the store, because kafka-topics --describe waits for it, quorum or not.
func (h *Leadership) listPartitionReassignments(_ context.Context, c *caller,
	req *kmsg.ListPartitionReassignmentsRequest, resp *kmsg.ListPartitionReassignmentsResponse,
) {
	if err := c.check(auth.Describe, auth.Cluster()); err != nil {
		resp.ErrorCode, resp.ErrorMessage = errcode.Of(err), errcode.Message(err)
		return
	}
	wanted := map[string][]int32{}
	for _, topic := range req.Topics {
		wanted[topic.Topic] = append(wanted[topic.Topic], topic.Partitions...)
	}
	for _, topic := range h.Controller.Image().Topics() {
		result := kmsg.ListPartitionReassignmentsResponseTopic{Topic: topic.Name}
		for i, p := range topic.Partitions {
			if p.Reassigning() && (req.Topics == nil || slices.Contains(wanted[topic.Name], int32(i))) {
				result.Partitions = append(result.Partitions, kmsg.ListPartitionReassignmentsResponseTopicPartition{
					Partition: int32(i), Replicas: p.Replicas, AddingReplicas: p.Adding, RemovingReplicas: p.Removing,
				})
			}
		}
		if len(result.Partitions) > 0 {
			resp.Topics = append(resp.Topics, result)
		}
	}
}
