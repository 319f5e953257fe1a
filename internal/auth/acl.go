package auth

import (
	"fmt"
	"net/netip"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/winnow/winnow/internal/errcode"
)

const (
	wildcard = "*"
	anyUser  = userPrefix + wildcard

	// maxNameBytes bounds each name in an ACL, a quota or a SCRAM credential.
	maxNameBytes = 1024
)

// ACL allows or denies one operation on the resources that match a pattern.
type ACL struct {
	Resource   Resource
	Pattern    kmsg.ACLResourcePatternType // literal or prefixed
	Principal  string
	Host       string // an IP address, a CIDR range or "*"
	Operation  Operation
	Permission kmsg.ACLPermissionType
}

// Validate refuses an ACL that is incomplete or could never apply.
func (a ACL) Validate() error {
	var problem string
	principalType, name, _ := strings.Cut(a.Principal, ":")
	switch {
	case a.Resource.Type < kmsg.ACLResourceTypeTopic || a.Resource.Type > kmsg.ACLResourceTypeUser:
		problem = "needs one type of resource"
	case a.Resource.Name == "":
		problem = "needs a resource name"
	case a.Resource.Type == kmsg.ACLResourceTypeCluster && a.Resource != Cluster():
		problem = "on the cluster must name it " + Cluster().Name
	case a.Pattern != kmsg.ACLResourcePatternTypeLiteral && a.Pattern != kmsg.ACLResourcePatternTypePrefixed:
		problem = "needs a literal or a prefixed pattern"
	case a.Operation < kmsg.ACLOperationAll || a.Operation.String() == kmsg.ACLOperationUnknown.String():
		problem = "needs one operation"
	case a.Permission != kmsg.ACLPermissionTypeAllow && a.Permission != kmsg.ACLPermissionTypeDeny:
		problem = "must either allow or deny"
	case principalType == "" || name == "":
		problem = "needs a principal such as User:alice"
	case a.Host == "":
		problem = "needs a host, or * for all"
	case strings.Contains(a.Host, "/") && !isRange(a.Host):
		problem = "has a host that is not a valid CIDR range"
	case !validName(a.Resource.Name) || !validName(a.Principal) || !validName(a.Host):
		problem = fmt.Sprintf("holds names of at most %d bytes of UTF-8", maxNameBytes)
	default:
		return nil
	}
	return errcode.New(kerr.InvalidRequest, "an ACL %s", problem)
}

func isRange(host string) bool {
	_, err := netip.ParsePrefix(host)
	return err == nil
}

// covers reports whether the ACL's pattern includes the named resource.
func (a ACL) covers(name string) bool {
	if a.Pattern == kmsg.ACLResourcePatternTypePrefixed {
		return strings.HasPrefix(name, a.Resource.Name)
	}
	return a.Resource.Name == name || a.Resource.Name == wildcard
}

func (a ACL) allows() bool { return a.Permission == kmsg.ACLPermissionTypeAllow }

// appliesTo reports whether the ACL has a say when who attempts op.
func (a ACL) appliesTo(who Identity, op Operation) bool {
	return (a.Principal == who.Principal || a.Principal == anyUser) &&
		a.namesOperation(op) && a.namesHost(who.Host)
}

// namesOperation follows Kafka: allowing a change also allows a look, while
// denying one denies nothing else.
func (a ACL) namesOperation(op Operation) bool {
	switch {
	case a.Operation == op || a.Operation == kmsg.ACLOperationAll:
		return true
	case !a.allows():
		return false
	case op == Describe:
		return a.Operation == Read || a.Operation == Write || a.Operation == Delete || a.Operation == Alter
	}
	return op == DescribeConfigs && a.Operation == AlterConfigs
}

// namesHost compares addresses by value, as IPv6 has several spellings.
func (a ACL) namesHost(host string) bool {
	if a.Host == wildcard || a.Host == host {
		return true
	}
	client, err := netip.ParseAddr(host)
	if err != nil {
		return false
	}
	if named, err := netip.ParseAddr(a.Host); err == nil {
		return named.Unmap() == client.Unmap()
	}
	named, err := netip.ParsePrefix(a.Host)
	return err == nil && named.Contains(client.Unmap())
}

// ACLFilter selects ACLs. A nil name and an "any" value match everything.
type ACLFilter struct {
	ResourceType kmsg.ACLResourceType
	ResourceName *string
	Pattern      kmsg.ACLResourcePatternType // "match" selects every pattern that covers the name
	Principal    *string
	Host         *string
	Operation    Operation
	Permission   kmsg.ACLPermissionType
}

// Validate refuses a filter with a field of unknown meaning.
func (f ACLFilter) Validate() error {
	if f.ResourceType == kmsg.ACLResourceTypeUnknown || f.Pattern == kmsg.ACLResourcePatternTypeUnknown ||
		f.Operation == kmsg.ACLOperationUnknown || f.Permission == kmsg.ACLPermissionTypeUnknown {
		return errcode.New(kerr.InvalidRequest, "an ACL filter has an unknown resource type, pattern, operation or permission")
	}
	return nil
}

// Matches reports whether the filter selects a.
func (f ACLFilter) Matches(a ACL) bool {
	return (f.ResourceType == kmsg.ACLResourceTypeAny || f.ResourceType == a.Resource.Type) &&
		(f.Principal == nil || *f.Principal == a.Principal) &&
		(f.Host == nil || *f.Host == a.Host) &&
		(f.Operation == kmsg.ACLOperationAny || f.Operation == a.Operation) &&
		(f.Permission == kmsg.ACLPermissionTypeAny || f.Permission == a.Permission) &&
		f.matchesPattern(a)
}

func (f ACLFilter) matchesPattern(a ACL) bool {
	if f.Pattern == kmsg.ACLResourcePatternTypeMatch {
		return f.ResourceName == nil || a.covers(*f.ResourceName)
	}
	return (f.Pattern == kmsg.ACLResourcePatternTypeAny || f.Pattern == a.Pattern) &&
		(f.ResourceName == nil || *f.ResourceName == a.Resource.Name)
}
