package sim

import (
	"fmt"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/winnow/winnow/internal/config"
)

// bothDeadlines is quick's compaction lag and delete retention, each with its grace.
const bothDeadlines = 6 * time.Second

// ending is a record that others depend on, and that cleaning removes in time.
type ending struct {
	open, end func(*scenario)
	// want is what remains of the key afterwards.
	want []string
}

var endings = map[string]ending{
	"tombstone": {
		open: func(s *scenario) { s.write("person=secret") },
		end:  func(s *scenario) { s.write("person") },
	},
	"abort marker": {
		open: func(s *scenario) { s.writeInTransaction("person=secret") },
		end:  func(s *scenario) { s.endTransaction(false) },
	},
	"commit marker": {
		open: func(s *scenario) { s.writeInTransaction("person=secret") },
		end: func(s *scenario) {
			s.endTransaction(true)
			s.write("person=public")
		},
		want: []string{"person=public"},
	},
}

// begin writes something else first, because an epoch's first batch is kept.
func (s *scenario) begin(e ending) {
	s.write("filler=1")
	e.open(s)
}

// finish ends e, and writes on so that nothing is kept for being the log's last.
func (s *scenario) finish(e ending) {
	e.end(s)
	s.write("other=0")
	synctest.Wait() // for a broker that has just stopped to be seen out of sync
	// A live producer's last batches are kept, and its markers with them.
	for _, id := range s.state(s.tp).ISR {
		time.Sleep(50 * time.Millisecond)
		s.replica(id, s.tp).Log().ExpireProducers(time.Now().UnixMilli())
	}
	// A marker's time runs from the first sweep that finds its records gone.
	time.Sleep(2 * time.Second)
	s.write("other=1")
}

func (s *scenario) expectPurged(id int32) {
	s.t.Helper()
	var left int64
	for _, segment := range s.replica(id, s.tp).Log().Summaries() {
		left += segment.Tombstones + segment.Markers
	}
	s.expect(fmt.Sprint("tombstones and markers on broker ", id), left, 0)
	s.expect(fmt.Sprint("the value on broker ", id), s.onDisk(id, "secret"), false)
}

func (s *scenario) expectEnded(id int32, e ending) {
	s.t.Helper()
	s.elect(id)
	// This would commit whatever a missed abort marker left open.
	s.writeInTransaction("later=1")
	s.endTransaction(true)
	got := slices.DeleteFunc(s.contents(id), func(r string) bool { return r[0] == 'f' })
	s.expect("its copy", got, slices.Concat(e.want, []string{"other=1", "later=1"}))
	s.expect("the value on its disk", s.onDisk(id, "secret"), false)
}

func TestReplicaThatWasAwayBringsNothingBack(t *testing.T) {
	for name, e := range endings {
		t.Run(name, func(t *testing.T) {
			script(t, quick, func(s *scenario) {
				s.begin(e)
				s.node(3).shutDown()
				s.finish(e)
				time.Sleep(bothDeadlines)
				s.expectPurged(1)
				s.expectPurged(2)
				s.restore()
				s.expectEnded(3, e)
			})
		})
	}
}

func TestReplicaBeingAddedWhileTheLeaderSweepsBringsNothingBack(t *testing.T) {
	for name, e := range endings {
		t.Run(name, func(t *testing.T) {
			script(t, with(quick, "leader.replication.throttled.replicas", "*"), func(s *scenario) {
				s.begin(e)
				s.fill(150)
				s.throttle("leader", 10<<10)
				s.reassign(1, 2, 4)
				s.await("the new replica has the value", func() bool { return s.onDisk(4, "secret") })
				s.finish(e)
				time.Sleep(bothDeadlines)
				s.expect("still copying", s.state(s.tp).Reassigning(), true)
				s.expectPurged(1)
				s.expectPurged(2)
				s.expectEnded(4, e)
			})
		})
	}
}

func TestReplicaThatMissedNoPurgeKeepsItsCopy(t *testing.T) {
	script(t, with(quick, "delete.retention.ms", "60000"), func(s *scenario) {
		s.write("person=secret")
		s.node(3).shutDown()
		s.write("person")
		time.Sleep(30 * time.Second)
		s.restore()
		s.awaitInSync(1, 2, 3)
		s.expect("copies started over", s.node(3).serving().replicas.Stats().CopiesRestarted, 0)
	})
}

func TestSlowCopyFinishesThoughTombstonesKeepExpiring(t *testing.T) {
	script(t, with(quick, "leader.replication.throttled.replicas", "*"), func(s *scenario) {
		s.fill(100)
		s.throttle("leader", 10<<10)
		s.reassign(1, 2, 4)
		var i int
		s.await("the new replica is in sync", func() bool {
			i++
			s.write(fmt.Sprintf("key-%d=secret", i), fmt.Sprintf("key-%d", i-1))
			time.Sleep(500 * time.Millisecond)
			return !s.state(s.tp).Reassigning()
		})
		s.write(fmt.Sprintf("key-%d", i), "other=1")
		time.Sleep(bothDeadlines)
		s.expectPurged(1)
		s.expectPurged(4)
	})
}

func TestPurgingWaitsForTheMetadataAndSaysSo(t *testing.T) {
	script(t, quick, func(s *scenario) {
		s.write("person=secret", "person", "other=1")
		for _, n := range s.nodes {
			s.cutFromMetadata(n)
		}
		time.Sleep(2 * bothDeadlines)
		s.expect("the leader's copy", s.contents(1), "[person other=1]")
		s.expect("overdue", s.node(1).running().cleaner.Stats().OverdueMs > 0, true)
		s.heal()
		s.awaitInSync(1, 2, 3)
		time.Sleep(time.Second)
		s.expectPurged(1)
	})
}

func TestCopyKeepsTheLeadersDeadlines(t *testing.T) {
	script(t, config.Values{"cleanup.policy": "compact", "max.compaction.lag.ms": "60000"}, func(s *scenario) {
		s.write("person=secret", "person=public")
		time.Sleep(10 * time.Second)
		s.reassign(1, 2, 4)
		s.awaitInSync(1, 2, 4)
		time.Sleep(51 * time.Second)
		s.expect("the value on the new replica", s.onDisk(4, "secret"), false)
	})
}
