package erasure

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/winnow/winnow/test/harness"
)

// startWithGuest runs three voters and a fourth broker. That and the first voter hold the person's record.
func startWithGuest(t *testing.T) (host, guest *harness.Node) {
	cluster := harness.StartCluster(t, 3)
	host = cluster.Node(1)
	cluster.CreateTopic("users", 1, 1)
	// A first erasure places the receipts on the voters.
	mustErase(t, host.Endpoint, "users", "--key", "nobody")
	guest = cluster.AddNode()
	cluster.Start()
	move(t, host, host.ID, guest.ID)
	host.Produce("users", harness.Record(person, secret))
	return host, guest
}

func move(t *testing.T, at *harness.Node, replicas ...int32) {
	t.Helper()
	harness.Eventually(t, func() error {
		var moves kadm.AlterPartitionAssignmentsReq
		moves.Assign("users", 0, replicas)
		_, moveErr := at.Admin().AlterPartitionAssignments(t.Context(), moves)
		topics, err := at.Admin().ListTopics(t.Context(), "users")
		if p := topics["users"].Partitions[0]; !slices.Equal(p.Replicas, replicas) || len(p.ISR) != len(replicas) {
			return errors.Join(moveErr, err, fmt.Errorf("the partition is %+v", p))
		}
		return nil
	})
}

// unregister moves the topic away from a broker that is down, and removes the broker.
func unregister(t *testing.T, host, guest *harness.Node) {
	t.Helper()
	move(t, host, host.ID)
	harness.Eventually(t, func() error {
		response := host.Request(&kmsg.UnregisterBrokerRequest{BrokerID: guest.ID})
		return kerr.ErrorForCode(response.(*kmsg.UnregisterBrokerResponse).ErrorCode)
	})
}

// awaitPending returns the id of the receipt that is pending.
func awaitPending(t *testing.T, at *harness.Node) (id string) {
	t.Helper()
	harness.Eventually(t, func() error {
		listed := decode[struct{ Receipts []receipt }](t, at.CLI("receipts", "--state", "pending", "--json").Output())
		if len(listed.Receipts) == 0 {
			return errors.New("no receipt is pending")
		}
		id = listed.Receipts[0].ID
		return nil
	})
	return id
}

func expectPhrase(t *testing.T, text, phrase string) {
	t.Helper()
	if !strings.Contains(text, phrase) || strings.Contains(text, "Every replica has confirmed") {
		t.Fatalf("want %q, and no claim about every replica, in:\n%s", phrase, text)
	}
}

func TestAReceiptWithAnUnregisteredBrokerIsIncomplete(t *testing.T) {
	t.Parallel()
	host, guest := startWithGuest(t)
	guest.Stop()
	command := host.CLI("erase", "users", "--key", person, "--yes", "--wait").Start()
	id := awaitPending(t, host)
	unregister(t, host, guest)
	expect(t, "the exit status", command.Wait(), 1)
	expectPhrase(t, command.Log(), "the disk of broker 4, which left the cluster before it confirmed")
	expect(t, "copies on the disk that left", len(guest.Find(secret)), 1)

	r := awaitState(t, host.Endpoint, id, "incomplete")
	expect(t, "the brokers", []any{r.UncheckedBrokers, r.MissingBrokers}, []any{[]int32{4}, []int32{}})
	for _, replica := range r.Partitions[0].Replicas {
		expect(t, "a time of confirmation", replica.ConfirmedAt != nil, replica.Broker == host.ID)
	}
	for state, want := range map[string]bool{"complete": false, "pending": false, "incomplete": true} {
		expect(t, "listed as "+state, strings.Contains(host.CLI("receipts", "--state", state).Output(), id), want)
	}
	for path, phrase := range map[string]string{
		"/receipts/" + id:        "Incomplete. A disk of broker 4",
		"/erasure":               `"tag bad">incomplete`,
		"/api/v1/receipts/" + id: `"state":"incomplete"`,
	} {
		_, body := host.Get(path)
		expectPhrase(t, body, phrase)
	}
}

func TestADiskThatLeavesUncheckedIsNamedOnTheReceipts(t *testing.T) {
	t.Parallel()
	host, guest := startWithGuest(t)
	guest.Stop()
	id := decode[receipt](t, host.CLI("erase", "users", "--key", person, "--yes", "--no-wait", "--json").Output()).ID
	guest.Set("log.dirs=" + t.TempDir())
	guest.Start()
	r := awaitState(t, host.Endpoint, id, "incomplete")
	expect(t, "the replaced disk", []any{r.UncheckedBrokers, r.FormerDisks}, "[[4] [{4 true}]]")
	expect(t, "copies on it", len(guest.Find(secret)), 1)

	// The second disk leaves before the next order, with a copy that it never deleted.
	guest.Stop()
	unregister(t, host, guest)
	r = mustErase(t, host.Endpoint, "users", "--key", "bob")
	expect(t, "the former disks", []any{r.UncheckedBrokers, r.FormerDisks}, "[[] [{4 false} {4 false}]]")
	expectPhrase(t, host.CLI("receipts", r.ID).Output(), "the disk that broker 4 had until")
	_, page := host.Get("/receipts/" + r.ID)
	expectPhrase(t, page, "A disk that left the cluster earlier was not checked")

	host.CreateTopic("later", 1, 1)
	expect(t, "former disks of a later topic", len(mustErase(t, host.Endpoint, "later", "--key", "bob").FormerDisks), 0)

	// Once it is back, it deletes its copy.
	guest.Start()
	expect(t, "former disks after one has returned", len(mustErase(t, host.Endpoint, "users", "--key", "bob").FormerDisks), 1)
}
