package journaltest

import (
	"errors"
	"log/slog"
	"testing"

	"github.com/winnow/winnow/internal/cleaner"
	"github.com/winnow/winnow/internal/clock"
	"github.com/winnow/winnow/internal/controller"
	"github.com/winnow/winnow/internal/journal"
	"github.com/winnow/winnow/internal/meta"
	"github.com/winnow/winnow/internal/meta/memstore"
	"github.com/winnow/winnow/internal/peer"
	"github.com/winnow/winnow/internal/replica"
	"github.com/winnow/winnow/internal/storage"
	"github.com/winnow/winnow/internal/vfs/memfs"
)

// Node is the parts that a coordinator needs: one broker, meant for a synctest
// bubble, on a disk that can fail.
type Node struct {
	journal.Broker
	Disk    *memfs.FS
	Store   *storage.Store
	Cleaner *cleaner.Cleaner
	// Link is the node's connection to its metadata. Closing it is a crash.
	Link *memstore.Link

	unsubscribe func()
}

// OwesErasure is the replicas' gate on erasures.
type OwesErasure func(image *meta.Image, topic meta.TopicID, partition, broker int32) bool

// StartNode starts a broker on what a disk and a metadata store hold. gate may be nil.
func StartNode(t *testing.T, metadata *memstore.Store, disk *memfs.FS, gate OwesErasure) *Node {
	t.Helper()
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	n := &Node{Disk: disk, Link: metadata.Connect()}
	n.Logger, n.Clock = slog.New(slog.DiscardHandler), new(clock.Clock)
	var err error
	n.Store, err = storage.Open(storage.Options{Dirs: []string{"/data"}, NodeID: 1, FS: disk, Clock: n.Clock, Logger: n.Logger})
	must(err)
	n.Controller, err = controller.Open(t.Context(), controller.Options{
		Store: n.Link, NodeID: 1, SingleNode: true, Logger: n.Logger, ClusterID: n.Store.ClusterID(), DirectoryID: n.Store.DirectoryID(),
	})
	must(err)
	must(n.Store.BindCluster(n.Controller.Image().ClusterID()))
	n.Cleaner = cleaner.New(cleaner.Options{Logger: n.Logger, Clock: n.Clock, Config: n.Controller.Layers})
	n.Peers = peer.NewPool(peer.Options{NodeID: 1})
	n.Replicas = replica.NewManager(replica.Options{
		NodeID: 1, Store: n.Store, Controller: n.Controller, Cleaner: n.Cleaner, Peers: n.Peers,
		Settings: n.Controller.Layers, Logger: n.Logger, Clock: n.Clock, OwesErasure: gate,
	})
	n.Replicas.Recover(n.Controller.Image())
	must(n.Controller.Join(t.Context(), n.Replicas.LogEnd))
	n.Replicas.Apply(n.Controller.Image())
	n.unsubscribe = n.Controller.Watcher().Subscribe(func(_, next *meta.Image) { n.Replicas.Apply(next) })
	return n
}

// Abandon winds the node up as if it had crashed: the metadata sees none of it,
// and errors from a disk that was made to fail are of no interest.
func (n *Node) Abandon() {
	_ = n.Link.Close()
	n.unsubscribe()
	_ = errors.Join(n.Replicas.Close(), n.Peers.Close())
	n.Cleaner.Close()
	n.Controller.Close()
	_ = n.Store.Close(0)
}
