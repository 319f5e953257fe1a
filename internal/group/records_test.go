package group

import (
	"errors"
	"testing"
	"time"

	"github.com/winnow/winnow/internal/journal"
	"github.com/winnow/winnow/internal/meta"
)

func TestARecordInANewerFormatStopsTheLoad(t *testing.T) {
	for _, key := range [][]byte{
		offsetKey("g", meta.TopicPartition{Topic: "a"}),
		groupKey(recordClassicGroup, "g"),
		memberKey(recordMemberProfile, "g", "m"),
	} {
		err := newWorld(t).Machine.Replay(journal.Entry{Record: journal.Record{Key: key, Value: []byte{0, 9, 0}}})
		if !errors.Is(err, journal.ErrNewerFormat) {
			t.Errorf("record type %d: got %v", key[1], err)
		}
	}
}

// FuzzReplay checks that no stored record can crash a coordinator.
func FuzzReplay(f *testing.F) {
	f.Add(offsetKey("g", meta.TopicPartition{Topic: "a"}), offset{}.encode())
	f.Add(memberKey(recordMemberProfile, "g", "m"), (&profile{protocols: protocols{{Name: "range"}}}).encode())
	f.Add(memberKey(recordMemberTarget, "g", "m"), appendAssignment(newValue(), assignment{{index: 1}: 0}, true))
	f.Add(memberKey(recordPattern, "g", "a.*"), (&pattern{topics: []string{"a"}}).encode(0))
	f.Fuzz(func(t *testing.T, key, value []byte) {
		w := newWorld(t)
		_ = w.Machine.Replay(journal.Entry{Record: journal.Record{Key: key, Value: value}}) // refusing is fine
		w.Step(w.Machine.Resume)
		w.Wait(time.Hour)
	})
}

// FuzzEmbedded checks that a client's subscription or assignment can neither
// crash the coordinator nor make it allocate by a declared count.
func FuzzEmbedded(f *testing.F) {
	owned := []meta.TopicPartition{{Topic: "a", Partition: 1}}
	f.Add(subscribe([]string{"a"}, owned))
	f.Add(handOut(owned))
	f.Add([]byte{0, 3, 0x7f, 0xff, 0xff, 0xff})
	f.Fuzz(func(t *testing.T, data []byte) {
		sub, _ := decodeSubscription(data)
		assigned, _, _ := decodeAssignment(data)
		if items := len(sub.Topics) + len(sub.Owned) + len(assigned); items > len(data) {
			t.Fatalf("%d items came out of %d bytes", items, len(data))
		}
	})
}
