//go:build interop

package differential

import "github.com/twmb/franz-go/pkg/kmsg"

// The session epochs that open and close an incremental fetch session.
const (
	openingEpoch = 0
	closingEpoch = -1
)

func playFetchSessions(s *session) {
	const partitions = 3
	topic := s.createTopic("t", partitions)
	// A session is tied to naming its topics by name or by id, so it keeps to one version.
	version := versioned(s, kmsg.NewPtrFetchRequest(), 10).Version
	var id, epoch int32
	var ends [partitions]int64

	write := func() {
		d, at := s.draft(), place{topic, s.Int32N(partitions)}
		if s.produce(at, d.encode(s.t)).ErrorCode == 0 {
			ends[at.partition] += int64(d.NumRecords)
		}
	}
	fetch := func() {
		request := kmsg.NewPtrFetchRequest()
		request.Version, request.SessionID = version, id
		request.SessionEpoch = mostly(s, epoch, epoch+1, openingEpoch, closingEpoch)
		wanted := kmsg.NewFetchRequestTopicPartition()
		wanted.Partition, wanted.PartitionMaxBytes = s.Int32N(partitions), 1<<20
		wanted.FetchOffset = mostly(s, ends[wanted.Partition], 0, 1000)
		if request.SessionEpoch <= openingEpoch || s.IntN(2) == 0 {
			request.Topics = []kmsg.FetchRequestTopic{{Topic: topic, TopicID: s.topicID(topic), Partitions: []kmsg.FetchRequestTopicPartition{wanted}}}
		} else if s.IntN(3) == 0 {
			request.ForgottenTopics = []kmsg.FetchRequestForgottenTopic{{Topic: topic, TopicID: s.topicID(topic), Partitions: []int32{wanted.Partition}}}
		}
		response := s.ask(request).(*kmsg.FetchResponse)
		switch {
		case response.SessionID != 0:
			id, epoch = response.SessionID, request.SessionEpoch+1
		case s.IntN(2) == 0: // Otherwise the next request names a session that may be gone.
			id, epoch = 0, openingEpoch
		}
	}
	s.play(write, fetch, fetch, fetch)
}
