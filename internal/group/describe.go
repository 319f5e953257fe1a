package group

import (
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/winnow/winnow/internal/errcode"
	"github.com/winnow/winnow/internal/meta"
)

// Listing is a group's line in a list.
type Listing struct {
	ID           string
	Type         string // "classic" or "consumer"
	ProtocolType string // "consumer", "connect", ...; empty for a group that only stores offsets
	State        string
}

// Summary describes a group of either protocol, with its offsets.
type Summary struct {
	Listing
	Protocol string // the assignor
	Members  []MemberSummary
	Offsets  []Committed // by topic and partition
}

// MemberSummary describes a member of either protocol.
type MemberSummary struct {
	ID, InstanceID, ClientID, ClientHost string
	// Assignment is nil unless the member is a consumer.
	Assignment []meta.TopicPartition
}

func (g *group) listing() Listing {
	if g.consumer != nil {
		return Listing{ID: g.id, Type: "consumer", ProtocolType: consumerProtocolType, State: g.consumer.state()}
	}
	return Listing{ID: g.id, Type: "classic", ProtocolType: g.classic.protocolType, State: g.classic.state}
}

func (g *group) summary() Summary {
	summary := Summary{Listing: g.listing()}
	for _, tp := range g.offsets.partitions() {
		summary.Offsets = append(summary.Offsets, g.offsets[tp].Committed)
	}
	if g.consumer != nil {
		summary.Protocol, summary.Members = g.consumer.assignor(), g.consumer.summarize()
	} else {
		summary.Protocol, summary.Members = g.classic.protocol, g.classic.summarize()
	}
	return summary
}

func (g *classicGroup) summarize() (members []MemberSummary) {
	for id, member := range sorted(g.members) {
		summary := MemberSummary{ID: id, InstanceID: member.instanceID, ClientID: member.clientID, ClientHost: member.clientHost}
		if g.protocolType == consumerProtocolType {
			summary.Assignment, _, _ = decodeAssignment(member.assignment)
		}
		members = append(members, summary)
	}
	return members
}

func (g *consumerGroup) summarize() (members []MemberSummary) {
	for id, member := range sorted(g.members) {
		summary := MemberSummary{ID: id, InstanceID: member.instanceID, ClientID: member.clientID, ClientHost: member.clientHost}
		for _, t := range member.assigned.named(g.m.topics) {
			for _, index := range t.Partitions {
				summary.Assignment = append(summary.Assignment, meta.TopicPartition{Topic: t.Topic, Partition: index})
			}
		}
		members = append(members, summary)
	}
	return members
}

func (m *machine) describeClassic(id string) (kmsg.DescribeGroupsResponseGroup, error) {
	out := kmsg.NewDescribeGroupsResponseGroup()
	owner, err := m.find(id)
	if err != nil {
		return out, err
	}
	g := owner.classic
	if g == nil {
		return out, errcode.New(kerr.GroupIDNotFound, "group %q uses the consumer protocol", id)
	}
	out.State, out.ProtocolType = g.state, g.protocolType
	if g.state == stateStable {
		out.Protocol = g.protocol
	}
	for id, member := range sorted(g.members) {
		described := kmsg.DescribeGroupsResponseGroupMember{
			MemberID: id, InstanceID: nullable(member.instanceID), ClientID: member.clientID, ClientHost: member.clientHost,
			MemberAssignment: member.assignment,
		}
		if g.state == stateStable {
			described.ProtocolMetadata = member.protocols.metadata(g.protocol)
		}
		out.Members = append(out.Members, described)
	}
	return out, nil
}

func (m *machine) describeConsumer(id string) (kmsg.ConsumerGroupDescribeResponseGroup, error) {
	out := kmsg.NewConsumerGroupDescribeResponseGroup()
	owner, err := m.find(id)
	if err != nil {
		return out, err
	}
	g := owner.consumer
	if g == nil {
		return out, errNotConsumerGroup(id)
	}
	out.State, out.Epoch, out.AssignmentEpoch, out.AssignorName = g.state(), g.epoch, g.targetEpoch, g.assignor()
	for id, member := range sorted(g.members) {
		described := kmsg.ConsumerGroupDescribeResponseGroupMember{
			MemberID: id, InstanceID: nullable(member.instanceID), RackID: nullable(member.rackID), MemberEpoch: member.epoch,
			ClientID: member.clientID, ClientHost: member.clientHost,
			SubscribedTopics: member.topics, SubscribedTopicRegex: new(member.regex),
			Assignment: g.describeAssignment(member.held()), TargetAssignment: g.describeAssignment(member.target),
		}
		if !member.classic() {
			described.MemberType = 1
		}
		out.Members = append(out.Members, described)
	}
	return out, nil
}

func (g *consumerGroup) describeAssignment(a assignment) (out kmsg.Assignment) {
	for _, t := range a.named(g.m.topics) {
		out.TopicPartitions = append(out.TopicPartitions,
			kmsg.AssignmentTopicPartition{TopicID: t.TopicID, Topic: t.Topic, Partitions: t.Partitions})
	}
	return out
}
