//go:build soak

package soak

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sync/errgroup"

	"github.com/winnow/winnow/internal/peer"
	"github.com/winnow/winnow/test/harness"
)

// audience is consumers that long-poll one partition, each on its own
// connection. Each hangs up about once a minute, leaving its session behind.
type audience struct {
	node  *harness.Node
	topic string

	stop      context.CancelFunc
	listeners errgroup.Group
	received  atomic.Int64
	// end is the latest high watermark, where a new connection starts.
	end atomic.Int64
}

func startAudience(t *testing.T, node *harness.Node, topic string) *audience {
	ctx, stop := context.WithCancel(t.Context())
	a := &audience{node: node, topic: topic, stop: stop}
	for range connections {
		a.listeners.Go(func() error {
			for ctx.Err() == nil {
				if err := a.listen(ctx, 30*time.Second+rand.N(time.Minute)); !errors.Is(err, context.Canceled) {
					return err
				}
			}
			return nil
		})
	}
	return a
}

// listen ends with an error, which is context.Canceled if all went well.
func (a *audience) listen(ctx context.Context, length time.Duration) (err error) {
	ctx, cancel := context.WithCancel(ctx)
	defer time.AfterFunc(length, cancel).Stop()
	defer cancel()
	conn := peer.NewPool(peer.Options{Address: func(int32) (string, bool) { return a.node.Addr, true }})
	defer func() { err = errors.Join(err, conn.Close()) }()

	asked := []kmsg.FetchRequestTopicPartition{kmsg.NewFetchRequestTopicPartition()}
	asked[0].FetchOffset, asked[0].PartitionMaxBytes = a.end.Load(), 1<<20
	req := kmsg.NewPtrFetchRequest()
	req.Version, req.SessionEpoch, req.MinBytes, req.MaxWaitMillis = 12, 0, 1, 10_000
	req.Topics = []kmsg.FetchRequestTopic{{Topic: a.topic, Partitions: asked}}
	for {
		answer, err := conn.Request(ctx, a.node.ID, req)
		if err != nil {
			return err
		}
		resp := answer.(*kmsg.FetchResponse)
		if resp.ErrorCode != 0 {
			return fmt.Errorf("fetch: %w", kerr.ErrorForCode(resp.ErrorCode))
		}
		if req.SessionID = resp.SessionID; resp.SessionID != 0 {
			req.SessionEpoch++
		}
		if len(resp.Topics) > 0 {
			asked[0].FetchOffset = a.next(resp.Topics[0].Partitions[0])
		}
	}
}

// next skips to the end. After an error, such as a lapsed lease, it pauses.
func (a *audience) next(got kmsg.FetchResponseTopicPartition) int64 {
	if got.ErrorCode != 0 {
		time.Sleep(time.Second)
		return a.end.Load()
	}
	a.received.Add(int64(len(got.RecordBatches)))
	a.end.Store(got.HighWatermark)
	return got.HighWatermark
}

func (a *audience) finish(t *testing.T) {
	a.stop()
	harness.Check(t, a.listeners.Wait())
	if a.received.Load() == 0 {
		t.Error("the consumers received nothing")
	}
}
