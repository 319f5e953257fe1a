package main

import (
	"github.com/winnow/winnow/test/harness"
)

// Bench is one row's run on one kind of broker.
type Bench struct {
	harness.T
	Kind harness.Kind
	// Bytes is how much data to work on.
	Bytes   int64
	Repeats int

	figures *table
}

// jvmFlags are those of Kafka's own start script.
var jvmFlags = []string{
	"-Xms1G", "-Xmx1G", "-server", "-XX:+UseG1GC", "-XX:MaxGCPauseMillis=20",
	"-XX:InitiatingHeapOccupancyPercent=35", "-XX:+ExplicitGCInvokesConcurrent", "-XX:MaxInlineLevel=15",
}

// NewNode returns a broker that is not yet started. Winnow is set to leave
// flushing to the system, as Kafka does, unless settings say otherwise.
func (b *Bench) NewNode(settings ...string) *harness.Node {
	node := b.Kind.NewNode(b)
	b.prepare(node, settings)
	return node
}

// Start starts one broker, set up as by NewNode.
func (b *Bench) Start(settings ...string) *harness.Node {
	node := b.NewNode(settings...)
	node.Start()
	return node
}

// StartCluster starts several brokers, each set up as by NewNode.
func (b *Bench) StartCluster(size int, settings ...string) *harness.Cluster {
	cluster := b.Kind.NewCluster(b, size)
	for _, node := range cluster.Nodes {
		b.prepare(node, settings)
	}
	cluster.Start()
	return cluster
}

func (b *Bench) prepare(node *harness.Node, settings []string) {
	node.JVMFlags = jvmFlags
	if b.Kind == harness.Winnow {
		node.Set("log.flush.before.ack=never")
	}
	node.Set(settings...)
}

// Report adds one run's value of a figure of which less is better. The table
// shows the median of all values with the same label.
func (b *Bench) Report(label string, value float64, unit string) {
	b.figures.add(b.Kind, label, unit, value)
}
