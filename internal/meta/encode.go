package meta

import (
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// The keys of a store:
//
//	claim                see Claim; only in a shared store
//	cluster              Cluster
//	head                 head; rewritten by every transaction, and guarded by the next
//	broker/NODE          Broker
//	lease/ID             a Mark; see package quorum
//	session/NODE         session, under the broker's lease
//	settings/NODE        config.Values; node -1 is the cluster
//	topic/NAME           Topic
//	topic/NAME/CHUNK     up to partitionsPerKey Partitions
//	record/SPACE/KEY     bytes
//
// Every value is "1:" and then JSON, or a record's bytes. A version that adds
// a field which older brokers must not drop or ignore raises that number.
const (
	// ClusterKey exists once a cluster has been founded.
	ClusterKey = "cluster"
	// ClaimKey exists from just before that.
	ClaimKey = "claim"

	headKey      = "head"
	brokerKind   = "broker"
	sessionKind  = "session"
	settingsKind = "settings"
	topicKind    = "topic"
	recordKind   = "record"

	versionPrefix = "1:"

	// partitionsPerKey lets the largest topic be created in one transaction,
	// while a change to one of its partitions rewrites a hundredth of it.
	partitionsPerKey = 100
)

// MaxTopicPartitions is the most partitions that one topic may have.
const MaxTopicPartitions = 100 * partitionsPerKey

var anyVersionPrefix = regexp.MustCompile(`^[0-9]+:`)

// Versioned reports whether a value has the form that every version of Winnow
// writes. One that does not is another program's, or damaged.
func Versioned(value []byte) bool { return anyVersionPrefix.Match(value) }

// knownKind reports whether this version keeps metadata under keys like this one.
func knownKind(key string) bool {
	switch kind, _, _ := strings.Cut(key, "/"); kind {
	case ClusterKey, headKey, brokerKind, sessionKind, settingsKind, topicKind, recordKind:
		return true
	}
	return false
}

type head struct {
	Changes int64 `json:"changes"`
}

type session struct {
	State BrokerState `json:"state"`
	Lease LeaseID     `json:"lease"`
}

func nodeKey(kind string, node int32) string { return kind + "/" + strconv.Itoa(int(node)) }
func topicKey(name string) string            { return topicKind + "/" + name }
func recordKey(namespace, key string) string { return recordKind + "/" + namespace + "/" + key }

// partitionsKey sorts after its topic's key, and in the order of partitions.
func partitionsKey(topic string, partition int) string {
	return fmt.Sprintf("%s/%s/%03d", topicKind, topic, partition/partitionsPerKey)
}

// Txn returns the transaction that turns the base image into the draft. With
// no edits it writes nothing, and only proves that the base is up to date.
func (d *Draft) Txn() (Txn, error) {
	txn := Txn{Guards: []Guard{{headKey, d.base.head}}}
	for _, node := range d.sessions {
		txn.Guards = append(txn.Guards, Guard{nodeKey(sessionKind, node), d.base.sessionRevision(node)})
	}
	if d.edits == 0 {
		return txn, nil
	}
	d.dirty[headKey] = struct{}{}
	for _, key := range slices.Sorted(maps.Keys(d.dirty)) {
		entry, err := d.encode(key)
		if err != nil {
			return Txn{}, fmt.Errorf("encoding %q: %w", key, err)
		}
		txn.Writes = append(txn.Writes, entry)
	}
	return txn, nil
}

func (d *Draft) encode(key string) (Entry, error) {
	entry := Entry{Key: key}
	value, err := d.valueAt(key)
	switch value := value.(type) {
	case nil:
		return entry, err
	case []byte:
		entry.Value = append([]byte(versionPrefix), value...)
		return entry, nil
	case session:
		entry.Lease = value.Lease
	}
	text, err := json.Marshal(value)
	entry.Value = append([]byte(versionPrefix), text...)
	return entry, err
}

// valueAt returns what belongs under key, or nil if nothing does.
func (d *Draft) valueAt(key string) (any, error) {
	kind, rest, _ := strings.Cut(key, "/")
	switch kind {
	case headKey:
		return head{d.base.changes + 1}, nil
	case ClusterKey:
		return d.cluster, nil
	case recordKind:
		namespace, name, _ := strings.Cut(rest, "/")
		if value, ok := d.Record(namespace, name); ok {
			return value, nil
		}
		return nil, nil
	case topicKind:
		return d.topicValue(rest)
	}
	node, err := parseNode(rest)
	switch b := d.Broker(node); {
	case kind == settingsKind && len(d.settings[node]) > 0:
		return d.settings[node], err
	case kind == brokerKind && b != nil:
		return b, err
	case kind == sessionKind && d.State(node) != Down:
		return session{b.State, b.Lease}, err
	}
	return nil, err
}

func (d *Draft) topicValue(path string) (any, error) {
	name, chunk, isChunk := strings.Cut(path, "/")
	t := d.Topic(name)
	if t == nil {
		return nil, nil
	}
	if !isChunk {
		return t, nil
	}
	first, err := firstPartition(chunk)
	if err != nil || first >= len(t.Partitions) {
		return nil, err
	}
	return t.Partitions[first:min(first+partitionsPerKey, len(t.Partitions))], nil
}

func parseNode(s string) (int32, error) {
	node, err := strconv.ParseInt(s, 10, 32)
	return int32(node), err
}

func firstPartition(chunk string) (int, error) {
	n, err := strconv.ParseUint(chunk, 10, 16)
	return int(n) * partitionsPerKey, err
}
