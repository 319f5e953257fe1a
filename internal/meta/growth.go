package meta

import (
	"slices"

	"github.com/winnow/winnow/internal/batch"
)

// MaxGrowths is how many of a topic's latest growths are remembered.
const MaxGrowths = 32

// Growth is one rise in a topic's number of partitions.
type Growth struct {
	From, To int32
	AtMs     int64
}

// Growths returns those that are remembered, oldest first.
func (t *Topic) Growths() []Growth {
	var growths []Growth
	to := int32(len(t.Partitions))
	for n := to - 1; n > 0 && len(growths) < MaxGrowths; n-- {
		if atMs := t.Partitions[n].AddedMs; atMs != 0 {
			growths, to = append(growths, Growth{From: n, To: to, AtMs: atMs}), n
		}
	}
	slices.Reverse(growths)
	return growths
}

// GrowthEnd is where a log ended when its leader saw the topic have more partitions.
type GrowthEnd struct {
	Partitions int32        `json:"partitions"`
	Offset     batch.Offset `json:"offset"`
}

// EndAt returns the offset below which the partition's records predate a growth.
// It is false until the leader has recorded that.
func (p *Partition) EndAt(g Growth) (batch.Offset, bool) {
	for _, end := range p.GrowthEnds {
		if end.Partitions >= g.To {
			return end.Offset, true
		}
	}
	return 0, false
}
