package harness

import (
	"context"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// Kind names a broker implementation.
type Kind string

const (
	Winnow Kind = "winnow"
	Kafka  Kind = "kafka"
)

// Subject is the broker for suites that can test either: Winnow, or Kafka when
// WINNOW_TEST_SERVER=kafka. A pass on Kafka shows that the suite itself is right.
func Subject() Kind {
	if Kind(os.Getenv("WINNOW_TEST_SERVER")) == Kafka {
		return Kafka
	}
	return Winnow
}

// Node is one broker process with its folder and ports, which it keeps over
// restarts. Its methods are for one goroutine at a time; those of Endpoint are
// for any.
type Node struct {
	*Endpoint
	Kind    Kind
	ID      int32
	Dir     string // holds server.properties, output.log and DataDir
	DataDir string

	Addr, HTTPAddr, ControllerAddr string

	Binary   string   // another build of Winnow to run
	Env      []string // added to the process's environment
	Wrapper  []string // put before the command, such as prlimit and its flags
	JVMFlags []string // for Kafka; the default starts fast and is not for benchmarks

	Release string // another version of Kafka to run, such as "3.9.1"

	settings  map[string]string
	cluster   *Cluster // nil for a node on its own
	clusterID string
	process   *Process
}

// Start runs one Winnow node and waits until it is ready.
func Start(t T, settings ...string) *Node {
	t.Helper()
	return Winnow.Start(t, settings...)
}

// Start runs one node and waits until it is ready.
func (k Kind) Start(t T, settings ...string) *Node {
	t.Helper()
	n := k.NewNode(t, settings...)
	n.Start()
	return n
}

// NewNode prepares one node without starting it.
func (k Kind) NewNode(t T, settings ...string) *Node {
	t.Helper()
	n := k.newNode(t, 1, newClusterID())
	n.Set("controller.quorum.bootstrap.servers=" + n.ControllerAddr)
	n.Set(internalReplicas(1)...)
	n.Set(settings...)
	return n
}

func (k Kind) newNode(t T, id int32, clusterID string) *Node {
	t.Helper()
	n := &Node{
		Kind: k, ID: id, Dir: t.TempDir(),
		Addr: FreeAddr(t), HTTPAddr: FreeAddr(t), ControllerAddr: FreeAddr(t),
		JVMFlags: append([]string{"-Xms256m", "-Xmx1g"}, quickStartFlags...),
		settings: map[string]string{}, clusterID: clusterID,
	}
	n.DataDir = filepath.Join(n.Dir, "data")
	n.Endpoint = &Endpoint{t: t, seeds: func() []string { return []string{n.Addr} }}
	n.Set(
		"node.id="+strconv.Itoa(int(id)),
		"process.roles=broker,controller",
		"listeners=PLAINTEXT://"+n.Addr+",CONTROLLER://"+n.ControllerAddr,
		"advertised.listeners=PLAINTEXT://"+n.Addr,
		"controller.listener.names=CONTROLLER",
		"log.dirs="+n.DataDir,
		"group.initial.rebalance.delay.ms=0",
		"offsets.topic.num.partitions=3",
		"transaction.state.log.num.partitions=3",
	)
	if k == Winnow {
		n.Set("http.listener=" + n.HTTPAddr)
	}
	t.Cleanup(n.cleanUp)
	return n
}

func internalReplicas(size int) []string {
	replicas := min(size, 3)
	return []string{
		fmt.Sprint("offsets.topic.replication.factor=", replicas),
		fmt.Sprint("transaction.state.log.replication.factor=", replicas),
		fmt.Sprint("transaction.state.log.min.isr=", replicas/2+1),
	}
}

func (n *Node) cleanUp() {
	if n.process == nil {
		return
	}
	n.process.Kill()
	if n.t.Failed() {
		n.t.Logf("log of %s node %d:\n%s", n.Kind, n.ID, tail(n.Log()))
	}
	if _, report, found := strings.Cut(n.Log(), "WARNING: DATA RACE"); found {
		n.t.Fatalf("node %d had a data race:%.8000s", n.ID, report)
	}
}

// Set changes the node's properties file, from the next launch.
func (n *Node) Set(settings ...string) {
	n.t.Helper()
	for _, setting := range settings {
		key, value := splitSetting(n.t, setting)
		n.settings[key] = value
	}
}

// Unset removes settings from the node's properties file, from the next launch.
func (n *Node) Unset(keys ...string) {
	for _, key := range keys {
		delete(n.settings, key)
	}
}

func (n *Node) writeProperties() string {
	n.t.Helper()
	path := filepath.Join(n.Dir, "server.properties")
	WriteProperties(n.t, path, n.settings)
	return path
}

// WriteProperties writes a Java properties file.
func WriteProperties(t T, path string, settings map[string]string) {
	t.Helper()
	escape := strings.NewReplacer(`\`, `\\`, "\n", `\n`)
	var text strings.Builder
	for _, key := range slices.Sorted(maps.Keys(settings)) {
		fmt.Fprintf(&text, "%s=%s\n", key, escape.Replace(settings[key]))
	}
	Check(t, os.WriteFile(path, []byte(text.String()), 0o600))
}

// Start launches the node and waits until it is ready.
func (n *Node) Start() {
	n.t.Helper()
	n.Launch()
	n.WaitReady()
}

// Launch starts the process and returns at once.
func (n *Node) Launch() {
	n.t.Helper()
	if n.Running() {
		n.t.Fatalf("node %d is already running", n.ID)
	}
	var args []string
	if n.Kind == Kafka {
		n.Format()
		args = javaArgs(n.classPath(), n.JVMFlags, "kafka.Kafka", n.writeProperties())
	} else {
		if n.Binary == "" {
			n.Binary = Binary(n.t)
		}
		args = []string{n.Binary, "serve", n.writeProperties()}
	}
	command := NewCommand(n.t, slices.Concat(n.Wrapper, args)...)
	command.Dir, command.Env = n.Dir, n.Env
	n.process = command.startLoggingTo(filepath.Join(n.Dir, "output.log"))
}

// WaitReady waits until the node lists itself among the live brokers.
func (n *Node) WaitReady() {
	n.t.Helper()
	Within(n.t, 2*Patience, func() error {
		if !n.Running() {
			n.t.Fatalf("node %d exited with %d while starting", n.ID, n.process.Wait())
		}
		// Until the port is open, spare the client its back-off.
		conn, err := net.Dial("tcp", n.Addr)
		if err != nil {
			return err
		}
		Check(n.t, conn.Close())
		return n.knows(n.ID)
	})
}

// knows asks the node itself whether it takes these brokers to be alive.
func (n *Node) knows(ids ...int32) error {
	opts := slices.Concat([]kgo.Opt{kgo.SeedBrokers(n.Addr)}, n.ClientOptions)
	if n.cluster != nil {
		opts = append(opts, n.cluster.ClientOptions...)
	}
	client, err := kgo.NewClient(opts...)
	if err != nil {
		return err
	}
	defer client.Close()
	ctx, cancel := context.WithTimeout(n.t.Context(), 5*time.Second)
	defer cancel()
	request := kmsg.NewPtrMetadataRequest()
	request.Topics = []kmsg.MetadataRequestTopic{}
	response, err := request.RequestWith(ctx, client.SeedBrokers()[0])
	if err != nil {
		return err
	}
	for _, id := range ids {
		if !slices.ContainsFunc(response.Brokers, func(b kmsg.MetadataResponseBroker) bool { return b.NodeID == id }) {
			return fmt.Errorf("node %d does not list broker %d", n.ID, id)
		}
	}
	return nil
}

// WaitExit waits for the process to end by itself and returns its exit code.
func (n *Node) WaitExit() int {
	n.t.Helper()
	return n.process.Wait()
}

// Stop sends SIGTERM and waits. Winnow must exit with status 0.
func (n *Node) Stop() {
	n.t.Helper()
	if code := n.process.Stop(); code != 0 && n.Kind == Winnow {
		n.t.Fatalf("node %d exited with %d after SIGTERM", n.ID, code)
	}
}

// Restart stops the node cleanly and starts it again.
func (n *Node) Restart() {
	n.t.Helper()
	n.Stop()
	n.Start()
}

// Kill ends the node as kill -9 does.
func (n *Node) Kill() { n.process.Kill() }

// Pause freezes the node, leaving its connections open.
func (n *Node) Pause() { n.Signal(syscall.SIGSTOP) }

// Resume undoes Pause.
func (n *Node) Resume() { n.Signal(syscall.SIGCONT) }

// Signal sends a signal to the node's process.
func (n *Node) Signal(signal os.Signal) { n.process.Signal(signal) }

// Running reports whether the node has a process, paused or not.
func (n *Node) Running() bool { return n.process != nil && n.process.Running() }

// PID returns the id of the node's latest process.
func (n *Node) PID() int { return n.process.PID() }

// Log returns the output of all the node's launches.
func (n *Node) Log() string { return n.process.Log() }

// PartitionDir returns the folder of the node's copy of a partition.
func (n *Node) PartitionDir(topic string, partition int32) string {
	return filepath.Join(n.DataDir, fmt.Sprintf("%s-%d", topic, partition))
}

// URL returns the address of a path on the node's HTTP listener.
func (n *Node) URL(path string) string { return "http://" + n.HTTPAddr + path }

// Get fetches a path from the node's HTTP listener.
func (n *Node) Get(path string) (status int, body string) {
	n.t.Helper()
	client := http.Client{Timeout: Patience, Transport: &http.Transport{DisableKeepAlives: true}}
	response, err := client.Get(n.URL(path))
	Check(n.t, err)
	defer func() { Check(n.t, response.Body.Close()) }()
	content, err := io.ReadAll(response.Body)
	Check(n.t, err)
	return response.StatusCode, string(content)
}
