package scan

import (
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
