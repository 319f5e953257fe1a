package cluster

import (
	"errors"
	"fmt"
	"maps"
	"net/url"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"go.etcd.io/etcd/api/v3/etcdserverpb"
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

// setNoSpace raises or lifts the alarm, as etcd does when it reaches its quota.
func setNoSpace(t *testing.T, client *clientv3.Client, action etcdserverpb.AlarmRequest_AlarmAction) {
	status, err := client.Status(t.Context(), client.Endpoints()[0])
	harness.Check(t, err)
	request := &etcdserverpb.AlarmRequest{Action: action, MemberID: status.Header.MemberId, Alarm: etcdserverpb.AlarmType_NOSPACE}
	_, err = etcdserverpb.NewMaintenanceClient(client.ActiveConnection()).Alarm(t.Context(), request)
	harness.Check(t, err)
}

func awaitMetric(t *testing.T, node *harness.Node, sample string) {
	t.Helper()
	harness.Eventually(t, func() error {
		if _, body := node.Get("/metrics"); !strings.Contains(body, "\n"+sample+"\n") {
			return fmt.Errorf("node %d does not report %s", node.ID, sample)
		}
		return nil
	})
}

func TestFullOutsideEtcdIsNamedWithItsRemedy(t *testing.T) {
	t.Parallel()
	etcd := startPlainEtcd(t)
	broker := harness.Start(t, etcd.setting)
	awaitMetric(t, broker, "winnow_metadata_store_full 0")
	setNoSpace(t, etcd.Client, etcdserverpb.AlarmRequest_ACTIVATE)

	created, err := broker.Admin().CreateTopic(t.Context(), 1, 1, nil, "refused")
	if err == nil || !strings.Contains(created.ErrMessage, "NOSPACE") || !strings.Contains(created.ErrMessage, "alarm disarm") {
		t.Fatalf("a new topic gave %v: %s", err, created.ErrMessage)
	}
	awaitMetric(t, broker, "winnow_metadata_store_full 1")
	awaitLog(t, broker, "alarm disarm")

	broker.Stop()
	broker.Launch()
	awaitLog(t, broker, `"waiting to register this broker" cause="the metadata store is full`)
	setNoSpace(t, etcd.Client, etcdserverpb.AlarmRequest_DEACTIVATE)
	broker.WaitReady()
	broker.CreateTopic("accepted", 1, 1)
	awaitMetric(t, broker, "winnow_metadata_store_full 0")
}

func TestVotersLiftTheAlarmOfAFullEtcd(t *testing.T) {
	t.Parallel()
	c := harness.StartCluster(t, 3)
	client := etcdClient(t, c.Node(1).ControllerAddr)
	setNoSpace(t, client, etcdserverpb.AlarmRequest_ACTIVATE)
	// The alarm's own member is not needed to lift it.
	c.Node(1).Kill()
	harness.Eventually(t, func() error {
		_, err := c.Node(2).Admin().CreateTopic(t.Context(), 1, 2, nil, "t")
		if errors.Is(err, kerr.TopicAlreadyExists) {
			return nil
		}
		return err
	})
	c.Start()
}
