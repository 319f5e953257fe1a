package auth

import (
	"context"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/winnow/winnow/internal/auditlog"
	"github.com/winnow/winnow/internal/meta"
)

// aclsPerUpdate keeps a change within one transaction of the metadata store.
const aclsPerUpdate = 100

// aclRow is a stored ACL. Its numbers are the protocol's.
type aclRow struct {
	ResourceType int8   `json:"resource_type"`
	ResourceName string `json:"resource_name"`
	Pattern      int8   `json:"pattern"`
	Principal    string `json:"principal"`
	Host         string `json:"host"`
	Operation    int8   `json:"operation"`
	Permission   int8   `json:"permission"`
}

func (a ACL) row() aclRow {
	return aclRow{int8(a.Resource.Type), a.Resource.Name, int8(a.Pattern), a.Principal, a.Host, int8(a.Operation), int8(a.Permission)}
}

func (r aclRow) acl() ACL {
	return ACL{
		Resource{kmsg.ACLResourceType(r.ResourceType), r.ResourceName}, kmsg.ACLResourcePatternType(r.Pattern),
		r.Principal, r.Host, Operation(r.Operation), kmsg.ACLPermissionType(r.Permission),
	}
}

func (a ACL) record(ctx context.Context, err error, change string) {
	auditlog.Record(ctx, err, change, "permission", a.Permission.String(), "operation", a.Operation.String(),
		"resource_type", a.Resource.Type.String(), "resource", a.Resource.Name, "pattern", a.Pattern.String(),
		"for", a.Principal, "from", a.Host)
}

// ACLs is the cluster's list of ACLs.
type ACLs struct{ table table[aclRow, *aclIndex] }

func indexACLRows(rows []aclRow, complete bool) *aclIndex {
	acls := make([]ACL, len(rows))
	for i, row := range rows {
		acls[i] = row.acl()
	}
	index := newACLIndex(acls)
	index.incomplete = !complete
	return index
}

// Find returns the ACLs that a filter selects.
func (s *ACLs) Find(filter ACLFilter) []ACL {
	var found []ACL
	for _, acl := range s.table.view().all {
		if filter.Matches(acl) {
			found = append(found, acl)
		}
	}
	return found
}

// Create adds ACLs and returns an error or nil for each. One that exists is left as it is.
func (s *ACLs) Create(ctx context.Context, acls []ACL) []error {
	errs := make([]error, len(acls))
	var valid []int
	for i, acl := range acls {
		if errs[i] = acl.Validate(); errs[i] == nil {
			valid = append(valid, i)
		}
	}
	for chunk := range slices.Chunk(valid, aclsPerUpdate) {
		keys := make([]string, len(chunk))
		for n, i := range chunk {
			keys[n] = keyOf(acls[i].row())
		}
		err := s.table.metadata.Update(ctx, func(draft *meta.Draft) error {
			if err := s.table.checkRoom(draft, keys...); err != nil {
				return err
			}
			for n, i := range chunk {
				s.table.put(draft, keys[n], acls[i].row())
			}
			return nil
		})
		for _, i := range chunk {
			errs[i] = err
			acls[i].record(ctx, err, "created an ACL")
		}
	}
	return errs
}

// Delete removes the ACLs that a filter selects, and returns those that it removed.
func (s *ACLs) Delete(ctx context.Context, filter ACLFilter) (deleted []ACL, err error) {
	// An ACL just created through another broker must not escape.
	if err := s.table.metadata.Sync(ctx); err != nil {
		return nil, err
	}
	for chunk := range slices.Chunk(s.Find(filter), aclsPerUpdate) {
		err := s.table.metadata.Update(ctx, func(draft *meta.Draft) error {
			for _, acl := range chunk {
				draft.DeleteRecord(s.table.namespace, keyOf(acl.row()))
			}
			return nil
		})
		for _, acl := range chunk {
			acl.record(ctx, err, "deleted an ACL")
		}
		if err != nil {
			return deleted, err
		}
		deleted = append(deleted, chunk...)
	}
	return deleted, nil
}
