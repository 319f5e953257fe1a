//go:build interop

package differential

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/winnow/winnow/test/harness"
)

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
