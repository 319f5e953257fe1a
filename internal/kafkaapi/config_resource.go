package kafkaapi

import (
	"strconv"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/winnow/winnow/internal/auth"
	"github.com/winnow/winnow/internal/config"
	"github.com/winnow/winnow/internal/errcode"
)

// configResource is something whose settings a request describes or changes.
type configResource struct {
	kind kmsg.ConfigResourceType
	name string
}

// check authorizes op, which is DescribeConfigs or AlterConfigs.
func (r configResource) check(c *caller, op auth.Operation) error {
	switch r.kind {
	case kmsg.ConfigResourceTypeTopic:
		if op == auth.AlterConfigs {
			return c.checkTopic(op, r.name)
		}
		return c.check(op, auth.Topic(r.name))
	case kmsg.ConfigResourceTypeGroupConfig:
		return c.check(op, auth.Group(r.name))
	case kmsg.ConfigResourceTypeBroker, kmsg.ConfigResourceTypeBrokerLogger, kmsg.ConfigResourceTypeClientMetrics:
		return c.check(op, auth.Cluster())
	}
	return errcode.New(kerr.InvalidRequest, "%d is not a type of resource that has settings", r.kind)
}

// scopeOf says which of Winnow's settings a resource has. As in Kafka, a broker's
// own are asked of that broker.
func (a *API) scopeOf(r configResource) (config.Scope, error) {
	switch {
	case r.kind == kmsg.ConfigResourceTypeTopic:
		return config.ScopeTopic, nil
	case r.kind != kmsg.ConfigResourceTypeBroker:
		return 0, errcode.New(kerr.InvalidRequest, "Winnow has settings for topics and brokers only")
	case r.name == "":
		return config.ScopeCluster, nil
	case r.name != strconv.Itoa(int(a.Controller.NodeID())):
		return 0, errcode.New(kerr.InvalidRequest, "this is broker %d; ask broker %.20q about its own settings", a.Controller.NodeID(), r.name)
	}
	return config.ScopeBroker, nil
}
