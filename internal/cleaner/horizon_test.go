package cleaner_test

import (
	"testing"
	"time"
)

const ninetyDays = "delete.retention.ms=7776000000"

func TestLowerDeleteRetentionAppliesToExistingTombstones(t *testing.T) {
	withBroker(t, func(b *broker) {
		p := b.add("cleanup.policy=compact", ninetyDays)
		p.put("<person>=secret", "hot=1", "<person>")
		p.compact()
		b.sleep(4000)
		p.set("delete.retention.ms=10000")

		// Neither a rewrite of its segment nor a restart makes the time begin again.
		p.put("hot=2")
		p.compact()
		b.stop()
		b.start(b.disk)
		b.sleep(5900)
		p.want("2:<person> 3:hot=2")
		if b.sleep(200); b.holds("<person>") {
			t.Fatalf("the key is still on the disk: %s", p.describe())
		}
	})
}

func TestAStepBackOfTheClockLowersNoHorizon(t *testing.T) {
	withBroker(t, func(b *broker) {
		p := b.add("cleanup.policy=compact", "delete.retention.ms=60000")
		p.put("hot=1", "<person>")
		p.compact()
		b.clock.Advance(-24 * time.Hour)
		p.put("hot=2")
		p.compact()
		b.clock.Advance(24 * time.Hour)
		b.sleep(59_000)
		p.want("1:<person> 2:hot=2")
	})
}
