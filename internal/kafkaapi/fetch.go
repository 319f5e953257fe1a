package kafkaapi

import (
	"context"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/winnow/winnow/internal/auth"
	"github.com/winnow/winnow/internal/meta"
	"github.com/winnow/winnow/internal/replica"
	"github.com/winnow/winnow/internal/wire"
)

// maxRationedWaitMs keeps the long poll of a very wide Fetch from holding up
// other large requests. In a session, the next Fetch is small.
const maxRationedWaitMs = 500

func (a *API) fetch(ctx context.Context, c *caller, req *kmsg.FetchRequest) (wire.Reply, error) {
	if c.rationed {
		req.MaxWaitMillis = min(req.MaxWaitMillis, maxRationedWaitMs)
	}
	opts := replica.FetchOptions{Owner: c.Principal}
	follower := replica.IsFollowerFetch(req)
	if !follower {
		opts.Allow = func(topic string) error { return c.checkTopic(auth.Read, topic) }
		// One response must not put a client so far over its quota that it times out.
		req.MaxBytes = int32(min(int(req.MaxBytes), a.Security.Quotas.Burst(auth.ConsumerByteRate, c.Principal, c.ClientID)))
	} else if auth.Denied(c.check(auth.ClusterAction, auth.Cluster())) {
		return refuseFetch(req), nil
	}

	fetched := a.Replicas.Fetch(ctx, req, opts)
	reply := wire.Reply{Response: fetched.Response, Records: make([]wire.Records, len(fetched.Records))}
	size := 0
	for i, records := range fetched.Records {
		if records != nil {
			reply.Records[i] = records
			size += records.Len()
		}
	}
	if !follower {
		reply.Throttle = a.Security.Quotas.Charge(auth.ConsumerByteRate, c.Principal, c.ClientID, size)
		fetched.Response.ThrottleMillis = int32(reply.Throttle.Milliseconds())
	}
	if req.Version >= 16 {
		fetched.Response.Brokers = a.newLeaders(c, fetched.Response)
	}
	return reply, nil
}

// newLeaders gives the addresses of the brokers that a response points to.
func (a *API) newLeaders(c *caller, resp *kmsg.FetchResponse) []kmsg.FetchResponseBroker {
	var leaders []kmsg.FetchResponseBroker
	for t := range resp.Topics {
		for p := range resp.Topics[t].Partitions {
			node := resp.Topics[t].Partitions[p].CurrentLeader.LeaderID
			if node == meta.NoNode || slices.ContainsFunc(leaders, func(b kmsg.FetchResponseBroker) bool { return b.NodeID == node }) {
				continue
			}
			if leader, ok := c.endpointOf(a.Controller.Image().Broker(node)); ok {
				leaders = append(leaders, kmsg.FetchResponseBroker(leader))
			}
		}
	}
	return leaders
}

// refuseFetch answers a client that poses as a follower, without opening a session.
func refuseFetch(req *kmsg.FetchRequest) wire.Reply {
	resp := req.ResponseKind().(*kmsg.FetchResponse)
	partitions := 0
	for _, topic := range req.Topics {
		result := kmsg.FetchResponseTopic{Topic: topic.Topic, TopicID: topic.TopicID}
		for _, partition := range topic.Partitions {
			refused := kmsg.NewFetchResponseTopicPartition()
			refused.Partition, refused.ErrorCode, refused.HighWatermark = partition.Partition, kerr.TopicAuthorizationFailed.Code, -1
			result.Partitions = append(result.Partitions, refused)
		}
		resp.Topics = append(resp.Topics, result)
		partitions += len(topic.Partitions)
	}
	return wire.Reply{Response: resp, Records: make([]wire.Records, partitions)}
}
