package sim

import (
	"context"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"strconv"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/winnow/winnow/internal/replica"
)

// network carries requests between brokers. A cut link holds messages back, as
// TCP does, so they can arrive long after their sender has given up.
type network struct {
	cluster *cluster

	mu     sync.Mutex
	cuts   map[link]bool
	healed chan struct{}
}

type link struct{ from, to int32 }

func (n *network) cut(a, b int32) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.cuts[link{a, b}], n.cuts[link{b, a}] = true, true
}

func (n *network) heal() {
	n.mu.Lock()
	defer n.mu.Unlock()
	clear(n.cuts)
	close(n.healed)
	n.healed = make(chan struct{})
}

// travel waits for a message to cross a link, and reports whether it did.
func (n *network) travel(ctx context.Context, l link) bool {
	for pause(ctx, n.cluster.dice.between(100*time.Microsecond, 5*time.Millisecond)) {
		n.mu.Lock()
		cut, healed := n.cuts[l], n.healed
		n.mu.Unlock()
		if !cut {
			return true
		}
		select {
		case <-healed:
		case <-ctx.Done():
		}
	}
	return false
}

func (n *network) dialer(from *process) func(context.Context, string) (net.Conn, error) {
	return func(ctx context.Context, address string) (net.Conn, error) {
		id, err := strconv.Atoi(address)
		if err != nil {
			return nil, err
		}
		if !n.travel(ctx, link{from.node.id, int32(id)}) {
			return nil, ctx.Err()
		}
		to := n.cluster.node(int32(id)).serving()
		if to == nil || from.dead() {
			return nil, errors.New("connection refused")
		}
		near, far := net.Pipe()
		n.cluster.work.Go(func() {
			stop := context.AfterFunc(to.alive, func() { n.cluster.check(far.Close()) })
			defer stop()
			n.serve(far, from, to)
			n.cluster.check(far.Close())
		})
		return near, nil
	}
}

func (n *network) serve(c net.Conn, from, to *process) {
	for {
		req, correlationID, err := readRequest(c)
		if err != nil || from.dead() || !n.travel(to.alive, link{from.node.id, to.node.id}) {
			return
		}
		resp, err := n.answer(to, req)
		if err != nil || !n.travel(to.alive, link{to.node.id, from.node.id}) {
			return
		}
		const noTags = 0
		frame := resp.AppendTo(append(kbin.AppendInt32(nil, correlationID), noTags))
		if _, err := c.Write(kbin.AppendBytes(nil, frame)); err != nil {
			return
		}
	}
}

func (n *network) answer(to *process, req kmsg.Request) (kmsg.Response, error) {
	fetch, ok := req.(*kmsg.FetchRequest)
	if !ok {
		return to.peers.Serve(to.alive, req.(*kmsg.EnvelopeRequest)), nil
	}
	if n.cluster.without == epochTruncation {
		for _, t := range fetch.Topics {
			for i := range t.Partitions {
				t.Partitions[i].LastFetchedEpoch = -1
			}
		}
	}
	return to.replicas.Fetch(to.alive, fetch, replica.FetchOptions{}).Materialize()
}

func readRequest(c net.Conn) (kmsg.Request, int32, error) {
	var size uint32
	if err := binary.Read(c, binary.BigEndian, &size); err != nil {
		return nil, 0, err
	}
	frame := kbin.Reader{Src: make([]byte, size)}
	if _, err := io.ReadFull(c, frame.Src); err != nil {
		return nil, 0, err
	}
	req := kmsg.RequestForKey(frame.Int16())
	req.SetVersion(frame.Int16())
	correlationID := frame.Int32()
	frame.NullableString()
	kmsg.SkipTags(&frame)
	return req, correlationID, req.ReadFrom(frame.Src)
}

func pause(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return ctx.Err() == nil
	case <-ctx.Done():
		return false
	}
}
