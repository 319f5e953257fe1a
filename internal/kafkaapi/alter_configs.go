package kafkaapi

import (
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/winnow/winnow/internal/auth"
	"github.com/winnow/winnow/internal/config"
	"github.com/winnow/winnow/internal/controller"
	"github.com/winnow/winnow/internal/errcode"
)

// settingsChange is one resource's part of either request that alters settings.
type settingsChange struct {
	configResource
	changes []config.Change
	replace bool // drop the overrides that changes does not name
	err     error
}

// alterConfigs replaces each resource's overrides; see config.Replace.
func (a *API) alterConfigs(ctx context.Context, c *caller, req *kmsg.AlterConfigsRequest, resp *kmsg.AlterConfigsResponse) {
	changes := make([]settingsChange, len(req.Resources))
	for i, r := range req.Resources {
		changes[i] = settingsChange{configResource: configResource{r.ResourceType, r.ResourceName}, replace: true}
		for _, setting := range r.Configs {
			changes[i].changes = append(changes[i].changes, config.Change{Name: setting.Name, Op: config.OpSet, Value: setting.Value})
		}
	}
	a.changeSettings(ctx, c, changes, req.ValidateOnly)
	for _, change := range changes {
		resp.Resources = append(resp.Resources, change.result())
	}
}

func (a *API) incrementalAlterConfigs(ctx context.Context, c *caller, req *kmsg.IncrementalAlterConfigsRequest, resp *kmsg.IncrementalAlterConfigsResponse) {
	changes := make([]settingsChange, len(req.Resources))
	for i, r := range req.Resources {
		changes[i].configResource = configResource{r.ResourceType, r.ResourceName}
		for _, setting := range r.Configs {
			changes[i].changes = append(changes[i].changes, config.Change{Name: setting.Name, Op: config.Op(setting.Op), Value: setting.Value})
		}
	}
	a.changeSettings(ctx, c, changes, req.ValidateOnly)
	for _, change := range changes {
		resp.Resources = append(resp.Resources, kmsg.IncrementalAlterConfigsResponseResource(change.result()))
	}
}

func (s settingsChange) result() kmsg.AlterConfigsResponseResource {
	return kmsg.AlterConfigsResponseResource{
		ErrorCode: errcode.Of(s.err), ErrorMessage: errcode.Message(s.err), ResourceType: s.kind, ResourceName: s.name,
	}
}

// changeSettings applies each change whole or not at all, and sets its err.
func (a *API) changeSettings(ctx context.Context, c *caller, changes []settingsChange, validateOnly bool) {
	ctx, cancel := context.WithTimeout(ctx, defaultTimeout)
	defer cancel()
	_, repeated := distinctEntries(changes, func(s settingsChange) configResource { return s.configResource })
	forEachConcurrently(len(changes), func(i int) {
		change := &changes[i]
		if repeated[change.configResource] {
			change.err = repeatedEntry("resource")
		} else if change.err = change.check(c, auth.AlterConfigs); change.err == nil {
			change.err = a.changeResource(ctx, change, validateOnly)
		}
	})
}

func (a *API) changeResource(ctx context.Context, change *settingsChange, validateOnly bool) error {
	scope, err := a.scopeOf(change.configResource)
	if err != nil {
		return err
	}
	edit := func(current config.Values) (config.Values, error) {
		if change.replace {
			return config.Replace(scope, current, change.changes)
		}
		return config.Apply(scope, current, change.changes)
	}
	switch scope {
	case config.ScopeTopic:
		if err := controller.ValidateTopicName(change.name); err != nil {
			return err
		}
		return a.Controller.AlterTopicSettings(ctx, change.name, edit, validateOnly)
	case config.ScopeBroker:
		return a.Controller.AlterBrokerSettings(ctx, a.Controller.NodeID(), edit, validateOnly)
	default:
		return a.Controller.AlterClusterSettings(ctx, edit, validateOnly)
	}
}
