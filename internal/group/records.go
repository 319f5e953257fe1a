package group

import (
	"fmt"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/winnow/winnow/internal/batch"
	"github.com/winnow/winnow/internal/journal"
	"github.com/winnow/winnow/internal/meta"
)

// A key is a 16-bit record type and the group id, and for some types more.
// A value begins with its 16-bit version. Types and layouts are Kafka's.
const (
	recordLegacyOffset     = 0 // + topic, partition
	recordOffset           = 1 // + topic, partition
	recordClassicGroup     = 2
	recordConsumerGroup    = 3
	recordTopicSizes       = 4 // only Kafka 4.0 writes it
	recordMemberProfile    = 5 // + member id
	recordTargetEpoch      = 6
	recordMemberTarget     = 7  // + member id
	recordMemberAssignment = 8  // + member id
	recordPattern          = 16 // + regular expression
)

const (
	offsetVersionWithExpiry = 1
	offsetVersion           = 4
	classicGroupVersion     = 3
	// newestClassicGroupVersion differs from classicGroupVersion only in its encoding.
	newestClassicGroupVersion = 4
)

func groupKey(recordType int16, groupID string) []byte {
	return kbin.AppendString(kbin.AppendInt16(nil, recordType), groupID)
}

func memberKey(recordType int16, groupID, memberID string) []byte {
	return kbin.AppendString(groupKey(recordType, groupID), memberID)
}

func offsetKey(groupID string, tp meta.TopicPartition) []byte {
	return kbin.AppendInt32(memberKey(recordOffset, groupID, tp.Topic), tp.Partition)
}

// Replay implements journal.Machine. It skips the records of share groups and
// streams groups, which a folder imported from Kafka may hold.
func (m *machine) Replay(e journal.Entry) error {
	key := &kbin.Reader{Src: e.Key}
	recordType, groupID := key.Int16(), key.String()
	var err error
	switch recordType {
	case recordLegacyOffset, recordOffset:
		err = m.replayOffset(groupID, meta.TopicPartition{Topic: key.String(), Partition: key.Int32()}, e)
	case recordClassicGroup:
		err = m.replayClassic(groupID, e.Value)
	case recordConsumerGroup, recordTargetEpoch:
		err = m.replayConsumer(recordType, groupID, "", e)
	case recordMemberProfile, recordMemberTarget, recordMemberAssignment, recordPattern:
		err = m.replayConsumer(recordType, groupID, key.String(), e)
	}
	if err != nil {
		return fmt.Errorf("record of type %d: %w", recordType, err)
	}
	return nil
}

func (o offset) encode() []byte {
	value := kmsg.OffsetCommitValue{
		Version: offsetVersion, Offset: int64(o.Offset), LeaderEpoch: int32(o.LeaderEpoch), Metadata: o.Metadata,
		CommitTimestamp: o.CommittedMs, ExpireTimestamp: o.expireMs, TopicID: o.topicID,
	}
	if o.expireMs >= 0 {
		value.Version = offsetVersionWithExpiry
	}
	return value.AppendTo(nil)
}

func (m *machine) replayOffset(groupID string, tp meta.TopicPartition, e journal.Entry) error {
	if e.Value == nil {
		m.ensure(groupID).forgetOffset(tp)
		return nil
	}
	var value kmsg.OffsetCommitValue
	if err := journal.Decode(e.Value, offsetVersion, &value); err != nil {
		return err
	}
	o := offset{topicID: value.TopicID, expireMs: -1, Committed: Committed{
		TopicPartition: tp, Offset: batch.Offset(value.Offset), LeaderEpoch: -1,
		Metadata: value.Metadata, CommittedMs: value.CommitTimestamp,
	}}
	if value.Version == offsetVersionWithExpiry {
		o.expireMs = value.ExpireTimestamp
	}
	if value.Version >= 3 {
		o.LeaderEpoch = batch.Epoch(value.LeaderEpoch)
	}
	m.setOffset(m.ensure(groupID), o, e.Transaction)
	return nil
}

func (g *classicGroup) store(s *journal.Step) {
	value := kmsg.GroupMetadataValue{
		Version: classicGroupVersion, ProtocolType: g.protocolType, Generation: g.generation,
		Protocol: nullable(g.protocol), Leader: nullable(g.leader), CurrentStateTimestamp: g.stateSinceMs,
	}
	for id, member := range sorted(g.members) {
		value.Members = append(value.Members, kmsg.GroupMetadataValueMember{
			MemberID: id, InstanceID: nullable(member.instanceID), ClientID: member.clientID, ClientHost: member.clientHost,
			RebalanceTimeoutMillis: member.rebalanceTimeoutMs, SessionTimeoutMillis: member.sessionTimeoutMs,
			Subscription: member.protocols.metadata(g.protocol), Assignment: member.assignment,
		})
	}
	s.Put(groupKey(recordClassicGroup, g.id), value.AppendTo(nil))
}

func (m *machine) replayClassic(groupID string, data []byte) error {
	g, loaded := m.ensure(groupID), newClassicGroup(m, groupID)
	if data == nil {
		if g.classic != nil {
			g.classic = loaded
		}
		return nil
	}
	var value kmsg.GroupMetadataValue
	if err := journal.Decode(data, newestClassicGroupVersion, &value); err != nil {
		return err
	}
	loaded.protocolType, loaded.generation = value.ProtocolType, value.Generation
	loaded.protocol = text(value.Protocol)
	if value.Version >= 2 {
		loaded.stateSinceMs = value.CurrentStateTimestamp
	}
	for _, v := range value.Members {
		loaded.state = stateStable
		loaded.add(&classicMember{
			id: v.MemberID, instanceID: text(v.InstanceID), clientID: v.ClientID, clientHost: v.ClientHost,
			sessionTimeoutMs: v.SessionTimeoutMillis, rebalanceTimeoutMs: v.RebalanceTimeoutMillis,
			protocols: protocols{{Name: loaded.protocol, Metadata: v.Subscription}}, assignment: v.Assignment,
		})
	}
	loaded.leader = text(value.Leader)
	g.classic, g.consumer = loaded, nil
	return nil
}
