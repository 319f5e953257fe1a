package auth

import (
	"iter"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// aclIndex finds the ACLs that cover a resource without scanning them all.
// It does not change once built.
type aclIndex struct {
	all           []ACL
	literal       map[Resource][]ACL
	prefixed      map[Resource][]ACL
	prefixLengths []int // distinct, ascending
	// incomplete is set if some ACL could not be read. It may be a denial, so
	// only super users get anywhere.
	incomplete bool
}

func newACLIndex(acls []ACL) *aclIndex {
	index := &aclIndex{all: acls, literal: map[Resource][]ACL{}, prefixed: map[Resource][]ACL{}}
	for _, acl := range acls {
		if acl.Pattern == kmsg.ACLResourcePatternTypePrefixed {
			index.prefixed[acl.Resource] = append(index.prefixed[acl.Resource], acl)
			index.prefixLengths = append(index.prefixLengths, len(acl.Resource.Name))
		} else {
			index.literal[acl.Resource] = append(index.literal[acl.Resource], acl)
		}
	}
	slices.Sort(index.prefixLengths)
	index.prefixLengths = slices.Compact(index.prefixLengths)
	return index
}

// covering yields the ACLs whose pattern includes r, a pattern at a time.
func (x *aclIndex) covering(r Resource) iter.Seq[[]ACL] {
	return func(yield func([]ACL) bool) {
		if !yield(x.literal[r]) || !yield(x.literal[Resource{r.Type, wildcard}]) {
			return
		}
		for _, length := range x.prefixLengths {
			if length > len(r.Name) || !yield(x.prefixed[Resource{r.Type, r.Name[:length]}]) {
				return
			}
		}
	}
}

// Authorizer applies ACLs as Kafka's standard authorizer does. A nil
// *Authorizer allows everything. It is safe for concurrent use.
type Authorizer struct {
	superUsers       []string
	allowUnprotected bool // allow.everyone.if.no.acl.found
	acls             func() *aclIndex
	onRefusal        func(Identity, Operation, Resource)
}

func (a *Authorizer) exempts(who Identity) bool {
	return a == nil || slices.Contains(a.superUsers, who.Principal)
}

// Allowed reports whether who may perform op on r.
func (a *Authorizer) Allowed(who Identity, op Operation, r Resource) bool {
	return a.exempts(who) || a.decide(a.acls(), who, op, r)
}

func (a *Authorizer) decide(index *aclIndex, who Identity, op Operation, r Resource) bool {
	protected, allowed := false, false
	for acls := range index.covering(r) {
		for _, acl := range acls {
			protected = true
			if !acl.appliesTo(who, op) {
				continue
			}
			if !acl.allows() {
				return false
			}
			allowed = true
		}
	}
	return !index.incomplete && (allowed || !protected && a.allowUnprotected)
}

// Check is Allowed with the error that Kafka gives for r's type. Unlike
// Allowed, which also filters listings, it logs the refusal.
func (a *Authorizer) Check(who Identity, op Operation, r Resource) error {
	if a.Allowed(who, op, r) {
		return nil
	}
	a.onRefusal(who, op, r)
	return refusal(who, op, r)
}

// AllowedOnAny reports whether who may perform op on some resource of a type.
func (a *Authorizer) AllowedOnAny(who Identity, op Operation, resourceType kmsg.ACLResourceType) bool {
	if a.exempts(who) {
		return true
	}
	// No ACL has the empty name, so it stands for a resource that none singles out.
	index := a.acls()
	if a.decide(index, who, op, Resource{Type: resourceType}) {
		return true
	}
	return slices.ContainsFunc(index.all, func(acl ACL) bool {
		if acl.Resource.Type != resourceType || !acl.allows() || !acl.appliesTo(who, op) {
			return false
		}
		sample := acl.Resource
		if acl.Pattern == kmsg.ACLResourcePatternTypePrefixed {
			sample.Name += "\x00" // under the prefix, yet not the subject of a literal denial
		}
		return a.decide(index, who, op, sample)
	})
}

// Operations returns what who may do to r, as the protocol's bit field.
func (a *Authorizer) Operations(who Identity, r Resource) int32 {
	var bits int32
	for _, op := range resourceKinds[r.Type].operations {
		if a.Allowed(who, op, r) {
			bits |= 1 << op
		}
	}
	return bits
}
