package sim

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/winnow/winnow/internal/config"
	"github.com/winnow/winnow/internal/meta"
	"github.com/winnow/winnow/internal/replica"
)

func TestLeaderThatIsCutOffAcknowledgesNothingAndLaterDropsWhatItTook(t *testing.T) {
	script(t, nil, func(s *scenario) {
		s.write("k=before")
		deposed := s.leader(s.tp)
		s.cutFromPeers(s.node(1))
		s.cutFromMetadata(s.node(1))
		s.refused(tryWrite(deposed, replica.Write{Batch: batchOf(nil, "k=unseen"), Acks: -1}), kerr.RequestTimedOut)
		s.expect("what it shows", s.contents(1), "[k=before]")

		s.write("k=after")
		s.heal()
		s.awaitInSync(1, 2, 3)
		s.expect("its copy", s.contents(1), "[k=before k=after]")
		s.expect("on its disk", s.onDisk(1, "unseen"), false)
	})
}

func TestFollowerLeavesTheInSyncSetOnlyForBeingBehind(t *testing.T) {
	script(t, nil, func(s *scenario) {
		s.write("k=1")
		s.network.cut(1, 3)
		time.Sleep(time.Minute)
		s.expect("in sync while nothing is written", s.state(s.tp).ISR, "[1 2 3]")
		began := time.Now()
		s.write("k=2")
		s.expect("the wait", time.Since(began).Round(time.Second), "5s")
		s.awaitInSync(1, 2)
		s.heal()
		s.awaitInSync(1, 2, 3)
		s.expect("its copy", s.contents(3), "[k=1 k=2]")
	})
}

func TestNothingIsCommittedBelowMinInSyncReplicas(t *testing.T) {
	script(t, config.Values{"min.insync.replicas": "2"}, func(s *scenario) {
		s.write("k=1")
		s.node(2).kill()
		s.node(3).kill()
		leader := s.leader(s.tp)
		s.refused(tryWrite(leader, replica.Write{Batch: batchOf(nil, "k=2"), Acks: -1}), kerr.NotEnoughReplicasAfterAppend)
		s.refused(tryWrite(leader, replica.Write{Batch: batchOf(nil, "k=3"), Acks: -1}), kerr.NotEnoughReplicas)
		s.check(tryWrite(leader, replica.Write{Batch: batchOf(nil, "k=4"), Acks: 1}))
		s.expect("readable", s.contents(1), "[k=1]")
		s.node(2).start()
		s.awaitInSync(1, 2)
		s.expect("readable", s.contents(1), "[k=1 k=2 k=4]")
	})
}

func TestLastReplicaInSyncHasFsyncedWhatTheOthersVouchedFor(t *testing.T) {
	script(t, nil, func(s *scenario) {
		s.write("k=1")
		s.node(2).damage(diskLoss)
		s.node(3).damage(diskLoss)
		s.awaitInSync(1)
		s.node(1).damage(powerLoss(0))
		s.restore()
		s.awaitInSync(1, 2, 3)
		s.expect("the leader's copy", s.contents(s.state(s.tp).Leader), "[k=1]")
	})
}

func TestFlushAlwaysSurvivesPowerLossEverywhere(t *testing.T) {
	script(t, config.Values{"flush.before.ack": "always"}, func(s *scenario) {
		s.write("k=1")
		s.node(1).damage(diskLoss)
		s.node(2).damage(powerLoss(0))
		s.node(3).damage(powerLoss(0))
		s.restore()
		s.awaitInSync(1, 2, 3)
		s.expect("the leader's copy", s.contents(s.state(s.tp).Leader), "[k=1]")
	})
}

func TestNewLeaderGivesNoEndOffsetLowerThanTheLast(t *testing.T) {
	script(t, nil, func(s *scenario) {
		s.network.cut(2, 3)
		s.write("k=1")
		s.node(1).kill()
		s.await("broker 2 leads", func() bool { return s.state(s.tp).Leader == 2 && s.leader(s.tp) != nil })
		_, err := s.leader(s.tp).ListOffset(replica.Latest, replica.ReadUncommitted, -1)
		s.refused(err, kerr.OffsetNotAvailable)
	})
}

func TestDeletedRecordsStayDeletedOnAReplicaThatIsElectedWithoutFetching(t *testing.T) {
	script(t, config.Values{"min.insync.replicas": "3"}, func(s *scenario) {
		s.write("k=secret")
		s.write("k=kept")
		s.node(3).shutDown()
		s.awaitInSync(1, 2)
		_, err := s.leader(s.tp).DeleteRecords(s.t.Context(), 1)
		s.check(err)
		s.expect("the follower's start at the reply", s.replica(2, s.tp).Offsets().Start, 1)
		s.node(1).kill()
		s.node(2).kill()
		s.node(3).start()
		s.awaitInSync(3)
		s.expect("its start", s.replica(3, s.tp).Offsets().Start, 1)
	})
}

func TestReplicaThatOwesAnErasureStaysOutOfTheInSyncSet(t *testing.T) {
	script(t, nil, func(s *scenario) {
		s.node(3).shutDown()
		s.write("k=1")
		s.check(s.operator().Update(s.t.Context(), func(d *meta.Draft) error {
			d.PutRecord(erasureOwed, owedKey(0, 3), []byte("yes"))
			return nil
		}))
		s.restore()
		time.Sleep(10 * time.Second)
		s.expect("its copy", s.contents(3), "[k=1]")
		s.awaitInSync(1, 2)
		s.check(s.operator().Update(s.t.Context(), func(d *meta.Draft) error {
			d.DeleteRecord(erasureOwed, owedKey(0, 3))
			return nil
		}))
		s.awaitInSync(1, 2, 3)
	})
}

// fill writes about kib KiB under keys of their own.
func (s *scenario) fill(kib int) {
	for i := range kib {
		s.write(fmt.Sprintf("filler-%d=%s", i, strings.Repeat("v", 940)))
	}
}

func (s *scenario) throttle(side string, bytesPerSecond int) {
	s.check(s.operator().AlterClusterSettings(s.t.Context(), func(config.Values) (config.Values, error) {
		return config.Values{side + ".replication.throttled.rate": fmt.Sprint(bytesPerSecond)}, nil
	}, false))
}

func TestThrottleSlowsOnlyTheReplicaThatIsCatchingUp(t *testing.T) {
	for side, replicas := range map[string]string{"leader": "0:1", "follower": "*"} {
		script(t, config.Values{side + ".replication.throttled.replicas": replicas}, func(s *scenario) {
			s.throttle(side, 10<<10)
			began := time.Now()
			s.fill(200)
			s.expect("writing took under 5 s", time.Since(began) < 5*time.Second, true)
			began = time.Now()
			s.reassign(1, 2, 4)
			s.awaitInSync(1, 2, 4)
			if took := time.Since(began); took < 17*time.Second || took > 23*time.Second {
				t.Errorf("the %s throttle let 200 KiB through in %v, not about 20 s", side, took)
			}
			s.expect("left on the old broker", s.onDisk(3, "filler"), false)
		})
	}
}
