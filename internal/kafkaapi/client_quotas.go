package kafkaapi

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/winnow/winnow/internal/auth"
	"github.com/winnow/winnow/internal/errcode"
)

// The types of entity that quotas apply to.
const (
	userEntity     = "user"
	clientIDEntity = "client-id"
)

// entityPart points to the part of a quota's entity that a type names.
func entityPart(entity *auth.QuotaEntity, entityType string) (*auth.QuotaName, error) {
	switch entityType {
	case userEntity:
		return &entity.User, nil
	case clientIDEntity:
		return &entity.ClientID, nil
	}
	return nil, errcode.New(kerr.InvalidRequest, "quotas apply to a user, a client-id or both, not to %.50q", entityType)
}

func (a *API) describeClientQuotas(_ context.Context, c *caller, req *kmsg.DescribeClientQuotasRequest, resp *kmsg.DescribeClientQuotasResponse) {
	if err := cmp.Or(c.check(auth.DescribeConfigs, auth.Cluster()), checkQuotaFilter(req)); err != nil {
		resp.ErrorCode, resp.ErrorMessage = errcode.Of(err), errcode.Message(err)
		return
	}
	resp.Entries = []kmsg.DescribeClientQuotasResponseEntry{}
	for _, quota := range a.Security.Quotas.All() {
		entry := kmsg.DescribeClientQuotasResponseEntry{Entity: describeEntity(quota.Entity)}
		if !quotaFilterMatches(req, entry.Entity) {
			continue
		}
		for _, kind := range slices.Sorted(maps.Keys(quota.Rates)) {
			entry.Values = append(entry.Values, kmsg.DescribeClientQuotasResponseEntryValue{Key: string(kind), Value: quota.Rates[kind]})
		}
		resp.Entries = append(resp.Entries, entry)
	}
}

func checkQuotaFilter(req *kmsg.DescribeClientQuotasRequest) error {
	seen := map[string]bool{}
	for _, component := range req.Components {
		switch {
		case seen[component.EntityType]:
			return repeatedEntry("type of entity")
		case component.EntityType != userEntity && component.EntityType != clientIDEntity && component.EntityType != "ip":
			return errcode.New(kerr.UnsupportedVersion, "%.50q is not a type of entity", component.EntityType)
		case component.MatchType < kmsg.QuotasMatchTypeExact || component.MatchType > kmsg.QuotasMatchTypeAny ||
			(component.MatchType == kmsg.QuotasMatchTypeExact) != (component.Match != nil):
			return errcode.New(kerr.InvalidRequest, "a filter gives a name exactly when it matches by name")
		}
		seen[component.EntityType] = true
	}
	return nil
}

func describeEntity(entity auth.QuotaEntity) (parts []kmsg.DescribeClientQuotasResponseEntryEntity) {
	add := func(entityType string, name auth.QuotaName) {
		switch {
		case name.Default:
			parts = append(parts, kmsg.DescribeClientQuotasResponseEntryEntity{Type: entityType})
		case name.Name != "":
			parts = append(parts, kmsg.DescribeClientQuotasResponseEntryEntity{Type: entityType, Name: &name.Name})
		}
	}
	add(userEntity, entity.User)
	add(clientIDEntity, entity.ClientID)
	return parts
}

func quotaFilterMatches(req *kmsg.DescribeClientQuotasRequest, parts []kmsg.DescribeClientQuotasResponseEntryEntity) bool {
	for _, component := range req.Components {
		if !slices.ContainsFunc(parts, func(part kmsg.DescribeClientQuotasResponseEntryEntity) bool {
			return part.Type == component.EntityType && (component.MatchType == kmsg.QuotasMatchTypeAny ||
				component.MatchType == kmsg.QuotasMatchTypeDefault && part.Name == nil ||
				component.Match != nil && part.Name != nil && *component.Match == *part.Name)
		}) {
			return false
		}
	}
	return !req.Strict || len(parts) == len(req.Components)
}

func (a *API) alterClientQuotas(ctx context.Context, c *caller, req *kmsg.AlterClientQuotasRequest, resp *kmsg.AlterClientQuotasResponse) {
	ctx, cancel := context.WithTimeout(ctx, defaultTimeout)
	defer cancel()
	refusal := c.check(auth.AlterConfigs, auth.Cluster())
	for _, entry := range req.Entries {
		err := refusal
		if err == nil {
			err = a.alterQuota(ctx, entry, req.ValidateOnly)
		}
		result := kmsg.AlterClientQuotasResponseEntry{ErrorCode: errcode.Of(err), ErrorMessage: errcode.Message(err)}
		for _, part := range entry.Entity {
			result.Entity = append(result.Entity, kmsg.AlterClientQuotasResponseEntryEntity(part))
		}
		resp.Entries = append(resp.Entries, result)
	}
}

func (a *API) alterQuota(ctx context.Context, entry kmsg.AlterClientQuotasRequestEntry, validateOnly bool) error {
	var entity auth.QuotaEntity
	for _, given := range entry.Entity {
		switch part, err := entityPart(&entity, given.Type); {
		case err != nil:
			return err
		case *part != auth.QuotaName{}:
			return repeatedEntry("type of entity")
		case given.Name == nil:
			part.Default = true
		case *given.Name == "":
			return errcode.New(kerr.InvalidRequest, "a quota's %s cannot be empty", given.Type)
		default:
			part.Name = *given.Name
		}
	}
	changes := make([]auth.QuotaChange, len(entry.Ops))
	for i, op := range entry.Ops {
		changes[i] = auth.QuotaChange{Kind: auth.QuotaKind(op.Key), Rate: op.Value, Remove: op.Remove}
	}
	return a.Security.Quotas.Alter(ctx, entity, changes, validateOnly)
}
