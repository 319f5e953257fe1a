// Package auth decides who a client is and what it may do: TLS, SASL logins,
// ACLs and quotas, all under Kafka's settings and rules.
package auth

import (
	"errors"
	"fmt"
	"net/netip"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/winnow/winnow/internal/errcode"
)

const userPrefix = "User:"

// Anonymous is the principal of a client that did not log in.
const Anonymous = userPrefix + "ANONYMOUS"

// Identity is who is asking, and from where.
type Identity struct {
	Principal string // such as "User:alice"
	Host      string // the client's IP address
}

// HostOf returns the Host for a client's "address:port".
func HostOf(remoteAddress string) string {
	if parsed, err := netip.ParseAddrPort(remoteAddress); err == nil {
		return parsed.Addr().Unmap().WithZone("").String()
	}
	return remoteAddress
}

// Operation is something that an ACL allows or denies.
type Operation = kmsg.ACLOperation

const (
	Read            = kmsg.ACLOperationRead
	Write           = kmsg.ACLOperationWrite
	Create          = kmsg.ACLOperationCreate
	Delete          = kmsg.ACLOperationDelete
	Alter           = kmsg.ACLOperationAlter
	Describe        = kmsg.ACLOperationDescribe
	ClusterAction   = kmsg.ACLOperationClusterAction
	DescribeConfigs = kmsg.ACLOperationDescribeConfigs
	AlterConfigs    = kmsg.ACLOperationAlterConfigs
	IdempotentWrite = kmsg.ACLOperationIdempotentWrite
)

// Resource is something that ACLs protect.
type Resource struct {
	Type kmsg.ACLResourceType
	Name string
}

// Topic returns the resource for a topic.
func Topic(name string) Resource { return Resource{kmsg.ACLResourceTypeTopic, name} }

// Group returns the resource for a consumer group.
func Group(id string) Resource { return Resource{kmsg.ACLResourceTypeGroup, id} }

// TransactionalID returns the resource for a transactional producer.
func TransactionalID(id string) Resource { return Resource{kmsg.ACLResourceTypeTransactionalId, id} }

// Cluster returns the resource for the cluster as a whole.
func Cluster() Resource { return Resource{kmsg.ACLResourceTypeCluster, "kafka-cluster"} }

// resourceKind holds what differs between the types of resource.
type resourceKind struct {
	noun       string
	refusal    *kerr.Error
	operations []Operation
}

var resourceKinds = map[kmsg.ACLResourceType]resourceKind{
	kmsg.ACLResourceTypeTopic: {
		"topic", kerr.TopicAuthorizationFailed,
		[]Operation{Read, Write, Create, Delete, Alter, Describe, DescribeConfigs, AlterConfigs},
	},
	kmsg.ACLResourceTypeGroup: {
		"group", kerr.GroupAuthorizationFailed,
		[]Operation{Read, Delete, Describe, DescribeConfigs, AlterConfigs},
	},
	kmsg.ACLResourceTypeTransactionalId: {
		"transactional id", kerr.TransactionalIDAuthorizationFailed,
		[]Operation{Write, Describe},
	},
	kmsg.ACLResourceTypeCluster: {
		"cluster", kerr.ClusterAuthorizationFailed,
		[]Operation{Create, Alter, Describe, ClusterAction, DescribeConfigs, AlterConfigs, IdempotentWrite},
	},
}

// refusal names no topic or group: a client that asked by topic id must not
// learn the name from being refused.
func refusal(who Identity, op Operation, r Resource) error {
	kind := resourceKinds[r.Type]
	return errcode.New(kind.refusal, "%s lacks the %s right on this %s", who.Principal, op, kind.noun)
}

// Denied reports whether err is a refusal for want of a right.
func Denied(err error) bool {
	for _, kind := range resourceKinds {
		if errors.Is(err, kind.refusal) {
			return true
		}
	}
	return false
}

func (r Resource) String() string { return fmt.Sprintf("%s %q", resourceKinds[r.Type].noun, r.Name) }
