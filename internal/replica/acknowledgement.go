package replica

import (
	"context"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/winnow/winnow/internal/batch"
	"github.com/winnow/winnow/internal/errcode"
)

// acknowledgement is what a write waits for. The zero value is nothing.
type acknowledgement struct {
	p                  *Partition
	lead               *leadership
	end                batch.Offset
	durable, committed bool
	flushFailures      uint64
}

// Done reports whether Wait would return at once.
func (a Appended) Done() bool {
	if !a.ack.durable && !a.ack.committed {
		return true
	}
	a.ack.p.mu.Lock()
	defer a.ack.p.mu.Unlock()
	done, _ := a.ack.outcome()
	return done
}

// Wait returns nil once the write may be acknowledged. After an error the write
// may still come to be committed.
func (a Appended) Wait(ctx context.Context) error {
	if !a.ack.durable && !a.ack.committed {
		return nil
	}
	return a.ack.p.wait(ctx, a.ack.outcome)
}

// outcome needs the partition's mu.
func (a acknowledgement) outcome() (done bool, err error) {
	p := a.p
	uncommitted := a.committed && a.lead.highWatermark < a.end
	switch minInSync := p.settings().MinInSyncReplicas; {
	case !uncommitted && (!a.durable || a.lead.durable >= a.end):
		return true, nil
	case p.lead != a.lead:
		return true, p.errNotLeader()
	case p.flush.failures != a.flushFailures && a.lead.durable < a.end:
		return true, errcode.New(kerr.KafkaStorageError, "cannot fsync %s: %w", p.Name(), p.flush.err)
	case uncommitted && p.tooFewInSync():
		return true, errcode.New(kerr.NotEnoughReplicasAfterAppend,
			"%s fell to %d replicas in sync before the write was committed, and min.insync.replicas is %d",
			p.Name(), len(p.state.ISR), minInSync)
	}
	return false, nil
}
