package policy

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/winnow/winnow/internal/batch"
	"github.com/winnow/winnow/internal/config"
)

// Times in these tests are written in milliseconds after epochMs.
const epochMs = 1_700_000_000_000

func settings(pairs ...string) Settings {
	values := config.Values{"retention.ms": "-1", "segment.ms": fmt.Sprint(int64(Never)), "max.compaction.lag.ms": fmt.Sprint(int64(Never))}
	for _, pair := range pairs {
		name, value, _ := strings.Cut(pair, "=")
		values[name] = value
	}
	return Settings{Topic: config.Layers{Topic: values}.TopicSettings(), CheckIntervalMs: 1000}
}

// written is a segment of ten records and 100 bytes, dated as they arrived.
func written(fromMs, toMs int64) Summary {
	return Summary{
		Bytes: 100, FirstBatchMs: epochMs + fromMs, FirstArrivalMs: epochMs + fromMs, LastArrivalMs: epochMs + toMs,
		Stats: batch.Stats{Records: 10, MinTimestampMs: epochMs + fromMs, MaxTimestampMs: epochMs + toMs},
	}
}

func (s Summary) dated(fromMs, toMs int64) Summary {
	s.FirstBatchMs, s.MinTimestampMs, s.MaxTimestampMs = epochMs+fromMs, epochMs+fromMs, epochMs+toMs
	return s
}

func (s Summary) with(change func(*Summary)) Summary {
	change(&s)
	return s
}

var empty Summary

// logOf gives each segment ten offsets, all stable.
func logOf(segments ...Summary) State {
	st := State{Segments: segments}
	for i := range segments {
		segments[i].BaseOffset = st.End
		if segments[i].Bytes > 0 {
			st.End += 10
		}
		segments[i].NextOffset = st.End
	}
	st.HighWatermark, st.LastStable = st.End, st.End
	return st
}

func (st State) with(change func(*State)) State {
	change(&st)
	return st
}

func show(duties []Duty) []string {
	var lines []string
	for _, d := range duties {
		line := fmt.Sprintf("%s %s at %d", d.Action, d.Reason, d.StartMs-epochMs)
		if d.DueMs != Never {
			line += fmt.Sprintf(" due %d", d.DueMs-epochMs)
		}
		if d.Hold != "" {
			line += " held by " + string(d.Hold)
		}
		lines = append(lines, line)
	}
	return lines
}

type dutyCase struct {
	state    State
	settings Settings
	nowMs    int64
	want     []string
}

func checkDuties(t *testing.T, cases map[string]dutyCase) {
	for name, c := range cases {
		if got := show(Duties(c.state, c.settings, epochMs+c.nowMs)); !slices.Equal(got, c.want) {
			t.Errorf("%s:\n got %q\nwant %q", name, got, c.want)
		}
	}
}

func TestRetentionDuties(t *testing.T) {
	minute := settings("retention.ms=60000")
	checkDuties(t, map[string]dutyCase{
		"an empty log has none":   {logOf(empty), settings("retention.ms=0", "retention.bytes=0", "segment.ms=1"), 0, nil},
		"keeping all has none":    {logOf(written(0, 5), written(5, 9)), settings(), 10, nil},
		"a timer closes segments": {logOf(written(0, 5)), settings("segment.ms=7000"), 10, []string{"roll segment_age at 7000 due 7000"}},
		"the youngest record decides": {logOf(written(0, 500), empty), minute, 600,
			[]string{"delete retention_time at 60501 due 61501"}},
		"a future record shields later segments": {logOf(written(0, 5).dated(900_000, 900_000), written(5, 9)), minute, 10,
			[]string{"delete retention_time at 960001 due 961001"}},
		"but not the batches before it": {logOf(written(0, 5).dated(0, 900_000), written(5, 9)), minute, 10,
			[]string{"delete retention_time at 68001 due 68501"}},
		"a segment that spans an eighth goes whole": {logOf(written(0, 7500), empty), minute, 8000,
			[]string{"delete retention_time at 67501 due 68501"}},
		"a wider one is cut into": {logOf(written(0, 50_000), empty), minute, 55_000,
			[]string{"delete retention_time at 68001 due 68501"}},
		"a follower's segment waits to go whole": {logOf(written(0, 7500), empty).with(func(st *State) { st.Start = 3 }), minute, 8000,
			[]string{"delete retention_time at 67501 due 68501"}},
		"what users delete does not": {logOf(written(0, 5), empty).with(func(st *State) { st.Start, st.TrimAtMs = 3, epochMs+600 }),
			settings(), 100, []string{"sweep log_start at 600 due 1100"}},
		"a backfill lives for one interval": {logOf(written(0, 5).dated(-900_000, -800_000)), minute, 10,
			[]string{"delete retention_time at 1000 due 1000"}},
		"an emptied segment shields nothing": {
			logOf(written(0, 5).with(func(s *Summary) { s.Stats = batch.Stats{} }), written(5, 9).dated(-70_000, -70_000), empty),
			minute, 10, []string{"delete retention_time at 1005 due 1005"}},
		"unreplicated records stay": {logOf(written(0, 5), empty).with(func(st *State) { st.HighWatermark, st.LastStable = 5, 5 }),
			minute, 70_000, []string{"delete retention_time at 60006 due 61006 held by high_watermark"}},
		"a merged segment expires from its first batch": {
			logOf(written(0, 50_000).with(func(s *Summary) { s.Merged = true }), empty), minute, 55_000,
			[]string{"delete retention_time at 60501 due 61001"}},
		"size": {logOf(written(0, 5), written(2000, 3000), written(4000, 5000)), settings("retention.bytes=100"), 6000,
			[]string{"delete retention_size at 1000 due 4000"}},
	})
}

func TestCompactionDuties(t *testing.T) {
	lag := settings("cleanup.policy=compact", "max.compaction.lag.ms=10000", "min.cleanable.dirty.ratio=1")
	compact := settings("cleanup.policy=compact")
	clean := func(offset batch.Offset) func(*State) { return func(st *State) { st.CleanOffset = offset } }
	horizon := func(s *Summary) { s.Tombstones, s.HorizonMs = 1, epochMs+5000 }
	checkDuties(t, map[string]dutyCase{
		"lag counts from arrival, whatever the timestamps": {logOf(written(0, 5).dated(9e9, 9e9)), lag, 10,
			[]string{"roll max_lag at 8000 due 10000", "sweep max_lag at 9000 due 10000"}},
		"a clean log has none": {logOf(written(0, 5), empty).with(clean(10)), lag, 90_000, nil},
		"unknown arrival is due": {logOf(written(0, 5).with(func(s *Summary) { s.FirstArrivalMs = 0 }), empty), lag, 10,
			[]string{"sweep max_lag at 10 due 10005"}},
		"so is arrival after a step back": {logOf(written(500_000, 500_000), empty), lag, 10,
			[]string{"sweep max_lag at 10 due 10010"}},
		"an open transaction holds it": {logOf(written(0, 5), empty).with(func(st *State) { st.LastStable = 0 }), lag, 20_000,
			[]string{"sweep max_lag at 9000 due 10000 held by open_transaction"}},
		"the ratio must be exceeded":              {logOf(written(0, 5), written(5, 9), empty).with(clean(10)), compact, 10, nil},
		"the ratio leaves out the active segment": {logOf(written(0, 5)), compact, 10, nil},
		"the ratio promises no time":              {logOf(written(0, 5), empty), compact, 10, []string{"sweep dirty_ratio at 10"}},
		"a future timestamp cannot extend the minimum lag": {logOf(written(0, 5).dated(9e9, 9e9), empty),
			settings("cleanup.policy=compact", "min.compaction.lag.ms=3000"), 10, []string{"sweep dirty_ratio at 3005 held by min_lag"}},
		"a horizon needs no traffic": {logOf(written(0, 5).with(horizon), empty).with(clean(10)), compact, 10,
			[]string{"sweep delete_horizon at 5000 due 5000"}},
		"replicas hold a horizon": {
			logOf(written(0, 5).with(horizon), empty).with(clean(10)).with(func(st *State) { st.PurgeHeld = true }), compact, 6000,
			[]string{"sweep delete_horizon at 5000 due 5000 held by replicas"}},
		"damage stays overdue": {logOf(written(0, 5).with(func(s *Summary) { s.DamagedBytes = 9 }), empty).with(clean(10)), lag, 20_000,
			[]string{"sweep max_lag at 10000 due 10000 held by damage"}},
	})
}

func TestDeadlineDuties(t *testing.T) {
	deadline := settings("erasure.deadline.ms=4000")
	checkDuties(t, map[string]dutyCase{
		"one old record among young and future ones": {logOf(written(0, 0).dated(-50_000, 9e9)),
			settings("erasure.deadline.ms=4000", "retention.ms=60000"), 10,
			[]string{"roll deadline at 1000 due 4000", "sweep deadline at 13601 due 14001", "delete retention_time at 18001 due 18501"}},
		"aborted records": {logOf(written(0, 5).with(func(s *Summary) { s.Aborts = 1 }), empty), deadline, 10,
			[]string{"sweep deadline at 3600 due 4000"}},
		"records below the start": {logOf(written(0, 5), empty).with(func(st *State) { st.Start, st.StartMovedMs = 3, epochMs+100 }),
			deadline, 200, []string{"sweep log_start at 3700 due 4100"}},
	})
}

func TestExpiredAppliesStartThenSizeThenTime(t *testing.T) {
	st := logOf(written(0, 0).dated(9e9, 9e9), written(0, 10), written(10, 5000), written(5000, 9000))
	for _, c := range []struct {
		settings Settings
		start    batch.Offset
		want     Loss
	}{
		{settings("retention.ms=1000"), 0, Loss{}},
		{settings("retention.ms=1000"), 15, Loss{Segments: 2, Bytes: 200, Records: 20, Start: 20}},
		{settings("retention.bytes=201"), 0, Loss{Segments: 1, Bytes: 100, Records: 10, Start: 10}},
		{settings("retention.bytes=300", "retention.ms=1000"), 0, Loss{Segments: 2, Bytes: 200, Records: 20, Start: 20}},
		{settings("retention.bytes=0"), 0, Loss{Segments: 4, Bytes: 400, Records: 40, Start: 40}},
		{settings("retention.bytes=0", "cleanup.policy=compact"), 0, Loss{}},
	} {
		st.Start = c.start
		if got := Expired(st, c.settings, epochMs+6000); got != c.want {
			t.Errorf("%+v from %d: lose %+v, want %+v", c.settings, c.start, got, c.want)
		}
	}
}

func TestLifetimes(t *testing.T) {
	for want, s := range map[Lifetimes]Settings{
		{Never, Never, Never}:    settings("cleanup.policy=compact"),
		{Never, 2000, 5000}:      settings("cleanup.policy=compact", "max.compaction.lag.ms=2000", "delete.retention.ms=3000"),
		{68_500, 68_500, 68_500}: settings("retention.ms=60000", "message.timestamp.type=LogAppendTime"),
		{66_007, 66_007, 66_007}: settings("retention.ms=60000", "segment.ms=5000", "message.timestamp.after.max.ms=7"),
		{64_000, 4000, 7000}: settings("cleanup.policy=compact,delete", "retention.ms=60000", "erasure.deadline.ms=4000",
			"delete.retention.ms=3000"),
	} {
		if got := LifetimesOf(s); got != want {
			t.Errorf("lifetimes %+v, want %+v", got, want)
		}
	}
}

func TestLossTimesLookOnlyAtUnreadRecords(t *testing.T) {
	st := logOf(written(0, 100).with(func(s *Summary) { s.Tombstones, s.HorizonMs = 1, epochMs+5000 }), written(100, 200), empty)
	st.CleanOffset = 20
	s := settings("cleanup.policy=compact,delete", "retention.ms=60000")
	for offset, want := range map[batch.Offset][2]int64{
		9: {epochMs + 60_101, epochMs + 5000}, 10: {epochMs + 60_201, Never}, 20: {Never, Never},
	} {
		if recordMs, tombstoneMs := LossTimes(st, s, offset, epochMs+300); [2]int64{recordMs, tombstoneMs} != want {
			t.Errorf("from offset %d: %d and %d, want %v", offset, recordMs, tombstoneMs, want)
		}
	}
}

func TestLossTimesForeseeTheCompactionThatFollowsARoll(t *testing.T) {
	st := logOf(written(0, 100), written(100, 200).with(func(s *Summary) { s.Tombstones = 1 }))
	st.CleanOffset = 10
	for ratio, want := range map[string]int64{"0.4": epochMs + 100 + 9000 + 500, "0.5": Never} {
		s := settings("cleanup.policy=compact", "segment.ms=9000", "delete.retention.ms=500", "min.cleanable.dirty.ratio="+ratio)
		if _, tombstoneMs := LossTimes(st, s, 10, epochMs+300); tombstoneMs != want {
			t.Errorf("at a ratio of %s: %d, want %d", ratio, tombstoneMs, want)
		}
	}
}

func TestOverdueBeginsAfterTheGrace(t *testing.T) {
	d := Duty{DueMs: 5000}
	if d.OverdueMs(6000) != 0 || d.OverdueMs(6001) != 1001 || (Duty{DueMs: Never}).OverdueMs(epochMs) != 0 {
		t.Fatal(d.OverdueMs(6000), d.OverdueMs(6001))
	}
}
