package erase

import (
	"fmt"
	"slices"
	"time"

	"github.com/winnow/winnow/internal/meta"
)

// FormerDisk is a disk that left the cluster with a copy of one of a receipt's
// topics. It was not checked, and may still hold the records.
type FormerDisk struct {
	ID     string    `json:"id"`
	Broker int32     `json:"broker"`
	LeftAt time.Time `json:"left_at"`
	// Awaited says that it left while the receipt waited for it, which makes the
	// receipt incomplete. One that left before the order was never within its
	// reach, like a backup.
	Awaited bool `json:"awaited"`
}

// UncheckedDisks has a phrase for each disk that may still hold the records, and
// that no broker can reach.
func (r *Receipt) UncheckedDisks() []string {
	var phrases []string
	for _, broker := range r.uncheckedBrokers() {
		phrases = append(phrases, fmt.Sprintf("the disk of broker %d, which left the cluster before it confirmed", broker))
	}
	for _, disk := range r.FormerDisks {
		if !disk.Awaited {
			phrases = append(phrases, fmt.Sprintf(
				"the disk that broker %d had until %s (directory.id %s), before this erasure was ordered",
				disk.Broker, disk.LeftAt.Format(time.RFC3339), disk.ID))
		}
	}
	return phrases
}

// enlistFormerDisks puts those on the receipt that may hold its records, and takes
// off any that is back. On a new order it runs before the replicas are enlisted,
// so that no disk counts as awaited.
func (o *order) enlistFormerDisks(image *meta.Image) (changed bool) {
	if image.FormerDisksRevision() == o.disksRevision {
		return false
	}
	o.disksRevision = image.FormerDisksRevision()
	isNew := !slices.ContainsFunc(o.Partitions, func(p PartitionReceipt) bool { return len(p.Replicas) > 0 })
	var disks []FormerDisk
	for _, disk := range image.FormerDisks() {
		listed := slices.IndexFunc(o.FormerDisks, func(d FormerDisk) bool { return d.ID == disk.ID })
		switch {
		case listed >= 0:
			disks = append(disks, o.FormerDisks[listed])
		case o.mayBeOn(disk) && (isNew || o.lacksConfirmationBy(disk.Broker)):
			disks = append(disks, FormerDisk{ID: disk.ID, Broker: disk.Broker, LeftAt: disk.LeftAt, Awaited: !isNew})
		}
	}
	changed = !slices.Equal(disks, o.FormerDisks)
	o.FormerDisks = disks
	return changed
}

func (r *Receipt) mayBeOn(disk meta.FormerDisk) bool {
	return slices.ContainsFunc(r.Partitions, func(p PartitionReceipt) bool { return disk.MayHold(p.TopicID) })
}

func (r *Receipt) lacksConfirmationBy(broker int32) bool {
	return slices.ContainsFunc(r.Partitions, func(p PartitionReceipt) bool {
		replica := p.replica(broker)
		return replica != nil && !replica.Confirmed()
	})
}
