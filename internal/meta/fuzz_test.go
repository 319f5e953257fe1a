package meta_test

import (
	"errors"
	"testing"

	"github.com/winnow/winnow/internal/meta"
)

// FuzzStoredEntry replaces or adds one entry in a small store.
func FuzzStoredEntry(f *testing.F) {
	d := meta.NewDraft(new(meta.Image), 0)
	d.SetCluster(meta.Cluster{ID: "abc"})
	d.PutBroker(meta.Broker{ID: 1})
	d.SetSettings(meta.NoNode, map[string]string{"log.retention.ms": "1"})
	d.CreateTopic("users", meta.TopicID{1}, map[string]string{"cleanup.policy": "compact"})
	d.AddPartition("users", meta.Partition{Replicas: []int32{1}, ISR: []int32{1}, Leader: 1})
	d.PutRecord("acls", "a", []byte("{}"))
	for _, key := range []string{"cluster", "broker/1", "session/1", "settings/-1", "topic/users", "topic/users/000", "record/acls/a"} {
		f.Add(key, []byte("1:{}"))
	}
	f.Add("topic/users/000", []byte(`1:[{"replicas":[1],"leader":1},null]`))
	f.Fuzz(func(t *testing.T, key string, value []byte) {
		image, err := d.Apply(meta.Update{Revision: 1, Entries: []meta.Entry{{Key: key, Value: value, Revision: 1}}})
		if err != nil {
			if !errors.Is(err, meta.ErrUnreadable) {
				t.Errorf("got %v", err)
			}
			return
		}
		for _, topic := range image.Topics() {
			for i, p := range topic.Partitions {
				if p == nil || image.Partition(meta.TopicPartition{Topic: topic.Name, Partition: int32(i)}) != p {
					t.Errorf("partition %d of %q is %+v", i, topic.Name, p)
				}
			}
		}
	})
}
