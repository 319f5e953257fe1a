package controller_test

import (
	"errors"
	"fmt"
	"maps"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/winnow/winnow/internal/batch"
	"github.com/winnow/winnow/internal/config"
	"github.com/winnow/winnow/internal/controller"
	"github.com/winnow/winnow/internal/errcode"
	"github.com/winnow/winnow/internal/meta"
	"github.com/winnow/winnow/internal/meta/memstore"
)

// sessionEnd is just past the default length of a session.
const sessionEnd = 2*time.Second + time.Millisecond

// cluster is controllers on one store, in a bubble of fake time. Most tests
// watch one partition, t-0.
type cluster struct {
	*testing.T
	store *memstore.Store
	nodes map[int32]*node
}

type node struct {
	*controller.Controller // nil while the node is down
	opts                   controller.Options
	link                   *memstore.Link
	// logEnd is what the node reports for every partition.
	logEnd meta.LogEnd
}

// withCluster runs test on nodes 1 to size.
func withCluster(t *testing.T, size int32, test func(*cluster)) {
	synctest.Test(t, func(t *testing.T) {
		c := &cluster{T: t, store: memstore.New(), nodes: map[int32]*node{}}
		defer func() {
			for id := range c.nodes {
				c.crash(id)
			}
			c.check(c.store.Close())
		}()
		for id := range size {
			c.start(id + 1)
		}
		test(c)
	})
}

func (c *cluster) check(err error) {
	c.Helper()
	if err != nil {
		c.Fatal(err)
	}
}

func (c *cluster) refused(err error, want *kerr.Error) {
	c.Helper()
	if errcode.Kind(err) != want {
		c.Fatalf("got %v (%v), want %v", errcode.Kind(err), err, want)
	}
}

func (c *cluster) node(id int32) *node {
	if c.nodes[id] == nil {
		c.nodes[id] = &node{opts: controller.Options{
			NodeID:      id,
			DirectoryID: fmt.Sprint("disk-", id),
			Listeners:   []meta.Listener{{Name: "PLAINTEXT", Host: fmt.Sprint("host-", id), Port: 1}},
		}}
	}
	return c.nodes[id]
}

func (c *cluster) launch(n *node) (err error) {
	n.link = c.store.Connect()
	n.opts.Store = n.link
	if n.Controller, err = controller.Open(c.Context(), n.opts); err != nil {
		return err
	}
	n.opts.ClusterID, n.opts.CleanEpoch = n.Image().ClusterID(), -1
	err = n.Join(c.Context(), func(meta.TopicPartition, meta.TopicID) (batch.Epoch, batch.Offset) {
		return n.logEnd.Epoch, n.logEnd.Offset
	})
	if err != nil {
		n.Close()
		n.Controller = nil
	}
	return err
}

func (c *cluster) start(ids ...int32) {
	c.Helper()
	for _, id := range ids {
		c.check(c.launch(c.node(id)))
		synctest.Wait()
	}
}

// crash leaves the sessions to expire.
func (c *cluster) crash(ids ...int32) {
	for _, id := range ids {
		if n := c.nodes[id]; n.Controller != nil {
			c.check(n.link.Close())
			n.Close()
			n.Controller = nil
		}
	}
}

// kill crashes nodes and waits for their sessions to expire.
func (c *cluster) kill(ids ...int32) {
	c.crash(ids...)
	c.wait(sessionEnd)
}

func (c *cluster) stop(id int32) {
	c.Helper()
	n := c.nodes[id]
	c.check(n.HandOver(c.Context()))
	n.opts.CleanEpoch = n.Epoch()
	n.Close()
	n.Controller = nil
	synctest.Wait()
}

func (c *cluster) wipe(id int32) {
	n := c.nodes[id]
	n.opts.DirectoryID += "-new"
	n.opts.ClusterID, n.logEnd = "", meta.LogEnd{Epoch: -1}
}

func (c *cluster) wait(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

// image reads the store itself.
func (c *cluster) image() *meta.Image {
	c.Helper()
	synctest.Wait()
	content, err := meta.ReadAll(c.Context(), c.store)
	c.check(err)
	image, err := new(meta.Image).Apply(content)
	c.check(err)
	return image
}

var t0 = meta.TopicPartition{Topic: "t"}

func (c *cluster) partition() *meta.Partition { return c.image().Partition(t0) }

// create makes t-0.
func (c *cluster) create(minISR int, replicas ...int32) {
	c.Helper()
	_, err := c.nodes[1].CreateTopic(c.Context(), controller.TopicSpec{
		Name: "t", Partitions: -1, ReplicationFactor: -1, Assignment: map[int32][]int32{0: replicas},
		Settings: config.Values{"min.insync.replicas": fmt.Sprint(minISR)},
	})
	c.check(err)
}

// change is t-0's leader asking for nothing yet.
func (c *cluster) change() meta.PartitionChange {
	image := c.image()
	p := image.Partition(t0)
	change := meta.PartitionChange{
		TopicID: image.Topic("t").ID, LeaderEpoch: p.LeaderEpoch, PartitionEpoch: p.PartitionEpoch, BrokerEpochs: map[int32]int64{},
	}
	for _, b := range image.Brokers() {
		change.BrokerEpochs[b.ID] = b.Epoch
	}
	return change
}

// setISR has t-0's leader change the in-sync set.
func (c *cluster) setISR(isr ...int32) {
	c.Helper()
	change := c.change()
	change.ISR = isr
	c.check(errors.Join(c.nodes[c.partition().Leader].AlterPartitions(c.Context(), change)...))
}

// expect compares t-0's leader and its sets of nodes with want.
func (c *cluster) expect(want string) {
	c.Helper()
	p := c.partition()
	got := fmt.Sprint("leader ", p.Leader)
	for _, set := range []struct {
		name  string
		nodes []int32
	}{{"isr", p.ISR}, {"eligible", p.Eligible}, {"unverified", p.Unverified}, {"adding", p.Adding}, {"removing", p.Removing}} {
		if len(set.nodes) > 0 {
			got += fmt.Sprint(" ", set.name, " ", set.nodes)
		}
	}
	if got = strings.Replace(got, "leader -1", "offline", 1); got != want {
		c.Fatalf("t-0 is %q, want %q", got, want)
	}
}

func set(name, value string) controller.Edit {
	return func(current config.Values) (config.Values, error) {
		values := config.Values{}
		maps.Copy(values, current)
		values[name] = value
		return values, nil
	}
}
