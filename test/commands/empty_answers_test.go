package commands

import (
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/winnow/winnow/test/harness"
)

// emptier stands before a broker, and takes the records out of some of its Fetch
// answers, as Kafka does when a read from remote storage times out.
type emptier struct {
	// empties is given the batches of each answer.
	empties atomic.Pointer[func(batches []byte) bool]
}

func startBehindEmptier(t *testing.T) (*harness.Node, *emptier) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	harness.Check(t, err)
	t.Cleanup(func() { harness.Check(t, listener.Close()) })
	node := harness.Winnow.NewNode(t, "advertised.listeners=PLAINTEXT://"+listener.Addr().String())
	e := new(emptier)
	e.set(func([]byte) bool { return false })
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go e.relay(client, node.Addr)
		}
	}()
	node.Start()
	return node, e
}

func (e *emptier) set(empties func(batches []byte) bool) { e.empties.Store(&empties) }

// relay ends when either side does.
func (e *emptier) relay(client net.Conn, addr string) {
	defer func() { _ = client.Close() }()
	broker, err := net.Dial("tcp", addr)
	if err != nil {
		return
	}
	defer func() { _ = broker.Close() }()
	for {
		request, err := readFrame(client)
		if err != nil || writeFrame(broker, request) != nil {
			return
		}
		response, err := readFrame(broker)
		if err != nil {
			return
		}
		if kmsg.Key(binary.BigEndian.Uint16(request)) == kmsg.Fetch {
			response = e.rewrite(response, int16(binary.BigEndian.Uint16(request[2:])))
		}
		if writeFrame(client, response) != nil {
			return
		}
	}
}

func (e *emptier) rewrite(response []byte, version int16) []byte {
	const headerBytes = 5 // the correlation id, and no tags
	fetched := kmsg.FetchResponse{Version: version}
	if fetched.ReadFrom(response[headerBytes:]) != nil || len(fetched.Topics) == 0 {
		return response
	}
	if answer := &fetched.Topics[0].Partitions[0]; (*e.empties.Load())(answer.RecordBatches) {
		answer.RecordBatches = []byte{}
	}
	return fetched.AppendTo(response[:headerBytes:headerBytes])
}

func readFrame(conn net.Conn) ([]byte, error) {
	var size uint32
	if err := binary.Read(conn, binary.BigEndian, &size); err != nil {
		return nil, err
	}
	frame := make([]byte, size)
	_, err := io.ReadFull(conn, frame)
	return frame, err
}

func writeFrame(conn net.Conn, frame []byte) error {
	_, err := conn.Write(append(binary.BigEndian.AppendUint32(nil, uint32(len(frame))), frame...))
	return err
}

func TestAnEmptyAnswerIsAskedAgain(t *testing.T) {
	t.Parallel()
	node, e := startBehindEmptier(t)
	node.CreateTopic("users", 1, 1, "cleanup.policy=compact")
	node.Produce("users", harness.Record("a", "1"), harness.Record("b", "2"))
	for command, want := range map[string]string{
		"consume users --group readers":               "a\t1\nb\t2\n",
		"snapshot users":                              "a\t1\nb\t2\n",
		"audit users --deadline 30d --json":           `"sampled_records": 2`,
		"plan users --set min.compaction.lag.ms=1000": "holds about 2 records",
	} {
		var answers atomic.Int32
		e.set(func([]byte) bool { return answers.Add(1) <= 4 })
		wantResult(t, node.CLI(strings.Fields(command)...), 0, want)
	}
}

func TestAnswersThatStayEmptyFailAndCommitNothing(t *testing.T) {
	t.Parallel()
	node, e := startBehindEmptier(t)
	node.CreateTopic("clicks", 1, 1)
	node.Produce("clicks", harness.Record("a", "1"), harness.Record("b", "2"))
	e.set(func([]byte) bool { return true })
	var commands sync.WaitGroup
	for _, command := range []string{"consume clicks --group readers", "consume clicks --from 1", "snapshot clicks", "plan clicks --set retention.ms=1d"} {
		prepared := node.CLI(strings.Fields(command)...)
		commands.Go(func() { wantResult(t, prepared, 1, "no records and no error") })
	}
	if report := node.CLI("audit", "clicks", "--deadline", "30d").Run().Stdout; !strings.Contains(report, "could not be read") {
		t.Errorf("the audit says:\n%s", report)
	}
	commands.Wait()

	e.set(func([]byte) bool { return false })
	wantResult(t, node.CLI("consume", "clicks", "--group", "readers"), 0, "a\t1\nb\t2\n")
}

func TestALogWhoseTailWasCompactedAwayIsReadToItsEnd(t *testing.T) {
	t.Parallel()
	node, e := startBehindEmptier(t)
	node.CreateTopic("users", 1, 1, "cleanup.policy=compact")
	node.Produce("users", harness.Record("a", "1"))
	node.Produce("users", harness.Record("b", "2"))
	node.CLI("erase", "users", "--key", "b", "--no-tombstone", "--yes").Output()
	// Winnow sends a batch with no records for the gap, where Kafka may send nothing.
	const batchHeaderBytes = 61
	var emptied atomic.Int32
	e.set(func(batches []byte) bool { return len(batches) == batchHeaderBytes && emptied.Add(1) > 0 })

	wantResult(t, node.CLI("consume", "users", "--from", "1", "--group", "readers"), 0, "")
	positions, err := node.Admin().FetchOffsets(t.Context(), "readers")
	harness.Check(t, err)
	if got := fmt.Sprint(positions["users"][0].At, emptied.Load() > 1); got != "2 true" {
		t.Errorf("the position, and whether it asked again, are %s", got)
	}
}
