package httpapi

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	"github.com/winnow/winnow/internal/budget"
	"github.com/winnow/winnow/internal/config"
)

// post reads a body under the limits, and then calls serve.
func post(memory *budget.Memory, path string, body io.Reader, serve func(*limitedBody)) int {
	limits := Limits{Memory: memory, MaxMessageBytes: func(topic string) int64 {
		return map[string]int64{"small": 1 << 20, "large": 2 << 20}[topic]
	}}
	response := httptest.NewRecorder()
	limitBodies(limits, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, err := io.Copy(io.Discard, r.Body); err != nil {
			writeError(w, err)
			return
		}
		serve(r.Body.(*limitedBody))
	})).ServeHTTP(response, httptest.NewRequest(http.MethodPost, path, body))
	return response.Code
}

func TestElementsAreCountedAcrossReads(t *testing.T) {
	for _, test := range []struct {
		path, body string
		want       int64
	}{
		{"/api/v1/topics", `{"a":[1,2,{"b":3}],"c":4}`, 6},
		{"/api/v1/topics", `{"a":"[,{\",\\","b":",,"}`, 2},
		{"/topics", "a=1%0D%0A2%0a3&b=%250A\n", 4},
	} {
		var got int64
		body := iotest.OneByteReader(strings.NewReader(test.body))
		post(budget.New(config.Layers{}), test.path, body, func(b *limitedBody) { got = b.elements })
		if got != test.want {
			t.Errorf("%s has %d elements, want %d", test.body, got, test.want)
		}
	}
}

func TestEachRouteHasItsLimits(t *testing.T) {
	long, wide := strings.Repeat(" ", 11<<20), strings.Repeat(",&", maxElements+1)
	memory := budget.New(config.Layers{})
	for path, want := range map[string][2]int{
		"/api/v1/topics":               {413, 413},
		"/api/v1/topics/small/records": {413, 413},
		"/api/v1/topics/large/records": {200, 413},
		"/api/v1/erasures/dry-run":     {200, 200},
		"/erasure":                     {413, 413},
	} {
		for i, text := range []string{long, wide} {
			// The second hides its length.
			for _, body := range []io.Reader{strings.NewReader(text), io.MultiReader(strings.NewReader(text))} {
				if got := post(memory, path, body, func(*limitedBody) {}); got != want[i] || memory.Used() != 0 {
					t.Errorf("%s, body %d: status %d, want %d; %d bytes are held", path, i, got, want[i], memory.Used())
				}
			}
		}
	}
}

func TestLargeBodiesQueueForMemoryAndLeaveRoomForBatches(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		memory, release := budget.New(config.Layers{}), make(chan struct{})
		send := func(size int, serve func(*limitedBody)) int {
			return post(memory, "/api/v1/erasures", strings.NewReader(strings.Repeat(" ", size)), serve)
		}
		atOnce := func(*limitedBody) {}
		go send(21<<20, func(*limitedBody) { <-release })
		synctest.Wait()

		began := time.Now()
		batches, err := memory.Acquire(t.Context(), 20<<20)
		if small := send(freeBodyBytes, atOnce); err != nil || small != http.StatusOK || time.Since(began) > 0 {
			t.Errorf("after %v, Kafka's requests got %v and a small body %d", time.Since(began), err, small)
		}
		batches.Release()
		crowded := send(1<<20, atOnce)
		close(release)
		if later := send(1<<20, atOnce); crowded != http.StatusServiceUnavailable || later != http.StatusOK {
			t.Errorf("one too many got %d, and a later one %d", crowded, later)
		}
	})
}
