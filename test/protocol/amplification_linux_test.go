package protocol

import (
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/winnow/winnow/internal/batch"
	"github.com/winnow/winnow/test/harness"
)

func TestBodiesOfManyElementsAreRefusedInLittleMemory(t *testing.T) {
	t.Parallel()
	node := harness.Start(t)
	node.CreateTopic("t", 1, 1)
	const asJSON, asForm = "application/json", "application/x-www-form-urlencoded"
	headers := func(count int) string { return `{"value":"v","headers":[` + strings.Repeat("{},", count) + `{}]}` }
	keys := `{"topic":"t","keys":[` + strings.Repeat(`"a",`, 15_000_000) + `"a"]}`
	var sending sync.WaitGroup
	for _, request := range []struct{ path, kind, body, cause string }{
		{"/api/v1/topics/t/records", asJSON, headers(4 << 20), "larger than 10 MiB"},
		{"/api/v1/topics/t/records", asJSON, headers(3 << 20), "more than 100000 list entries"},
		{"/api/v1/erasures/dry-run", asJSON, keys, "more than 1100000 list entries"},
		{"/topics/t/write", asForm, "value=v&headers=" + strings.Repeat("a=%0A", 2_000_000), "more than 100000 fields and lines"},
	} {
		for range 3 {
			sending.Go(func() {
				response, err := http.Post(node.URL(request.path), request.kind, strings.NewReader(request.body))
				if err != nil {
					t.Errorf("%s: %v", request.path, err)
					return
				}
				defer func() { _ = response.Body.Close() }()
				answer, err := io.ReadAll(response.Body)
				if err != nil || response.StatusCode/100 != 4 || !strings.Contains(string(answer), request.cause) {
					t.Errorf("%s answers %d and %.300s (%v), want %q", request.path, response.StatusCode, answer, err, request.cause)
				}
			})
		}
	}
	sending.Wait()
	expectPeakBelow(t, node, 128)
}

// inflating returns a batch with the key "gone", and then records of zeros.
func inflating(codec batch.Codec, keyPrefix string, records, valueBytes int) batch.Batch {
	builder, value := batch.Builder{Codec: codec}, make([]byte, valueBytes)
	builder.Add(time.Now().UnixMilli(), []byte("gone"), []byte("secret"))
	for i := range records {
		builder.Add(time.Now().UnixMilli(), fmt.Append(nil, keyPrefix, i), value)
	}
	return builder.Build()
}

func TestBatchesThatInflateTooFarAreRefusedInLittleMemory(t *testing.T) {
	t.Parallel()
	node := harness.Start(t)
	node.CreateTopic("t", 1, 1)
	requests := []batch.Batch{inflating(batch.Zstd, "", 1, 129<<20), inflating(batch.Zstd, "", 129, 1<<20)}
	var reading sync.WaitGroup
	for i := range 8 {
		conn, request := harness.Dial(t, node.Addr), produceRequest("t", requests[i%2])
		conn.Send(request)
		reading.Go(func() {
			if response, err := conn.Receive(request); err != nil || produced(response).ErrorCode != kerr.InvalidRecord.Code {
				t.Errorf("request %d was not refused: %v", i, err)
			}
		})
	}
	reading.Wait()
	expectPeakBelow(t, node, 128)
}

func TestBatchesThatInflateAreCopiedCompactedAndErasedInLittleMemory(t *testing.T) {
	t.Parallel()
	c := harness.StartCluster(t, 2)
	c.CreateTopic("t", 1, 2, "cleanup.policy=compact", "max.message.bytes=8388608")
	conn := harness.Dial(t, c.Leader("t", 0).Addr)
	for _, codec := range []batch.Codec{batch.Gzip, batch.Snappy, batch.LZ4, batch.Zstd} {
		// Both have the key with the number 0, whose later record is the small one.
		produce(t, conn, "t", inflating(codec, codec.String(), 1, 100<<20))
		produce(t, conn, "t", inflating(codec, codec.String(), 2, 3<<20))
	}
	c.CLI("erase", "t", "--key", "gone", "--no-tombstone", "--yes").Output()
	c.CLI("compact", "t").Output()
	for _, node := range c.Nodes {
		expectPeakBelow(t, node, 160)
	}

	var left []string
	for _, r := range c.Read("t", 0) {
		left = append(left, fmt.Sprintf("%s:%d", r.Key, len(r.Value)>>20))
	}
	if want := strings.Fields("gzip0:3 gzip1:3 snappy0:3 snappy1:3 lz40:3 lz41:3 zstd0:3 zstd1:3"); !slices.Equal(left, want) {
		t.Errorf("the topic holds %q, want %q", left, want)
	}
}

func TestRecordThatInflatesIsNamedAndNotServedOverHTTP(t *testing.T) {
	t.Parallel()
	node := harness.Start(t)
	node.CreateTopic("t", 1, 1, "cleanup.policy=compact")
	produce(t, harness.Dial(t, node.Addr), "t", inflating(batch.Zstd, "k", 1, 16<<20))
	const cause = "the record at offset 1 of t-0 has"
	if status, body := node.Get("/api/v1/topics/t/records?partition=0"); status != http.StatusOK || len(body) > 1000 {
		t.Errorf("the page before it gave %d and %d bytes", status, len(body))
	}
	if _, body := node.Get("/api/v1/topics/t/records?partition=0&offset=1"); !strings.Contains(body, cause) {
		t.Errorf("its own page gave %.200s", body)
	}
	if result := node.CLI("get", "t", "k0").Run(); !strings.Contains(result.Stderr, cause) {
		t.Errorf("get gave %.200s", result.Stderr)
	}
	expectPeakBelow(t, node, 160)
}
