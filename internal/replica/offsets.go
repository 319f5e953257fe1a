package replica

import (
	"errors"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/winnow/winnow/internal/batch"
	"github.com/winnow/winnow/internal/errcode"
	"github.com/winnow/winnow/internal/storage"
)

// Isolation says how far a reader sees.
type Isolation int8

const (
	// ReadUncommitted sees to the high watermark.
	ReadUncommitted Isolation = iota
	// ReadCommitted sees to the last stable offset.
	ReadCommitted
	// ReadLogEnd sees everything, and works on a follower too.
	ReadLogEnd
	// ReadAcknowledged is ReadCommitted that goes on to the high watermark, past the
	// records of open transactions. It suits a reader of state, and not one that
	// will resume where it stopped.
	ReadAcknowledged
)

func (iso Isolation) limit(o storage.Offsets) batch.Offset {
	switch iso {
	case ReadCommitted:
		return o.LastStable
	case ReadLogEnd:
		return o.End
	default:
		return o.HighWatermark
	}
}

// The special timestamps of ListOffsets.
const (
	Latest          int64 = -1
	Earliest        int64 = -2
	MaxTimestamp    int64 = -3
	earliestLocal   int64 = -4
	latestTiered    int64 = -5
	earliestPending int64 = -6
)

// Listed is an answer of ListOffset. A field that does not apply is -1.
type Listed struct {
	Offset      batch.Offset
	TimestampMs int64
	Epoch       batch.Epoch
}

// ListOffset finds the first offset at or after a time, or the one that a
// special timestamp names. current is the client's leader epoch, or -1.
func (p *Partition) ListOffset(timestampMs int64, iso Isolation, current batch.Epoch) (Listed, error) {
	listed := Listed{Offset: -1, TimestampMs: batch.NoTimestamp, Epoch: noEpoch}
	p.mu.Lock()
	lead, err := p.leaderAt(current)
	epoch, o := p.state.LeaderEpoch, p.log.Offsets()
	p.mu.Unlock()
	if err != nil && iso != ReadLogEnd {
		return listed, err
	}
	switch timestampMs {
	case Earliest, earliestLocal:
		listed.Offset, listed.Epoch = o.Start, p.log.EpochAt(o.Start)
		return listed, nil
	case latestTiered, earliestPending:
		return listed, nil
	case Latest:
		listed.Offset, listed.Epoch = iso.limit(o), epoch
	default:
		found, ok, err := p.searchTime(timestampMs, iso.limit(o))
		if damage, damaged := errors.AsType[storage.Damage](err); damaged {
			return listed, p.errDamaged(damage)
		} else if err != nil {
			return listed, err
		}
		if ok {
			return Listed(found), nil
		}
	}
	// An answer now could be lower than one that the last leader gave.
	if iso != ReadLogEnd && o.HighWatermark < lead.firstOffset {
		return listed, errcode.New(kerr.OffsetNotAvailable, "the new leader of %s has yet to learn the high watermark", p.Name())
	}
	return listed, nil
}

func (p *Partition) searchTime(timestampMs int64, upTo batch.Offset) (storage.TimedOffset, bool, error) {
	switch {
	case timestampMs == MaxTimestamp:
		return p.log.OffsetOfMaxTime(upTo)
	case timestampMs < 0:
		return storage.TimedOffset{}, false, errcode.New(kerr.UnsupportedVersion, "timestamp %d has no meaning", timestampMs)
	default:
		return p.log.OffsetForTime(timestampMs, upTo)
	}
}

// EndOfEpoch returns the largest leader epoch at or below epoch and the offset
// at which it ended, or -1 for both. current is the client's leader epoch, or -1.
func (p *Partition) EndOfEpoch(epoch, current batch.Epoch) (batch.Epoch, batch.Offset, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if _, err := p.leaderAt(current); err != nil {
		return noEpoch, -1, err
	}
	found, end := p.log.EndOfEpoch(epoch)
	return found, end, nil
}
