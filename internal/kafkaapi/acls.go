package kafkaapi

import (
	"cmp"
	"context"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/winnow/winnow/internal/auth"
	"github.com/winnow/winnow/internal/errcode"
)

// checkACLAccess authorizes op on the cluster, and refuses while no ACL would count.
func (a *API) checkACLAccess(c *caller, op auth.Operation) error {
	if a.Security.Authorizer == nil {
		return errcode.New(kerr.SecurityDisabled, "ACLs are off; set authorizer.class.name to turn them on")
	}
	return c.check(op, auth.Cluster())
}

func (a *API) describeACLs(_ context.Context, c *caller, req *kmsg.DescribeACLsRequest, resp *kmsg.DescribeACLsResponse) {
	filter := auth.ACLFilter{
		ResourceType: req.ResourceType, ResourceName: req.ResourceName, Pattern: req.ResourcePatternType,
		Principal: req.Principal, Host: req.Host, Operation: req.Operation, Permission: req.PermissionType,
	}
	if err := cmp.Or(a.checkACLAccess(c, auth.Describe), filter.Validate()); err != nil {
		resp.ErrorCode, resp.ErrorMessage = errcode.Of(err), errcode.Message(err)
		return
	}
	places := map[auth.ACL]int{} // of each resource pattern in the response
	for _, acl := range a.Security.ACLs.Find(filter) {
		pattern := auth.ACL{Resource: acl.Resource, Pattern: acl.Pattern}
		place, seen := places[pattern]
		if !seen {
			place, places[pattern] = len(resp.Resources), len(resp.Resources)
			resp.Resources = append(resp.Resources, kmsg.DescribeACLsResponseResource{
				ResourceType: acl.Resource.Type, ResourceName: acl.Resource.Name, ResourcePatternType: acl.Pattern,
			})
		}
		resp.Resources[place].ACLs = append(resp.Resources[place].ACLs, kmsg.DescribeACLsResponseResourceACL{
			Principal: acl.Principal, Host: acl.Host, Operation: acl.Operation, PermissionType: acl.Permission,
		})
	}
}

func (a *API) createACLs(ctx context.Context, c *caller, req *kmsg.CreateACLsRequest, resp *kmsg.CreateACLsResponse) {
	var errs []error
	if refusal := a.checkACLAccess(c, auth.Alter); refusal != nil {
		errs = slices.Repeat([]error{refusal}, len(req.Creations))
	} else {
		acls := make([]auth.ACL, len(req.Creations))
		for i, acl := range req.Creations {
			acls[i] = auth.ACL{
				Resource: auth.Resource{Type: acl.ResourceType, Name: acl.ResourceName}, Pattern: acl.ResourcePatternType,
				Principal: acl.Principal, Host: acl.Host, Operation: acl.Operation, Permission: acl.PermissionType,
			}
		}
		ctx, cancel := context.WithTimeout(ctx, defaultTimeout)
		defer cancel()
		errs = a.Security.ACLs.Create(ctx, acls)
	}
	for _, err := range errs {
		resp.Results = append(resp.Results, kmsg.CreateACLsResponseResult{ErrorCode: errcode.Of(err), ErrorMessage: errcode.Message(err)})
	}
}

func (a *API) deleteACLs(ctx context.Context, c *caller, req *kmsg.DeleteACLsRequest, resp *kmsg.DeleteACLsResponse) {
	ctx, cancel := context.WithTimeout(ctx, defaultTimeout)
	defer cancel()
	refusal := a.checkACLAccess(c, auth.Alter)
	for _, f := range req.Filters {
		filter := auth.ACLFilter{
			ResourceType: f.ResourceType, ResourceName: f.ResourceName, Pattern: f.ResourcePatternType,
			Principal: f.Principal, Host: f.Host, Operation: f.Operation, Permission: f.PermissionType,
		}
		var deleted []auth.ACL
		err := cmp.Or(refusal, filter.Validate())
		if err == nil {
			deleted, err = a.Security.ACLs.Delete(ctx, filter)
		}
		result := kmsg.DeleteACLsResponseResult{ErrorCode: errcode.Of(err), ErrorMessage: errcode.Message(err)}
		for _, acl := range deleted {
			result.MatchingACLs = append(result.MatchingACLs, kmsg.DeleteACLsResponseResultMatchingACL{
				ResourceType: acl.Resource.Type, ResourceName: acl.Resource.Name, ResourcePatternType: acl.Pattern,
				Principal: acl.Principal, Host: acl.Host, Operation: acl.Operation, PermissionType: acl.Permission,
			})
		}
		resp.Results = append(resp.Results, result)
	}
}
