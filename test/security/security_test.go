package security

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/sasl/plain"

	"github.com/winnow/winnow/test/harness"
)

const standardAuthorizer = "authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer"

func passwordOf(user string) string { return user + "-Pa55word" }

// speak makes a node's client listener, which the harness calls PLAINTEXT, use another protocol.
func speak(protocol string) string {
	return "listener.security.protocol.map=CONTROLLER:PLAINTEXT,PLAINTEXT:" + protocol
}

// plainUsers is the JAAS line of a broker that logs in as the first user.
func plainUsers(users ...string) string {
	line := fmt.Sprintf("listener.name.plaintext.plain.sasl.jaas.config=org.apache.kafka.common.security.plain.PlainLoginModule required username=%q password=%q",
		users[0], passwordOf(users[0]))
	for _, user := range users {
		line += fmt.Sprintf(" user_%s=%q", user, passwordOf(user))
	}
	return line + ";"
}

func asPlain(user string) kgo.Opt {
	return kgo.SASL(plain.Auth{User: user, Pass: passwordOf(user)}.AsMechanism())
}

// startWithACLs runs a node with the super user admin, as whom the harness
// works, and the user ann, who has no rights.
func startWithACLs(t *testing.T, settings ...string) *harness.Node {
	node := harness.Winnow.NewNode(t, append(settings, speak("SASL_PLAINTEXT"), "sasl.enabled.mechanisms=PLAIN",
		"sasl.mechanism.inter.broker.protocol=PLAIN", plainUsers("admin", "ann"), standardAuthorizer, "super.users=User:admin")...)
	node.ClientOptions = []kgo.Opt{asPlain("admin")}
	node.Start()
	return node
}

func logIn(t *testing.T, node *harness.Node, user string) *harness.Conn {
	conn := harness.Dial(t, node.Addr)
	conn.Call(&kmsg.SASLHandshakeRequest{Version: 1, Mechanism: "PLAIN"})
	resp := conn.Call(&kmsg.SASLAuthenticateRequest{Version: 2, SASLAuthBytes: []byte("\x00" + user + "\x00" + passwordOf(user))})
	harness.Check(t, kerr.ErrorForCode(resp.(*kmsg.SASLAuthenticateResponse).ErrorCode))
	return conn
}

// The resources that the rights are tried on. Each name holds protectedWord.
const (
	protectedWord        = "payroll"
	protectedTopic       = "payroll"
	protectedGroup       = "payroll-readers"
	protectedTransaction = "payroll-writer"
)

// ensureProtected creates whichever of the resources is missing, and returns the topic's id.
func ensureProtected(t *testing.T, node *harness.Node) (topicID [16]byte) {
	if _, err := node.Admin().CreateTopic(t.Context(), 1, 1, nil, protectedTopic); !errors.Is(err, kerr.TopicAlreadyExists) {
		harness.Check(t, err)
	}
	harness.Eventually(t, func() error {
		described := node.Request(&kmsg.MetadataRequest{Topics: []kmsg.MetadataRequestTopic{{Topic: new(protectedTopic)}}})
		topicID = described.(*kmsg.MetadataResponse).Topics[0].TopicID
		commit := sampleRequest(kmsg.OffsetCommit, 9, topicID)
		init := sampleRequest(kmsg.InitProducerID, 5, topicID)
		return errors.Join(slices.Concat(errorsIn(node.Request(commit)), errorsIn(node.Request(init)))...)
	})
	return topicID
}

// right is an operation on a type of resource, or any one of several such.
type right []permission

type permission struct {
	op kmsg.ACLOperation
	on kmsg.ACLResourceType
}

func needs(op kmsg.ACLOperation, onAnyOf ...kmsg.ACLResourceType) (r right) {
	for _, on := range onAnyOf {
		r = append(r, permission{op, on})
	}
	return r
}

func (r right) or(other right) right { return slices.Concat(r, other) }

func (p permission) String() string { return fmt.Sprint(p.op, " on ", p.on) }

const (
	topic       = kmsg.ACLResourceTypeTopic
	group       = kmsg.ACLResourceTypeGroup
	cluster     = kmsg.ACLResourceTypeCluster
	transaction = kmsg.ACLResourceTypeTransactionalId
)

// setRights gives ann exactly the allowed rights, less the denied ones.
func setRights(t *testing.T, node *harness.Node, allowed []right, denied ...right) {
	t.Helper()
	removed := node.Request(&kmsg.DeleteACLsRequest{Filters: []kmsg.DeleteACLsRequestFilter{{
		ResourceType: kmsg.ACLResourceTypeAny, ResourcePatternType: kmsg.ACLResourcePatternTypeAny,
		Operation: kmsg.ACLOperationAny, PermissionType: kmsg.ACLPermissionTypeAny,
	}}})
	add := &kmsg.CreateACLsRequest{}
	for verdict, rights := range map[kmsg.ACLPermissionType][]right{kmsg.ACLPermissionTypeAllow: allowed, kmsg.ACLPermissionTypeDeny: denied} {
		for _, p := range slices.Concat(rights...) {
			acl := kmsg.CreateACLsRequestCreation{
				ResourceType: p.on, ResourceName: protectedWord, ResourcePatternType: kmsg.ACLResourcePatternTypePrefixed,
				Principal: "User:ann", Host: "*", Operation: p.op, PermissionType: verdict,
			}
			if p.on == cluster {
				acl.ResourceName, acl.ResourcePatternType = "kafka-cluster", kmsg.ACLResourcePatternTypeLiteral
			}
			add.Creations = append(add.Creations, acl)
		}
	}
	harness.Check(t, errors.Join(slices.Concat(errorsIn(removed), errorsIn(node.Request(add)))...))
}

var everyRight = []right{needs(kmsg.ACLOperationAll, topic, group, cluster, transaction)}

// errorsIn returns the errors at every depth of a response.
func errorsIn(resp kmsg.Response) (errs []error) {
	var walk func(reflect.Value)
	walk = func(v reflect.Value) {
		switch v.Kind() {
		case reflect.Slice:
			for i := range v.Len() {
				walk(v.Index(i))
			}
		case reflect.Struct:
			for i := range v.NumField() {
				if field := v.Field(i); v.Type().Field(i).Name != "ErrorCode" {
					walk(field)
				} else if field.Int() != 0 {
					errs = append(errs, kerr.ErrorForCode(int16(field.Int())))
				}
			}
		}
	}
	walk(reflect.ValueOf(resp).Elem())
	return errs
}
