package wire

import (
	"bytes"
	"context"
	"log/slog"
	"math/rand/v2"
	"net"
	"os"
	"reflect"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/winnow/winnow/internal/auth"
	"github.com/winnow/winnow/internal/auth/authtest"
	"github.com/winnow/winnow/internal/budget"
	"github.com/winnow/winnow/internal/config"
)

// testRecords is a range of a file, or bytes in memory if file is nil.
type testRecords struct {
	*bytes.Reader
	file     *os.File
	position int64
	closed   atomic.Bool
}

func (r *testRecords) File() (*os.File, int64, bool) { return r.file, r.position, r.file != nil }

func (r *testRecords) Close() error {
	r.closed.Store(true)
	return nil
}

// randomFetchResponse returns a response whose records are ranges of content.
func randomFetchResponse(version int16, random *rand.Rand, content []byte, file *os.File) (*kmsg.FetchResponse, []Records) {
	resp := &kmsg.FetchResponse{Version: version}
	fillRandomly(reflect.ValueOf(resp).Elem(), random)
	var records []Records
	for _, topic := range resp.Topics {
		for i := range topic.Partitions {
			p := &topic.Partitions[i]
			// Snapshots are KRaft's, and the two tagged structs never carry tags of their own.
			p.SnapshotID = kmsg.NewFetchResponseTopicPartitionSnapshotID()
			p.DivergingEpoch.UnknownTags, p.CurrentLeader.UnknownTags = kmsg.Tags{}, kmsg.Tags{}
			if random.IntN(2) == 0 {
				p.DivergingEpoch.Default()
			}
			if random.IntN(2) == 0 {
				p.CurrentLeader.Default()
			}
			size := []int{0, 1 + random.IntN(300), minSendfileBytes + random.IntN(2*outputBytes)}[random.IntN(3)]
			position := random.IntN(len(content) - size)
			p.RecordBatches = content[position : position+size]
			records = append(records, nil)
			if size > 0 {
				records[len(records)-1] = &testRecords{Reader: bytes.NewReader(p.RecordBatches), file: file, position: int64(position)}
			}
		}
	}
	return resp, records
}

func serveOverTCP(t *testing.T, handler handlerFunc) *client {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	options := Options{Handler: handler, Logger: slog.New(slog.DiscardHandler), Memory: budget.New(config.Layers{})}
	server := Serve(options, Listener{Listener: listener})
	t.Cleanup(func() { check(t, server.Close()) })
	conn, err := net.Dial("tcp", listener.Addr().String())
	check(t, err)
	return newClient(t, conn)
}

func segmentFile(t *testing.T, size int) ([]byte, *os.File) {
	content := make([]byte, size)
	_, err := rand.NewChaCha8([32]byte{}).Read(content)
	check(t, err)
	file, err := os.Open(authtest.File(t, content))
	check(t, err)
	t.Cleanup(func() { _ = file.Close() })
	return content, file
}

func TestFetchResponseMatchesKmsgByteForByte(t *testing.T) {
	content, file := segmentFile(t, 1<<20)
	replies := make(chan Reply, 1)
	c := serveOverTCP(t, func(context.Context, *Request) (Reply, error) { return <-replies, nil })
	random := rand.New(rand.NewPCG(5, 6))
	for version := int16(4); version <= kmsg.NewPtrFetchRequest().MaxVersion(); version++ {
		for round := range 30 {
			resp, records := randomFetchResponse(version, random, content, []*os.File{file, nil}[round%2])
			replies <- Reply{Response: resp, Records: records}
			c.send(&kmsg.FetchRequest{Version: version})
			got, err := c.readFrame()
			check(t, err)
			if want := resp.AppendTo(appendResponseHeader(nil, c.sent, resp))[sizeBytes:]; !bytes.Equal(got, want) {
				t.Fatalf("version %d, round %d: the %d bytes sent differ from kmsg's %d", version, round, len(got), len(want))
			}
		}
	}
}

func fetchReply(req *Request, records Records) Reply {
	resp := req.Body.ResponseKind().(*kmsg.FetchResponse)
	resp.Topics = []kmsg.FetchResponseTopic{{Partitions: make([]kmsg.FetchResponseTopicPartition, 1)}}
	return Reply{Response: resp, Records: []Records{records}}
}

func TestASegmentThatVanishesEndsTheConnection(t *testing.T) {
	for name, vanish := range map[string]func(*os.File) error{
		"emptied": func(file *os.File) error { return os.Truncate(file.Name(), 0) },
		"closed":  (*os.File).Close,
	} {
		t.Run(name, func(t *testing.T) {
			const size = 1 << 20
			_, file := segmentFile(t, size)
			check(t, vanish(file))
			c := serveOverTCP(t, func(_ context.Context, req *Request) (Reply, error) {
				return fetchReply(req, fileRecords{file, size}), nil
			})
			c.send(&kmsg.FetchRequest{Version: 12})
			c.expectClosed()
		})
	}
}

type fileRecords struct {
	file *os.File
	size int
}

func (r fileRecords) Len() int                                { return r.size }
func (r fileRecords) ReadAt(p []byte, off int64) (int, error) { return r.file.ReadAt(p, off) }
func (r fileRecords) File() (*os.File, int64, bool)           { return r.file, 0, true }
func (r fileRecords) Close() error                            { return nil }

func TestAClientThatStopsReadingReleasesItsSegments(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		records := &testRecords{Reader: bytes.NewReader(make([]byte, 1<<20))}
		s := serveInMemory(t, func(_ context.Context, req *Request) (Reply, error) { return fetchReply(req, records), nil }, nil, auth.Access{})
		s.connect().send(&kmsg.FetchRequest{Version: 12})

		time.Sleep(transferTimeout(1<<20) - time.Second)
		if records.closed.Load() {
			t.Error("the records were released before the write deadline")
		}
		time.Sleep(2 * time.Second)
		if !records.closed.Load() || s.Stats().Connections != 0 {
			t.Errorf("after the write deadline: released %v, %d connections", records.closed.Load(), s.Stats().Connections)
		}
	})
}
