package meta

import (
	"cmp"
	"encoding/base64"
	"fmt"
	"strconv"
	"strings"
)

// The internal topics: two of Kafka's, and one of Winnow's.
const (
	OffsetsTopic      = "__consumer_offsets"
	TransactionsTopic = "__transaction_state"
	ErasuresTopic     = "__erasures"
)

// QuorumTopic is Kafka's name for its metadata log. No topic may take it.
const QuorumTopic = "__cluster_metadata"

// IsInternal reports whether the brokers keep their own state in the topic.
func IsInternal(name string) bool {
	return name == OffsetsTopic || name == TransactionsTopic || name == ErasuresTopic
}

// TopicPartition names a partition.
type TopicPartition struct {
	Topic     string
	Partition int32
}

func (tp TopicPartition) String() string {
	return tp.Topic + "-" + strconv.Itoa(int(tp.Partition))
}

// Compare orders by topic, then by number.
func (tp TopicPartition) Compare(other TopicPartition) int {
	return cmp.Or(strings.Compare(tp.Topic, other.Topic), cmp.Compare(tp.Partition, other.Partition))
}

// TopicID tells a topic from earlier ones of the same name. Zero is no topic.
type TopicID [16]byte

// ParseTopicID reads the form that String writes.
func ParseTopicID(s string) (TopicID, error) {
	raw, err := base64.RawURLEncoding.DecodeString(s)
	if err != nil || len(raw) != len(TopicID{}) {
		return TopicID{}, fmt.Errorf("%q is not a topic id: want 22 characters of base64url", s)
	}
	return TopicID(raw), nil
}

// String gives the id as Kafka prints it.
func (id TopicID) String() string { return base64.RawURLEncoding.EncodeToString(id[:]) }

func (id TopicID) MarshalText() ([]byte, error) { return []byte(id.String()), nil }

func (id *TopicID) UnmarshalText(text []byte) (err error) {
	*id, err = ParseTopicID(string(text))
	return err
}
