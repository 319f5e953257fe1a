package kafkaapi

import (
	"context"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/winnow/winnow/internal/auth"
	"github.com/winnow/winnow/internal/config"
	"github.com/winnow/winnow/internal/errcode"
)

func (a *API) describeConfigs(_ context.Context, c *caller, req *kmsg.DescribeConfigsRequest, resp *kmsg.DescribeConfigsResponse) {
	resourceOf := func(r kmsg.DescribeConfigsRequestResource) configResource {
		return configResource{r.ResourceType, r.ResourceName}
	}
	// Answering repeats would let a small request ask for a huge response.
	resources, _ := distinctEntries(req.Resources, resourceOf)
	for _, r := range resources {
		entries, err := a.settingsOf(c, resourceOf(r))
		result := kmsg.DescribeConfigsResponseResource{
			ErrorCode:    errcode.Of(err),
			ErrorMessage: errcode.Message(err),
			ResourceType: r.ResourceType,
			ResourceName: r.ResourceName,
		}
		for _, entry := range entries {
			if len(r.ConfigNames) == 0 || slices.Contains(r.ConfigNames, entry.Name) {
				result.Configs = append(result.Configs, describeSetting(req, entry))
			}
		}
		resp.Resources = append(resp.Resources, result)
	}
}

func (a *API) settingsOf(c *caller, r configResource) ([]config.Entry, error) {
	if err := r.check(c, auth.DescribeConfigs); err != nil {
		return nil, err
	}
	if r.kind == kmsg.ConfigResourceTypeGroupConfig || r.kind == kmsg.ConfigResourceTypeClientMetrics {
		return nil, nil // tools that list every kind of resource expect an answer
	}
	switch scope, err := a.scopeOf(r); {
	case err != nil:
		return nil, err
	case scope == config.ScopeCluster:
		return a.Controller.Layers().DescribeCluster(), nil
	case scope == config.ScopeBroker:
		return a.Controller.Layers().DescribeBroker(), nil
	}
	topic := a.Controller.Image().Topic(r.name)
	if topic == nil {
		return nil, missingTopic(r.name)
	}
	return a.Controller.TopicLayers(topic).DescribeTopic(), nil
}

func describeSetting(req *kmsg.DescribeConfigsRequest, entry config.Entry) kmsg.DescribeConfigsResponseResourceConfig {
	described := kmsg.DescribeConfigsResponseResourceConfig{
		Name:        entry.Name,
		Value:       entry.Value,
		ReadOnly:    entry.ReadOnly(),
		Source:      kmsg.ConfigSource(entry.Source),
		IsSensitive: entry.Sensitive(),
		ConfigType:  kmsg.ConfigType(entry.Kind),
	}
	if req.IncludeDocumentation {
		described.Documentation = &entry.Help
	}
	if req.IncludeSynonyms {
		for _, synonym := range entry.Synonyms {
			described.ConfigSynonyms = append(described.ConfigSynonyms, kmsg.DescribeConfigsResponseResourceConfigConfigSynonym{
				Name: synonym.Name, Value: synonym.Value, Source: kmsg.ConfigSource(synonym.Source),
			})
		}
	}
	return described
}
