//go:build interop

package differential

import (
	"fmt"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/winnow/winnow/test/harness"
)

// A producer is what a client remembers of its identity.
type producer struct {
	transactionalID *string
	id              int64
	epoch           int16
	sequences       map[place]int32
}

func (s *session) initProducer(p *producer) { s.askForIdentity(p, s.initRequest(p)) }

func (s *session) initRequest(p *producer) kmsg.Request {
	request := versioned(s, kmsg.NewPtrInitProducerIDRequest(), 0)
	request.TransactionalID, request.TransactionTimeoutMillis = p.transactionalID, 600_000
	if p.sequences != nil {
		request.TransactionTimeoutMillis = mostly[int32](s, 600_000, 0, 900_001)
		if request.Version >= 3 && s.IntN(2) == 0 {
			request.ProducerID, request.ProducerEpoch = p.id, mostly(s, p.epoch, -1)
		}
	}
	return request
}

func (s *session) askForIdentity(p *producer, request kmsg.Request) (errorCode int16) {
	response := s.ask(request).(*kmsg.InitProducerIDResponse)
	if response.ErrorCode == 0 {
		p.id, p.epoch, p.sequences = response.ProducerID, response.ProducerEpoch, map[place]int32{}
	}
	return response.ErrorCode
}

func (s *session) draftFrom(p *producer, at place) *draft {
	d := s.draft()
	d.ProducerID, d.ProducerEpoch, d.FirstSequence = p.id, p.epoch, p.sequences[at]
	if p.transactionalID != nil {
		d.Attributes |= transactionalBit
	}
	return d
}

func playIdempotence(s *session) {
	at := place{topic: s.createTopic("t", 1)}
	p := &producer{}
	s.initProducer(p)
	var sent [][]byte
	write := func() {
		d := s.draftFrom(p, at)
		d.ProducerEpoch = mostly(s, p.epoch, max(0, p.epoch-1), p.epoch+1)
		d.FirstSequence = mostly(s, d.FirstSequence, 0, 0, d.FirstSequence+1, max(0, d.FirstSequence-1))
		sent = append(sent, d.encode(s.t))
		if s.produce(at, sent[len(sent)-1]).ErrorCode == 0 {
			p.epoch, p.sequences[at] = d.ProducerEpoch, d.FirstSequence+d.NumRecords
		}
	}
	write()
	s.play(write, write, write, write, write,
		func() { s.produce(at, pick(s, sent...)) },
		func() { s.produce(at, pick(s, sent[max(0, len(sent)-7):]...)) },
		func() { mostly(s, write, func() { s.initProducer(p) })() },
		func() { s.describeProducers(s.near(at)) })
	s.fetch(at, 0)
}

func (s *session) describeProducers(at place) {
	request := versioned(s, kmsg.NewPtrDescribeProducersRequest(), 0)
	request.Topics = []kmsg.DescribeProducersRequestTopic{{Topic: at.topic, Partitions: []int32{at.partition}}}
	s.ask(request)
}

// A transactor is a transactional producer. Under the newer protocol its writes
// add their own partitions, and every transaction ends with a new epoch.
type transactor struct {
	*session
	producer
	newer bool
}

func (s *session) newTransactor(name string) *transactor {
	x := &transactor{session: s, producer: producer{transactionalID: new(s.prefix + name)}, newer: pick(s, false, true)}
	s.initProducer(&x.producer)
	return x
}

func playTransactions(s *session) {
	topic, group := s.createTopic("t", 2), s.prefix+"group"
	x := s.newTransactor("id")
	somewhere := func() place { return place{topic, mostly[int32](s, 0, 1)} }
	write := func() {
		at := somewhere()
		if !x.newer && s.IntN(5) > 0 {
			x.addPartition(s.near(at), x.anyEpoch())
		}
		x.write(at, x.anyEpoch())
	}
	end := func() { x.end(pick(s, true, false), x.anyEpoch()) }
	s.play(write, write, write, write, end, end,
		func() { x.commitOffset(group, s.near(somewhere())) },
		func() { s.fetchOffsets(group, topic) },
		x.restart, x.initWithWrongEpoch,
		func() { s.fetch(somewhere(), 0) },
		func() { s.listOffsets(somewhere()) },
		func() { s.describeProducers(somewhere()) },
		func() { s.ask(x.describeRequest()); x.list() })
}

// restart asks again once the open transaction is aborted, as clients do. In
// between, Kafka would let the fenced producer recover, and Winnow does not.
func (x *transactor) restart() {
	request := x.initRequest(&x.producer)
	if x.askForIdentity(&x.producer, request) == kerr.ConcurrentTransactions.Code {
		x.awaitMarkers()
		x.askForIdentity(&x.producer, request)
	}
}

func (x *transactor) anyEpoch() int16 {
	return mostly(x.session, x.epoch, x.epoch, max(0, x.epoch-1), x.epoch+1)
}

// keepTo holds a request to the transactor's protocol, whose newer form begins at this version.
func (x *transactor) keepTo(request kmsg.Request, newerFrom int16) {
	if x.newer {
		request.SetVersion(max(request.GetVersion(), newerFrom))
	} else {
		request.SetVersion(min(request.GetVersion(), newerFrom-1))
	}
}

func (x *transactor) addPartition(at place, epoch int16) {
	request := kmsg.NewPtrAddPartitionsToTxnRequest()
	request.Version = int16(x.IntN(4)) // Later versions are for brokers.
	request.TransactionalID, request.ProducerID, request.ProducerEpoch = *x.transactionalID, x.id, epoch
	request.Topics = []kmsg.AddPartitionsToTxnRequestTopic{{Topic: at.topic, Partitions: []int32{at.partition}}}
	x.ask(request)
}

func (x *transactor) write(at place, epoch int16) {
	d := x.draftFrom(&x.producer, at)
	d.ProducerEpoch = epoch
	request := x.produceRequest(at, x.transactionalID, d.encode(x.t))
	x.keepTo(request, 12)
	if x.send(request).ErrorCode == 0 {
		x.sequences[at] += d.NumRecords
	}
}

func (x *transactor) commitOffset(group string, at place) {
	if !x.newer && x.IntN(5) > 0 {
		add := versioned(x.session, kmsg.NewPtrAddOffsetsToTxnRequest(), 0)
		add.TransactionalID, add.ProducerID, add.ProducerEpoch, add.Group = *x.transactionalID, x.id, x.anyEpoch(), group
		x.ask(add)
	}
	request := versioned(x.session, kmsg.NewPtrTxnOffsetCommitRequest(), 0)
	x.keepTo(request, 5)
	request.TransactionalID, request.ProducerID, request.ProducerEpoch, request.Group = *x.transactionalID, x.id, x.anyEpoch(), group
	request.Topics = []kmsg.TxnOffsetCommitRequestTopic{{Topic: at.topic, TopicID: x.topicID(at.topic), Partitions: []kmsg.TxnOffsetCommitRequestTopicPartition{
		{Partition: at.partition, Offset: x.Int64N(100), LeaderEpoch: -1},
	}}}
	x.ask(request)
}

func (x *transactor) end(commit bool, epoch int16) {
	request := versioned(x.session, kmsg.NewPtrEndTxnRequest(), 0)
	x.keepTo(request, 5)
	request.TransactionalID, request.ProducerID, request.ProducerEpoch, request.Commit = *x.transactionalID, x.id, epoch, commit
	if response := x.ask(request).(*kmsg.EndTxnResponse); response.ErrorCode == 0 && x.newer && response.ProducerEpoch != x.epoch {
		x.id, x.epoch, x.sequences = response.ProducerID, response.ProducerEpoch, map[place]int32{}
	}
	x.awaitMarkers()
}

// awaitMarkers waits for the markers that a coordinator writes after it has answered.
func (x *transactor) awaitMarkers() {
	harness.Eventually(x.t, func() error {
		if state := x.state(); strings.HasPrefix(state, "Prepare") {
			return fmt.Errorf("the transaction is still in %s", state)
		}
		return nil
	})
}

func (x *transactor) state() string {
	return x.askQuietly(x.describeRequest()).(*kmsg.DescribeTransactionsResponse).TransactionStates[0].State
}

func (x *transactor) initWithWrongEpoch() {
	if x.state() == "Ongoing" {
		return // Kafka would abort the rightful producer's transaction before it refuses.
	}
	request := versioned(x.session, kmsg.NewPtrInitProducerIDRequest(), 3)
	request.TransactionalID, request.TransactionTimeoutMillis = x.transactionalID, 600_000
	request.ProducerID, request.ProducerEpoch = x.id, x.epoch+2
	x.ask(request)
}

func (x *transactor) describeRequest() *kmsg.DescribeTransactionsRequest {
	return &kmsg.DescribeTransactionsRequest{TransactionalIDs: []string{*x.transactionalID, "unknown"}}
}

func (x *transactor) list() {
	request := versioned(x.session, kmsg.NewPtrListTransactionsRequest(), 0)
	request.ProducerIDFilters = []int64{x.id}
	request.StateFilters = pick(x.session, nil, []string{"Ongoing"}, []string{"CompleteCommit", "Unheard"})
	x.ask(request)
}
