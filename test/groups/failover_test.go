package groups

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/winnow/winnow/test/harness"
)

func coordinatorOf(t *testing.T, cluster *harness.Cluster, find func(context.Context, ...string) kadm.FindCoordinatorResponses, key string) *harness.Node {
	var found kadm.FindCoordinatorResponses
	harness.Eventually(t, func() error {
		if found = find(t.Context(), key); found.Ok() && cluster.Node(found[key].NodeID).Running() {
			return nil
		}
		return fmt.Errorf("%s has no running coordinator: %+v", key, found)
	})
	return cluster.Node(found[key].NodeID)
}

func TestCoordinatorsFailOverWithTheirPartitions(t *testing.T) {
	t.Parallel()
	cluster := harness.StartCluster(t, 3, quick...)
	want := fillInput(cluster.Endpoint, 3, 10)

	copyExactlyOnce(t, cluster.Endpoint, nil, 20, func(round int) {
		if round == 2 {
			coordinatorOf(t, cluster, cluster.Admin().FindTxnCoordinators, "copier").Kill()
		}
	})
	awaitLedger(t, cluster.Endpoint, want)
	cluster.Start()

	ann := consume(t, cluster.Endpoint, "g", "in", protocols["consumer"]...)
	bob := consume(t, cluster.Endpoint, "g", "in", protocols["consumer"]...)
	awaitSharing(t, 2, ann, bob)
	awaitCommitted(t, cluster.Endpoint, "g", 20)
	awaitInSync(t, cluster)
	coordinatorOf(t, cluster, cluster.Admin().FindGroupCoordinators, "g").Kill()
	more := spread(cluster.Endpoint, "in", 2, "more")
	awaitValues(t, append(strings.Fields(want), more...), ann, bob)
	awaitCommitted(t, cluster.Endpoint, "g", 24)
}

func awaitInSync(t *testing.T, cluster *harness.Cluster) {
	harness.Eventually(t, func() error {
		for _, topic := range cluster.Request(kmsg.NewPtrMetadataRequest()).(*kmsg.MetadataResponse).Topics {
			for _, p := range topic.Partitions {
				if len(p.ISR) < len(p.Replicas) {
					return fmt.Errorf("%s-%d has %v in sync", *topic.Topic, p.Partition, p.ISR)
				}
			}
		}
		return nil
	})
}
