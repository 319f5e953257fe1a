package replica

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/winnow/winnow/internal/batch"
	"github.com/winnow/winnow/internal/errcode"
)

// transactionGuard spans the time between asking the coordinator about a
// producer and appending its batch. A marker in between may have ended the very
// transaction that was confirmed, and the batch would then open one that nothing
// closes. It may as well be the previous one's, so the coordinator is asked again.
type transactionGuard struct {
	lead       *leadership
	producerID int64
	overtaken  bool
}

// guardTransaction returns a new guard if b needs verifying first, an error if
// b must be refused, and neither if it may be appended. It needs writeMu.
func (p *Partition) guardTransaction(w Write, b batch.Batch, lead *leadership, verified *transactionGuard) (*transactionGuard, error) {
	if !b.Transactional() {
		return nil, nil
	}
	producer, known := p.log.Producer(b.ProducerID())
	open := known && producer.Epoch == b.ProducerEpoch() && producer.TxnFirst >= 0
	if verified != nil && verified.overtaken {
		verified = nil
	}
	switch {
	case b.Control() && w.EpochBumped && open:
		return nil, errcode.New(kerr.InvalidProducerEpoch, "producer %d has begun another transaction since this marker was sent", b.ProducerID())
	case b.Control():
		return nil, nil
	case known && producer.Epoch > b.ProducerEpoch():
		return nil, nil // The log refuses it as fenced.
	case verified != nil && verified.lead != lead:
		return nil, p.errNotLeader()
	case open:
		return nil, nil
	case verified != nil && !known && w.Version >= produceTransactionsV2 && b.BaseSequence() != 0:
		return nil, errcode.New(kerr.OutOfOrderSequenceNumber, "producer %d is new to %s and starts at sequence %d, not 0",
			b.ProducerID(), p.Name(), b.BaseSequence())
	case verified != nil || (w.Verify == nil && w.Origin != FromClient):
		return nil, nil
	case w.Verify == nil:
		return nil, errcode.New(kerr.InvalidTxnState, "a transactional batch needs a transactional id")
	}
	guard := &transactionGuard{lead: lead, producerID: b.ProducerID()}
	p.guards = append(p.guards, guard)
	return guard, nil
}

func (p *Partition) overtakeGuards(producerID int64) {
	for _, guard := range p.guards {
		if guard.producerID == producerID {
			guard.overtaken = true
		}
	}
}

func (p *Partition) dropGuard(guard *transactionGuard) {
	p.writeMu.Lock()
	defer p.writeMu.Unlock()
	p.guards = slices.DeleteFunc(p.guards, func(g *transactionGuard) bool { return g == guard })
}
