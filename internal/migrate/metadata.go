package migrate

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kbin"

	"github.com/winnow/winnow/internal/batch"
	"github.com/winnow/winnow/internal/config"
	"github.com/winnow/winnow/internal/meta"
)

// Types of the records in Kafka's metadata log. Others do not concern an import.
const (
	topicRecord            = 2
	partitionRecord        = 3
	configRecord           = 4
	partitionChangeRecord  = 5
	removeTopicRecord      = 9
	delegationTokenRecord  = 10
	scramUserRecord        = 11
	quotaRecord            = 14
	producerIDsRecord      = 15
	aclRecord              = 18
	removeACLRecord        = 19
	removeScramUserRecord  = 22
	beginTransactionRecord = 23
	endTransactionRecord   = 24
	abortTransactionRecord = 25
	clearEligibleRecord    = 28
)

const (
	frameVersion    = 1
	topicResource   = 2
	brokerResource  = 4
	leaderUnchanged = -2
)

// decoders holds, for each type of record, the newest version that is known.
var decoders = map[uint32]struct {
	version uint32
	apply   func(m *metadata, r *kbin.Reader, version uint32) error
}{
	topicRecord:           {0, (*metadata).addTopic},
	partitionRecord:       {2, (*metadata).addPartition},
	configRecord:          {0, (*metadata).setConfig},
	partitionChangeRecord: {2, (*metadata).changePartition},
	removeTopicRecord:     {0, (*metadata).removeTopic},
	producerIDsRecord:     {0, (*metadata).allocateProducerIDs},
	clearEligibleRecord:   {0, (*metadata).clearEligible},
	aclRecord:             {0, (*metadata).addACL},
	removeACLRecord:       {0, (*metadata).removeACL},
	scramUserRecord:       {0, (*metadata).setScramCredential},
	removeScramUserRecord: {0, (*metadata).removeScramCredential},
	quotaRecord:           {0, (*metadata).setQuota},
	delegationTokenRecord: {0, (*metadata).addDelegationToken},
}

// metadata is the state of a Kafka cluster, as far as an import needs it.
type metadata struct {
	topics         map[meta.TopicID]*kafkaTopic
	removed        map[meta.TopicID]bool
	topicSettings  map[string]config.Values
	brokerSettings map[string]config.Values // by node id; "" is the cluster
	nextProducerID int64
	security

	// The log ends here.
	epoch batch.Epoch
	next  batch.Offset
	// undecided holds the records of an open transaction.
	undecided [][]byte
}

type kafkaTopic struct {
	name       string
	id         meta.TopicID
	partitions map[int32]*kafkaPartition
}

type kafkaPartition struct {
	leaderEpoch                        batch.Epoch
	replicas, isr, eligible, lastKnown []int32
}

// trusted returns the brokers whose copy holds all that was committed.
func (p *kafkaPartition) trusted() []int32 {
	for _, nodes := range [][]int32{slices.Concat(p.isr, p.eligible), p.lastKnown} {
		if len(nodes) > 0 {
			return nodes
		}
	}
	return p.replicas
}

func newMetadata() *metadata {
	return &metadata{
		topics: map[meta.TopicID]*kafkaTopic{}, removed: map[meta.TopicID]bool{}, security: newSecurity(),
		topicSettings: map[string]config.Values{}, brokerSettings: map[string]config.Values{},
	}
}

func (m *metadata) sortedTopics() []*kafkaTopic {
	var topics []*kafkaTopic
	for _, t := range m.topics {
		topics = append(topics, t)
	}
	slices.SortFunc(topics, func(a, b *kafkaTopic) int { return cmp.Compare(a.name, b.name) })
	return topics
}

// apply takes in the value of one record.
func (m *metadata) apply(value []byte) error {
	r := &kbin.Reader{Src: value}
	frame, kind, version := r.Uvarint(), r.Uvarint(), r.Uvarint()
	switch {
	case !r.Ok() || frame != frameVersion:
		return errors.New("a record is in an unknown format")
	case kind == beginTransactionRecord:
		m.undecided = [][]byte{}
		return nil
	case kind == abortTransactionRecord:
		m.undecided = nil
		return nil
	case kind == endTransactionRecord:
		return m.commit()
	case m.undecided != nil:
		m.undecided = append(m.undecided, slices.Clone(value))
		return nil
	}
	decoder, ok := decoders[kind]
	if !ok {
		return nil
	}
	if version > decoder.version {
		return fmt.Errorf("a record of type %d has version %d, which is from a Kafka newer than 4.4", kind, version)
	}
	if err := decoder.apply(m, r, version); r.Ok() {
		return err
	}
	return fmt.Errorf("a record of type %d is cut short", kind)
}

func (m *metadata) commit() error {
	records := m.undecided
	m.undecided = nil
	for _, value := range records {
		if err := m.apply(value); err != nil {
			return err
		}
	}
	return nil
}

func (m *metadata) addTopic(r *kbin.Reader, _ uint32) error {
	t := &kafkaTopic{name: r.CompactString(), id: r.Uuid(), partitions: map[int32]*kafkaPartition{}}
	m.topics[t.id] = t
	return nil
}

func (m *metadata) removeTopic(r *kbin.Reader, _ uint32) error {
	if t := m.topics[r.Uuid()]; t != nil {
		m.removed[t.id] = true
		delete(m.topics, t.id)
		delete(m.topicSettings, t.name)
	}
	return nil
}

func (m *metadata) setConfig(r *kbin.Reader, _ uint32) error {
	kind, resource, name, value := r.Int8(), r.CompactString(), r.CompactString(), r.CompactNullableString()
	settings := map[int8]map[string]config.Values{topicResource: m.topicSettings, brokerResource: m.brokerSettings}[kind]
	switch {
	case settings == nil:
	case value == nil:
		delete(settings[resource], name)
	case settings[resource] == nil:
		settings[resource] = config.Values{name: *value}
	default:
		settings[resource][name] = *value
	}
	return nil
}

func (m *metadata) allocateProducerIDs(r *kbin.Reader, _ uint32) error {
	_, _, next := r.Int32(), r.Int64(), r.Int64()
	m.nextProducerID = max(m.nextProducerID, next)
	return nil
}

func (m *metadata) addPartition(r *kbin.Reader, version uint32) error {
	index, id := r.Int32(), meta.TopicID(r.Uuid())
	p := &kafkaPartition{replicas: nodeList(r), isr: nodeList(r)}
	nodeList(r) // being removed
	nodeList(r) // being added
	r.Int32()   // leader
	p.leaderEpoch = batch.Epoch(r.Int32())
	r.Int32() // partition epoch
	if version >= 1 {
		r.Span(16 * max(0, int(r.CompactArrayLen()))) // directories
	}
	eachTag(r, func(tag uint32, field *kbin.Reader) {
		if list := map[uint32]*[]int32{1: &p.eligible, 2: &p.lastKnown}[tag]; list != nil {
			*list = nodeList(field)
		}
	})
	if m.topics[id] == nil {
		return fmt.Errorf("partition %d belongs to the unknown topic %s", index, id)
	}
	m.topics[id].partitions[index] = p
	return nil
}

func (m *metadata) changePartition(r *kbin.Reader, _ uint32) error {
	index, id := r.Int32(), meta.TopicID(r.Uuid())
	if m.topics[id] == nil || m.topics[id].partitions[index] == nil {
		return fmt.Errorf("partition %d of topic %s changes before it exists", index, id)
	}
	p := m.topics[id].partitions[index]
	eachTag(r, func(tag uint32, field *kbin.Reader) {
		if list := map[uint32]*[]int32{0: &p.isr, 2: &p.replicas, 6: &p.eligible, 7: &p.lastKnown}[tag]; list != nil {
			if nodes := nodeList(field); nodes != nil {
				*list = nodes
			}
		} else if tag == 1 && field.Int32() != leaderUnchanged {
			p.leaderEpoch++
		}
	})
	return nil
}

// clearEligible applies to every topic if it names none.
func (m *metadata) clearEligible(r *kbin.Reader, _ uint32) error {
	name := r.CompactString()
	for _, t := range m.topics {
		if name != "" && name != t.name {
			continue
		}
		for _, p := range t.partitions {
			p.eligible, p.lastKnown = nil, nil
		}
	}
	return nil
}

// nodeList returns nil only for a null list.
func nodeList(r *kbin.Reader) []int32 {
	n := r.CompactArrayLen()
	if n < 0 {
		return nil
	}
	nodes := make([]int32, n)
	for i := range nodes {
		nodes[i] = r.Int32()
	}
	return nodes
}

func eachTag(r *kbin.Reader, visit func(tag uint32, field *kbin.Reader)) {
	for n := r.Uvarint(); n > 0 && r.Ok(); n-- {
		tag := r.Uvarint()
		visit(tag, &kbin.Reader{Src: r.Span(int(r.Uvarint()))})
	}
}
