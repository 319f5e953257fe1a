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
	"testing"

	"github.com/winnow/winnow/test/harness"
)

// network puts a proxy before each port of a cluster's nodes. It can cut one
// node off from the others, both ways, while the test's own clients still reach
// it. Like a real cut, that stalls connections and closes none.
type network struct {
	t      *testing.T
	relays sync.WaitGroup

	mu      sync.Mutex
	changed *sync.Cond
	// isolated is a node's id and its process, or zeros.
	isolated, isolatedPID int
	// sparesVoters leaves the controller ports out of the cut.
	sparesVoters bool
}

// newNetwork must be called before the cluster starts.
func newNetwork(t *testing.T, c *harness.Cluster) *network {
	n := &network{t: t}
	n.changed = sync.NewCond(&n.mu)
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
	n.mu.Lock()
	defer n.mu.Unlock()
	n.isolated, n.isolatedPID, n.sparesVoters = id, pid, sparesVoters
	n.changed.Broadcast()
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

	socket := sync.OnceValue(func() string { return socketOf(caller) })
	fromTest := sync.OnceValue(func() bool { return holds(os.Getpid(), socket()) })
	heldBy := map[int]bool{} // guarded by n.mu
	pass := func() {
		n.mu.Lock()
		defer n.mu.Unlock()
		for n.isolated != 0 && (!toVoter || !n.sparesVoters) && !fromTest() {
			if _, known := heldBy[n.isolatedPID]; !known {
				heldBy[n.isolatedPID] = holds(n.isolatedPID, socket())
			}
			if heldBy[n.isolatedPID] == (targetID == n.isolated) {
				return
			}
			n.changed.Wait()
		}
	}
	n.relays.Go(func() {
		defer hangUp()
		_, _ = io.Copy(gate{callee, pass}, caller)
	})
	_, _ = io.Copy(gate{caller, pass}, callee)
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
	table, _ := os.ReadFile("/proc/self/net/tcp")
	for line := range strings.Lines(string(table)) {
		if fields := strings.Fields(line); len(fields) > 9 && fields[1] == local && fields[2] == remote {
			return "socket:[" + fields[9] + "]"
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
