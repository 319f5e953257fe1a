package kafkaapi

import (
	"context"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/winnow/winnow/internal/auth"
	"github.com/winnow/winnow/internal/errcode"
	"github.com/winnow/winnow/internal/meta"
)

// describeQuorum shows the voters' etcd as the one partition of Kafka's
// metadata log, so that kafka-metadata-quorum can tell whether they are healthy.
func (h *Leadership) describeQuorum(ctx context.Context, c *caller, req *kmsg.DescribeQuorumRequest, resp *kmsg.DescribeQuorumResponse) {
	var quorum meta.Quorum
	err := c.check(auth.Describe, auth.Cluster())
	if err == nil {
		quorum, err = h.quorum(ctx, req)
	}
	if err != nil {
		resp.ErrorCode, resp.ErrorMessage = errcode.Of(err), errcode.Message(err)
		return
	}

	state := kmsg.DescribeQuorumResponseTopicPartition{LeaderID: quorum.Leader, LeaderEpoch: int32(quorum.Term)}
	if quorum.Leader == meta.NoNode {
		state.ErrorCode, state.ErrorMessage = kerr.NotLeaderForPartition.Code, new("the voters have no leader")
	}
	for _, voter := range quorum.Voters {
		replica := kmsg.NewDescribeQuorumResponseTopicPartitionReplicaState()
		replica.ReplicaID, replica.LogEndOffset = voter.ID, voter.Index
		if voter.Index >= 0 {
			replica.LastFetchTimestamp = time.Now().UnixMilli()
		}
		state.HighWatermark = max(state.HighWatermark, voter.Index)
		state.CurrentVoters = append(state.CurrentVoters, replica)
		node := kmsg.DescribeQuorumResponseNode{NodeID: voter.ID}
		if l := voter.Listener; l.Name != "" {
			node.Listeners = []kmsg.DescribeQuorumResponseNodeListener{{Name: l.Name, Host: l.Host, Port: uint16(l.Port)}}
		}
		resp.Nodes = append(resp.Nodes, node)
	}
	for _, broker := range h.Controller.Image().LiveBrokers() {
		if !slices.ContainsFunc(quorum.Voters, func(v meta.Voter) bool { return v.ID == broker.ID }) {
			observer := kmsg.NewDescribeQuorumResponseTopicPartitionReplicaState()
			observer.ReplicaID, observer.LogEndOffset = broker.ID, -1
			state.Observers = append(state.Observers, observer)
		}
	}
	resp.Topics = []kmsg.DescribeQuorumResponseTopic{{
		Topic: req.Topics[0].Topic, Partitions: []kmsg.DescribeQuorumResponseTopicPartition{state},
	}}
}

func (h *Leadership) quorum(ctx context.Context, req *kmsg.DescribeQuorumRequest) (meta.Quorum, error) {
	if len(req.Topics) != 1 || req.Topics[0].Topic != meta.QuorumTopic ||
		len(req.Topics[0].Partitions) != 1 || req.Topics[0].Partitions[0].Partition != 0 {
		return meta.Quorum{}, errcode.New(kerr.UnknownTopicOrPartition, "the only quorum is that of %s-0", meta.QuorumTopic)
	}
	if h.Quorum == nil {
		node := h.Controller.NodeID()
		return meta.Quorum{Leader: node, Voters: []meta.Voter{{ID: node, Index: int64(h.Controller.Image().Revision())}}}, nil
	}
	quorum := h.Quorum(ctx)
	if len(quorum.Voters) == 0 {
		return quorum, errcode.New(kerr.InvalidRequest, "no voter is known: the metadata is in an outside etcd, or all are down")
	}
	return quorum, nil
}
