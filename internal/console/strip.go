package console

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"

	"github.com/winnow/winnow/internal/admin"
	"github.com/winnow/winnow/internal/config"
)

const (
	// evenShare is the part of a strip that its segments share equally, so that
	// small ones stay visible. The rest is shared by size.
	evenShare = 0.2
	// leastTombstoneShare keeps a lone tombstone visible in its segment.
	leastTombstoneShare = 0.1
	maxGroupMarks       = 8
)

// share is a fraction of a strip's width. It prints as an SVG length.
type share float64

func (s share) String() string { return strconv.FormatFloat(100*float64(s), 'f', 3, 64) + "%" }

// strip is a partition drawn as its segments, oldest on the left.
type strip struct {
	admin.Partition
	Blocks []block
	// Start is where the log starts; what lies before it is no longer served.
	Start share
	Marks []groupMark
	// MoreGroups counts those that were left out as less far behind.
	MoreGroups int
}

type block struct {
	admin.Segment
	X, Width, TombstoneWidth share
}

type groupMark struct {
	admin.Position
	X share
	// Number ties the mark to its line below the strip.
	Number int
}

func drawStrip(partition admin.Partition, positions []admin.Position) strip {
	s := strip{Partition: partition}
	var bytes int64
	for _, segment := range partition.Segments {
		bytes += segment.Bytes
	}
	var x share
	for _, segment := range partition.Segments {
		b := block{Segment: segment, X: x, Width: 1 / share(len(partition.Segments))}
		if bytes > 0 {
			b.Width = evenShare*b.Width + (1-evenShare)*share(segment.Bytes)/share(bytes)
		}
		if segment.Tombstones > 0 {
			b.TombstoneWidth = b.Width * max(leastTombstoneShare, share(segment.Tombstones)/share(segment.Records))
		}
		s.Blocks = append(s.Blocks, b)
		x += b.Width
	}
	s.Start = s.locate(partition.StartOffset)

	for _, position := range positions {
		if position.Partition == partition.Partition {
			s.Marks = append(s.Marks, groupMark{Position: position, X: s.locate(position.Offset)})
		}
	}
	slices.SortStableFunc(s.Marks, func(a, b groupMark) int { return cmp.Compare(a.Offset, b.Offset) })
	s.MoreGroups = max(0, len(s.Marks)-maxGroupMarks)
	s.Marks = s.Marks[:len(s.Marks)-s.MoreGroups]
	for i := range s.Marks {
		s.Marks[i].Number = i + 1
	}
	return s
}

// locate places an offset, taking a segment's offsets as evenly spread over it.
// An offset in a gap lands on the next segment's left edge.
func (s strip) locate(offset int64) share {
	for _, b := range s.Blocks {
		if offset <= b.BaseOffset {
			return b.X
		}
		if offset < b.NextOffset {
			return b.X + b.Width*share(offset-b.BaseOffset)/share(b.NextOffset-b.BaseOffset)
		}
	}
	return 1
}

// Tip is the block's tooltip.
func (b block) Tip() string {
	tip := fmt.Sprintf("%s: %s from offset %s, %s, %s", plural(b.Count, b.State+" segment"), plural(b.Records, "record"),
		count(b.BaseOffset), plural(b.Tombstones, "tombstone"), config.FormatBytes(b.Bytes))
	if b.DamagedBytes > 0 {
		tip += ", " + config.FormatBytes(b.DamagedBytes) + " damaged"
	}
	return tip
}
