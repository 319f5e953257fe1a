package replication

import (
	"bufio"
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"sync"
	"testing"
	"time"

	"github.com/winnow/winnow/test/harness"
)

// links is a proxy in front of each broker's inter-broker listener. Clients and
// the metadata do not pass through it.
type links struct {
	ctx     context.Context
	proxies sync.WaitGroup

	mu sync.Mutex
	// severed is the broker whose links hold their bytes back, or 0.
	severed int32
}

func proxyLinks(t *testing.T, cluster *harness.Cluster) *links {
	l := &links{ctx: t.Context()}
	t.Cleanup(l.proxies.Wait)
	for _, node := range cluster.Nodes {
		target := harness.FreeAddr(t)
		front, err := new(net.ListenConfig).Listen(l.ctx, "tcp", harness.FreeAddr(t))
		harness.Check(t, err)
		l.closeAtEnd(l.ctx, front)
		node.Set(
			fmt.Sprintf("listeners=PLAINTEXT://%s,PEERS://%s,CONTROLLER://%s", node.Addr, target, node.ControllerAddr),
			fmt.Sprintf("advertised.listeners=PLAINTEXT://%s,PEERS://%s", node.Addr, front.Addr()),
			"listener.security.protocol.map=PLAINTEXT:PLAINTEXT,PEERS:PLAINTEXT,CONTROLLER:PLAINTEXT",
			"inter.broker.listener.name=PEERS",
		)
		l.proxies.Go(func() {
			for {
				conn, err := front.Accept()
				if err != nil {
					return
				}
				l.proxies.Go(func() { l.forward(conn, node.ID, target) })
			}
		})
	}
	return l
}

func (l *links) closeAtEnd(ctx context.Context, c io.Closer) {
	context.AfterFunc(ctx, func() { _ = c.Close() })
}

func (l *links) sever(broker int32) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.severed = broker
}

func (l *links) isCut(a, b int32) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.severed != 0 && (l.severed == a || l.severed == b)
}

func (l *links) forward(near net.Conn, to int32, target string) {
	ctx, hangUp := context.WithCancel(l.ctx)
	defer hangUp()
	l.closeAtEnd(ctx, near)
	far, err := new(net.Dialer).DialContext(ctx, "tcp", target)
	if err != nil {
		return
	}
	l.closeAtEnd(ctx, far)
	requests := bufio.NewReader(near)
	from := callerOf(requests)
	pump := func(dst io.Writer, src io.Reader) {
		defer hangUp()
		for buffer := make([]byte, 64<<10); ; {
			n, err := src.Read(buffer)
			for l.isCut(from, to) && ctx.Err() == nil {
				time.Sleep(10 * time.Millisecond)
			}
			if _, writeErr := dst.Write(buffer[:n]); err != nil || writeErr != nil {
				return
			}
		}
	}
	l.proxies.Go(func() { pump(near, far) })
	pump(far, requests)
}

// callerOf finds a broker's id in the client id of its first request.
func callerOf(requests *bufio.Reader) (broker int32) {
	const clientIDAt = 14
	header, err := requests.Peek(clientIDAt)
	if err == nil {
		header, err = requests.Peek(clientIDAt + int(binary.BigEndian.Uint16(header[clientIDAt-2:])))
	}
	if err == nil {
		_, err = fmt.Sscanf(string(header[clientIDAt:]), "winnow-broker-%d", &broker)
	}
	if err != nil {
		return -1
	}
	return broker
}
