package cluster

import (
	"context"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/winnow/winnow/test/harness"
)

// network puts a proxy before each port of a cluster's nodes. It can cut one
// node off from the others, both ways, while the test's own clients still reach
// it. Like a real cut, that stalls connections and closes none.
type network struct {
	t       *testing.T
	relays  sync.WaitGroup
	current atomic.Pointer[cut]
}

// cut is a state of the network.
type cut struct {
	// node and pid are those of the isolated node, or zeros.
	node, pid int
	// sparesVoters leaves the controller ports out of it.
	sparesVoters bool
	ended        chan struct{}
}

// newNetwork must be called before the cluster starts.
func newNetwork(t *testing.T, c *harness.Cluster) *network {
	n := &network{t: t}
	n.heal()
	t.Cleanup(func() { n.heal(); n.relays.Wait() })
	var voters []string
	for _, node := range c.Nodes {
		node.Set("advertised.listeners=PLAINTEXT://" + n.proxy(node, node.Addr))
		voters = append(voters, fmt.Sprintf("%d@%s", node.ID, n.proxy(node, node.ControllerAddr)))
	}
	for _, node := range c.Nodes {
		node.Set("controller.quorum.voters=" + strings.Join(voters, ","))
	}
	return n
}

func (n *network) isolate(node *harness.Node) { n.set(int(node.ID), node.PID(), false) }

// isolateBroker leaves the node its session, so only its lag gives it away.
func (n *network) isolateBroker(node *harness.Node) { n.set(int(node.ID), node.PID(), true) }

func (n *network) heal() { n.set(0, 0, false) }

func (n *network) set(id, pid int, sparesVoters bool) {
	if last := n.current.Swap(&cut{id, pid, sparesVoters, make(chan struct{})}); last != nil {
		close(last.ended)
	}
}

func (n *network) proxy(node *harness.Node, target string) string {
	listener, err := net.Listen("tcp", harness.FreeAddr(n.t))
	harness.Check(n.t, err)
	n.t.Cleanup(func() { _ = listener.Close() })
	n.relays.Go(func() {
		for {
			caller, err := listener.Accept()
			if err != nil {
				return
			}
			n.relays.Go(func() { n.relay(caller, int(node.ID), target, target == node.ControllerAddr) })
		}
	})
	return listener.Addr().String()
}

func (n *network) relay(caller net.Conn, targetID int, target string, toVoter bool) {
	defer func() { _ = caller.Close() }()
	callee, err := net.Dial("tcp", target)
	if err != nil {
		return
	}
	hangUp := func() { _, _ = caller.Close(), callee.Close() }
	defer hangUp()
	defer context.AfterFunc(n.t.Context(), hangUp)()

	pass := n.turnstile(caller, targetID, toVoter)
	n.relays.Go(func() {
		defer hangUp()
		_, _ = io.Copy(gate{callee, pass}, caller)
	})
	_, _ = io.Copy(gate{caller, pass}, callee)
}

// turnstile returns a function that waits while the connection is cut.
func (n *network) turnstile(caller net.Conn, targetID int, toVoter bool) func() {
	socket := sync.OnceValue(func() string { return socketOf(caller) })
	var owners sync.Map
	madeBy := func(pid int) bool {
		made, known := owners.Load(pid)
		if !known {
			made = holds(pid, socket())
			owners.Store(pid, made)
		}
		return made.(bool)
	}
	return func() {
		for {
			// Looking through /proc is slow, and holds up no other connection.
			c := n.current.Load()
			if c.node == 0 || toVoter && c.sparesVoters || madeBy(c.pid) == (targetID == c.node) || madeBy(os.Getpid()) {
				return
			}
			<-c.ended
		}
	}
}

// gate is a writer that waits for its turn.
type gate struct {
	io.Writer
	pass func()
}

func (g gate) Write(p []byte) (int, error) {
	g.pass()
	return g.Writer.Write(p)
}

// socketOf names the socket at the other end of an accepted loopback connection,
// as it appears among a process's open files.
func socketOf(conn net.Conn) string {
	local := fmt.Sprintf("0100007F:%04X", conn.RemoteAddr().(*net.TCPAddr).Port)
	remote := fmt.Sprintf("0100007F:%04X", conn.LocalAddr().(*net.TCPAddr).Port)
	// The table is read a page at a time, and can skip a row while it changes.
	for range 3 {
		table, _ := os.ReadFile("/proc/self/net/tcp")
		if _, row, found := strings.Cut(string(table), ": "+local+" "+remote+" "); found {
			const inodeColumn = 6
			row, _, _ = strings.Cut(row, "\n")
			return "socket:[" + strings.Fields(row)[inodeColumn] + "]"
		}
	}
	return ""
}

func holds(pid int, socket string) bool {
	files, _ := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", pid))
	for _, file := range files {
		if target, err := os.Readlink(file); err == nil && target == socket {
			return true
		}
	}
	return false
}
