package console

import (
	"math"
	"testing"

	"github.com/winnow/winnow/internal/admin"
)

func TestStripPlacesOffsetsInTheirSegments(t *testing.T) {
	s := drawStrip(admin.Partition{
		Partition: 1, StartOffset: 150,
		Segments: []admin.Segment{
			{BaseOffset: 100, NextOffset: 200, Bytes: 500, Records: 100, Tombstones: 1},
			{BaseOffset: 300, NextOffset: 400, Bytes: 500, Records: 100},
		},
	}, []admin.Position{
		{Group: "done", Partition: 1, Offset: 400},
		{Group: "elsewhere", Partition: 0, Offset: 120},
		{Group: "in a gap", Partition: 1, Offset: 250},
		{Group: "too late", Partition: 1, Offset: 7},
	})
	near := func(what string, got, want share) {
		if math.Abs(float64(got-want)) > 1e-9 {
			t.Errorf("%s is at %v, want %v", what, got, want)
		}
	}
	near("the log start", s.Start, 0.25)
	near("a lone tombstone's edge", s.Blocks[0].TombstoneWidth, 0.05)
	if len(s.Marks) != 3 {
		t.Fatalf("marks: %+v", s.Marks)
	}
	for i, want := range []share{0, 0.5, 1} {
		near(s.Marks[i].Group, s.Marks[i].X, want)
	}
}

func TestEmptySegmentsStayVisible(t *testing.T) {
	s := drawStrip(admin.Partition{Segments: []admin.Segment{{Bytes: 1 << 30}, {}}}, nil)
	if got := s.Blocks[1].Width.String(); got != "10.000%" {
		t.Errorf("beside a large segment, an empty one is %s wide", got)
	}
	if got := drawStrip(admin.Partition{Segments: []admin.Segment{{}}}, nil).Blocks[0].Width; got != 1 {
		t.Errorf("an empty partition's segment is %v wide", got)
	}
}
