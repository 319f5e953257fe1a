package meta

import (
	"fmt"
	"slices"
)

// A count of changes cannot show that a store was put back to an older copy, once
// a broker that knows no better has made further changes. But that broker has
// started since, as those that were running stop. So each process begins a
// timeline with its first change, and two histories differ in their timelines
// from where they part.
const (
	// timelinesNamespace maps the number of each timeline's first change to its id.
	timelinesNamespace = "timelines"
	timelinesKept      = 256
)

func timelineKey(changes int64) string { return fmt.Sprintf("%019d", changes) }

// BeginTimeline makes the draft the first change of a timeline with a unique id.
func (d *Draft) BeginTimeline(id string) {
	if timelines := d.Records(timelinesNamespace); len(timelines) >= timelinesKept {
		d.DeleteRecord(timelinesNamespace, timelines[0].Key)
	}
	d.PutRecord(timelinesNamespace, timelineKey(d.base.changes+1), []byte(id))
}

// Timeline returns the id of the timeline that the metadata was on when it had
// had this many changes. It is empty if that is too long ago to tell.
func (m *Image) Timeline(changes int64) string {
	timelines := m.Records(timelinesNamespace)
	later, _ := slices.BinarySearchFunc(timelines, timelineKey(changes+1), recordHasKey)
	if later == 0 {
		return ""
	}
	return string(timelines[later-1].Value)
}
