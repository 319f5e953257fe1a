package admin

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/winnow/winnow/internal/cleaner"
	"github.com/winnow/winnow/internal/meta"
	"github.com/winnow/winnow/internal/policy"
	"github.com/winnow/winnow/internal/replica"
)

// Partition is one partition, as its leader holds it or, failing that, another replica.
type Partition struct {
	Partition int32 `json:"partition"`
	Leader    int32 `json:"leader"`
	// Broker is whose copy the figures describe: -1 if no replica answered.
	Broker   int32   `json:"broker"`
	Replicas []int32 `json:"replicas"`
	InSync   []int32 `json:"in_sync"`

	StartOffset      int64 `json:"start_offset"`
	CleanOffset      int64 `json:"clean_offset"`
	LastStableOffset int64 `json:"last_stable_offset"`
	HighWatermark    int64 `json:"high_watermark"`
	EndOffset        int64 `json:"end_offset"`

	// Records counts what is on the disk, tombstones included.
	Records        int64      `json:"records"`
	Tombstones     int64      `json:"tombstones"`
	NullTexts      int64      `json:"null_texts"`
	Bytes          int64      `json:"bytes"`
	DamagedBytes   int64      `json:"damaged_bytes"`
	DirtyRatio     float64    `json:"dirty_ratio"`
	OldestRecordAt *time.Time `json:"oldest_record_at"`
	NewestRecordAt *time.Time `json:"newest_record_at"`
	// ExpiredOnArrival counts since the broker started.
	ExpiredOnArrival int64 `json:"expired_on_arrival"`

	// FullDisks are those of its replicas that refuse writes for lack of space.
	FullDisks []FullDisk `json:"full_disks"`

	SegmentCount int       `json:"segment_count"`
	Segments     []Segment `json:"segments"`

	NextDuty *Duty `json:"next_duty"`
	// Duties are all that are pending on this copy if nothing more is written, soonest first.
	Duties []Duty `json:"duties"`
	// Overdue holds the latest duty of each replica that is behind.
	Overdue []Duty    `json:"overdue"`
	Running *Progress `json:"running"`
}

// FullDisk is a data folder that refuses writes.
type FullDisk struct {
	Broker int32  `json:"broker"`
	Path   string `json:"path"`
}

// Duty is cleaning that a replica owes.
type Duty struct {
	Topic     string        `json:"topic"`
	Partition int32         `json:"partition"`
	Broker    int32         `json:"broker"`
	Action    policy.Action `json:"action"`
	Reason    policy.Reason `json:"reason"`
	Hold      policy.Hold   `json:"hold"`
	StartsAt  time.Time     `json:"starts_at"`
	// DueAt is the promised finish, if there is a promise.
	DueAt     *time.Time `json:"due_at"`
	OverdueMs int64      `json:"overdue_ms"`
	Failure   string     `json:"failure"`
	// Text says what and why, without times.
	Text string `json:"text"`
}

// Progress is a cleaning under way.
type Progress struct {
	Reason     policy.Reason `json:"reason"`
	DoneBytes  int64         `json:"done_bytes"`
	TotalBytes int64         `json:"total_bytes"`
}

// Cleaning is a finished cleaning, with the size of the segments that it covered.
type Cleaning struct {
	Partition     int32         `json:"partition"`
	Broker        int32         `json:"broker"`
	Action        policy.Action `json:"action"`
	Reason        policy.Reason `json:"reason"`
	StartedAt     time.Time     `json:"started_at"`
	FinishedAt    time.Time     `json:"finished_at"`
	BytesBefore   int64         `json:"bytes_before"`
	BytesAfter    int64         `json:"bytes_after"`
	RecordsBefore int64         `json:"records_before"`
	RecordsAfter  int64         `json:"records_after"`
}

// surveyRequest asks for one topic in detail or, without one, for all in brief.
type surveyRequest struct {
	Topic string `json:"topic"`
}

type nodeSurvey struct {
	Version  string          `json:"version"`
	Disks    []Disk          `json:"disks"`
	Replicas []replicaSurvey `json:"replicas"`
}

type replicaSurvey struct {
	TopicID   meta.TopicID `json:"topic_id"`
	View      Partition    `json:"view"`
	Cleanings []Cleaning   `json:"cleanings,omitempty"`
}

// status returns the cleaner's view of a local replica.
func (s *Service) status(tp meta.TopicPartition) (cleaner.Status, bool) {
	handle, ok := s.opts.Cleaner.Lookup(tp)
	if !ok {
		return cleaner.Status{}, false
	}
	return handle.Status(), true
}

func (s *Service) surveyHere(_ context.Context, request surveyRequest) (nodeSurvey, error) {
	survey := nodeSurvey{Version: s.opts.Version}
	disks := s.disks()
	if request.Topic == "" {
		survey.Disks = disks
	}
	for _, p := range s.opts.Replicas.Partitions() {
		if request.Topic != "" && request.Topic != p.Name().Topic {
			continue
		}
		status, ok := s.status(p.Name())
		if !ok {
			continue
		}
		found := replicaSurvey{TopicID: p.TopicID(), View: s.view(p, status)}
		if slices.ContainsFunc(disks, func(d Disk) bool { return d.Full && d.Path == p.Log().Dir() }) {
			found.View.FullDisks = []FullDisk{{found.View.Broker, p.Log().Dir()}}
		}
		if request.Topic == "" {
			found.View.Duties = nil
		} else {
			found.View.Segments = segmentStrip(status.State, status.Settings.Compact)
			found.Cleanings = cleanings(found.View, status.History)
		}
		survey.Replicas = append(survey.Replicas, found)
	}
	return survey, nil
}

func (s *Service) view(p *replica.Partition, status cleaner.Status) Partition {
	state, totals := status.State, status.State.Totals()
	view := Partition{
		Partition: p.Name().Partition, Broker: s.opts.Controller.NodeID(),
		StartOffset: int64(state.Start), CleanOffset: int64(max(state.CleanOffset, state.Start)), LastStableOffset: int64(state.LastStable),
		HighWatermark: int64(state.HighWatermark), EndOffset: int64(state.End),
		Records: totals.Records, Tombstones: totals.Tombstones, NullTexts: totals.NullTexts,
		Bytes: totals.Bytes, DamagedBytes: totals.DamagedBytes, SegmentCount: len(state.Segments),
		ExpiredOnArrival: int64(p.Stats().ExpiredOnArrival),
	}
	view.OldestRecordAt, view.NewestRecordAt = timeSpan(totals)
	if status.Settings.Compact {
		view.DirtyRatio = state.DirtyRatio()
	}
	if running := status.Running; running != nil {
		view.Running = &Progress{running.Reason, running.DoneBytes, running.TotalBytes}
	}

	nowMs := s.opts.Clock.NowMs()
	var latest Duty
	for _, pending := range status.Duties {
		starts := instant(pending.StartMs)
		// The first roll leaves an empty segment, which needs no second one.
		rolled := pending.Action == policy.Roll && slices.ContainsFunc(view.Duties, func(d Duty) bool { return d.Action == policy.Roll })
		if (starts == nil && pending.Hold == "" || rolled) && pending.OverdueMs(nowMs) == 0 {
			continue
		}
		duty := Duty{
			Topic: p.Name().Topic, Partition: view.Partition, Broker: view.Broker,
			Action: pending.Action, Reason: pending.Reason, Hold: pending.Hold,
			StartsAt: *cmp.Or(starts, instant(nowMs)), DueAt: instant(pending.DueMs), OverdueMs: pending.OverdueMs(nowMs),
			Failure: status.Failure, Text: dutyText(pending),
		}
		if duty.OverdueMs > 0 {
			duty.Hold = cmp.Or(duty.Hold, status.Cause)
		}
		if duty.OverdueMs > latest.OverdueMs {
			latest = duty
		}
		view.Duties = append(view.Duties, duty)
	}
	if len(view.Duties) > 0 {
		view.NextDuty = &view.Duties[0]
	}
	if latest.OverdueMs > 0 {
		view.Overdue = []Duty{latest}
	}
	return view
}

func dutyText(duty policy.Duty) string {
	action := "rewrite segments without their dead records"
	switch duty.Action {
	case policy.Roll:
		action = "close the active segment"
	case policy.Delete:
		action = "delete the oldest segments"
	}
	return action + ", because " + duty.Reason.Describe()
}

func timeSpan(summary policy.Summary) (oldest, newest *time.Time) {
	if !summary.Timed() {
		return nil, nil
	}
	return instant(summary.MinTimestampMs), instant(summary.MaxTimestampMs)
}

func cleanings(view Partition, history []cleaner.Cleaning) []Cleaning {
	var list []Cleaning
	for _, c := range history {
		list = append(list, Cleaning{
			Partition: view.Partition, Broker: view.Broker, Action: c.Action, Reason: c.Reason,
			StartedAt: time.UnixMilli(c.StartedMs).UTC(), FinishedAt: time.UnixMilli(c.FinishedMs).UTC(),
			BytesBefore: c.BytesBefore, BytesAfter: c.BytesAfter, RecordsBefore: c.RecordsBefore, RecordsAfter: c.RecordsAfter,
		})
	}
	return list
}

// census is what the nodes that answered hold.
type census struct {
	nodes       map[int32]nodeSurvey
	copies      map[partitionID][]*replicaSurvey
	unreachable []int32
}

type partitionID struct {
	topic     meta.TopicID
	partition int32
}

func (s *Service) takeCensus(ctx context.Context, nodes []int32, topic string) census {
	c := census{copies: map[partitionID][]*replicaSurvey{}}
	c.nodes, c.unreachable = gather(ctx, s, s.survey, nodes, surveyRequest{topic})
	for _, node := range nodes {
		replicas := c.nodes[node].Replicas
		for i := range replicas {
			id := partitionID{replicas[i].TopicID, replicas[i].View.Partition}
			c.copies[id] = append(c.copies[id], &replicas[i])
		}
	}
	return c
}

// partition joins the metadata with the best copy, and totals all copies' bytes.
func (c census) partition(topic *meta.Topic, number int32) (view Partition, history []Cleaning, diskBytes int64) {
	placed := topic.Partitions[number]
	view = Partition{Partition: number, Broker: meta.NoNode}
	overdue, full := []Duty{}, []FullDisk{}
	for _, held := range c.copies[partitionID{topic.ID, number}] {
		diskBytes += held.View.Bytes
		overdue, full = append(overdue, held.View.Overdue...), append(full, held.View.FullDisks...)
		if view.Broker == meta.NoNode || held.View.Broker == placed.Leader || view.Broker != placed.Leader && held.View.EndOffset > view.EndOffset {
			view, history = held.View, held.Cleanings
		}
	}
	view.Leader, view.Replicas, view.InSync = placed.Leader, placed.Replicas, listOf(placed.ISR)
	view.Overdue, view.FullDisks = overdue, full
	view.Duties, view.Segments = listOf(view.Duties), listOf(view.Segments)
	return view, history, diskBytes
}

// listOf makes an empty list come out in JSON as [], and never as null.
func listOf[T any](items []T) []T {
	if items == nil {
		return []T{}
	}
	return items
}
