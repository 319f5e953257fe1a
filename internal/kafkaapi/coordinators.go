package kafkaapi

import (
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/winnow/winnow/internal/auth"
	"github.com/winnow/winnow/internal/controller"
	"github.com/winnow/winnow/internal/errcode"
	"github.com/winnow/winnow/internal/group"
	"github.com/winnow/winnow/internal/meta"
	"github.com/winnow/winnow/internal/replica"
	"github.com/winnow/winnow/internal/txn"
)

// Coordinators serves the requests about groups and transactions.
type Coordinators struct {
	Groups       *group.Coordinator
	Transactions *txn.Coordinator
	Controller   *controller.Controller
	Replicas     *replica.Manager
}

// CoordinatorFeatures returns the feature levels that tell clients to use the
// consumer group protocol and version 2 of the transaction protocol.
func CoordinatorFeatures() map[string]int16 {
	return map[string]int16{"group.version": 1, "transaction.version": 2}
}

// Routes lists the requests and their versions.
func (h *Coordinators) Routes() []Route {
	return []Route{
		route(0, 6, h.findCoordinator),

		route(0, 9, h.joinGroup),
		route(0, 5, h.syncGroup),
		route(0, 4, h.heartbeat),
		route(0, 5, h.leaveGroup),
		route(0, 1, h.consumerGroupHeartbeat),
		route(0, 1, h.consumerGroupDescribe),
		route(0, 6, h.describeGroups),
		route(0, 5, h.listGroups),
		route(0, 3, h.deleteGroups),
		route(2, 10, h.offsetCommit),
		route(1, 10, h.offsetFetch),
		route(0, 0, h.offsetDelete),

		route(0, 5, h.initProducerID),
		// Later versions are for Kafka's brokers among themselves.
		route(0, 3, h.addPartitionsToTxn),
		route(0, 4, h.addOffsetsToTxn),
		route(0, 6, h.txnOffsetCommit),
		route(0, 5, h.endTxn),
		route(1, 2, h.writeTxnMarkers),
		route(0, 0, h.describeProducers),
		route(0, 0, h.describeTransactions),
		route(0, 2, h.listTransactions),
	}
}

// groupClient describes the caller as Kafka's tools show a member.
func groupClient(c *caller) group.Client {
	return group.Client{
		ID: c.ClientID, Host: "/" + c.Host,
		MayDescribe: func(topic string) bool { return c.allowed(auth.Describe, auth.Topic(topic)) },
	}
}

// permittedTopic returns the name of a topic that a request gives by name or,
// if byID, by id, provided that the caller has the right to it.
func (h *Coordinators) permittedTopic(c *caller, op auth.Operation, name string, id meta.TopicID, byID bool) (string, error) {
	if byID {
		topic := h.Controller.Image().TopicByID(id)
		if topic == nil {
			return "", kerr.UnknownTopicID
		}
		name = topic.Name
	}
	return name, c.check(op, auth.Topic(name))
}

// distinctIDs leaves out repeats, with which a small request could ask for a
// large answer any number of times.
func distinctIDs[ID comparable](ids []ID) []ID {
	distinct, _ := distinctEntries(ids, func(id ID) ID { return id })
	return distinct
}

// fencedCode is errcode.Of for a client that may not know PRODUCER_FENCED.
func fencedCode(err error, known bool) int16 {
	if code := errcode.Of(err); known || code != kerr.ProducerFenced.Code {
		return code
	}
	return kerr.InvalidProducerEpoch.Code
}

// outcomes connects the items passed on to a coordinator with the error codes
// of a response. Those must not move, so size the response's slices first.
type outcomes []*int16

// settle fills in the codes from one error for each item, or from err for all.
func (o outcomes) settle(errs []error, err error) {
	for i, code := range o {
		if *code = errcode.Of(err); err == nil {
			*code = errcode.Of(errs[i])
		}
	}
}

func orEmpty(s *string) string {
	if s == nil {
		return ""
	}
	return *s
}
