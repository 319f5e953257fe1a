package group

import (
	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/winnow/winnow/internal/journal"
)

// The consumer protocol's values are all at version 0, in the flexible encoding.
// No structure has more than one tagged field, and its tag is always 0.

func newValue() []byte { return kbin.AppendInt16(nil, 0) }

// appendTag ends a structure, with its tagged field if that is not nil.
func appendTag(dst, field []byte) []byte {
	if field == nil {
		return append(dst, 0)
	}
	return append(kbin.AppendUvarint(append(dst, 1, 0), uint32(len(field))), field...)
}

// readTag reads the end of a structure, and returns a reader of its tagged
// field, which is empty if there is none.
func readTag(r *kbin.Reader) *kbin.Reader {
	field := new(kbin.Reader)
	for n := r.Uvarint(); n > 0 && r.Ok(); n-- {
		if tag, data := r.Uvarint(), r.Span(int(r.Uvarint())); tag == 0 {
			field.Src = data
		}
	}
	return field
}

func appendList[T any](dst []byte, items []T, appendItem func([]byte, T) []byte) []byte {
	dst = kbin.AppendCompactArrayLen(dst, len(items))
	for _, item := range items {
		dst = appendItem(dst, item)
	}
	return dst
}

func readList[T any](r *kbin.Reader, readItem func() T) (items []T) {
	for n := r.CompactArrayLen(); n > 0 && r.Ok(); n-- {
		items = append(items, readItem())
	}
	return items
}

func appendAssignment(dst []byte, a assignment, withEpochs bool) []byte {
	return appendList(dst, a.byTopic(), func(dst []byte, t TopicAssignment) []byte {
		dst = appendList(kbin.AppendUuid(dst, t.TopicID), t.Partitions, kbin.AppendInt32)
		if !withEpochs {
			return appendTag(dst, nil)
		}
		return appendTag(dst, appendList(nil, t.Partitions, func(dst []byte, index int32) []byte {
			return kbin.AppendInt32(dst, a[partitionID{t.TopicID, index}])
		}))
	})
}

// readAssignment gives epoch to the partitions that were stored without one.
func readAssignment(r *kbin.Reader, epoch int32) assignment {
	a := assignment{}
	for n := r.CompactArrayLen(); n > 0 && r.Ok(); n-- {
		id, indexes, tag := r.Uuid(), readList(r, r.Int32), readTag(r)
		epochs := readList(tag, tag.Int32)
		for i, index := range indexes {
			a[partitionID{id, index}] = epoch
			if i < len(epochs) {
				a[partitionID{id, index}] = epochs[i]
			}
		}
	}
	return a
}

func (p *profile) encode() []byte {
	v := kbin.AppendCompactNullableString(newValue(), nullable(p.instanceID))
	v = kbin.AppendCompactNullableString(v, nullable(p.rackID))
	v = kbin.AppendCompactString(v, p.clientID)
	v = kbin.AppendCompactString(v, p.clientHost)
	v = appendList(v, p.topics, kbin.AppendCompactString)
	v = kbin.AppendCompactString(v, p.regex)
	v = kbin.AppendInt32(v, p.rebalanceTimeoutMs)
	v = kbin.AppendCompactNullableString(v, nullable(p.assignor))
	if !p.classic() {
		return appendTag(v, nil)
	}
	classic := kbin.AppendInt32([]byte{1}, p.sessionTimeoutMs) // 1: not null
	classic = appendList(classic, p.protocols, func(dst []byte, p kmsg.JoinGroupRequestProtocol) []byte {
		return appendTag(kbin.AppendCompactBytes(kbin.AppendCompactString(dst, p.Name), p.Metadata), nil)
	})
	return appendTag(v, appendTag(classic, nil))
}

func readProfile(r *kbin.Reader) profile {
	p := profile{
		instanceID: text(r.CompactNullableString()), rackID: text(r.CompactNullableString()),
		clientID: r.CompactString(), clientHost: r.CompactString(),
		topics: distinct(readList(r, r.CompactString)), regex: text(r.CompactNullableString()),
		rebalanceTimeoutMs: r.Int32(), assignor: text(r.CompactNullableString()),
	}
	if classic := readTag(r); classic.Int8() > 0 {
		p.sessionTimeoutMs = classic.Int32()
		p.protocols = readList(classic, func() kmsg.JoinGroupRequestProtocol {
			defer readTag(classic)
			return kmsg.JoinGroupRequestProtocol{Name: classic.CompactString(), Metadata: classic.CompactBytes()}
		})
	}
	return p
}

func (p *pattern) encode(nowMs int64) []byte {
	v := appendList(newValue(), p.topics, kbin.AppendCompactString)
	v = kbin.AppendInt64(v, 0) // the version of Kafka's metadata; 0 has it match again
	return appendTag(kbin.AppendInt64(v, nowMs), nil)
}

func (g *consumerGroup) storeEpoch(s *journal.Step) {
	v := kbin.AppendInt32(newValue(), g.epoch)
	s.Put(groupKey(recordConsumerGroup, g.id), appendTag(v, kbin.AppendInt64(nil, g.topicsHash)))
}

func (g *consumerGroup) storeTargetEpoch(s *journal.Step) {
	s.Put(groupKey(recordTargetEpoch, g.id), appendTag(kbin.AppendInt32(newValue(), g.targetEpoch), nil))
}

func (g *consumerGroup) storeTarget(s *journal.Step, member *consumerMember) {
	s.Put(memberKey(recordMemberTarget, g.id, member.id), appendTag(appendAssignment(newValue(), member.target, false), nil))
}

func (g *consumerGroup) storeAssignment(s *journal.Step, member *consumerMember) {
	v := kbin.AppendInt32(kbin.AppendInt32(newValue(), member.epoch), member.previousEpoch)
	v = kbin.AppendInt8(v, int8(member.progress))
	v = appendAssignment(appendAssignment(v, member.assigned, true), member.revoking, true)
	s.Put(memberKey(recordMemberAssignment, g.id, member.id), appendTag(v, nil))
}

func (g *consumerGroup) storeMember(s *journal.Step, member *consumerMember) {
	s.Put(memberKey(recordMemberProfile, g.id, member.id), member.encode())
	g.storeTarget(s, member)
	g.storeAssignment(s, member)
}

// replayConsumer applies a record about a consumer group, or about the member or
// regular expression called name. Compaction can leave records in any order, so
// each creates what it refers to; resume builds the indexes afterwards.
func (m *machine) replayConsumer(recordType int16, groupID, name string, e journal.Entry) error {
	owner := m.ensure(groupID)
	if e.Value == nil {
		owner.replayConsumerTombstone(recordType, name)
		return nil
	}
	if err := journal.CheckVersion(e.Value, 0); err != nil {
		return err
	}
	if owner.consumer == nil {
		owner.classic, owner.consumer = nil, newConsumerGroup(m, groupID)
	}
	g, r := owner.consumer, &kbin.Reader{Src: e.Value[2:]}
	switch recordType {
	case recordConsumerGroup:
		g.epoch, g.changedMs = r.Int32(), e.TimestampMs
		g.topicsHash = readTag(r).Int64()
	case recordTargetEpoch:
		g.targetEpoch = r.Int32()
	case recordPattern:
		g.patterns[name] = &pattern{regex: name, topics: distinct(readList(r, r.CompactString))}
	case recordMemberProfile:
		g.replayedMember(name).profile = readProfile(r)
	case recordMemberTarget:
		g.replayedMember(name).target = readAssignment(r, 0)
	case recordMemberAssignment:
		member := g.replayedMember(name)
		member.epoch, member.previousEpoch, member.progress = r.Int32(), r.Int32(), progress(r.Int8())
		member.assigned, member.revoking = readAssignment(r, member.epoch), readAssignment(r, member.epoch)
	}
	return r.Complete()
}

func (g *consumerGroup) replayedMember(id string) *consumerMember {
	if g.members[id] == nil {
		g.members[id] = &consumerMember{id: id}
	}
	return g.members[id]
}

func (g *group) replayConsumerTombstone(recordType int16, name string) {
	if g.consumer == nil {
		return
	}
	switch member := g.consumer.members[name]; {
	case recordType == recordConsumerGroup:
		g.classic, g.consumer = newClassicGroup(g.consumer.m, g.id), nil
	case recordType == recordPattern:
		delete(g.consumer.patterns, name)
	case recordType == recordMemberProfile:
		delete(g.consumer.members, name)
	case recordType == recordMemberTarget && member != nil:
		member.target = nil
	case recordType == recordMemberAssignment && member != nil:
		member.assigned, member.revoking = nil, nil
	}
}
