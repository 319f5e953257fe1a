//go:build interop

package differential

import (
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// noGeneration is what a consumer outside any group commits with.
const noGeneration = -1

func playOffsets(s *session) {
	topic := s.createTopic("t", 2)
	group := func() string { return s.prefix + pick(s, "one", "one", "two") }
	somewhere := func() place { return s.near(place{topic, s.Int32N(2)}) }
	commit := func() {
		s.commitOffset(group(), mostly(s, "", "stranger"), mostly[int32](s, noGeneration, 1), somewhere())
	}
	s.play(commit, commit, commit,
		func() { s.fetchOffsets(group(), somewhere().topic) },
		func() { s.fetchOffsets(group(), somewhere().topic) },
		func() { s.deleteOffset(group(), somewhere()) },
		func() { s.deleteGroup(group()) },
		func() { s.describeGroup(group()) },
		s.listGroups, s.findCoordinator)
}

func (s *session) findCoordinator() {
	request := versioned(s, kmsg.NewPtrFindCoordinatorRequest(), 0)
	request.CoordinatorType, request.CoordinatorKeys = pick[int8](s, 0, 1), some(s, func() string { return pick(s, "a", "b", "") })
	request.CoordinatorKey = request.CoordinatorKeys[0]
	s.ask(request)
}

func (s *session) commitOffset(group, member string, generation int32, at place) {
	request := versioned(s, kmsg.NewPtrOffsetCommitRequest(), 0)
	request.Group, request.MemberID, request.Generation = group, member, generation
	request.Topics = []kmsg.OffsetCommitRequestTopic{{Topic: at.topic, TopicID: s.topicID(at.topic), Partitions: []kmsg.OffsetCommitRequestTopicPartition{{
		Partition: at.partition, Offset: mostly(s, s.Int64N(100), -1, -5), LeaderEpoch: pick[int32](s, -1, 0, 4),
		Metadata: mostly(s, new("note"), nil, new(""), new(strings.Repeat("m", 4097))),
	}}}}
	s.ask(request)
}

func (s *session) fetchOffsets(group, topic string) {
	request := versioned(s, kmsg.NewPtrOffsetFetchRequest(), 0)
	request.Group, request.RequireStable = group, pick(s, false, true)
	request.Groups = []kmsg.OffsetFetchRequestGroup{{Group: group, MemberEpoch: -1}}
	if everything := request.Version >= 2 && s.IntN(3) == 0; !everything {
		partitions := []int32{0, 1, 7}
		request.Topics = []kmsg.OffsetFetchRequestTopic{{Topic: topic, Partitions: partitions}}
		request.Groups[0].Topics = []kmsg.OffsetFetchRequestGroupTopic{{Topic: topic, TopicID: s.topicID(topic), Partitions: partitions}}
	}
	s.ask(request)
}

func (s *session) deleteOffset(group string, at place) {
	s.ask(&kmsg.OffsetDeleteRequest{Group: group, Topics: []kmsg.OffsetDeleteRequestTopic{
		{Topic: at.topic, Partitions: []kmsg.OffsetDeleteRequestTopicPartition{{Partition: at.partition}}},
	}})
}

func (s *session) deleteGroup(group string) {
	request := versioned(s, kmsg.NewPtrDeleteGroupsRequest(), 0)
	request.Groups = []string{group}
	s.ask(request)
}

func (s *session) describeGroup(group string) {
	request := versioned(s, kmsg.NewPtrDescribeGroupsRequest(), 0)
	request.Groups, request.IncludeAuthorizedOperations = []string{group}, pick(s, false, true)
	s.ask(request)
}

func (s *session) listGroups() {
	request := versioned(s, kmsg.NewPtrListGroupsRequest(), 0)
	request.StatesFilter = pick(s, nil, nil, []string{"Empty"}, []string{"stable", "Unheard"})
	request.TypesFilter = pick(s, nil, nil, []string{"classic"}, []string{"Consumer"})
	response := s.askQuietly(request).(*kmsg.ListGroupsResponse)
	response.Groups = slices.DeleteFunc(response.Groups, func(g kmsg.ListGroupsResponseGroup) bool { return !strings.HasPrefix(g.Group, s.prefix) })
	s.record(request, response)
}
