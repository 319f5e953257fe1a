package security

import (
	"bytes"
	"fmt"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/winnow/winnow/internal/auth"
	"github.com/winnow/winnow/test/harness"
)

const (
	read            = kmsg.ACLOperationRead
	write           = kmsg.ACLOperationWrite
	create          = kmsg.ACLOperationCreate
	remove          = kmsg.ACLOperationDelete
	alter           = kmsg.ACLOperationAlter
	describe        = kmsg.ACLOperationDescribe
	describeConfigs = kmsg.ACLOperationDescribeConfigs
	alterConfigs    = kmsg.ACLOperationAlterConfigs
	clusterAction   = kmsg.ACLOperationClusterAction
)

// requestRules gives the rights that each request needs, all of them at once.
// Every request that the broker serves must be here.
var requestRules = map[kmsg.Key][]right{
	// These tell nothing that a client does not need in order to connect.
	kmsg.ApiVersions:      nil,
	kmsg.SASLHandshake:    nil,
	kmsg.SASLAuthenticate: nil,
	kmsg.DescribeCluster:  nil,

	kmsg.Produce:                 {needs(write, topic), needs(write, transaction)},
	kmsg.Fetch:                   {needs(read, topic)},
	kmsg.ListOffsets:             {needs(describe, topic)},
	kmsg.OffsetForLeaderEpoch:    {needs(describe, topic).or(needs(clusterAction, cluster))},
	kmsg.Metadata:                {needs(describe, topic)},
	kmsg.DescribeTopicPartitions: {needs(describe, topic)},
	kmsg.CreateTopics:            {needs(create, topic, cluster)},
	kmsg.DeleteTopics:            {needs(remove, topic, cluster)},
	kmsg.CreatePartitions:        {needs(alter, topic)},
	kmsg.DeleteRecords:           {needs(remove, topic)},
	kmsg.DescribeLogDirs:         {needs(describe, cluster)},
	kmsg.DescribeConfigs:         {needs(describeConfigs, topic)},
	kmsg.AlterConfigs:            {needs(alterConfigs, topic)},
	kmsg.IncrementalAlterConfigs: {needs(alterConfigs, topic)},
	kmsg.ListConfigResources:     {needs(describeConfigs, cluster)},

	kmsg.FindCoordinator:        {needs(describe, group)},
	kmsg.JoinGroup:              {needs(read, group)},
	kmsg.SyncGroup:              {needs(read, group)},
	kmsg.Heartbeat:              {needs(read, group)},
	kmsg.LeaveGroup:             {needs(read, group)},
	kmsg.ConsumerGroupHeartbeat: {needs(read, group), needs(describe, topic)},
	kmsg.ConsumerGroupDescribe:  {needs(describe, group)},
	kmsg.DescribeGroups:         {needs(describe, group)},
	kmsg.ListGroups:             {needs(describe, group, cluster)},
	kmsg.DeleteGroups:           {needs(remove, group)},
	kmsg.OffsetCommit:           {needs(read, group), needs(read, topic)},
	kmsg.OffsetFetch:            {needs(describe, group), needs(describe, topic)},
	kmsg.OffsetDelete:           {needs(remove, group), needs(read, topic)},

	kmsg.InitProducerID:       {needs(write, transaction)},
	kmsg.AddPartitionsToTxn:   {needs(write, transaction), needs(write, topic)},
	kmsg.AddOffsetsToTxn:      {needs(write, transaction), needs(read, group)},
	kmsg.TxnOffsetCommit:      {needs(write, transaction), needs(read, group), needs(read, topic)},
	kmsg.EndTxn:               {needs(write, transaction)},
	kmsg.WriteTxnMarkers:      {needs(alter, cluster).or(needs(clusterAction, cluster))},
	kmsg.DescribeProducers:    {needs(read, topic)},
	kmsg.DescribeTransactions: {needs(describe, transaction)},
	kmsg.ListTransactions:     {needs(describe, transaction)},

	kmsg.ElectLeaders:               {needs(alter, cluster)},
	kmsg.AlterPartitionAssignments:  {needs(alter, cluster)},
	kmsg.ListPartitionReassignments: {needs(describe, cluster)},
	kmsg.UnregisterBroker:           {needs(alter, cluster)},
	kmsg.DescribeQuorum:             {needs(describe, cluster)},
	kmsg.Envelope:                   {needs(clusterAction, cluster)},

	kmsg.DescribeACLs:                 {needs(describe, cluster)},
	kmsg.CreateACLs:                   {needs(alter, cluster)},
	kmsg.DeleteACLs:                   {needs(alter, cluster)},
	kmsg.DescribeUserSCRAMCredentials: {needs(describe, cluster)},
	kmsg.AlterUserSCRAMCredentials:    {needs(alter, cluster)},
	kmsg.DescribeClientQuotas:         {needs(describeConfigs, cluster)},
	kmsg.AlterClientQuotas:            {needs(alterConfigs, cluster)},
}

// listings leave out what the user may not see, rather than refuse.
var listings = []kmsg.Key{kmsg.ListGroups, kmsg.ListTransactions}

func mentionsProtected(resp kmsg.Response) bool {
	return bytes.Contains(resp.AppendTo(nil), []byte(protectedWord))
}

func refused(resp kmsg.Response) bool {
	if dirs, ok := resp.(*kmsg.DescribeLogDirsResponse); ok && dirs.Version < 3 {
		return len(dirs.Dirs) == 0 // these versions have no place for the error
	}
	if slices.Contains(listings, kmsg.Key(resp.Key())) {
		return !mentionsProtected(resp)
	}
	return slices.ContainsFunc(errorsIn(resp), auth.Denied)
}

// servedRequests finds the advertised requests, and any that are served unadvertised.
func servedRequests(t *testing.T, node *harness.Node) []kmsg.ApiVersionsResponseApiKey {
	served := harness.Dial(t, node.Addr).Call(&kmsg.ApiVersionsRequest{}).(*kmsg.ApiVersionsResponse).ApiKeys
	served[kmsg.Produce].MinVersion = 3
	for key := range int16(kmsg.MaxKey + 1) {
		req := kmsg.RequestForKey(key)
		if req == nil || slices.ContainsFunc(served, func(api kmsg.ApiVersionsResponseApiKey) bool { return api.ApiKey == key }) {
			continue
		}
		conn := logIn(t, node, "ann")
		conn.Send(req)
		if resp, err := conn.Receive(req); err == nil && !slices.Contains(errorsIn(resp), error(kerr.UnsupportedVersion)) {
			served = append(served, kmsg.ApiVersionsResponseApiKey{ApiKey: key})
		}
	}
	return served
}

func TestEveryRequestNeedsItsRights(t *testing.T) {
	t.Parallel()
	node := startWithACLs(t)
	ann := logIn(t, node, "ann")
	served := servedRequests(t, node)
	if len(served) != len(requestRules) {
		t.Errorf("%d requests are served and %d have a rule", len(served), len(requestRules))
	}
	for _, api := range served {
		key := kmsg.Key(api.ApiKey)
		rights, ruled := requestRules[key]
		if !ruled {
			t.Errorf("%s is served but has no rule", key.Name())
		}
		if len(rights) == 0 {
			continue
		}
		topicID := ensureProtected(t, node)
		expect := func(wantRefused bool, holding string) {
			for version := api.MinVersion; version <= api.MaxVersion; version++ {
				if resp := ann.Call(sampleRequest(key, version, topicID)); refused(resp) != wantRefused {
					t.Errorf("%s version %d, %s: refused should be %v: %+v", key.Name(), version, holding, wantRefused, resp)
				}
			}
		}
		setRights(t, node, nil)
		expect(true, "with no rights")
		for _, lacking := range rights {
			setRights(t, node, everyRight, lacking)
			expect(true, fmt.Sprint("with all but ", lacking))
		}
		setRights(t, node, rights)
		expect(false, "with its rights")
	}
}

func TestNothingButTheLoginIsServedBeforeIt(t *testing.T) {
	t.Parallel()
	node := startWithACLs(t)
	for _, api := range servedRequests(t, node) {
		if key := kmsg.Key(api.ApiKey); key != kmsg.ApiVersions && key != kmsg.SASLHandshake && key != kmsg.SASLAuthenticate {
			conn := harness.Dial(t, node.Addr)
			conn.Send(sampleRequest(key, api.MaxVersion, [16]byte{}))
			conn.ExpectClosed()
		}
	}
}

func TestOtherWaysToATopicAreGuardedToo(t *testing.T) {
	t.Parallel()
	node := startWithACLs(t)
	topicID := ensureProtected(t, node)
	ann := logIn(t, node, "ann")

	for name, req := range map[string]kmsg.Request{
		"all topics":     &kmsg.MetadataRequest{Version: 12},
		"all partitions": &kmsg.DescribeTopicPartitionsRequest{ResponsePartitionLimit: 100},
		"a name by id":   &kmsg.MetadataRequest{Version: 12, Topics: []kmsg.MetadataRequestTopic{{TopicID: topicID}}},
		"deleting by id": sampleRequest(kmsg.DeleteTopics, 6, topicID),
		"writing by id":  sampleRequest(kmsg.Produce, 13, topicID),
	} {
		if resp := ann.Call(req); mentionsProtected(resp) {
			t.Errorf("%s shows the topic: %+v", name, resp)
		}
	}

	setRights(t, node, []right{needs(read, topic), needs(alterConfigs, topic)})
	asFollower := sampleRequest(kmsg.Fetch, 12, topicID).(*kmsg.FetchRequest)
	asFollower.ReplicaID = 2
	for name, req := range map[string]kmsg.Request{
		"posing as a follower": asFollower,
		"auto-creation":        &kmsg.MetadataRequest{Version: 12, AllowAutoTopicCreation: true, Topics: []kmsg.MetadataRequestTopic{{Topic: new("payroll2")}}},
		"the broker's settings": &kmsg.DescribeConfigsRequest{
			Version: 4, Resources: []kmsg.DescribeConfigsRequestResource{{ResourceType: kmsg.ConfigResourceTypeBroker, ResourceName: "1"}},
		},
		"the cluster's defaults": &kmsg.IncrementalAlterConfigsRequest{
			Resources: []kmsg.IncrementalAlterConfigsRequestResource{{ResourceType: kmsg.ConfigResourceTypeBroker}},
		},
	} {
		if resp := ann.Call(req); !refused(resp) {
			t.Errorf("%s was not refused: %+v", name, resp)
		}
	}
}

func TestAnOpenFetchSessionLosesAWithdrawnRight(t *testing.T) {
	t.Parallel()
	node := startWithACLs(t)
	fetch := sampleRequest(kmsg.Fetch, 12, ensureProtected(t, node)).(*kmsg.FetchRequest)
	fetch.SessionEpoch, fetch.MaxBytes, fetch.Topics[0].Partitions[0].PartitionMaxBytes = 0, 1<<20, 1<<20
	setRights(t, node, []right{needs(read, topic)})
	ann := logIn(t, node, "ann")
	fetch.SessionID, fetch.SessionEpoch, fetch.Topics = ann.Call(fetch).(*kmsg.FetchResponse).SessionID, 1, nil

	setRights(t, node, nil)
	node.Produce(protectedTopic, harness.Record("k", "a salary"))
	if resp := ann.Call(fetch); !refused(resp) || bytes.Contains(resp.AppendTo(nil), []byte("a salary")) {
		t.Errorf("got %+v", resp)
	}
}
