package cluster

import (
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"testing"

	"github.com/winnow/winnow/internal/auth/authtest"
	"github.com/winnow/winnow/test/harness"
)

func makeVoteOnly(node *harness.Node) {
	node.Set("process.roles=controller", "listeners=CONTROLLER://"+node.ControllerAddr)
	node.Unset("advertised.listeners")
}

func TestVotersAndBrokersOnSeparateNodesWithMutualTLS(t *testing.T) {
	t.Parallel()
	authority := authtest.NewAuthority(t)
	keyStore := authtest.File(t, authority.Issue("first").PKCS12("secret"))
	c := harness.Winnow.NewCluster(t, 2,
		"listener.security.protocol.map=PLAINTEXT:PLAINTEXT,CONTROLLER:SSL",
		"listener.name.controller.ssl.keystore.location="+keyStore,
		"listener.name.controller.ssl.keystore.password=secret",
		"listener.name.controller.ssl.truststore.location="+authtest.File(t, authority.PEM()))
	for _, voter := range c.Nodes {
		makeVoteOnly(voter)
		voter.Launch()
	}
	broker := c.AddNode()
	broker.Start()
	broker.CreateTopic("t", 1, 1)
	broker.Produce("t", harness.Record("k", "v"))
	if brokers, err := broker.Admin().ListBrokers(t.Context()); err != nil || len(brokers) != 1 {
		t.Fatalf("the brokers are %v (%v), want the one that is no voter", brokers, err)
	}

	visit := func(settings *tls.Config) (serverName string, err error) {
		client := http.Client{Transport: &http.Transport{TLSClientConfig: settings, DisableKeepAlives: true}}
		response, err := client.Get("https://" + c.Node(1).ControllerAddr + "/version")
		if err != nil {
			return "", err
		}
		return response.TLS.PeerCertificates[0].Subject.CommonName, response.Body.Close()
	}
	for _, holder := range []*authtest.Holder{nil, authtest.NewAuthority(t).Issue("stranger")} {
		if _, err := visit(authority.ClientTLS(holder)); err == nil {
			t.Fatal("the controller listener let in a client without a trusted certificate")
		}
	}

	harness.Check(t, os.WriteFile(keyStore, authority.Issue("renewed").PKCS12("secret"), 0o600))
	harness.Eventually(t, func() error {
		name, err := visit(authority.ClientTLS(authority.Issue("friend")))
		if err == nil && name != "renewed" {
			err = errors.New("the old certificate is still in use")
		}
		return err
	})
	if runtime.GOOS == "linux" {
		c.Node(2).Kill() // There, not even a crash leaves the key behind.
	} else {
		c.Node(2).Stop()
	}
	if _, err := os.Stat(filepath.Join(c.Node(2).DataDir, "etcd", "tls")); err == nil {
		t.Fatal("a voter left a copy of its key behind")
	}
	c.Node(2).Launch()
	broker.CreateTopic("after", 1, 1)
}

func TestBrokerFollowsItsVotersToANewAuthority(t *testing.T) {
	t.Parallel()
	old, next := authtest.NewAuthority(t), authtest.NewAuthority(t)
	keyStore := func(authority *authtest.Authority) string {
		return "listener.name.controller.ssl.keystore.location=" + authtest.File(t, authority.Issue("node").PKCS12("secret"))
	}
	trustStore := authtest.File(t, old.PEM())
	c := harness.Winnow.NewCluster(t, 1, keyStore(old),
		"listener.security.protocol.map=PLAINTEXT:PLAINTEXT,CONTROLLER:SSL",
		"listener.name.controller.ssl.keystore.password=secret",
		"listener.name.controller.ssl.truststore.location="+trustStore)
	voter, broker := c.Node(1), c.AddNode()
	makeVoteOnly(voter)
	voter.Launch()
	broker.Start()

	harness.Check(t, os.WriteFile(trustStore, append(old.PEM(), next.PEM()...), 0o600))
	voter.Stop()
	voter.Set(keyStore(next))
	voter.Launch()
	broker.CreateTopic("t", 1, 1)
}

// startEtcd runs a node that only votes, which is a plain etcd to its clients.
func startEtcd(t *testing.T) (etcd *harness.Node, setting string) {
	etcd = harness.Winnow.NewCluster(t, 1).Node(1)
	makeVoteOnly(etcd)
	etcd.Launch()
	return etcd, "etcd.endpoints=http://" + etcd.ControllerAddr
}

func TestBrokerStopsAndKeepsItsRecordsWhenItsEtcdIsEmptied(t *testing.T) {
	t.Parallel()
	etcd, endpoint := startEtcd(t)
	broker := harness.Start(t, endpoint, "etcd.prefix=/orders")
	broker.CreateTopic("t", 1, 1)
	broker.Produce("t", harness.Record("k", "precious"))

	etcd.Kill()
	wipe(t, etcd)
	etcd.Launch()
	expectExit(t, broker, "the metadata store was emptied")
	expectRefusal(t, broker, "the metadata store is empty")
	if len(broker.Find("precious")) == 0 {
		t.Fatal("the broker deleted a topic that its etcd had forgotten")
	}
}

func TestBrokerDoesNotStartOnAnOlderCopyOfItsEtcd(t *testing.T) {
	t.Parallel()
	etcd, endpoint := startEtcd(t)
	broker := harness.Start(t, endpoint, "etcd.prefix=/orders")
	broker.Stop()
	etcd.Stop()
	backup := filepath.Join(t.TempDir(), "backup")
	harness.Check(t, os.CopyFS(backup, os.DirFS(etcd.DataDir)))
	etcd.Launch()
	broker.Start()
	broker.CreateTopic("t", 1, 1)
	broker.Produce("t", harness.Record("k", "precious"))
	broker.Stop()

	etcd.Stop()
	wipe(t, etcd)
	harness.Check(t, os.CopyFS(etcd.DataDir, os.DirFS(backup)))
	etcd.Launch()
	// Other users of an etcd raise its revision, which therefore shows nothing.
	neighbour := harness.Start(t, endpoint, "etcd.prefix=/other")
	for i := range 10 {
		neighbour.CreateTopic(fmt.Sprint("t", i), 1, 1)
	}
	expectRefusal(t, broker, "put back to an older copy")
	// A new broker knows no better, and raises the count of changes.
	newcomer := harness.Winnow.NewNode(t, endpoint, "etcd.prefix=/orders", "node.id=2")
	newcomer.ID = 2
	newcomer.Start()
	for i := range 20 {
		newcomer.CreateTopic(fmt.Sprint("new", i), 1, 1)
	}
	expectRefusal(t, broker, "put back to an older copy, and changed since")
	if len(broker.Find("precious")) == 0 {
		t.Fatal("the broker deleted a topic that its etcd had forgotten")
	}
}

func TestTwoClustersShareAnOutsideEtcd(t *testing.T) {
	t.Parallel()
	etcd, endpoint := startEtcd(t)
	c := harness.StartCluster(t, 2, endpoint, "etcd.prefix=/orders")
	other := harness.Start(t, endpoint, "etcd.prefix=/orders2")
	c.CreateTopic("t", 1, 2)
	other.CreateTopic("t", 1, 1)
	c.Produce("t", harness.Record("k", "v"))

	etcd.Kill()
	etcd.Launch()
	leader := c.Leader("t", 0)
	leader.Kill()
	awaitInSync(t, c, "t", 3-leader.ID)
	expectRecords(t, c.Endpoint, "t", "0:k=v")
	expectRecords(t, other.Endpoint, "t")
}
