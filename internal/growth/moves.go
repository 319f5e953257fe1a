package growth

import (
	"hash/crc32"
	"hash/fnv"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/winnow/winnow/internal/meta"
	"github.com/winnow/winnow/internal/scan"
)

// partitioners are those that clients come with.
var partitioners = []kgo.PartitionerHasher{
	// murmur2: Java, franz-go, KafkaJS and kafka-python.
	func(key []byte, n int) int { return int(scan.HomePartition(key, int32(n))) },
	// CRC-32, unsigned: librdkafka.
	kgo.SaramaHasher(crc32.ChecksumIEEE),
	// FNV-1a: sarama and kafka-go, which also have a variant that masks the sign.
	kgo.SaramaCompatHasher(fnv1a),
	kgo.KafkaHasher(fnv1a),
}

func fnv1a(key []byte) uint32 {
	hash := fnv.New32a()
	_, _ = hash.Write(key) // It cannot fail.
	return hash.Sum32()
}

// route is where one partitioner has put a key, up to the partition of a tombstone.
type route struct {
	// left gives each earlier partition, and the last growth that took the key from it.
	left map[int32]meta.Growth
	// arrived is the growth that first brought the key to the tombstone's partition.
	// It is nil if the key began there.
	arrived *meta.Growth
	// homes are the key's partitions under every count, later ones too.
	homes []int32
}

// routesTo returns the route of each partitioner under which a key has moved to a
// partition. took says whether a growth had happened when the tombstone was written.
func routesTo(partition int32, key []byte, growths []meta.Growth, took func(meta.Growth) bool) []route {
	var routes []route
	for _, place := range partitioners {
		r := route{homes: []int32{int32(place(key, int(growths[0].From)))}}
		last := -1 // the last growth that left the key in partition
		for i, g := range growths {
			home := int32(place(key, int(g.To)))
			if home == partition && took(g) {
				last = i
			}
			if home == partition && !slices.Contains(r.homes, partition) {
				r.arrived = &growths[i]
			}
			r.homes = append(r.homes, home)
		}
		for i, g := range growths[:last+1] {
			if r.homes[i] == partition {
				continue
			}
			if r.left == nil {
				r.left = map[int32]meta.Growth{}
			}
			r.left[r.homes[i]] = g
		}
		if r.left != nil {
			routes = append(routes, r)
		}
	}
	return routes
}
