package kafkaapi

import (
	"context"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/winnow/winnow/internal/auth"
)

// The kinds of endpoint that DescribeCluster can ask for.
const (
	brokerEndpoints     = 1
	controllerEndpoints = 2
)

func (a *API) describeCluster(_ context.Context, c *caller, req *kmsg.DescribeClusterRequest, resp *kmsg.DescribeClusterResponse) {
	if req.EndpointType != brokerEndpoints {
		resp.ErrorCode, resp.ErrorMessage = kerr.UnsupportedEndpointType.Code, new("this listener describes brokers only")
		if req.EndpointType == controllerEndpoints {
			resp.ErrorCode = kerr.MismatchedEndpointType.Code
		}
		return
	}
	image := a.Controller.Image()
	resp.ClusterID, resp.ControllerID = image.ClusterID(), a.controllerFor(c, image)
	for _, broker := range image.Brokers() {
		if e, ok := c.endpointOf(broker); ok && (broker.Live() || req.IncludeFencedBrokers) {
			resp.Brokers = append(resp.Brokers,
				kmsg.DescribeClusterResponseBroker{NodeID: e.NodeID, Host: e.Host, Port: e.Port, Rack: e.Rack, IsFenced: !broker.Live()})
		}
	}
	if req.IncludeClusterAuthorizedOperations {
		resp.ClusterAuthorizedOperations = clusterOperations(c)
	}
}

func clusterOperations(c *caller) int32 {
	if !c.allowed(auth.Describe, auth.Cluster()) {
		return 0
	}
	return c.operations(auth.Cluster())
}
