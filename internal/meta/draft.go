package meta

import (
	"maps"
	"slices"

	"github.com/winnow/winnow/internal/config"
)

// Draft is an image being changed. It reads its own writes, and copies only
// what they touch. It is for one goroutine.
type Draft struct {
	Image

	base    *Image
	maxKeys int
	dirty   map[string]struct{}
	edits   int
	// sessions lists the nodes whose sessions the transaction guards.
	sessions []int32

	// What has been copied from base, and so may be changed in place.
	ownsTopicLists bool
	ownedTopics    map[*Topic]bool
	ownedRecords   map[string]bool
}

// NewDraft starts a change to base that is Full at maxKeys keys.
func NewDraft(base *Image, maxKeys int) *Draft {
	return &Draft{
		Image:        *base,
		base:         base,
		maxKeys:      maxKeys,
		dirty:        map[string]struct{}{},
		ownedTopics:  map[*Topic]bool{},
		ownedRecords: map[string]bool{},
	}
}

// Full tells work that can be split to leave the rest for the next draft.
func (d *Draft) Full() bool { return len(d.dirty) >= d.maxKeys }

// Edits counts the changes made so far.
func (d *Draft) Edits() int { return d.edits }

// RequireSession makes the draft commit only while the node's session is the
// one that the base image shows.
func (d *Draft) RequireSession(node int32) {
	if !slices.Contains(d.sessions, node) {
		d.sessions = append(d.sessions, node)
	}
}

// OutdatedBy reports whether m shows that the draft can commit no more,
// because it has or because something else came first.
func (d *Draft) OutdatedBy(m *Image) bool {
	return m.head != d.base.head || slices.ContainsFunc(d.sessions, func(node int32) bool {
		return m.sessionRevision(node) != d.base.sessionRevision(node)
	})
}

func (d *Draft) mark(key string) {
	d.dirty[key] = struct{}{}
	d.edits++
}

// SetCluster replaces the cluster's identity and counters.
func (d *Draft) SetCluster(c Cluster) {
	d.cluster = c
	d.mark(ClusterKey)
}

// PutBroker writes a registration and its session.
func (d *Draft) PutBroker(b Broker) {
	d.brokers = put(slices.Clone(d.brokers), b.ID, &b, brokerHasID)
	d.mark(nodeKey(brokerKind, b.ID))
	d.mark(nodeKey(sessionKind, b.ID))
}

// DeleteBroker removes a registration and its session.
func (d *Draft) DeleteBroker(id int32) {
	d.brokers = remove(slices.Clone(d.brokers), id, brokerHasID)
	d.mark(nodeKey(brokerKind, id))
	d.mark(nodeKey(sessionKind, id))
}

// SetSettings replaces a broker's run-time settings, or for NoNode the cluster's.
func (d *Draft) SetSettings(node int32, values config.Values) {
	all := make(map[int32]config.Values, len(d.settings)+1)
	maps.Copy(all, d.settings)
	all[node] = values
	if len(values) == 0 {
		delete(all, node)
	}
	d.settings, d.settingsRevision = all, d.revision
	d.mark(nodeKey(settingsKind, node))
}

// CreateTopic adds a topic without partitions, under a name that is free.
func (d *Draft) CreateTopic(name string, id TopicID, settings config.Values) {
	d.putTopic(&Topic{Name: name, ID: id, Settings: settings})
	d.mark(topicKey(name))
}

// SetTopicSettings replaces the overrides of a topic that exists.
func (d *Draft) SetTopicSettings(name string, settings config.Values) {
	d.ownTopic(name).Settings = settings
	d.mark(topicKey(name))
}

// DeleteTopic removes a topic that exists.
func (d *Draft) DeleteTopic(name string) {
	t := d.Topic(name)
	d.ownTopicLists()
	d.topics = remove(d.topics, name, topicHasName)
	d.topicsByID = remove(d.topicsByID, t.ID, topicHasID)
	d.partitions -= len(t.Partitions)
	d.mark(topicKey(name))
	for n := 0; n < len(t.Partitions); n += partitionsPerKey {
		d.mark(partitionsKey(name, n))
	}
}

// AddPartition appends a partition to a topic that exists.
func (d *Draft) AddPartition(topic string, p Partition) {
	n := len(d.Topic(topic).Partitions)
	d.putPartition(topic, n, &p)
	d.mark(partitionsKey(topic, n))
}

// SetPartition replaces a partition that exists, under its next PartitionEpoch.
func (d *Draft) SetPartition(tp TopicPartition, p Partition) {
	p.PartitionEpoch = d.Partition(tp).PartitionEpoch + 1
	d.putPartition(tp.Topic, int(tp.Partition), &p)
	d.mark(partitionsKey(tp.Topic, int(tp.Partition)))
}

// PutRecord stores value, which must not be modified afterwards. A namespace
// holds no slash.
func (d *Draft) PutRecord(namespace, key string, value []byte) {
	if value == nil {
		value = []byte{}
	}
	records := put(d.ownRecords(namespace), key, Record{key, value}, recordHasKey)
	d.records[namespace] = recordSet{d.revision, records}
	d.mark(recordKey(namespace, key))
}

// DeleteRecord removes a record, if it exists.
func (d *Draft) DeleteRecord(namespace, key string) {
	if _, ok := d.Record(namespace, key); !ok {
		return
	}
	records := remove(d.ownRecords(namespace), key, recordHasKey)
	d.records[namespace] = recordSet{d.revision, records}
	d.mark(recordKey(namespace, key))
}

func (d *Draft) ownRecords(namespace string) []Record {
	if d.ownedRecords[namespace] {
		return d.Records(namespace)
	}
	d.ownedRecords[namespace] = true
	all := make(map[string]recordSet, len(d.records)+1)
	maps.Copy(all, d.records)
	d.records = all
	return slices.Clone(d.Records(namespace))
}

func (d *Draft) putPartition(topic string, n int, p *Partition) {
	t := d.ownTopic(topic)
	if n < len(t.Partitions) {
		t.Partitions[n] = p
		return
	}
	t.Partitions = append(t.Partitions, p)
	d.partitions++
}

func (d *Draft) ownTopic(name string) *Topic {
	t := d.Topic(name)
	if d.ownedTopics[t] {
		return t
	}
	t = &Topic{Name: t.Name, ID: t.ID, Settings: t.Settings, Partitions: slices.Clone(t.Partitions)}
	d.putTopic(t)
	return t
}

func (d *Draft) putTopic(t *Topic) {
	d.ownTopicLists()
	d.topics = put(d.topics, t.Name, t, topicHasName)
	d.topicsByID = put(d.topicsByID, t.ID, t, topicHasID)
	d.ownedTopics[t] = true
}

func (d *Draft) ownTopicLists() {
	if !d.ownsTopicLists {
		d.topics, d.topicsByID = slices.Clone(d.topics), slices.Clone(d.topicsByID)
		d.ownsTopicLists = true
	}
}
