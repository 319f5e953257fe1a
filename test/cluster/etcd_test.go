package cluster

import (
	"maps"
	"net/url"
	"testing"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/server/v3/embed"
	"go.uber.org/zap"

	"github.com/winnow/winnow/test/harness"
)

// plainEtcd is an etcd that Winnow does not run.
type plainEtcd struct {
	*clientv3.Client
	t *testing.T
	// setting points a broker at it.
	setting string
}

func startPlainEtcd(t *testing.T) plainEtcd {
	addr := harness.FreeAddr(t)
	settings := embed.NewConfig()
	settings.Dir, settings.UnsafeNoFsync, settings.EnableGRPCGateway = t.TempDir(), true, false
	settings.TickMs, settings.ElectionMs = 10, 100
	settings.ZapLoggerBuilder = embed.NewZapLoggerBuilder(zap.NewNop())
	settings.ListenPeerUrls, settings.ListenClientUrls = nil, []url.URL{{Scheme: "http", Host: addr}}
	etcd, err := embed.StartEtcd(settings)
	harness.Check(t, err)
	t.Cleanup(etcd.Close)
	<-etcd.Server.ReadyNotify()
	return plainEtcd{etcdClient(t, addr), t, "etcd.endpoints=http://" + addr}
}

func etcdClient(t *testing.T, addr string) *clientv3.Client {
	client, err := clientv3.New(clientv3.Config{Endpoints: []string{addr}, Logger: zap.NewNop()})
	harness.Check(t, err)
	t.Cleanup(func() { harness.Check(t, client.Close()) })
	return client
}

func (e plainEtcd) put(key, value string) {
	_, err := e.Put(e.t.Context(), key, value)
	harness.Check(e.t, err)
}

func (e plainEtcd) content(prefix string) map[string]string {
	response, err := e.Get(e.t.Context(), prefix, clientv3.WithPrefix())
	harness.Check(e.t, err)
	content := map[string]string{}
	for _, kv := range response.Kvs {
		content[string(kv.Key)] = string(kv.Value)
	}
	return content
}

// ranAlone returns a stopped single node with the topic "own".
func ranAlone(t *testing.T) *harness.Node {
	node := harness.Start(t)
	node.CreateTopic("own", 1, 1)
	node.Produce("own", harness.Record("k", "v"))
	node.Stop()
	return node
}

func TestPrefixesThatNestAreRefused(t *testing.T) {
	t.Parallel()
	etcd := startPlainEtcd(t)
	resident := harness.Start(t, etcd.setting, "etcd.prefix=/winnow/prod/")
	resident.CreateTopic("t", 1, 1)
	resident.Produce("t", harness.Record("k", "precious"))
	resident.Stop()
	before := etcd.content("/")

	grown, fresh := ranAlone(t), harness.Winnow.NewNode(t)
	for _, prefix := range []string{"/winnow/", "/winnow", "/", "/winnow/prod/eu/", "/winnow/prod/eu/west"} {
		for _, node := range []*harness.Node{grown, fresh} {
			node.Set(etcd.setting, "etcd.prefix="+prefix)
			expectRefusal(t, node, "choose another etcd.prefix")
		}
	}
	if after := etcd.content("/"); !maps.Equal(before, after) {
		t.Fatalf("the refused nodes changed etcd from\n%q\nto\n%q", before, after)
	}

	grown.Set("etcd.prefix=/winnow/production")
	grown.Start()
	expectRecords(t, grown.Endpoint, "own", "0:k=v")
	resident.Set("etcd.prefix=/winnow/prod")
	resident.Start()
	expectRecords(t, resident.Endpoint, "t", "0:k=precious")
}

func TestKeysOfOtherProgramsAreLeftAlone(t *testing.T) {
	t.Parallel()
	etcd := startPlainEtcd(t)
	foreign := map[string]string{"/cluster": "theirs", "/apps/barrier": "raised", "/apps/topic/news": "1:0"}
	for key, value := range foreign {
		etcd.put(key, value)
	}
	grown := ranAlone(t)
	grown.Set(etcd.setting, "etcd.prefix=/apps")
	expectRefusal(t, grown, `not this cluster's, such as "/apps/barrier"`)
	if after := etcd.content("/"); !maps.Equal(foreign, after) {
		t.Fatalf("the refused node left %q", after)
	}

	// A key that arrives later neither goes, nor stops the cluster.
	grown.Set("etcd.prefix=/apps/winnow")
	grown.Start()
	etcd.put("/apps/winnow/barrier", "raised")
	grown.CreateTopic("later", 1, 1)
	grown.Restart()
	if got := etcd.content("/")["/apps/winnow/barrier"]; got != "raised" {
		t.Fatalf("the other program's key holds %q", got)
	}
}
