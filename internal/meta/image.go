package meta

import (
	"bytes"
	"cmp"
	"iter"
	"slices"
	"strings"

	"github.com/winnow/winnow/internal/config"
)

// Cluster holds the cluster's identity and its counters.
type Cluster struct {
	ID              string `json:"id"`
	LastBrokerEpoch int64  `json:"last_broker_epoch"`
	NextProducerID  int64  `json:"next_producer_id"`
}

// Record is a value that another package keeps in the metadata.
type Record struct {
	Key   string
	Value []byte
}

type recordSet struct {
	revision Revision
	records  []Record
}

// Image is the metadata at one revision. Nothing reached through it may be
// modified. Topics and partitions that did not change keep their pointers from
// one image to the next. The zero value is an empty image.
type Image struct {
	revision Revision
	// head is the revision of the last transaction. Only the end of a session
	// changes an image without moving it.
	head    Revision
	changes int64
	cluster Cluster

	brokers []*Broker // by id

	topics     []*Topic // by name
	topicsByID []*Topic
	partitions int

	settings         map[int32]config.Values // by node; NoNode holds the cluster's
	settingsRevision Revision

	records map[string]recordSet
}

// Revision is the state of the store that the image shows.
func (m *Image) Revision() Revision { return m.revision }

// Changes counts the cluster's transactions. Unlike Revision, it carries over
// to another store, and nothing but the cluster raises it.
func (m *Image) Changes() int64 { return m.changes }

// Cluster returns the cluster's identity and counters.
func (m *Image) Cluster() Cluster { return m.cluster }

// ClusterID is empty until the first broker has founded the cluster.
func (m *Image) ClusterID() string { return m.cluster.ID }

// ControllerID names the elected controller, or NoNode. As in etcd's own
// elections, it is the holder of the oldest session.
func (m *Image) ControllerID() int32 {
	var oldest *Broker
	for _, b := range m.brokers {
		if b.State == Active && (oldest == nil || b.Epoch < oldest.Epoch) {
			oldest = b
		}
	}
	if oldest == nil {
		return NoNode
	}
	return oldest.ID
}

// Brokers lists every registered broker by id, those that are down included.
func (m *Image) Brokers() []*Broker { return m.brokers }

// LiveBrokers lists the brokers that serve clients, by id.
func (m *Image) LiveBrokers() []*Broker {
	return slices.DeleteFunc(slices.Clone(m.brokers), func(b *Broker) bool { return !b.Live() })
}

// Broker returns nil for a node that is not registered.
func (m *Image) Broker(id int32) *Broker { return find(m.brokers, id, brokerHasID) }

// Live reports whether the node serves clients.
func (m *Image) Live(id int32) bool { return m.Broker(id).Live() }

// State is Down for a node that is not registered.
func (m *Image) State(id int32) BrokerState {
	if b := m.Broker(id); b != nil {
		return b.State
	}
	return Down
}

func (m *Image) sessionRevision(id int32) Revision {
	if b := m.Broker(id); b != nil {
		return b.sessionRevision
	}
	return 0
}

// Topics lists the topics by name.
func (m *Image) Topics() []*Topic { return m.topics }

// Topic returns nil for an unknown name.
func (m *Image) Topic(name string) *Topic { return find(m.topics, name, topicHasName) }

// TopicByID returns nil for an unknown id.
func (m *Image) TopicByID(id TopicID) *Topic { return find(m.topicsByID, id, topicHasID) }

// Partition returns nil for an unknown topic or number.
func (m *Image) Partition(tp TopicPartition) *Partition {
	return m.Topic(tp.Topic).Partition(tp.Partition)
}

// PartitionCount is the number of partitions in all topics.
func (m *Image) PartitionCount() int { return m.partitions }

// ClusterSettings returns the defaults set for all brokers at run time.
func (m *Image) ClusterSettings() config.Values { return m.settings[NoNode] }

// BrokerSettings returns what was set for one broker at run time.
func (m *Image) BrokerSettings(id int32) config.Values { return m.settings[id] }

// ImportedDefaults stands where a node's id would, for the settings that
// config.Layers.Imported holds.
const ImportedDefaults int32 = -2

// Layers returns the settings of a node that was started with static.
func (m *Image) Layers(node int32, static config.Values) config.Layers {
	return config.Layers{Broker: m.settings[node], Cluster: m.settings[NoNode], Static: static, Imported: m.settings[ImportedDefaults]}
}

// SettingsChanged reports whether the cluster's or any broker's settings may
// differ from those in prev, which may be nil.
func (m *Image) SettingsChanged(prev *Image) bool {
	return prev == nil || prev.settingsRevision != m.settingsRevision
}

// Record looks up one record.
func (m *Image) Record(namespace, key string) ([]byte, bool) {
	r := find(m.Records(namespace), key, recordHasKey)
	return r.Value, r.Value != nil
}

// Records lists a namespace by key.
func (m *Image) Records(namespace string) []Record { return m.records[namespace].records }

// RecordsRevision differs between two images whenever the namespace does.
func (m *Image) RecordsRevision(namespace string) Revision { return m.records[namespace].revision }

// ChangedTopics yields each topic that differs from prev, which may be nil, in
// its old and its new form; one of the two is nil for a topic that was created
// or deleted. A name that now belongs to another topic is yielded twice, the
// deletion first.
func (m *Image) ChangedTopics(prev *Image) iter.Seq2[*Topic, *Topic] {
	return func(yield func(*Topic, *Topic) bool) {
		var before []*Topic
		if prev != nil {
			before = prev.topics
		}
		for after := m.topics; len(before)+len(after) > 0; {
			var old, now *Topic
			switch {
			case len(after) == 0:
				old, before = before[0], before[1:]
			case len(before) > 0 && before[0].ID == after[0].ID:
				old, before = before[0], before[1:]
				now, after = after[0], after[1:]
			case len(before) > 0 && before[0].Name <= after[0].Name:
				old, before = before[0], before[1:]
			default:
				now, after = after[0], after[1:]
			}
			if old != now && !yield(old, now) {
				return
			}
		}
	}
}

func brokerHasID(b *Broker, id int32) int    { return cmp.Compare(b.ID, id) }
func topicHasName(t *Topic, name string) int { return strings.Compare(t.Name, name) }
func topicHasID(t *Topic, id TopicID) int    { return bytes.Compare(t.ID[:], id[:]) }
func recordHasKey(r Record, key string) int  { return strings.Compare(r.Key, key) }

// An image is made of sorted slices: they copy at the speed of memory, and
// iterate in the same order on every node.

func find[E, K any](sorted []E, key K, compare func(E, K) int) (found E) {
	if i, ok := slices.BinarySearchFunc(sorted, key, compare); ok {
		return sorted[i]
	}
	return found
}

func put[E, K any](sorted []E, key K, element E, compare func(E, K) int) []E {
	i, ok := slices.BinarySearchFunc(sorted, key, compare)
	if !ok {
		return slices.Insert(sorted, i, element)
	}
	sorted[i] = element
	return sorted
}

func remove[E, K any](sorted []E, key K, compare func(E, K) int) []E {
	if i, ok := slices.BinarySearchFunc(sorted, key, compare); ok {
		return slices.Delete(sorted, i, i+1)
	}
	return sorted
}
