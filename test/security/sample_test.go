package security

import (
	"reflect"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/winnow/winnow/internal/batch"
)

// sampleRequest returns a valid request about the protected resources, with
// one entry in each of its lists.
func sampleRequest(key kmsg.Key, version int16, topicID [16]byte) kmsg.Request {
	req := key.Request()
	fillSample(reflect.ValueOf(req).Elem(), "", topicID)
	req.SetVersion(version)
	completeSample(req)
	return req
}

var sampleNames = map[string]string{
	"Topic": protectedTopic, "TopicNames": protectedTopic, "SubscribedTopicNames": protectedTopic, "ResourceName": protectedTopic,
	"Group": protectedGroup, "Groups": protectedGroup, "CoordinatorKey": protectedGroup, "CoordinatorKeys": protectedGroup,
	"TransactionalID": protectedTransaction, "TransactionalIDs": protectedTransaction, "TransactionID": protectedTransaction,
	"ClientSoftwareName": "test", "ClientSoftwareVersion": "1", "ProtocolType": "consumer", "Name": "name", "Principal": "User:bob", "Host": "*",
}

// optionalLists stay empty, as an entry would narrow or change the request.
var optionalLists = []string{
	"ForgottenTopics", "ReplicaAssignment", "Assignment", "Replicas", "Configs", "ConfigNames", "Components", "ResourceTypes",
	"StatesFilter", "TypesFilter", "StateFilters", "ProducerIDFilters", "Upsertions", "Ops",
}

func fillSample(v reflect.Value, fieldName string, topicID [16]byte) {
	switch name := sampleNames[fieldName]; {
	case fieldName == "TopicID":
		v.Set(reflect.ValueOf(topicID))
	case v.Kind() == reflect.String:
		v.SetString(name)
	case v.Type() == reflect.TypeFor[*string]() && name != "":
		v.Set(reflect.ValueOf(&name))
	case v.Kind() == reflect.Slice && !slices.Contains(optionalLists, fieldName) && v.Type().Elem().Kind() != reflect.Uint8:
		v.Set(reflect.MakeSlice(v.Type(), 1, 1))
		fillSample(v.Index(0), fieldName, topicID)
	case v.Kind() == reflect.Struct && fieldName != "UnknownTags":
		v.Addr().Interface().(interface{ Default() }).Default()
		for i := range v.NumField() {
			fillSample(v.Field(i), v.Type().Field(i).Name, topicID)
		}
	}
}

func completeSample(req kmsg.Request) {
	const anyType, anyPattern, anyOperation, anyPermission = 1, 1, 1, 1
	switch req := req.(type) {
	case *kmsg.ProduceRequest:
		records := batch.Builder{Producer: &batch.Producer{ID: 1 << 40, Transactional: true}}
		records.Add(time.Now().UnixMilli(), nil, nil)
		req.Acks, req.Topics[0].Partitions[0].Records = -1, records.Build()
	case *kmsg.FetchRequest:
		req.ReplicaID = -1
	case *kmsg.MetadataRequest:
		req.Topics[0].TopicID = [16]byte{}
	case *kmsg.CreateTopicsRequest:
		req.Topics[0].NumPartitions, req.Topics[0].ReplicationFactor = 1, 1
	case *kmsg.DeleteTopicsRequest:
		req.Topics[0].Topic = nil
	case *kmsg.DescribeConfigsRequest:
		req.Resources[0].ResourceType = kmsg.ConfigResourceTypeTopic
	case *kmsg.AlterConfigsRequest:
		req.Resources[0].ResourceType = kmsg.ConfigResourceTypeTopic
	case *kmsg.IncrementalAlterConfigsRequest:
		req.Resources[0].ResourceType = kmsg.ConfigResourceTypeTopic
	case *kmsg.InitProducerIDRequest:
		req.TransactionTimeoutMillis = 60_000
	case *kmsg.ConsumerGroupHeartbeatRequest:
		req.MemberID, req.MemberEpoch = "stranger", 7
	case *kmsg.DescribeACLsRequest:
		req.ResourceType, req.ResourcePatternType, req.Operation, req.PermissionType = anyType, anyPattern, anyOperation, anyPermission
	case *kmsg.DeleteACLsRequest:
		f := &req.Filters[0]
		f.ResourceType, f.ResourcePatternType, f.Operation, f.PermissionType = anyType, anyPattern, anyOperation, anyPermission
	case *kmsg.CreateACLsRequest:
		acl := &req.Creations[0]
		acl.ResourceType, acl.Operation, acl.PermissionType = topic, kmsg.ACLOperationRead, kmsg.ACLPermissionTypeAllow
	case *kmsg.UnregisterBrokerRequest:
		req.BrokerID = 99
	}
}
