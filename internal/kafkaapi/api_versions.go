package kafkaapi

import (
	"cmp"
	"context"
	"maps"
	"regexp"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/winnow/winnow/internal/errcode"
	"github.com/winnow/winnow/internal/meta"
	"github.com/winnow/winnow/internal/wire"
)

// ownClientName is the software name with which Winnow's commands ask for the HTTP URL.
const ownClientName = "winnow"

var softwareName = regexp.MustCompile(`^[a-zA-Z0-9](?:[a-zA-Z0-9.-]*[a-zA-Z0-9])?$`)

func (a *API) apiVersions(_ context.Context, c *caller, req *kmsg.ApiVersionsRequest, resp *kmsg.ApiVersionsResponse) {
	if resp.ErrorCode = errcode.Of(a.checkGreeting(req)); resp.ErrorCode != 0 {
		return
	}
	resp.ApiKeys = a.advertisedVersions()
	resp.FinalizedFeaturesEpoch = 0 // the levels are fixed; clients ignore them under a negative epoch
	for _, name := range slices.Sorted(maps.Keys(a.Features)) {
		level := a.Features[name]
		resp.SupportedFeatures = append(resp.SupportedFeatures,
			kmsg.ApiVersionsResponseSupportedFeature{Name: name, MinVersion: level, MaxVersion: level})
		resp.FinalizedFeatures = append(resp.FinalizedFeatures,
			kmsg.ApiVersionsResponseFinalizedFeature{Name: name, MinVersionLevel: level, MaxVersionLevel: level})
	}
	if loggedIn := c.Principal != ""; loggedIn && req.ClientSoftwareName == ownClientName {
		resp.UnknownTags.Set(wire.HTTPAddressTag, []byte(a.HTTPURL))
	}
}

// checkGreeting also tells a client whose metadata is stale that it has
// reached another broker than it meant to.
func (a *API) checkGreeting(req *kmsg.ApiVersionsRequest) error {
	switch {
	case req.Version >= 3 && (!softwareName.MatchString(req.ClientSoftwareName) || !softwareName.MatchString(req.ClientSoftwareVersion)):
		return kerr.InvalidRequest
	case req.Version < 5:
		return nil
	case (req.ClusterID == nil) != (req.NodeID == meta.NoNode):
		return kerr.InvalidRequest
	case req.ClusterID != nil && (*req.ClusterID != a.Controller.Image().ClusterID() || req.NodeID != a.Controller.NodeID()):
		return kerr.RebootstrapRequired
	}
	return nil
}

func (a *API) advertisedVersions() []kmsg.ApiVersionsResponseApiKey {
	login := wire.LoginVersions()
	keys := login[:]
	for _, r := range a.routes {
		switch kmsg.Key(r.key) {
		case kmsg.Envelope:
			continue // only brokers send it
		case kmsg.Produce:
			r.minVersion = 0 // as Kafka claims: older librdkafka otherwise stops compressing
		}
		keys = append(keys, kmsg.ApiVersionsResponseApiKey{ApiKey: r.key, MinVersion: r.minVersion, MaxVersion: r.maxVersion})
	}
	slices.SortFunc(keys, func(x, y kmsg.ApiVersionsResponseApiKey) int { return cmp.Compare(x.ApiKey, y.ApiKey) })
	return keys
}
