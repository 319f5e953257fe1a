package harness

import (
	"crypto/rand"
	"fmt"
	"strings"
)

// Cluster is several nodes that share their metadata.
type Cluster struct {
	*Endpoint
	Nodes []*Node // in order of id, from 1

	kind     Kind
	id       string
	settings []string
}

// StartCluster runs Winnow nodes that are all voters, and waits until they are ready.
func StartCluster(t T, size int, settings ...string) *Cluster {
	t.Helper()
	return Winnow.StartCluster(t, size, settings...)
}

// StartCluster runs nodes that are all voters, and waits until they are ready.
func (k Kind) StartCluster(t T, size int, settings ...string) *Cluster {
	t.Helper()
	c := k.NewCluster(t, size, settings...)
	c.Start()
	return c
}

// NewCluster prepares nodes that are all voters, without starting them.
func (k Kind) NewCluster(t T, size int, settings ...string) *Cluster {
	t.Helper()
	c := &Cluster{kind: k, id: newClusterID()}
	c.Endpoint = &Endpoint{t: t, seeds: c.addrs}
	var voters []string
	for range size {
		node := c.addNode()
		voters = append(voters, fmt.Sprintf("%d@%s", node.ID, node.ControllerAddr))
	}
	c.settings = append(internalReplicas(size), "controller.quorum.voters="+strings.Join(voters, ","))
	c.settings = append(c.settings, settings...)
	for _, node := range c.Nodes {
		node.Set(c.settings...)
	}
	return c
}

// AddNode prepares a further broker that is no voter, without starting it.
func (c *Cluster) AddNode(settings ...string) *Node {
	c.t.Helper()
	node := c.addNode()
	node.Set(c.settings...)
	node.Set("process.roles=broker", "listeners=PLAINTEXT://"+node.Addr)
	node.Set(settings...)
	return node
}

func (c *Cluster) addNode() *Node {
	node := c.kind.newNode(c.t, int32(len(c.Nodes)+1), c.id)
	node.cluster = c
	c.Nodes = append(c.Nodes, node)
	return node
}

func (c *Cluster) addrs() []string {
	var addrs []string
	for _, node := range c.Nodes {
		addrs = append(addrs, node.Addr)
	}
	return addrs
}

// Start launches every node that is not running, and waits until each knows all.
func (c *Cluster) Start() {
	c.t.Helper()
	var ids []int32
	for _, node := range c.Nodes {
		ids = append(ids, node.ID)
		if !node.Running() {
			node.Launch()
		}
	}
	for _, node := range c.Nodes {
		node.WaitReady()
	}
	for _, node := range c.Nodes {
		Eventually(c.t, func() error { return node.knows(ids...) })
	}
}

// Node returns the node with this id.
func (c *Cluster) Node(id int32) *Node { return c.Nodes[id-1] }

// Leader waits until a running node leads the partition, and returns it.
func (c *Cluster) Leader(topic string, partition int32) *Node {
	c.t.Helper()
	var leader *Node
	Eventually(c.t, func() error {
		_, id, err := c.locate(topic, partition)
		if err != nil {
			return err
		}
		if leader = c.Node(id); !leader.Running() {
			return fmt.Errorf("%s-%d is still led by node %d, which is down", topic, partition, id)
		}
		return nil
	})
	return leader
}

// newClusterID returns 16 bytes in Kafka's base64 spelling.
func newClusterID() string { return rand.Text()[:21] + "A" }
