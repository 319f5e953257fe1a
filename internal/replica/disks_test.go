package replica_test

import (
	"strings"
	"testing"

	"github.com/winnow/winnow/internal/controller"
	"github.com/winnow/winnow/internal/meta"
	"github.com/winnow/winnow/internal/vfs/memfs"
)

var twoDisks = []string{"/hung", "/healthy"}

// hang makes one kind of call wait on the first of twoDisks until release.
func (b *broker) hang(op memfs.Op) (release func()) {
	released := make(chan struct{})
	b.disk.Intercept(func(call memfs.Call) error {
		if call.Op == op && strings.HasPrefix(call.Name, twoDisks[0]) {
			<-released
		}
		return nil
	})
	return func() { close(released) }
}

func (b *broker) askForTopic(name string, partitions int32) {
	b.t.Helper()
	_, err := b.controller.CreateTopic(b.t.Context(), controller.TopicSpec{Name: name, Partitions: partitions, ReplicationFactor: 1})
	must(b.t, err)
}

func TestNewPartitionsAvoidAHungDisk(t *testing.T) {
	withBrokerOn(t, twoDisks, nil, func(t *testing.T, b *broker) {
		defer b.hang(memfs.OpMkdir)()
		b.askForTopic("first", 2)
		b.produce(b.leader("first", 1), "v")
		b.askForTopic("second", 4)
		for partition := range int32(4) {
			p := b.leader("second", partition)
			b.produce(p, "v")
			equal(t, "its folder", p.Log().Dir(), twoDisks[1])
		}
	})
}

func TestDeletedTopicIsNotServedWhileItsDiskHangs(t *testing.T) {
	withBrokerOn(t, twoDisks, nil, func(t *testing.T, b *broker) {
		// These are more than a folder deletes at once.
		const partitions = 200
		b.askForTopic("t", partitions)
		old := b.leader("t", 0).TopicID()
		defer b.hang(memfs.OpRename)()
		_, err := b.controller.DeleteTopic(t.Context(), "t")
		must(t, err)
		b.askForTopic("t", partitions)
		for partition := range int32(partitions) {
			if p, err := b.Leader(meta.TopicPartition{Topic: "t", Partition: partition}); err == nil && p.TopicID() == old {
				t.Fatalf("partition %d is still the deleted topic's", partition)
			}
		}
	})
}
