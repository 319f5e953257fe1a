//go:build interop

package differential

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/winnow/winnow/test/harness"
)

func TestDocumentedRequestsAreTheAdvertisedOnes(t *testing.T) {
	page, err := os.ReadFile(filepath.Join(harness.Root(t), "docs", "compatibility.md"))
	harness.Check(t, err)
	var documented, served []string
	for _, entry := range regexp.MustCompile(`\w+ \d+(–\d+)?`).FindAllString(requestTable.FindString(string(page)), -1) {
		documented = append(documented, strings.ToLower(entry))
	}
	for key, versions := range advertised(harness.Start(t)) {
		entry := fmt.Sprintf("%s %d–%d", key.Name(), versions.min, versions.max)
		served = append(served, strings.ToLower(strings.TrimSuffix(entry, "–0")))
	}
	slices.Sort(documented)
	slices.Sort(served)
	if diff := cmp.Diff(served, documented); diff != "" {
		t.Fatalf("(-advertised +documented)\n%s", diff)
	}
}

var requestTable = regexp.MustCompile(`(?m)^\| Area \|.*\n(\|.*\n)+`)

// Kafka closes the connection on a request that it does not serve. An answer
// of UNSUPPORTED_VERSION is as good, but silence is not.
func TestUnsupportedRequestsAreRefusedAtOnce(t *testing.T) {
	node := harness.Start(t)
	served := advertised(node)
	for key := range int16(kmsg.MaxKey + 1) {
		request := kmsg.RequestForKey(key)
		// Envelope is served, but only between brokers, and so is not advertised.
		if request == nil || key == kmsg.Envelope.Int16() {
			continue
		}
		for version := range request.MaxVersion() + 1 {
			if versions, found := served[kmsg.Key(key)]; found && versions.min <= version && version <= versions.max {
				continue
			}
			request.SetVersion(version)
			conn := harness.Dial(t, node.Addr)
			conn.Send(request)
			response, err := conn.Receive(request)
			if errors.Is(err, io.EOF) || errors.Is(err, syscall.ECONNRESET) {
				continue
			}
			if err != nil || reflect.ValueOf(response).Elem().FieldByName("ErrorCode").Int() != int64(kerr.UnsupportedVersion.Code) {
				t.Errorf("%s v%d: got %+v, %v", kmsg.NameForKey(key), version, response, err)
			}
		}
	}
}
