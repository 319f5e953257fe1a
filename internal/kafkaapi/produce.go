package kafkaapi

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/winnow/winnow/internal/auth"
	"github.com/winnow/winnow/internal/batch"
	"github.com/winnow/winnow/internal/errcode"
	"github.com/winnow/winnow/internal/meta"
	"github.com/winnow/winnow/internal/replica"
	"github.com/winnow/winnow/internal/wire"
)

const (
	// abortableVersion is the first Produce version that knows TRANSACTION_ABORTABLE.
	abortableVersion = 11
	// addsPartitionsVersion is the first whose transactions add their partitions
	// by writing to them.
	addsPartitionsVersion = 12
	// maxErrorMessages keeps a response from being many times the size of its request.
	maxErrorMessages = 1000
)

// producing is one Produce request from its appends until they are acknowledged.
type producing struct {
	api      *API
	caller   *caller
	resp     *kmsg.ProduceResponse
	writes   []partitionWrite
	deadline time.Time
	messages int // error messages in resp so far
}

type partitionWrite struct {
	partition meta.TopicPartition
	topicID   meta.TopicID
	records   []byte // lies in the request's buffer; nil once appended
	result    *kmsg.ProduceResponseTopicPartition
	appended  replica.Appended
	err       error
}

// produce appends at once and leaves the waiting to the reply, so that the
// connection's next requests share the same fsync or round of replication.
func (a *API) produce(ctx context.Context, c *caller, req *kmsg.ProduceRequest) (wire.Reply, error) {
	p := &producing{
		api:      a,
		caller:   c,
		resp:     req.ResponseKind().(*kmsg.ProduceResponse),
		deadline: time.Now().Add(timeoutOf(req.TimeoutMillis)),
	}
	p.plan(req)
	if req.TransactionID != nil && len(p.writes) > 1 {
		// Each partition may have to ask the transaction's coordinator first.
		forEachConcurrently(len(p.writes), func(i int) { p.append(ctx, req, &p.writes[i]) })
	} else {
		for i := range p.writes {
			p.append(ctx, req, &p.writes[i])
		}
	}

	throttle := a.Security.Quotas.Charge(auth.ProducerByteRate, c.Principal, c.ClientID, c.requestBytes)
	p.resp.ThrottleMillis = int32(throttle.Milliseconds())
	if req.Acks != 0 {
		return wire.Reply{Response: p.resp, Pending: p, Throttle: throttle}, nil
	}
	// With no response, closing the connection is the only way to report an error.
	for i := range p.writes {
		if err := p.writes[i].err; err != nil {
			return wire.Reply{}, err
		}
	}
	return wire.Reply{Throttle: throttle}, nil
}

// plan lays out the response and refuses what need not reach a partition.
func (p *producing) plan(req *kmsg.ProduceRequest) {
	image := p.api.Controller.Image()
	transactionErr := p.checkTransaction(req)
	partitions := 0
	for i := range req.Topics {
		partitions += len(req.Topics[i].Partitions)
	}
	p.writes = make([]partitionWrite, 0, partitions)
	p.resp.Topics = make([]kmsg.ProduceResponseTopic, len(req.Topics))
	for i := range req.Topics {
		topic, result := &req.Topics[i], &p.resp.Topics[i]
		name, id, err := p.checkTopic(image, req, topic)
		result.Topic, result.TopicID = topic.Topic, topic.TopicID
		result.Partitions = make([]kmsg.ProduceResponseTopicPartition, len(topic.Partitions))
		for j, partition := range topic.Partitions {
			result.Partitions[j].Default()
			result.Partitions[j].Partition = partition.Partition
			p.writes = append(p.writes, partitionWrite{
				partition: meta.TopicPartition{Topic: name, Partition: partition.Partition},
				topicID:   id,
				records:   partition.Records,
				result:    &result.Partitions[j],
				err:       cmp.Or(transactionErr, err),
			})
		}
	}
}

func (p *producing) checkTransaction(req *kmsg.ProduceRequest) error {
	transactional := slices.ContainsFunc(req.Topics, func(topic kmsg.ProduceRequestTopic) bool {
		return slices.ContainsFunc(topic.Partitions, func(partition kmsg.ProduceRequestTopicPartition) bool {
			return len(partition.Records) >= batch.HeaderSize && batch.Batch(partition.Records).Transactional()
		})
	})
	switch {
	case !transactional:
		return nil
	case req.TransactionID == nil:
		return errcode.New(kerr.TransactionalIDAuthorizationFailed, "transactional records need a transactional id")
	}
	return p.caller.check(auth.Write, auth.TransactionalID(*req.TransactionID))
}

func (p *producing) checkTopic(image *meta.Image, req *kmsg.ProduceRequest, named *kmsg.ProduceRequestTopic) (name string, id meta.TopicID, err error) {
	name, topic := named.Topic, image.Topic(named.Topic)
	if req.Version >= 13 {
		if topic = image.TopicByID(named.TopicID); topic == nil {
			return name, id, errcode.New(kerr.UnknownTopicID, "no topic has the id %s", meta.TopicID(named.TopicID))
		}
		name = topic.Name
	}
	switch err = p.caller.check(auth.Write, auth.Topic(name)); {
	case err != nil:
	case topic == nil:
		err = errcode.New(kerr.UnknownTopicOrPartition, "there is no topic %.249q", name)
	case req.Acks < -1 || req.Acks > 1:
		err = errcode.New(kerr.InvalidRequiredAcks, "acks must be -1, 0 or 1, not %d", req.Acks)
	case topic.Internal():
		err = errcode.New(kerr.InvalidTopicException, "only brokers may write to %s", name)
	default:
		id = topic.ID
	}
	return name, id, err
}

func (p *producing) append(ctx context.Context, req *kmsg.ProduceRequest, w *partitionWrite) {
	write := replica.Write{Batch: w.records, Origin: replica.FromClient, Acks: req.Acks, Version: req.Version}
	w.records = nil
	if w.err != nil {
		return
	}
	if req.TransactionID != nil {
		write.Verify = func(ctx context.Context, producerID int64, producerEpoch int16) error {
			return p.verify(ctx, req, w.partition, producerID, producerEpoch)
		}
	}
	switch leader, err := p.api.Replicas.Leader(w.partition); {
	case err != nil:
		w.err = err
	case leader.TopicID() != w.topicID:
		// The write would be acknowledged, and then go with the deleted topic.
		w.err = errcode.New(kerr.NotLeaderForPartition, "%s was just deleted and created again", w.partition.Topic)
	default:
		w.appended, w.err = leader.Append(ctx, write)
	}
}

func (p *producing) verify(ctx context.Context, req *kmsg.ProduceRequest, tp meta.TopicPartition, producerID int64, producerEpoch int16) error {
	ctx, cancel := context.WithDeadline(ctx, p.deadline)
	defer cancel()
	err := p.api.VerifyTransaction(ctx, *req.TransactionID, producerID, producerEpoch, tp, req.Version >= addsPartitionsVersion)
	if req.Version >= abortableVersion && errcode.Kind(err) == kerr.InvalidTxnState {
		return errcode.New(kerr.TransactionAbortable, "%s", err)
	}
	return err
}

// Ready implements wire.Pending.
func (p *producing) Ready() bool {
	for i := range p.writes {
		if w := &p.writes[i]; w.err == nil && !w.appended.Done() {
			return false
		}
	}
	return true
}

// Wait implements wire.Pending.
func (p *producing) Wait(ctx context.Context) {
	if !p.Ready() {
		var cancel context.CancelFunc
		ctx, cancel = context.WithDeadline(ctx, p.deadline)
		defer cancel()
	}
	for i := range p.writes {
		w := &p.writes[i]
		if w.err == nil {
			w.err = w.appended.Wait(ctx)
		}
		if w.err != nil {
			p.reportError(w)
			continue
		}
		w.result.BaseOffset = int64(w.appended.Base)
		w.result.LogAppendTime = w.appended.LogAppendTimeMs
		w.result.LogStartOffset = int64(w.appended.LogStart)
	}
}

func (p *producing) reportError(w *partitionWrite) {
	w.result.BaseOffset, w.result.ErrorCode = -1, errcode.Of(w.err)
	if p.messages < maxErrorMessages {
		explainRefusal(w.result, w.err)
		p.messages += 1 + len(w.result.ErrorRecords)
	}
	switch {
	case w.result.ErrorCode == kerr.KafkaStorageError.Code && p.resp.Version < 4:
		w.result.ErrorCode = kerr.NotLeaderForPartition.Code // such clients would not retry the newer code
	case w.result.ErrorCode == kerr.NotLeaderForPartition.Code && p.resp.Version >= 10:
		p.pointToLeader(w)
	}
}

func explainRefusal(result *kmsg.ProduceResponseTopicPartition, err error) {
	result.ErrorMessage = errcode.Message(err)
	if faults, ok := errors.AsType[*batch.RecordErrors](err); ok {
		for _, fault := range faults.Records {
			result.ErrorRecords = append(result.ErrorRecords,
				kmsg.ProduceResponseTopicPartitionErrorRecord{RelativeOffset: fault.Index, ErrorMessage: &fault.Message})
		}
	}
}

// pointToLeader saves the client a metadata request after a failover.
func (p *producing) pointToLeader(w *partitionWrite) {
	image := p.api.Controller.Image()
	partition := image.Partition(w.partition)
	if partition == nil || partition.Leader == p.api.Controller.NodeID() {
		return
	}
	leader, ok := p.caller.endpointOf(image.Broker(partition.Leader))
	if !ok {
		return
	}
	w.result.CurrentLeader.LeaderID, w.result.CurrentLeader.LeaderEpoch = partition.Leader, int32(partition.LeaderEpoch)
	if !slices.ContainsFunc(p.resp.Brokers, func(b kmsg.ProduceResponseBroker) bool { return b.NodeID == leader.NodeID }) {
		p.resp.Brokers = append(p.resp.Brokers, kmsg.ProduceResponseBroker(leader))
	}
}
