package protocol

import (
	"bytes"
	"encoding/binary"
	"errors"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/winnow/winnow/internal/batch"
	"github.com/winnow/winnow/test/harness"
)

func TestABadBatchIsRefusedWithItsCauseAndChangesNothing(t *testing.T) {
	t.Parallel()
	node := harness.Start(t)
	node.CreateTopic("table", 1, 1, "cleanup.policy=compact", "max.message.bytes=1000")
	conn := harness.Dial(t, node.Addr)

	flipped := batchOf(nil, "k=refused")
	flipped[len(flipped)-2] ^= 1
	var nullKey, fromTheFuture batch.Builder
	nullKey.Add(time.Now().UnixMilli(), []byte("k"), []byte("refused"))
	nullKey.Add(time.Now().UnixMilli(), nil, []byte("refused"))
	fromTheFuture.Add(time.Now().Add(48*time.Hour).UnixMilli(), []byte("k"), []byte("refused"))
	badAcks := produceRequest("table", batchOf(nil, "k=refused"))
	badAcks.Acks = 2
	for name, tc := range map[string]struct {
		req   *kmsg.ProduceRequest
		want  *kerr.Error
		cause string
	}{
		"a bad checksum":   {produceRequest("table", flipped), kerr.CorruptMessage, "checksum"},
		"too large":        {produceRequest("table", batchOf(nil, "k="+strings.Repeat("refused", 200))), kerr.MessageTooLarge, "max.message.bytes"},
		"a null key":       {produceRequest("table", nullKey.Build()), kerr.InvalidRecord, "key"},
		"from the future":  {produceRequest("table", fromTheFuture.Build()), kerr.InvalidTimestamp, "message.timestamp.after.max.ms"},
		"two batches":      {produceRequest("table", append(batchOf(nil, "k=refused"), batchOf(nil, "k=refused")...)), kerr.InvalidRecord, "one"},
		"no records":       {produceRequest("table", nil), kerr.InvalidRecord, ""},
		"bad acks":         {badAcks, kerr.InvalidRequiredAcks, "acks"},
		"an unknown topic": {produceRequest("missing", batchOf(nil, "k=refused")), kerr.UnknownTopicOrPartition, "missing"},
		"a stray transaction": {
			produceRequest("table", batchOf(&batch.Producer{ID: 7, Transactional: true}, "k=refused")), kerr.TransactionalIDAuthorizationFailed, "transactional id",
		},
	} {
		result := produced(conn.Call(tc.req))
		expectError(t, name, result.ErrorCode, result.ErrorMessage, tc.want, tc.cause)
		if name == "a null key" && (len(result.ErrorRecords) != 1 || result.ErrorRecords[0].RelativeOffset != 1) {
			t.Errorf("the null key was not pointed out: %+v", result.ErrorRecords)
		}
	}

	unacknowledged := produceRequest("table", flipped)
	unacknowledged.Acks = 0
	conn.Send(unacknowledged)
	conn.ExpectClosed()

	if offset := produce(t, harness.Dial(t, node.Addr), "table", batchOf(nil, "k=v")); offset != 0 {
		t.Errorf("the first good batch got the offset %d", offset)
	}
	if found := node.Find("refusedrefused"); len(found) > 0 {
		t.Errorf("a refused value is in %v", found)
	}
}

func TestAWrongSettingIsRefusedWithItsCauseAndChangesNothing(t *testing.T) {
	t.Parallel()
	node := harness.Start(t)
	node.CreateTopic("clicks", 1, 1, "max.compaction.lag.ms=1000")
	for name, value := range map[string]string{
		"retention.ms": "soon", "retension.ms": "1", "segment.bytes": "5", "cleanup.policy": "shred",
		"min.compaction.lag.ms": "2000", "unclean.leader.election.enable": "true",
	} {
		altered, err := node.Admin().AlterTopicConfigs(t.Context(),
			[]kadm.AlterConfig{{Name: "retention.bytes", Value: new("1")}, {Name: name, Value: &value}}, "clicks")
		if harness.Check(t, err); !errors.Is(altered[0].Err, kerr.InvalidConfig) || !strings.Contains(altered[0].ErrMessage, name) {
			t.Errorf("altering %s=%s: %v: %s", name, value, altered[0].Err, altered[0].ErrMessage)
		}
		settings := map[string]*string{"max.compaction.lag.ms": new("1000"), name: &value}
		if created, _ := node.Admin().CreateTopic(t.Context(), 1, 1, settings, "views"); !errors.Is(created.Err, kerr.InvalidConfig) {
			t.Errorf("creating with %s=%s: %v", name, value, created.Err)
		}
	}

	described, err := node.Admin().DescribeTopicConfigs(t.Context(), "clicks")
	harness.Check(t, err)
	for _, setting := range described[0].Configs {
		if setting.Source == kmsg.ConfigSourceDynamicTopicConfig && setting.Key != "max.compaction.lag.ms" {
			t.Errorf("%s was changed", setting.Key)
		}
	}
	if topics, err := node.Admin().ListTopics(t.Context()); err != nil || topics.Has("views") {
		t.Errorf("the topics are %v: %v", topics.Names(), err)
	}
}

func framed(body []byte) []byte {
	return append(binary.BigEndian.AppendUint32(nil, uint32(len(body))), body...)
}

func TestAMalformedFrameClosesOnlyItsConnection(t *testing.T) {
	t.Parallel()
	node := harness.Start(t)
	node.CreateTopic("clicks", 1, 1)
	bystander := harness.Dial(t, node.Addr)
	whole := new(kmsg.RequestFormatter).AppendRequest(nil, produceRequest("clicks", batchOf(nil, "k=v")), 1)[4:]
	for i, frame := range [][]byte{
		framed(nil), framed(whole[:len(whole)/2]), framed(bytes.Repeat([]byte{0xff}, 100)),
		{0xff, 0xff, 0xff, 0xff}, {0x7f, 0xff, 0xff, 0xff}, []byte("GET / HTTP/1.1\r\n\r\n"),
	} {
		conn := harness.Dial(t, node.Addr)
		_, err := conn.Write(frame)
		harness.Check(t, err)
		conn.ExpectClosed()
		if offset := produce(t, bystander, "clicks", batchOf(nil, "k=v")); offset != int64(i) {
			t.Errorf("after frame %d the next offset is %d", i, offset)
		}
	}
}

func TestEveryAdvertisedRequestIsAnsweredAndNoOtherHangs(t *testing.T) {
	t.Parallel()
	node := harness.Start(t)
	advertised := map[int16]kmsg.ApiVersionsResponseApiKey{}
	conn := harness.Dial(t, node.Addr)
	for _, api := range conn.Call(&kmsg.ApiVersionsRequest{}).(*kmsg.ApiVersionsResponse).ApiKeys {
		advertised[api.ApiKey] = api
	}
	for key := range int16(kmsg.MaxKey + 1) {
		for version := int16(0); kmsg.RequestForKey(key) != nil && version <= kmsg.RequestForKey(key).MaxVersion()+1; version++ {
			req := kmsg.RequestForKey(key)
			req.SetVersion(version)
			api, served := advertised[key]
			if produce, ok := req.(*kmsg.ProduceRequest); ok {
				produce.Acks, api.MinVersion = 1, 3
			}
			if served && version >= api.MinVersion && version <= api.MaxVersion {
				conn.Call(req)
				continue
			}
			other := harness.Dial(t, node.Addr)
			other.Send(req)
			if _, err := other.Receive(req); errors.Is(err, os.ErrDeadlineExceeded) {
				t.Fatalf("%s version %d hangs", kmsg.NameForKey(key), version)
			}
			harness.Check(t, other.Close())
		}
	}
}

func TestABusyPortOrFolderStopsStartUpWithOneLine(t *testing.T) {
	t.Parallel()
	running := harness.Start(t)
	for cause, setting := range map[string]string{
		running.Addr + " is already in use": "listeners=PLAINTEXT://" + running.Addr,
		running.DataDir:                     "log.dirs=" + running.DataDir,
	} {
		second := harness.Winnow.NewNode(t, setting)
		second.Unset("controller.quorum.bootstrap.servers", "advertised.listeners")
		second.Launch()
		code := second.WaitExit()
		if lines := strings.Split(strings.TrimSpace(second.Log()), "\n"); code != 1 || !strings.Contains(lines[len(lines)-1], cause) {
			t.Errorf("exit code %d, and the last line should have %q:\n%s", code, cause, second.Log())
		}
	}
	running.CreateTopic("unharmed", 1, 1)
}
