package kafkaapi

import (
	"context"
	"slices"
	"strconv"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/winnow/winnow/internal/auth"
	"github.com/winnow/winnow/internal/errcode"
)

func (a *API) listConfigResources(_ context.Context, c *caller, req *kmsg.ListConfigResourcesRequest, resp *kmsg.ListConfigResourcesResponse) {
	// Version 0 lists only client metrics subscriptions, and there are none.
	if resp.ErrorCode = errcode.Of(c.check(auth.DescribeConfigs, auth.Cluster())); resp.ErrorCode != 0 || req.Version == 0 {
		return
	}
	kinds := slices.Compact(slices.Sorted(slices.Values(req.ResourceTypes)))
	if len(kinds) == 0 {
		kinds = []int8{int8(kmsg.ConfigResourceTypeTopic), int8(kmsg.ConfigResourceTypeBroker)}
	}
	image := a.Controller.Image()
	for _, kind := range kinds {
		add := func(name string) {
			resp.ConfigResources = append(resp.ConfigResources, kmsg.ListConfigResourcesResponseConfigResource{Name: name, Type: kind})
		}
		switch kmsg.ConfigResourceType(kind) {
		case kmsg.ConfigResourceTypeTopic:
			for _, topic := range image.Topics() {
				if !isPrivateTopic(topic.Name) {
					add(topic.Name)
				}
			}
		case kmsg.ConfigResourceTypeBroker:
			for _, broker := range image.LiveBrokers() {
				add(strconv.Itoa(int(broker.ID)))
			}
		case kmsg.ConfigResourceTypeBrokerLogger, kmsg.ConfigResourceTypeClientMetrics, kmsg.ConfigResourceTypeGroupConfig:
			// Winnow keeps no settings for these.
		default:
			resp.ErrorCode, resp.ConfigResources = kerr.UnsupportedVersion.Code, nil
			return
		}
	}
}
