package scan

import (
	"fmt"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// damageTag numbers the tagged field in which Winnow names damaged offsets, since
// the answer to a Fetch has no room for a message.
const damageTag = 22352

// TagDamage notes in a refused Fetch that the offsets from first up to next are damaged.
func TagDamage(answer *kmsg.FetchResponseTopicPartition, first, next int64) {
	answer.UnknownTags.Set(damageTag, kbin.AppendInt64(kbin.AppendInt64(nil, first), next))
}

// damageIn returns an error if TagDamage was called on an answer.
func damageIn(answer *kmsg.FetchResponseTopicPartition) (err error) {
	answer.UnknownTags.Each(func(tag uint32, value []byte) {
		r := kbin.Reader{Src: value}
		if first, next := r.Int64(), r.Int64(); tag == damageTag && r.Ok() {
			err = fmt.Errorf("offsets %d to %d are damaged, and no other replica is in sync; "+
				"offset %d is the next to read from, and 'winnow drop-damage' gives them up", first, next-1, next)
		}
	})
	return err
}
