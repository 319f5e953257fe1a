//go:build interop

package differential

import (
	"github.com/twmb/franz-go/pkg/kmsg"
)

// playOperations sends what operators' tools send, as far as one node can answer it.
func playOperations(s *session) {
	at := place{topic: s.createTopic("t", 1)}
	s.play(
		func() { s.electLeader(s.near(at)) },
		func() { s.reassign(s.near(at)) },
		func() { s.describeLogDirs(s.near(at)) },
		s.alterQuota, s.alterQuota, s.describeQuotas,
		s.alterCredential, s.alterCredential, s.describeCredentials,
		s.describeACLs)
}

func (s *session) electLeader(at place) {
	request := versioned(s, kmsg.NewPtrElectLeadersRequest(), 0)
	request.ElectionType, request.TimeoutMillis = pick[int8](s, 0, 1), timeoutMs
	request.Topics = []kmsg.ElectLeadersRequestTopic{{Topic: at.topic, Partitions: []int32{at.partition}}}
	s.ask(request)
}

func (s *session) reassign(at place) {
	request := versioned(s, kmsg.NewPtrAlterPartitionAssignmentsRequest(), 0)
	request.TimeoutMillis = timeoutMs
	request.Topics = []kmsg.AlterPartitionAssignmentsRequestTopic{{Topic: at.topic, Partitions: []kmsg.AlterPartitionAssignmentsRequestTopicPartition{
		{Partition: at.partition, Replicas: pick(s, s.replicas(), s.replicas(), nil)},
	}}}
	s.change(request)
	s.ask(&kmsg.ListPartitionReassignmentsRequest{TimeoutMillis: timeoutMs, Topics: []kmsg.ListPartitionReassignmentsRequestTopic{
		{Topic: at.topic, Partitions: []int32{at.partition}},
	}})
}

func (s *session) describeLogDirs(at place) {
	request := versioned(s, kmsg.NewPtrDescribeLogDirsRequest(), 0)
	request.Topics = []kmsg.DescribeLogDirsRequestTopic{{Topic: at.topic, Partitions: []int32{at.partition}}}
	s.ask(request, "Dir", "TotalBytes", "UsableBytes")
}

func (s *session) userName() string { return s.prefix + pick(s, "ann", "ann", "bob") }

func (s *session) alterQuota() {
	entity := []kmsg.AlterClientQuotasRequestEntryEntity{{Type: mostly(s, "user", "client-id", "planet"), Name: new(s.userName())}}
	if entity[0].Type == "user" && s.IntN(4) == 0 {
		entity = append(entity, kmsg.AlterClientQuotasRequestEntryEntity{Type: "client-id", Name: pick(s, nil, new("app"))})
	}
	request := versioned(s, kmsg.NewPtrAlterClientQuotasRequest(), 0)
	request.ValidateOnly = mostly(s, false, true)
	request.Entries = []kmsg.AlterClientQuotasRequestEntry{{Entity: entity, Ops: some(s, func() kmsg.AlterClientQuotasRequestEntryOp {
		type op = kmsg.AlterClientQuotasRequestEntryOp
		key := pick(s, "producer_byte_rate", "consumer_byte_rate")
		return mostly(s, op{Key: key, Value: 1000}, op{Key: key, Remove: true}, op{Key: key, Value: pick(s, 0, -1, 1.5)}, op{Key: "unheard", Value: 1})
	})}}
	s.change(request)
}

func (s *session) describeQuotas() {
	request := versioned(s, kmsg.NewPtrDescribeClientQuotasRequest(), 0)
	request.Strict = pick(s, false, true)
	request.Components = []kmsg.DescribeClientQuotasRequestComponent{{EntityType: mostly(s, "user", "client-id", "planet"), Match: new(s.userName())}}
	s.ask(request)
}

func (s *session) alterCredential() {
	request := kmsg.NewPtrAlterUserSCRAMCredentialsRequest()
	name, mechanism := mostly(s, s.userName(), ""), mostly(s, pick[int8](s, 1, 2), 3)
	if s.IntN(3) == 0 {
		request.Deletions = []kmsg.AlterUserSCRAMCredentialsRequestDeletion{{Name: name, Mechanism: mechanism}}
	} else {
		request.Upsertions = []kmsg.AlterUserSCRAMCredentialsRequestUpsertion{{
			Name: name, Mechanism: mechanism, Iterations: mostly[int32](s, 4096, 4095, 16385),
			Salt: s.noise(16), SaltedPassword: s.noise(32 * int(mechanism)),
		}}
	}
	s.change(request)
}

func (s *session) describeCredentials() {
	s.ask(&kmsg.DescribeUserSCRAMCredentialsRequest{Users: some(s, func() kmsg.DescribeUserSCRAMCredentialsRequestUser {
		return kmsg.DescribeUserSCRAMCredentialsRequestUser{Name: s.userName()}
	})})
}

func (s *session) describeACLs() {
	request := versioned(s, kmsg.NewPtrDescribeACLsRequest(), 0)
	request.ResourceType, request.ResourcePatternType = kmsg.ACLResourceTypeAny, kmsg.ACLResourcePatternTypeAny
	request.Operation, request.PermissionType = kmsg.ACLOperationAny, kmsg.ACLPermissionTypeAny
	s.ask(request)
}
