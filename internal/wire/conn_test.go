package wire

import (
	"bytes"
	"context"
	"encoding/binary"
	"hash/crc32"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/winnow/winnow/internal/auth"
	"github.com/winnow/winnow/internal/config"
)

// commit is a Pending that a test completes.
type commit chan struct{}

func (c commit) Ready() bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

func (c commit) Wait(ctx context.Context) {
	select {
	case <-c:
	case <-ctx.Done():
	}
}

// committing serves each Produce with a commit, which it hands to the test.
func committing(started chan<- commit, others *atomic.Int32) handlerFunc {
	return func(_ context.Context, req *Request) (Reply, error) {
		reply := Reply{Response: req.Body.ResponseKind()}
		if req.Body.Key() == produceKey {
			pending := make(commit)
			reply.Pending = pending
			started <- pending
		} else {
			others.Add(1)
		}
		return reply, nil
	}
}

func TestProducesStartAtOnceAndAreAnsweredInOrder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		started, others := make(chan commit, 10), new(atomic.Int32)
		c := serveInMemory(t, committing(started, others), nil, auth.Access{}).connect()
		produce := produceRequest(nil)
		c.send(produce, produce, produce, metadataRequest())
		synctest.Wait()
		if len(started) != 3 || others.Load() != 0 {
			t.Fatalf("%d produces and %d others started, want 3 and 0", len(started), others.Load())
		}

		first, second, third := <-started, <-started, <-started
		close(third)
		close(first)
		c.receive(produce.ResponseKind()) // not held back by the second
		close(second)
		c.receive(produce.ResponseKind())
		c.receive(produce.ResponseKind())
		c.receive(metadataRequest().ResponseKind())
	})
}

func TestPendingProducesAreBounded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		started := make(chan commit, 1000)
		c := serveInMemory(t, committing(started, nil), nil, auth.Access{}).connect()
		c.send(slices.Repeat([]kmsg.Request{produceRequest(nil)}, 500)...)
		synctest.Wait()
		if len(started) < maxPending || len(started) > maxPending+2 {
			t.Errorf("%d produces started, want about %d", len(started), maxPending)
		}
	})
}

func TestRepliesToPipelinedProducesShareAWrite(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := serveInMemory(t, answerEmpty, nil, auth.Access{}).connect()
		produce := produceRequest(nil)
		c.send(produce, produce, produce)
		read, err := c.conn.Read(make([]byte, 1000)) // a pipe's read returns one write
		check(t, err)
		if want := 3 * len(produce.ResponseKind().AppendTo(appendResponseHeader(nil, 0, produce.ResponseKind()))); read != want {
			t.Errorf("the first write has %d bytes, want %d", read, want)
		}
	})
}

func TestFramesOfAnySizeArriveWholeHoweverTheyAreSplit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		random := rand.New(rand.NewPCG(7, 8))
		var got, want []uint32
		c := serveInMemory(t, func(ctx context.Context, req *Request) (Reply, error) {
			got = append(got, crc32.ChecksumIEEE(req.Body.(*kmsg.ProduceRequest).Topics[0].Partitions[0].Records))
			return answerEmpty(ctx, req)
		}, nil, auth.Access{}).connect()

		var stream []byte
		for i := range int32(200) {
			records := bytes.Repeat([]byte{byte(i), 1}, []int{random.IntN(3000), smallFrameBytes/2 - random.IntN(40), random.IntN(200_000)}[i%3])
			want = append(want, crc32.ChecksumIEEE(records))
			stream = append(stream, frameOf(produceRequest(records), i+1)...)
		}
		for len(stream) > 0 {
			size := min(len(stream), 1+random.IntN(7)*random.IntN(30_000))
			c.outgoing <- stream[:size]
			stream = stream[size:]
		}
		for range want {
			c.receive(produceRequest(nil).ResponseKind())
		}
		if !slices.Equal(got, want) {
			t.Error("the records changed on the way")
		}
	})
}

func TestAHandlerMayKeepItsRequest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var kept []*kmsg.JoinGroupRequest
		c := serveInMemory(t, func(ctx context.Context, req *Request) (Reply, error) {
			kept = append(kept, req.Body.(*kmsg.JoinGroupRequest))
			return answerEmpty(ctx, req)
		}, nil, auth.Access{}).connect()
		for _, text := range []string{"first", "later"} {
			c.call(&kmsg.JoinGroupRequest{Version: 5, Protocols: []kmsg.JoinGroupRequestProtocol{{Metadata: []byte(text)}}})
		}
		if got := string(kept[0].Protocols[0].Metadata); got != "first" {
			t.Errorf("the first request now holds %q", got)
		}
	})
}

// withSize returns a frame that claims to be size bytes long.
func withSize(frame []byte, size int) []byte {
	return append(binary.BigEndian.AppendUint32(nil, uint32(size)), frame[sizeBytes:]...)
}

func TestABadFrameClosesOnlyItsConnectionAtOnce(t *testing.T) {
	whole := frameOf(produceRequest([]byte("records")), 1)
	noTopics := frameOf(&kmsg.ProduceRequest{Version: 8}, 1)
	manyTopics := binary.BigEndian.AppendUint32(noTopics[:len(noTopics)-4], 60_000_000)
	for cause, frame := range map[string][]byte{
		"over the limit of 104857600":         withSize(whole, 100<<20+1),
		"a request of 4294967295 bytes":       withSize(whole, -1),
		"ends before its last field":          withSize(whole[:len(whole)-6], len(whole)-6-sizeBytes),
		"the request ends before":             {0, 0, 0, 0},
		"more than 250000 elements":           withSize(manyTopics, 60<<20),
		"9999 is not a Kafka request type":    {0, 0, 0, 10, 0x27, 0x0f, 0, 0, 0, 0, 0, 1, 0, 0},
		"version 2 is not supported":          frameOf(&kmsg.ProduceRequest{Version: 2}, 1),
		"version 99 is not supported":         frameOf(&kmsg.MetadataRequest{Version: 99}, 1),
		"AlterReplicaLogDirs requests are no": frameOf(&kmsg.AlterReplicaLogDirsRequest{Version: 1}, 1),
		"speaks HTTP":                         []byte("GET / HTTP/1.1\r\n\r\n"),
		"speaks TLS":                          {0x16, 0x03, 0x01, 0x02, 0x00},
	} {
		t.Run(cause, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s := serveInMemory(t, answerEmpty, nil, auth.Access{})
				good, bad := s.connect(), s.connect()
				bad.outgoing <- frame
				if took := bad.expectClosed(); took > 0 {
					t.Errorf("closing took %v", took)
				}
				good.call(metadataRequest())
				s.expectLog(cause)
				if stats := s.Stats(); stats.Malformed != 1 || stats.BytesInFlight != 0 {
					t.Errorf("stats: %+v", stats)
				}
			})
		})
	}
}

func TestUnsupportedRequestsGetAnErrorWhereOneFits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := serveInMemory(t, answerEmpty, nil, auth.Access{}).connect()
		c.send(&kmsg.ApiVersionsRequest{Version: 99})
		versions := c.receive(&kmsg.ApiVersionsResponse{Version: 0}).(*kmsg.ApiVersionsResponse)
		if versions.ErrorCode != kerr.UnsupportedVersion.Code || len(versions.ApiKeys) != 1 || versions.ApiKeys[0].MaxVersion != 5 {
			t.Errorf("ApiVersions from the future: %+v", versions)
		}
		if resp := c.call(&kmsg.ShareGroupHeartbeatRequest{Version: 1}).(*kmsg.ShareGroupHeartbeatResponse); resp.ErrorCode != kerr.UnsupportedVersion.Code {
			t.Errorf("a share group request: error %d", resp.ErrorCode)
		}
		c.call(metadataRequest())
	})
}

type panicking struct{ commit }

func (panicking) Wait(context.Context) { panic("while waiting") }

func TestAPanicClosesOnlyItsConnection(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := serveInMemory(t, func(ctx context.Context, req *Request) (Reply, error) {
			switch req.Body.(type) {
			case *kmsg.JoinGroupRequest:
				panic("in the handler")
			case *kmsg.ProduceRequest:
				return Reply{Pending: panicking{}}, nil
			}
			return answerEmpty(ctx, req)
		}, nil, auth.Access{})
		for _, req := range []kmsg.Request{&kmsg.JoinGroupRequest{}, produceRequest(make([]byte, 1<<20))} {
			c := s.connect()
			c.send(req)
			c.expectClosed()
		}
		s.connect().call(metadataRequest())
		s.expectLog("in the handler")
		s.expectLog("while waiting")
		if stats := s.Stats(); stats.BytesInFlight != 0 {
			t.Errorf("%d bytes are still in flight", stats.BytesInFlight)
		}
	})
}

func TestLargeRequestsQueueForMemoryAndSmallOnesDoNot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := serveInMemory(t, answerEmpty, config.Values{"socket.request.max.bytes": "3000000", "queued.max.request.bytes": "3000000"}, auth.Access{})
		large := produceRequest(make([]byte, 2<<20))
		stalled, waiting := s.connect(), s.connect()
		stalled.outgoing <- frameOf(large, 1)[:1000]
		synctest.Wait()
		waiting.send(large)
		start := time.Now()
		s.connect().call(metadataRequest())
		if inFlight := s.Stats().BytesInFlight; time.Since(start) > 0 || inFlight < 2<<20 || inFlight > 3_000_000 {
			t.Errorf("a small request took %v with %d bytes in flight", time.Since(start), inFlight)
		}
		waiting.receive(large.ResponseKind())
		if took := time.Since(start); took != transferTimeout(2<<20) {
			t.Errorf("the second large request took %v, want the first one's timeout", took)
		}
		stalled.expectClosed()
	})
}

func TestHugeRequestsThatStallDoNotHoldUpOrdinaryBatches(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := serveInMemory(t, answerEmpty, config.Values{"socket.request.max.bytes": "10000000", "queued.max.request.bytes": "12000000"}, auth.Access{})
		unfinished := frameOf(produceRequest(make([]byte, 9_000_000)), 1)[:1000]
		for range 3 {
			s.connect().outgoing <- unfinished
		}
		synctest.Wait()
		start := time.Now()
		if s.connect().call(produceRequest(make([]byte, 1<<20))); time.Since(start) > 0 {
			t.Errorf("a batch of 1 MiB waited %v", time.Since(start))
		}
	})
}

func TestRequestsWithManyElementsQueueUntilEarlierOnesAreAnswered(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var started atomic.Int32
		s := serveInMemory(t, func(ctx context.Context, req *Request) (Reply, error) {
			started.Add(1)
			return answerEmpty(ctx, req)
		}, nil, auth.Access{})
		wide := &kmsg.MetadataRequest{Version: 4, Topics: slices.Repeat([]kmsg.MetadataRequestTopic{{Topic: new("")}}, maxElements/2)}
		first := s.connect()
		for _, c := range []*client{first, s.connect(), s.connect()} {
			c.send(wide)
			synctest.Wait()
		}
		before := started.Load()
		first.receive(wide.ResponseKind())
		if synctest.Wait(); before != 2 || started.Load() != 3 {
			t.Errorf("%d started before the first was answered, and %d after", before, started.Load())
		}
	})
}

func pollUntilCancelled(ctx context.Context, req *Request) (Reply, error) {
	if req.Body.Key() == int16(kmsg.JoinGroup) {
		select {
		case <-ctx.Done():
		case <-time.After(time.Hour):
		}
	}
	return answerEmpty(ctx, req)
}

func TestAHangUpCancelsTheRunningRequest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := serveInMemory(t, pollUntilCancelled, nil, auth.Access{})
		c := s.connect()
		c.send(&kmsg.JoinGroupRequest{})
		time.Sleep(time.Minute)
		check(t, c.conn.Close())
		synctest.Wait()
		if open := s.Stats().Connections; open != 0 {
			t.Errorf("%d connections are left", open)
		}
	})
}

func TestRequestsSentDuringALongOneAreKept(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := serveInMemory(t, pollUntilCancelled, nil, auth.Access{}).connect()
		large := produceRequest(make([]byte, 1<<20))
		c.send(&kmsg.JoinGroupRequest{})
		time.Sleep(time.Minute)
		c.send(metadataRequest(), large)
		c.receive(&kmsg.JoinGroupResponse{})
		c.receive(metadataRequest().ResponseKind())
		c.receive(large.ResponseKind())
	})
}

func TestAnIdleConnectionIsClosed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := serveInMemory(t, answerEmpty, config.Values{"connections.max.idle.ms": "5000"}, auth.Access{}).connect()
		time.Sleep(4 * time.Second)
		c.call(metadataRequest())
		if took := c.expectClosed(); took != 5*time.Second {
			t.Errorf("closed after %v", took)
		}
	})
}

func TestAThrottledClientIsAnsweredFirstAndThenLeftUnread(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := serveInMemory(t, func(_ context.Context, req *Request) (Reply, error) {
			return Reply{Response: req.Body.ResponseKind(), Throttle: 3 * time.Second}, nil
		}, nil, auth.Access{}).connect()
		start := time.Now()
		for i := range 3 {
			if c.call(produceRequest(nil)); time.Since(start) != time.Duration(3*i)*time.Second {
				t.Errorf("response %d came after %v", i, time.Since(start))
			}
		}
	})
}

func TestAThrottledClientThatHangsUpFreesItsConnection(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := serveInMemory(t, func(_ context.Context, req *Request) (Reply, error) {
			return Reply{Response: req.Body.ResponseKind(), Throttle: time.Hour}, nil
		}, nil, auth.Access{})
		c := s.connect()
		c.call(produceRequest(nil))
		check(t, c.conn.Close())
		if synctest.Wait(); s.Stats().Connections != 0 {
			t.Error("the connection is kept until the throttle ends")
		}
	})
}

func TestConnectionsOverTheLimitAreClosed(t *testing.T) {
	for _, setting := range []string{"max.connections", "max.connections.per.ip"} {
		synctest.Test(t, func(t *testing.T) {
			s := serveInMemory(t, answerEmpty, config.Values{setting: "2"}, auth.Access{})
			first := s.connect()
			s.connect()
			s.connect().expectClosed()
			s.expectLog(setting + " is 2")

			check(t, first.conn.Close())
			synctest.Wait()
			s.connect().call(metadataRequest())
		})
	}
}

func TestCloseAnswersRequestsInProgress(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pending := make(commit)
		s := serveInMemory(t, func(ctx context.Context, req *Request) (Reply, error) {
			if req.Body.Key() == produceKey {
				return Reply{Response: req.Body.ResponseKind(), Pending: pending}, nil
			}
			return pollUntilCancelled(ctx, req)
		}, nil, auth.Access{})
		polling, producing, idle, deaf := s.connect(), s.connect(), s.connect(), s.connect()
		polling.send(&kmsg.JoinGroupRequest{})
		producing.send(produceRequest(nil))
		deaf.send(metadataRequest())
		synctest.Wait()

		start, closed := time.Now(), make(chan error)
		go func() { closed <- s.Close() }()
		polling.receive(&kmsg.JoinGroupResponse{})
		idle.expectClosed()
		close(pending)
		producing.receive(produceRequest(nil).ResponseKind())
		if check(t, <-closed); time.Since(start) != closeGrace {
			t.Errorf("closing took %v with a client that does not read", time.Since(start))
		}
	})
}

func TestStatsCountRequestsByType(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := serveInMemory(t, pollUntilCancelled, nil, auth.Access{})
		c := s.connect()
		c.call(metadataRequest())
		c.call(&kmsg.JoinGroupRequest{})
		stats := s.Stats()
		quick, slow := stats.Requests[0], stats.Requests[1]
		if quick.Name != "Metadata" || quick.Buckets[.0001] != 1 || slow.Count != 1 || slow.Seconds != 3600 || slow.Buckets[30] != 0 ||
			stats.BytesIn != uint64(len(frameOf(metadataRequest(), 1))+len(frameOf(&kmsg.JoinGroupRequest{}, 2))) {
			t.Errorf("stats: %+v", stats)
		}
	})
}
