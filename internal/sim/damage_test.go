package sim

import (
	"fmt"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/winnow/winnow/internal/batch"
	"github.com/winnow/winnow/internal/config"
	"github.com/winnow/winnow/internal/meta"
	"github.com/winnow/winnow/internal/replica"
	"github.com/winnow/winnow/internal/storage"
	"github.com/winnow/winnow/internal/vfs"
	"github.com/winnow/winnow/internal/vfs/memfs"
)

func TestDamagedReplicaIsCopiedAgain(t *testing.T) {
	const id = 2
	for _, leader := range []int32{1, id} {
		script(t, config.Values{"segment.ms": "1000"}, func(s *scenario) {
			s.write("k=precious")
			time.Sleep(3 * time.Second)
			s.node(id).shutDown()
			disk := s.node(id).disk
			s.check(overwrite(disk, disk.Find([]byte("precious"))[0], "precious", "PRECIOUS"))
			s.restore()
			s.elect(leader)
			s.check(s.replica(id, s.tp).Log().Verify(s.t.Context()))
			s.await("the copy is whole again", func() bool { return s.onDisk(id, "precious") && s.whole(s.tp) })
			s.expect("damage", len(s.replica(id, s.tp).Log().Damage()), 0)
			s.expect("its copy", s.contents(id), "[k=precious]")
		})
	}
}

func TestDamagedLeaderPassesNoHoleToANewCopy(t *testing.T) {
	// A broker checks what it finds at start-up, and trusts what it wrote itself.
	for _, restarted := range []bool{true, false} {
		script(t, config.Values{"segment.ms": "1000"}, func(s *scenario) {
			s.write("first=1")
			s.write("k=precious")
			s.write("last=1")
			time.Sleep(3 * time.Second)
			if restarted {
				s.node(1).shutDown()
				s.restore()
				s.elect(1)
			}
			disk := s.node(1).running().disk
			s.check(overwrite(disk, disk.Find([]byte("precious"))[0], "precious", "PRECIOUS"))

			s.reassign(1, 4, 2, 3)
			s.await("the damaged copy is replaced", func() bool { return s.onDisk(1, "precious") && s.whole(s.tp) })
			for _, n := range s.nodes {
				s.expect(fmt.Sprint("the copy of broker ", n.id), s.contents(n.id), "[first=1 k=precious last=1]")
			}
		})
	}
}

func TestPatrolFindsDecayThatNobodyReads(t *testing.T) {
	for _, id := range []int32{1, 2} {
		script(t, nil, func(s *scenario) {
			s.write("k=precious")
			s.write("last=1")
			process := s.node(id).running()
			process.store.StartPatrol()
			time.Sleep(time.Minute)
			s.check(overwrite(process.disk, process.disk.Find([]byte("precious"))[0], "precious", "PRECIOUS"))
			s.await("the copy is whole again", func() bool { return s.onDisk(id, "precious") && s.whole(s.tp) })
			s.expect("its copy", s.contents(id), "[k=precious last=1]")
		})
	}
}

func TestPatrolReplacesACopyThatTheDiskCannotRead(t *testing.T) {
	script(t, nil, func(s *scenario) {
		s.write("k=precious")
		process := s.node(2).running()
		var replaced atomic.Bool
		process.disk.Intercept(func(call memfs.Call) error {
			if !strings.HasPrefix(call.Name, "/data/t-0/00000000000000000000.log") || replaced.Load() {
				return nil
			}
			if replaced.Store(call.Op == memfs.OpRemove); call.Op == memfs.OpRead {
				return syscall.EIO
			}
			return nil
		})
		process.store.StartPatrol()
		s.await("the copy is made again", func() bool { return replaced.Load() && s.whole(s.tp) })
		s.expect("its copy", s.contents(2), "[k=precious]")
	})
}

func TestLostTombstoneIsNeitherSkippedNorCopiedUntilItIsDropped(t *testing.T) {
	script(t, nil, func(s *scenario) {
		s.reassign(1)
		s.awaitInSync(1)
		s.write("deleted=old")
		s.write("deleted", "marks-the-batch=1")
		s.write("later=1")
		leader, disk := s.leader(s.tp), s.node(1).running().disk
		s.check(overwrite(disk, disk.Find([]byte("marks-the-batch"))[0], "marks", "MARKS"))
		leader.Log().Doubt(0)
		s.check(leader.Log().Verify(s.t.Context()))

		const refusal = "offsets 1 to 2 of t-0 are damaged"
		wantRefusal := func(what string, err error) {
			s.t.Helper()
			s.expect(what+" is refused", strings.Contains(fmt.Sprint(err), refusal), true)
		}
		_, _, err := leader.Get(s.t.Context(), []byte("deleted"))
		wantRefusal("a key from before it", err)
		_, _, err = leader.Get(s.t.Context(), []byte("never written"))
		wantRefusal("a key that may be in it", err)
		_, ok, err := leader.Get(s.t.Context(), []byte("later"))
		s.expect("a key from after it", []any{ok, err}, []any{true, nil})
		var scanned []batch.Offset
		_, err = leader.ScanRecords(s.t.Context(), 0, replica.ReadCommitted, func(r batch.Record) error {
			scanned = append(scanned, r.Offset)
			return nil
		})
		wantRefusal("a scan", err)
		s.expect("what it saw first", scanned, "[0]")

		s.reassign(1, 4)
		time.Sleep(20 * time.Second)
		s.expect("in sync", s.state(s.tp).ISR, "[1]")
		s.check(leader.DropDamage(s.t.Context(), func(storage.Damage) bool { return true }))
		s.awaitInSync(1, 4)
		s.expect("the new copy", s.contents(4), "[deleted=old later=1]")
	})
}

func TestADamagedCopyIsNotDiscardedForAnotherDamagedOne(t *testing.T) {
	script(t, nil, func(s *scenario) {
		s.reassign(1, 2)
		s.awaitInSync(1, 2)
		s.write("k=first")
		s.write("k=second")
		s.write("k=third")
		for id, text := range map[int32]string{1: "first", 2: "second"} {
			disk, log := s.node(id).running().disk, s.replica(id, s.tp).Log()
			s.check(overwrite(disk, disk.Find([]byte(text))[0], text, "XXXXX"))
			log.Doubt(0)
			s.check(log.Verify(s.t.Context()))
		}
		time.Sleep(time.Minute)
		s.expect("each record is on some disk", s.onDisk(2, "first") && s.onDisk(1, "second"), true)
	})
}

func TestACopyThatWasAwayIsNotDiscardedForADamagedOne(t *testing.T) {
	script(t, quick, func(s *scenario) {
		s.reassign(1, 2)
		s.awaitInSync(1, 2)
		s.write("k=precious")
		s.write("person=secret")
		s.node(2).shutDown()
		s.finish(endings["tombstone"])
		time.Sleep(bothDeadlines)
		s.expectPurged(1)
		disk, log := s.node(1).running().disk, s.replica(1, s.tp).Log()
		s.check(overwrite(disk, disk.Find([]byte("precious"))[0], "precious", "XXXXXXXX"))
		log.Doubt(0)
		s.check(log.Verify(s.t.Context()))

		s.node(2).start()
		time.Sleep(time.Minute)
		s.expect("the record on the copy", s.onDisk(2, "precious"), true)
		s.expect("in sync", s.state(s.tp).ISR, "[1]")
		s.check(s.leader(s.tp).DropDamage(s.t.Context(), func(storage.Damage) bool { return true }))
		s.awaitInSync(1, 2)
		s.expect("the deleted value on the copy", s.onDisk(2, "secret"), false)
	})
}

func TestLeaderWhoseDiskRefusesWritesHandsOver(t *testing.T) {
	script(t, nil, func(s *scenario) {
		s.write("k=1")
		s.node(1).running().disk.Intercept(func(call memfs.Call) error {
			if call.Op == memfs.OpWrite {
				return syscall.EIO
			}
			return nil
		})
		s.await("a write succeeds", func() bool {
			leader := s.leader(s.tp)
			return leader != nil && tryWrite(leader, replica.Write{Batch: batchOf(nil, "k=2"), Acks: -1}) == nil
		})
		s.node(1).running().disk.Intercept(nil)
		s.elect(1)
		s.expect("its copy", s.contents(1), "[k=1 k=2]")
	})
}

func overwrite(disk *memfs.FS, name, old, text string) error {
	content, err := vfs.ReadFile(disk, name)
	if err != nil {
		return err
	}
	file, err := disk.OpenReadWrite(name)
	if err != nil {
		return err
	}
	if _, err := file.WriteAt([]byte(text), int64(strings.Index(string(content), old))); err != nil {
		return err
	}
	return file.Close()
}

func TestCopyThatWasHarmedDuringACleanStopIsNotElected(t *testing.T) {
	harms := map[string]func(*memfs.FS) error{
		"folder removed": func(disk *memfs.FS) error { return vfs.RemoveAll(disk, "/data/t-0") },
		"segment cut short": func(disk *memfs.FS) error {
			return vfs.ReplaceFile(disk, disk.Find([]byte("precious"))[0], nil)
		},
		"folder unreadable": func(disk *memfs.FS) error {
			failPartition(disk, 20*time.Second)
			return nil
		},
	}
	for name, harm := range harms {
		t.Run(name, func(t *testing.T) {
			script(t, config.Values{"min.insync.replicas": "2"}, func(s *scenario) {
				s.write("k=precious")
				for _, id := range []int32{3, 2, 1} {
					s.node(id).shutDown()
				}
				s.check(harm(s.node(1).disk))
				s.node(1).start()
				time.Sleep(10 * time.Second)
				s.expect("leader", s.state(s.tp).Leader, meta.NoNode)
				s.restore()
				s.elect(1)
				s.expect("its copy", s.contents(1), "[k=precious]")
			})
		})
	}
}

func TestLongestLogIsWaitedForWhileItCannotBeRead(t *testing.T) {
	script(t, nil, func(s *scenario) {
		s.write("k=1")
		s.node(2).shutDown()
		s.node(3).shutDown()
		s.write("k=2")
		s.node(1).kill()
		failPartition(s.node(1).disk, 20*time.Second)
		s.restore()
		s.elect(2)
		s.expect("its copy", s.contents(2), "[k=1 k=2]")
	})
}

func TestPartitionWhoseEveryFolderIsGoneStartsAgain(t *testing.T) {
	script(t, nil, func(s *scenario) {
		s.write("k=1")
		for _, n := range s.nodes[:3] {
			n.shutDown()
			s.check(vfs.RemoveAll(n.disk, "/data/t-0"))
		}
		s.restore()
		s.awaitInSync(1, 2, 3)
		s.write("k=2")
		s.elect(2)
		s.expect("its copy", s.contents(2), "[k=2]")
	})
}

func TestFolderWithoutATopicIDBringsNoDeletedTopicBack(t *testing.T) {
	script(t, nil, func(s *scenario) {
		s.write("k=old")
		s.node(3).shutDown()
		s.check(s.node(3).disk.Remove("/data/t-0/partition.metadata"))
		_, err := s.operator().DeleteTopic(s.t.Context(), "t")
		s.check(err)
		s.createTopic("t", []int32{1, 2, 3}, nil)
		s.write("k=new")
		s.restore()
		s.elect(3)
		s.expect("its copy", s.contents(3), "[k=new]")
	})
}

// failPartition makes the segments of the scenario's partition fail for a while.
func failPartition(disk *memfs.FS, length time.Duration) {
	until := time.Now().Add(length)
	disk.Intercept(func(call memfs.Call) error {
		if strings.HasPrefix(call.Name, "/data/t-0/0") && time.Now().Before(until) {
			return syscall.EIO
		}
		return nil
	})
}
