package meta

import (
	"encoding/json"
	"slices"
	"time"
)

// Each former disk has a record in this namespace, under its id.
const formerDisksNamespace = "former-disks"

// maxFormerDiskTopics keeps a record small.
const maxFormerDiskTopics = 1000

// FormerDisk is a data folder that left the cluster with copies of partitions on
// it: its broker was unregistered, or came back on another folder. No broker can
// delete those copies any more.
type FormerDisk struct {
	// ID is the broker's DirectoryID at the time.
	ID     string    `json:"-"`
	Broker int32     `json:"broker"`
	LeftAt time.Time `json:"left_at"`
	// Topics are those that it had copies of. If they are too many to list, it is empty.
	Topics []TopicID `json:"topics"`
}

// MayHold reports whether the disk may have a copy of one of the topic's partitions.
func (d FormerDisk) MayHold(topic TopicID) bool {
	return len(d.Topics) == 0 || slices.Contains(d.Topics, topic)
}

// FormerDisks lists them by id.
func (m *Image) FormerDisks() []FormerDisk {
	var disks []FormerDisk
	for _, record := range m.Records(formerDisksNamespace) {
		disk := FormerDisk{ID: record.Key}
		if err := json.Unmarshal(record.Value, &disk); err != nil {
			disk.Topics = nil // It could be about any topic.
		}
		disks = append(disks, disk)
	}
	return disks
}

// FormerDisksRevision changes whenever FormerDisks does.
func (m *Image) FormerDisksRevision() Revision { return m.RecordsRevision(formerDisksNamespace) }

// RetireDisk records a broker's data folder as a former disk, if it has any
// copies. Call it before the broker is taken off its partitions. Later calls for
// the same folder change nothing.
func (d *Draft) RetireDisk(broker *Broker, now time.Time) {
	_, recorded := d.Record(formerDisksNamespace, broker.DirectoryID)
	if recorded || broker.DirectoryID == "" {
		return
	}
	hasCopy := func(p *Partition) bool { return p.HasReplica(broker.ID) || slices.Contains(p.Departed, broker.ID) }
	disk := FormerDisk{Broker: broker.ID, LeftAt: now.UTC().Truncate(time.Millisecond)}
	for _, topic := range d.Topics() {
		if !topic.Internal() && slices.ContainsFunc(topic.Partitions, hasCopy) {
			disk.Topics = append(disk.Topics, topic.ID)
		}
	}
	if len(disk.Topics) == 0 {
		return
	}
	if len(disk.Topics) > maxFormerDiskTopics {
		disk.Topics = nil
	}
	value, _ := json.Marshal(disk) // fails only past the year 9999
	d.PutRecord(formerDisksNamespace, broker.DirectoryID, value)
}

// RestoreDisk records that a data folder is in the cluster, in case it had left.
func (d *Draft) RestoreDisk(id string) { d.DeleteRecord(formerDisksNamespace, id) }
