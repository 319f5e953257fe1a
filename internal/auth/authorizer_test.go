package auth

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/winnow/winnow/internal/controller/controllertest"
	"github.com/winnow/winnow/internal/meta"
)

// parseACL reads "allow User:ann read topic orders [host]"; a name that ends in ... is a prefix.
func parseACL(t *testing.T, text string) ACL {
	words := append(strings.Fields(text), "*")
	acl := ACL{Principal: words[1], Host: words[5], Pattern: kmsg.ACLResourcePatternTypeLiteral}
	check(t, errors.Join(acl.Permission.UnmarshalText([]byte(words[0])), acl.Operation.UnmarshalText([]byte(words[2])),
		acl.Resource.Type.UnmarshalText([]byte(words[3]))))
	var prefixed bool
	if acl.Resource.Name, prefixed = strings.CutSuffix(words[4], "..."); prefixed {
		acl.Pattern = kmsg.ACLResourcePatternTypePrefixed
	}
	return acl
}

func createACLs(t *testing.T, s *Security, texts ...string) {
	t.Helper()
	var acls []ACL
	for _, text := range texts {
		acls = append(acls, parseACL(t, text))
	}
	check(t, errors.Join(s.ACLs.Create(t.Context(), acls)...))
}

func anyACL() ACLFilter {
	return ACLFilter{
		ResourceType: kmsg.ACLResourceTypeAny, Pattern: kmsg.ACLResourcePatternTypeAny,
		Operation: kmsg.ACLOperationAny, Permission: kmsg.ACLPermissionTypeAny,
	}
}

var ann = Identity{"User:ann", "10.1.2.3"}

func TestACLsDecideAsInKafka(t *testing.T) {
	for _, tc := range []struct {
		acls string
		op   Operation
		want bool
	}{
		{"", Read, false},
		{"allow User:ann read topic orders", Read, true},
		{"allow User:ann read topic orders", Write, false},
		{"allow User:ann read topic orders", Describe, true},
		{"allow User:ann read topic orders", DescribeConfigs, false},
		{"allow User:ann create topic orders", Describe, false},
		{"allow User:ann alter_configs topic orders", DescribeConfigs, true},
		{"allow User:ann all topic orders", Delete, true},
		{"allow User:ann read group orders", Read, false},
		{"allow User:ann read topic order", Read, false},
		{"allow User:ann read topic order...", Read, true},
		{"allow User:ann read topic orders...", Read, true},
		{"allow User:ann read topic orders2...", Read, false},
		{"allow User:ann read topic *", Read, true},
		{"allow User:ann read topic *...", Read, false},
		{"allow User:* read topic orders", Read, true},
		{"allow User:Ann read topic orders", Read, false},
		{"allow User:ann read topic orders 10.1.2.3", Read, true},
		{"allow User:ann read topic orders 10.1.2.4", Read, false},
		{"allow User:ann read topic orders 10.1.0.0/16", Read, true},
		{"allow User:ann read topic orders 10.2.0.0/16", Read, false},
		{"allow User:ann all topic orders; deny User:* read topic o...", Read, false},
		{"allow User:ann all topic orders; deny User:ann all topic *", Describe, false},
		{"allow User:ann all topic orders; deny User:ann read topic orders", Describe, true},
		{"allow User:ann all topic orders; deny User:bob all topic orders", Read, true},
	} {
		s := start(t, authorizerOn)
		createACLs(t, s, strings.FieldsFunc(tc.acls, func(r rune) bool { return r == ';' })...)
		if got := s.Authorizer.Allowed(ann, tc.op, Topic("orders")); got != tc.want {
			t.Errorf("%s under %q: allowed is %v", tc.op, tc.acls, got)
		}
	}
}

func TestSuperUsersAndUnprotectedResources(t *testing.T) {
	s := start(t, authorizerOn, "super.users= User:CN=root,O=x ; User:admin", "allow.everyone.if.no.acl.found=true")
	createACLs(t, s, "deny User:admin all topic *", "allow User:bob read group bobs")
	if !s.Authorizer.Allowed(Identity{Principal: "User:admin"}, Read, Topic("a")) || !s.Authorizer.Allowed(Identity{Principal: "User:CN=root,O=x"}, Read, Topic("a")) {
		t.Error("a super user was refused")
	}
	if !s.Authorizer.Allowed(ann, Read, Group("free")) {
		t.Error("a group with no ACL is closed")
	}
	if err := s.Authorizer.Check(ann, Read, Group("bobs")); !Denied(err) || !errors.Is(err, kerr.GroupAuthorizationFailed) {
		t.Errorf("a group with another's ACL: %v", err)
	}
}

func TestAllowedOnAny(t *testing.T) {
	for acls, want := range map[string]bool{
		"allow User:ann read topic a":                                   false,
		"allow User:ann write topic a":                                  true,
		"allow User:ann write topic a;deny User:ann write topic *":      false,
		"allow User:ann write topic ab;deny User:ann write topic a...":  false,
		"allow User:ann write topic a...;deny User:ann write topic a":   true,
		"allow User:* all topic *;deny User:ann write topic payroll...": true,
	} {
		s := start(t, authorizerOn)
		createACLs(t, s, strings.Split(acls, ";")...)
		if got := s.Authorizer.AllowedOnAny(ann, Write, kmsg.ACLResourceTypeTopic); got != want {
			t.Errorf("%s: got %v", acls, got)
		}
	}
}

func TestManyACLsAreCreatedFoundAndDeleted(t *testing.T) {
	s := start(t, authorizerOn)
	texts := []string{"allow User:bob read topic t...", "allow User:bob read topic *"}
	for i := range 3 * aclsPerUpdate {
		texts = append(texts, fmt.Sprint("allow User:ann read topic t", i))
	}
	createACLs(t, s, texts...)
	createACLs(t, s, texts[:5]...)

	covering, anns := anyACL(), anyACL()
	covering.Pattern, covering.ResourceName, anns.Principal = kmsg.ACLResourcePatternTypeMatch, new("t7"), new("User:ann")
	if all, found := s.ACLs.Find(anyACL()), s.ACLs.Find(covering); len(all) != len(texts) || len(found) != 3 {
		t.Errorf("found %d in all and %d that cover t7", len(all), len(found))
	}
	deleted, err := s.ACLs.Delete(t.Context(), anns)
	if check(t, err); len(deleted) != 3*aclsPerUpdate || len(s.ACLs.Find(anyACL())) != 2 || s.Authorizer.Allowed(ann, Read, Topic("t7")) {
		t.Errorf("deleted %d, leaving %v", len(deleted), s.ACLs.Find(anyACL()))
	}
}

func TestABadACLIsRefusedAlone(t *testing.T) {
	s := start(t, authorizerOn)
	good := parseACL(t, "allow User:ann read topic a")
	acls := []ACL{good, {}, good, good}
	acls[2].Pattern, acls[3].Resource.Name = kmsg.ACLResourcePatternTypeMatch, "\xff"
	for _, text := range []string{
		"any User:ann read topic a", "allow ann read topic a", "allow User:ann any topic a", "allow User:ann read any a",
		"allow User:ann alter cluster mine", "deny User:ann read topic a 10.0.0.0/99", "allow User:ann read topic " + strings.Repeat("a", maxNameBytes+1),
	} {
		acls = append(acls, parseACL(t, text))
	}
	for i, err := range s.ACLs.Create(t.Context(), acls) {
		if errors.Is(err, kerr.InvalidRequest) != (i > 0) {
			t.Errorf("ACL %d: %v", i, err)
		}
	}
	if all := s.ACLs.Find(anyACL()); !slices.Equal(all, []ACL{good}) {
		t.Errorf("stored %v", all)
	}
}

func TestAnACLFromANewerVersionClosesTheCluster(t *testing.T) {
	metadata := controllertest.Start(t, nil)
	s := startOn(t, metadata, authorizerOn, "super.users=User:admin")
	createACLs(t, s, "allow User:ann read topic a")
	check(t, metadata.Update(t.Context(), func(draft *meta.Draft) error {
		draft.PutRecord("acls", "newer", []byte(`{"version":2,"row":"perhaps a denial"}`))
		return nil
	}))
	if s.Authorizer.Allowed(ann, Read, Topic("a")) || !s.Authorizer.Allowed(Identity{Principal: "User:admin"}, Read, Topic("a")) {
		t.Error("only super users should be allowed")
	}
}
