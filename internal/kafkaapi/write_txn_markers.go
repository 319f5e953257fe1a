package kafkaapi

import (
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/winnow/winnow/internal/auditlog"
	"github.com/winnow/winnow/internal/auth"
	"github.com/winnow/winnow/internal/meta"
	"github.com/winnow/winnow/internal/txn"
)

// writeTxnMarkers lets an administrator abort a transaction that was left
// hanging in a folder imported from Kafka. Coordinators do not use it.
func (h *Coordinators) writeTxnMarkers(ctx context.Context, c *caller, req *kmsg.WriteTxnMarkersRequest, resp *kmsg.WriteTxnMarkersResponse) {
	ctx, cancel := withTimeout(ctx, 0)
	defer cancel()
	var denied error
	if !c.allowed(auth.Alter, auth.Cluster()) {
		denied = c.check(auth.ClusterAction, auth.Cluster())
	}
	for _, m := range req.Markers {
		answer := kmsg.WriteTxnMarkersResponseMarker{ProducerID: m.ProducerID}
		var partitions []meta.TopicPartition
		var codes outcomes
		for _, t := range m.Topics {
			answers := make([]kmsg.WriteTxnMarkersResponseMarkerTopicPartition, len(t.Partitions))
			for i, index := range t.Partitions {
				answers[i].Partition = index
				partitions = append(partitions, meta.TopicPartition{Topic: t.Topic, Partition: index})
				codes = append(codes, &answers[i].ErrorCode)
			}
			answer.Topics = append(answer.Topics, kmsg.WriteTxnMarkersResponseMarkerTopic{Topic: t.Topic, Partitions: answers})
		}
		var errs []error
		if denied == nil {
			errs = h.Transactions.WriteMarkers(ctx, txn.Marker{
				Producer: txn.Producer{ID: m.ProducerID, Epoch: m.ProducerEpoch}, Commit: m.Committed,
				CoordinatorEpoch: m.CoordinatorEpoch, EpochBumped: m.TransactionVersion >= 2,
			}, partitions)
			for i, tp := range partitions {
				auditlog.Record(ctx, errs[i], "ended a transaction", "topic", tp.Topic, "partition", tp.Partition,
					"producer_id", m.ProducerID, "committed", m.Committed)
			}
		}
		codes.settle(errs, denied)
		resp.Markers = append(resp.Markers, answer)
	}
}
