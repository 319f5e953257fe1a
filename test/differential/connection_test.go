//go:build interop

package differential

import (
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"time"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/winnow/winnow/test/harness"
)

// A connection sends requests exactly as they are given, where a client would
// choose versions, split, mend and retry.
type connection struct{ net.Conn }

func dial(t harness.T, addr string) connection {
	t.Helper()
	conn, err := net.Dial("tcp", addr)
	harness.Check(t, err)
	t.Cleanup(func() { harness.Check(t, conn.Close()) })
	return connection{conn}
}

func (c connection) roundTrip(request kmsg.Request) (kmsg.Response, error) {
	if err := c.SetDeadline(time.Now().Add(harness.Patience)); err != nil {
		return nil, err
	}
	if _, err := c.Write(kmsg.NewRequestFormatter(kmsg.FormatterClientID("differential")).AppendRequest(nil, request, 1)); err != nil {
		return nil, err
	}
	var size uint32
	if err := binary.Read(c, binary.BigEndian, &size); err != nil {
		return nil, err
	}
	frame := kbin.Reader{Src: make([]byte, size)}
	if _, err := io.ReadFull(c, frame.Src); err != nil {
		return nil, err
	}
	frame.Int32() // correlation id
	if request.IsFlexible() && request.Key() != kmsg.ApiVersions.Int16() {
		kmsg.SkipTags(&frame)
	}
	response := request.ResponseKind()
	if err := response.ReadFrom(frame.Src); err != nil {
		return nil, fmt.Errorf("decode the response: %w", err)
	}
	return response, nil
}

type versionRange struct{ min, max int16 }

type versionTable map[kmsg.Key]versionRange

func advertised(node *harness.Node) versionTable {
	request := kmsg.NewPtrApiVersionsRequest()
	request.ClientSoftwareName, request.ClientSoftwareVersion = "differential", "1"
	table := versionTable{}
	for _, api := range node.Request(request).(*kmsg.ApiVersionsResponse).ApiKeys {
		table[kmsg.Key(api.ApiKey)] = versionRange{api.MinVersion, api.MaxVersion}
	}
	return table
}

func sharedVersions(a, b versionTable) versionTable {
	shared := versionTable{}
	for key, ours := range a {
		if theirs, found := b[key]; found {
			shared[key] = versionRange{max(ours.min, theirs.min), min(ours.max, theirs.max)}
		}
	}
	return shared
}
