package meta

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/winnow/winnow/internal/config"
)

// ErrUnreadable marks metadata that is damaged or in a newer format. A broker
// must stop on it: acting on a part of the metadata could delete data.
var ErrUnreadable = errors.New("unreadable metadata")

// Apply returns the image that follows m after u.
func (m *Image) Apply(u Update) (*Image, error) {
	d := NewDraft(m, 0)
	d.revision = u.Revision
	for _, entry := range u.Entries {
		if err := d.decode(entry); err != nil {
			return nil, fmt.Errorf("%w at key %q: %w", ErrUnreadable, entry.Key, err)
		}
	}
	next := d.Image
	return &next, nil
}

func (d *Draft) decode(entry Entry) error {
	if !knownKind(entry.Key) && !Versioned(entry.Value) {
		return nil // Another program has written under this cluster's prefix.
	}
	body, ok := bytes.CutPrefix(entry.Value, []byte(versionPrefix))
	if !ok && entry.Value != nil {
		return errors.New("it is damaged, or was written by a newer version of Winnow")
	}
	kind, rest, _ := strings.Cut(entry.Key, "/")
	switch kind {
	case headKey:
		return d.decodeHead(body, entry.Revision)
	case ClusterKey:
		return json.Unmarshal(body, &d.cluster)
	case brokerKind, sessionKind, settingsKind:
		node, err := parseNode(rest)
		if err != nil {
			return err
		}
		return d.decodeNode(kind, node, body, entry.Revision)
	case topicKind:
		if name, chunk, isChunk := strings.Cut(rest, "/"); isChunk {
			return d.decodePartitions(name, chunk, body)
		}
		return d.decodeTopic(rest, body)
	case recordKind:
		if namespace, key, _ := strings.Cut(rest, "/"); body == nil {
			d.DeleteRecord(namespace, key)
		} else {
			d.PutRecord(namespace, key, body)
		}
	}
	// Other kinds are a newer version's additions that it marked as safe to ignore.
	return nil
}

func (d *Draft) decodeHead(body []byte, written Revision) (err error) {
	var h head
	if body != nil {
		err = json.Unmarshal(body, &h)
	}
	d.head, d.changes = written, h.Changes
	return err
}

func (d *Draft) decodeNode(kind string, node int32, body []byte, written Revision) (err error) {
	unmarshal := func(into any) {
		if body != nil {
			err = json.Unmarshal(body, into)
		}
	}
	switch old := d.Broker(node); {
	case kind == settingsKind:
		var values config.Values
		unmarshal(&values)
		d.SetSettings(node, values)
	case kind == brokerKind && body == nil:
		d.DeleteBroker(node)
	case kind == brokerKind:
		// The session is written with the registration, and sorts after it.
		b := Broker{ID: node}
		unmarshal(&b)
		d.PutBroker(b)
	case old != nil:
		var s session
		unmarshal(&s)
		b := *old
		b.State, b.Lease, b.sessionRevision = s.State, s.Lease, written
		if body == nil {
			b.sessionRevision = 0
		}
		d.PutBroker(b)
	}
	return err
}

func (d *Draft) decodeTopic(name string, body []byte) error {
	var t Topic
	if body != nil {
		if err := json.Unmarshal(body, &t); err != nil {
			return err
		}
	}
	if old := d.Topic(name); old != nil {
		if old.ID == t.ID {
			d.SetTopicSettings(name, t.Settings)
			return nil
		}
		d.DeleteTopic(name)
	}
	if body != nil {
		d.CreateTopic(name, t.ID, t.Settings)
	}
	return nil
}

func (d *Draft) decodePartitions(name, chunk string, body []byte) error {
	if body == nil {
		return nil // Partitions go only with their topic.
	}
	first, err := firstPartition(chunk)
	if err != nil {
		return err
	}
	t := d.Topic(name)
	if t == nil || first > len(t.Partitions) {
		return errors.New("its topic or earlier partitions are missing")
	}
	var partitions []Partition
	if err := json.Unmarshal(body, &partitions); err != nil {
		return err
	}
	for i, p := range partitions {
		if len(p.Replicas) == 0 {
			return errors.New("a partition has no replicas")
		}
		if old := t.Partition(int32(first + i)); old == nil || old.PartitionEpoch != p.PartitionEpoch {
			d.putPartition(name, first+i, &p)
		}
	}
	return nil
}
