package erasure

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"golang.org/x/sync/errgroup"

	"github.com/winnow/winnow/test/harness"
)

func TestEveryReplicaErasesAndAReceiptNamesOneThatIsDown(t *testing.T) {
	t.Parallel()
	cluster := harness.StartCluster(t, 3)
	cluster.CreateTopic("events", 3, 3)
	cluster.CreateTopic("users", 3, 3, "cleanup.policy=compact")
	written := scatter(cluster.Endpoint, "events", 3)
	scatter(cluster.Endpoint, "users", 3)
	before := others(cluster.Endpoint, "events")

	absent := cluster.Leader("events", 0)
	absent.Kill()
	result := cluster.CLI("erase", "events", "--key", person, "--yes", "--json").Run()
	r := decode[receipt](t, result.Stdout)
	expect(t, "the outcome", []any{result.ExitCode, r.State, r.MissingBrokers}, []any{1, "pending", []int32{absent.ID}})

	// From its first answer on, it must never hand the person out.
	absent.Start()
	harness.Eventually(t, func() error {
		for _, record := range cluster.ReadTopic("events") {
			expect(t, "the person is served", string(record.Key) == person, false)
		}
		_, err := cluster.Admin().ElectLeaders(t.Context(), kadm.ElectPreferredReplica, kadm.TopicsSet{"events": {0: {}}})
		if leader := cluster.Leader("events", 0); leader != absent {
			return errors.Join(err, fmt.Errorf("broker %d leads", leader.ID))
		}
		return nil
	})
	expect(t, "all that it serves", len(cluster.ReadTopic("events")), len(before))
	expect(t, "the other records", others(cluster.Endpoint, "events"), before)
	expect(t, "records removed", awaitState(t, cluster.Endpoint, r.ID, "complete").RecordsRemoved, written)

	r = mustErase(t, cluster.Endpoint, "users", "--key", person, "--no-tombstone")
	for _, node := range cluster.Nodes {
		node.Kill()
	}
	expect(t, "files with the value", cluster.Find(secret), []string{})
	expect(t, "files with the key", cluster.Find(person), []string{})
	for _, p := range r.Partitions {
		expect(t, "replicas on the receipt", len(p.Replicas), 3)
		for _, confirmation := range p.Replicas {
			expect(t, "a confirmation", []any{confirmation.State, confirmation.ConfirmedAt != nil}, []any{"erased", true})
		}
	}
}

// Each takes all the memory that its broker has for bodies, and then calls the other.
func TestLargeDryRunsOnTwoBrokersDoNotWaitForEachOther(t *testing.T) {
	t.Parallel()
	cluster := harness.StartCluster(t, 2)
	cluster.CreateTopic("events", 2, 1)
	keys := make([]string, 400_000)
	for i := range keys {
		keys[i] = fmt.Sprintf("%036d", i)
	}
	body, err := json.Marshal(map[string]any{"topic": "events", "keys": keys})
	harness.Check(t, err)
	client := http.Client{Timeout: harness.Patience}
	var asking errgroup.Group
	for _, id := range []int32{1, 2} {
		asking.Go(func() error {
			response, err := client.Post(cluster.Node(id).URL("/api/v1/erasures/dry-run"), "application/json", bytes.NewReader(body))
			if err != nil {
				return err
			}
			if response.StatusCode != http.StatusOK {
				err = fmt.Errorf("broker %d answers %s", id, response.Status)
			}
			return errors.Join(err, response.Body.Close())
		})
	}
	harness.Check(t, asking.Wait())
}
