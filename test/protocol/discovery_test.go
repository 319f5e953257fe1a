package protocol

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/winnow/winnow/test/harness"
)

func TestOnlyWinnowsOwnCommandsAreToldTheHTTPAddress(t *testing.T) {
	t.Parallel()
	node := harness.Start(t)
	for software, want := range map[string]string{"winnow": node.URL(""), "other": ""} {
		req := &kmsg.ApiVersionsRequest{Version: 3, ClientSoftwareName: software, ClientSoftwareVersion: "1"}
		var got string
		harness.Dial(t, node.Addr).Call(req).(*kmsg.ApiVersionsResponse).UnknownTags.Each(func(_ uint32, value []byte) { got = string(value) })
		if got != want {
			t.Errorf("%s is told %q, want %q", software, got, want)
		}
	}
}

func TestAClientThatReachesTheWrongBrokerIsToldToStartOver(t *testing.T) {
	t.Parallel()
	node := harness.Start(t)
	conn := harness.Dial(t, node.Addr)
	clusterID := conn.Call(kmsg.NewPtrDescribeClusterRequest()).(*kmsg.DescribeClusterResponse).ClusterID
	for _, tc := range []struct {
		clusterID *string
		nodeID    int32
		want      error
	}{
		{nil, -1, nil},
		{&clusterID, node.ID, nil},
		{&clusterID, node.ID + 1, kerr.RebootstrapRequired},
		{new("another"), node.ID, kerr.RebootstrapRequired},
		{nil, node.ID, kerr.InvalidRequest},
	} {
		req := &kmsg.ApiVersionsRequest{Version: 5, ClientSoftwareName: "test", ClientSoftwareVersion: "1", ClusterID: tc.clusterID, NodeID: tc.nodeID}
		if err := kerr.ErrorForCode(conn.Call(req).(*kmsg.ApiVersionsResponse).ErrorCode); !errors.Is(err, tc.want) {
			t.Errorf("node %d: got %v, want %v", tc.nodeID, err, tc.want)
		}
	}
}

func TestAFollowerPointsClientsToTheLeader(t *testing.T) {
	t.Parallel()
	cluster := harness.StartCluster(t, 2)
	created, err := cluster.Admin().CreateTopic(t.Context(), 1, 2, nil, "clicks")
	harness.Check(t, err)
	leader := cluster.Leader("clicks", 0)
	conn := harness.Dial(t, cluster.Node(3-leader.ID).Addr)
	fetch := fetchRequest("clicks", 0, 1)
	fetch.Version, fetch.Topics[0].TopicID = 16, created.ID

	harness.Eventually(t, func() error {
		wrote := conn.Call(produceRequest("clicks", batchOf(nil, "k=v"))).(*kmsg.ProduceResponse)
		read := conn.Call(fetch).(*kmsg.FetchResponse)
		if len(wrote.Brokers) != 1 || fmt.Sprint(wrote.Brokers[0].Host, ":", wrote.Brokers[0].Port) != leader.Addr ||
			produced(wrote).CurrentLeader.LeaderID != leader.ID || produced(wrote).ErrorCode != kerr.NotLeaderForPartition.Code {
			return fmt.Errorf("the Produce response is %+v", wrote)
		}
		if len(read.Brokers) != 1 || fmt.Sprint(read.Brokers[0].Host, ":", read.Brokers[0].Port) != leader.Addr {
			return fmt.Errorf("the Fetch response is %+v", read)
		}
		return nil
	})
}

func TestTheErasuresTopicIsClosedToClients(t *testing.T) {
	t.Parallel()
	const erasures = "__erasures"
	node := harness.Start(t)
	if created, _ := node.Admin().CreateTopic(t.Context(), 1, 1, nil, erasures); created.Err == nil {
		t.Error("a client created it")
	}
	node.CreateTopic("users", 1, 1)
	node.CLI("erase", "users", "--key", "ann", "--yes").Output()

	conn := harness.Dial(t, node.Addr)
	if listed := conn.Call(&kmsg.MetadataRequest{Version: 12}); bytes.Contains(listed.AppendTo(nil), []byte(erasures)) {
		t.Error("it is listed")
	}
	fetched := conn.Call(fetchRequest(erasures, 0, 1<<20)).(*kmsg.FetchResponse).Topics[0].Partitions[0]
	expectError(t, "reading", fetched.ErrorCode, nil, kerr.TopicAuthorizationFailed, "")
	wrote := produced(conn.Call(produceRequest(erasures, batchOf(nil, "k=v"))))
	expectError(t, "writing", wrote.ErrorCode, wrote.ErrorMessage, kerr.InvalidTopicException, "only brokers")
	altered := conn.Call(&kmsg.AlterConfigsRequest{
		Resources: []kmsg.AlterConfigsRequestResource{{ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: erasures}},
	}).(*kmsg.AlterConfigsResponse).Resources[0]
	expectError(t, "altering", altered.ErrorCode, altered.ErrorMessage, kerr.TopicAuthorizationFailed, "only brokers")
}

func TestTopicsAreCreatedOnFirstUseOnlyWhereAllowed(t *testing.T) {
	t.Parallel()
	ask := func(conn *harness.Conn, name string, allow bool) kmsg.MetadataResponseTopic {
		req := &kmsg.MetadataRequest{Version: 12, AllowAutoTopicCreation: allow, Topics: []kmsg.MetadataRequestTopic{{Topic: &name}}}
		return conn.Call(req).(*kmsg.MetadataResponse).Topics[0]
	}
	conn := harness.Dial(t, harness.Start(t, "num.partitions=3").Addr)
	if topic := ask(conn, "fresh", true); topic.ErrorCode != 0 || len(topic.Partitions) != 3 {
		t.Errorf("got %+v", topic)
	}
	produce(t, conn, "fresh", batchOf(nil, "k=v"))
	expectError(t, "not asked for", ask(conn, "other", false).ErrorCode, nil, kerr.UnknownTopicOrPartition, "")
	expectError(t, "a bad name", ask(conn, "../up", true).ErrorCode, nil, kerr.InvalidTopicException, "")
	expectError(t, "an internal name", ask(conn, "__erasures", true).ErrorCode, nil, kerr.UnknownTopicOrPartition, "")

	conn = harness.Dial(t, harness.Start(t, "auto.create.topics.enable=false").Addr)
	expectError(t, "turned off", ask(conn, "fresh", true).ErrorCode, nil, kerr.UnknownTopicOrPartition, "")
}

func TestACursorPagesThroughEveryPartitionOnce(t *testing.T) {
	t.Parallel()
	node := harness.Start(t)
	node.CreateTopic("b", 3, 1)
	node.CreateTopic("a", 2, 1)
	conn := harness.Dial(t, node.Addr)
	for limit := int32(1); limit <= 6; limit++ {
		var got []string
		req := &kmsg.DescribeTopicPartitionsRequest{ResponsePartitionLimit: limit}
		for more := true; more; {
			resp := conn.Call(req).(*kmsg.DescribeTopicPartitionsResponse)
			for _, topic := range resp.Topics {
				for _, partition := range topic.Partitions {
					got = append(got, fmt.Sprint(*topic.Topic, partition.Partition))
				}
			}
			req.Cursor, more = (*kmsg.DescribeTopicPartitionsRequestCursor)(resp.NextCursor), resp.NextCursor != nil
		}
		if !slices.Equal(got, []string{"a0", "a1", "b0", "b1", "b2"}) {
			t.Errorf("in pages of %d: %v", limit, got)
		}
	}
}

func TestEachListenerAdvertisesItsOwnAddress(t *testing.T) {
	t.Parallel()
	node, outside := harness.Winnow.NewNode(t), harness.FreeAddr(t)
	node.Set("listeners=PLAINTEXT://"+node.Addr+",OUTSIDE://"+outside+",CONTROLLER://"+node.ControllerAddr,
		"advertised.listeners=OUTSIDE://kafka.example:19092",
		"listener.security.protocol.map=PLAINTEXT:PLAINTEXT,OUTSIDE:PLAINTEXT,CONTROLLER:PLAINTEXT")
	node.Start()
	for addr, want := range map[string]string{node.Addr: node.Addr, outside: "kafka.example:19092"} {
		broker := harness.Dial(t, addr).Call(&kmsg.MetadataRequest{Version: 12}).(*kmsg.MetadataResponse).Brokers[0]
		if got := fmt.Sprint(broker.Host, ":", broker.Port); got != want {
			t.Errorf("%s advertises %s, want %s", addr, got, want)
		}
	}
}
