package auth

import (
	"fmt"

	"github.com/winnow/winnow/internal/meta"
)

// Imported is the ACLs, SCRAM users and quotas of another cluster. They are
// stored as they are: an ACL that could never apply still marks its resource as
// protected, and a verifier cannot be made again without its password.
type Imported struct {
	ACLs []ACL
	// Users holds each user's verifiers, by name.
	Users  map[string]map[ScramMechanism]ScramCredential
	Quotas []Quota
}

// Check refuses what cannot be stored exactly. To leave any of it out could let
// the wrong person in.
func (im Imported) Check() error {
	for what, count := range map[string]int{"ACLs": len(im.ACLs), "SCRAM users": len(im.Users), "quotas": len(im.Quotas)} {
		if count > maxRows {
			return fmt.Errorf("there are %d %s, and a cluster holds at most %d", count, what, maxRows)
		}
	}
	var names []string
	for _, acl := range im.ACLs {
		names = append(names, acl.Resource.Name, acl.Principal, acl.Host)
	}
	for name := range im.Users {
		names = append(names, name)
	}
	for _, quota := range im.Quotas {
		names = append(names, quota.Entity.User.Name, quota.Entity.ClientID.Name)
	}
	for _, name := range names {
		if !validName(name) {
			return fmt.Errorf("the name %.100q, in an ACL, a user or a quota, is not UTF-8 of at most %d bytes", name, maxNameBytes)
		}
	}
	return nil
}

// Store writes it all to the draft of a new cluster.
func (im Imported) Store(draft *meta.Draft) {
	for _, acl := range im.ACLs {
		putRow(draft, aclNamespace, keyOf(acl.row()), acl.row())
	}
	for name, credentials := range im.Users {
		row := userRow{Name: name, Credentials: map[string]ScramCredential{}}
		for mechanism, credential := range credentials {
			row.Credentials[mechanism.String()] = credential
		}
		putRow(draft, userNamespace, keyOf(name), row)
	}
	for _, quota := range im.Quotas {
		putRow(draft, quotaNamespace, keyOf(quota.Entity), quota)
	}
}
