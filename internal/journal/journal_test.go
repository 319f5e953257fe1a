package journal_test

import (
	"bytes"
	"errors"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/winnow/winnow/internal/config"
	"github.com/winnow/winnow/internal/controller"
	"github.com/winnow/winnow/internal/journal"
	"github.com/winnow/winnow/internal/journal/journaltest"
	"github.com/winnow/winnow/internal/meta"
	"github.com/winnow/winnow/internal/meta/memstore"
	"github.com/winnow/winnow/internal/storage"
	"github.com/winnow/winnow/internal/vfs"
	"github.com/winnow/winnow/internal/vfs/memfs"
)

// register is a machine that holds one value for each key.
type register struct {
	timers journal.Timers
	values map[string]string
}

func (r *register) Timers() *journal.Timers { return &r.timers }
func (r *register) Resume(*journal.Step)    {}
func (r *register) Expire(s *journal.Step)  { r.set(s, "expired", "yes") }

func (r *register) Replay(e journal.Entry) error {
	if string(e.Value) == "from the future" {
		return journal.ErrNewerFormat
	}
	r.values[string(e.Key)] = string(e.Value)
	return nil
}

func (r *register) set(s *journal.Step, key, value string) {
	r.values[key] = value
	s.Put([]byte(key), []byte(value))
}

type rig struct {
	*journal.Journal[*register]
	t        *testing.T
	metadata *memstore.Store
	node     *journaltest.Node
}

func withJournal(t *testing.T, test func(*rig)) {
	synctest.Test(t, func(t *testing.T) {
		r := &rig{t: t, metadata: memstore.New()}
		r.start(memfs.New())
		defer r.stop()
		r.want(r.set("k", "v"), kerr.NotCoordinator)
		_, _, err := r.Locate(t.Context(), "k")
		r.want(err, nil)
		test(r)
	})
}

func (r *rig) start(disk *memfs.FS) {
	r.node = journaltest.StartNode(r.t, r.metadata, disk, nil)
	r.Journal = journal.New(journal.Options[*register]{
		Broker:      r.node.Broker,
		Topic:       controller.TopicSpec{Name: meta.OffsetsTopic, Partitions: 1, Settings: config.Values{"cleanup.policy": "compact"}},
		New:         func(journal.Term) *register { return &register{values: map[string]string{}} },
		ExpireEvery: time.Hour,
	})
	r.Start()
}

func (r *rig) stop() {
	r.Close()
	r.node.Abandon()
}

func (r *rig) losePower() {
	disk := r.node.Disk.Crash(nil)
	r.stop()
	r.start(disk)
}

func (r *rig) want(err, want error) {
	r.t.Helper()
	if !errors.Is(err, want) {
		r.t.Fatalf("got error %v, want %v", err, want)
	}
}

func (r *rig) set(key, value string) error {
	return r.Do(r.t.Context(), key, func(m *register, s *journal.Step) error {
		m.set(s, key, value)
		return nil
	})
}

func (r *rig) get(key string) (value string, err error) {
	err = r.Do(r.t.Context(), key, func(m *register, _ *journal.Step) error {
		value = m.values[key]
		return nil
	})
	return value, err
}

func (r *rig) wantValue(key, want string) {
	r.t.Helper()
	if got, err := r.get(key); got != want || err != nil {
		r.t.Fatalf("%s is %.20q (%v), want %.20q", key, got, err, want)
	}
}

func (r *rig) onLog(op memfs.Op, hook func() error) {
	r.node.Disk.Intercept(func(call memfs.Call) error {
		if call.Op == op && strings.Contains(call.Name, ".log") {
			return hook()
		}
		return nil
	})
}

func TestWhatWasAnsweredSurvivesAPowerLoss(t *testing.T) {
	withJournal(t, func(r *rig) {
		large := strings.Repeat("x", 300<<10)
		r.want(r.Do(r.t.Context(), "", func(m *register, s *journal.Step) error {
			for i := range 9 {
				m.set(s, strconv.Itoa(i), large)
			}
			return kerr.InvalidRequest
		}), kerr.InvalidRequest)
		r.losePower()
		for i := range 9 {
			r.wantValue(strconv.Itoa(i), large)
		}
	})
}

func TestNotEvenAReadIsAnsweredBeforeTheCommit(t *testing.T) {
	withJournal(t, func(r *rig) {
		r.want(r.set("k", "old"), nil)
		resume := make(chan struct{})
		r.onLog(memfs.OpSync, func() error {
			<-resume
			return nil
		})
		var ran atomic.Bool
		r.want(r.Do(r.t.Context(), "k", func(m *register, s *journal.Step) error {
			m.set(s, "k", "new")
			s.Then(func() { ran.Store(true) })
			return nil
		}), kerr.CoordinatorNotAvailable)
		_, err := r.get("k")
		r.want(err, kerr.CoordinatorNotAvailable)
		early := ran.Load()

		close(resume)
		r.wantValue("k", "new")
		if early || !ran.Load() {
			r.t.Fatalf("the effect ran before the commit: %v; after it: %v", early, ran.Load())
		}
	})
}

func TestAChangeThatCouldNotBeWrittenIsUndone(t *testing.T) {
	withJournal(t, func(r *rig) {
		r.want(r.set("k", "old"), nil)
		r.onLog(memfs.OpWrite, func() error { return errors.New("no space left") })
		r.want(r.set("k", "new"), kerr.NotCoordinator)
		r.node.Disk.Intercept(nil)
		time.Sleep(time.Minute)
		r.wantValue("k", "old")
		r.want(r.set("k", "newer"), nil)
	})
}

func TestFailuresLongPastDoNotSlowAReload(t *testing.T) {
	withJournal(t, func(r *rig) {
		r.want(r.set("k", "old"), nil)
		for range 20 {
			r.onLog(memfs.OpWrite, func() error { return errors.New("no space left") })
			r.want(r.set("k", "new"), kerr.NotCoordinator)
			r.node.Disk.Intercept(nil)
			r.wantValue("k", "old")
			time.Sleep(time.Hour)
		}
	})
}

func TestAPanicLeavesNoHalfChangedMachine(t *testing.T) {
	withJournal(t, func(r *rig) {
		func() {
			defer func() { _ = recover() }()
			r.want(r.Do(r.t.Context(), "k", func(m *register, s *journal.Step) error {
				m.set(s, "k", "half")
				panic("a bug")
			}), nil)
		}()
		r.wantValue("k", "")
	})
}

func TestANewerFormatKeepsThePartitionFromLoading(t *testing.T) {
	withJournal(t, func(r *rig) {
		r.want(r.set("k", "from the future"), nil)
		r.losePower()
		if value, err := r.get("k"); err == nil {
			r.t.Fatalf("it served %q", value)
		}
	})
}

func TestTimersAnswerParkedRequestsAndClosingFailsThem(t *testing.T) {
	withJournal(t, func(r *rig) {
		park := func(d time.Duration) (time.Time, error) {
			return journal.Await(r.t.Context(), r.Journal, "k", func(m *register, s *journal.Step, reply journal.Reply[time.Time]) error {
				m.timers.Set(new(journal.Timer), s.Now.Add(d), func(s *journal.Step) { reply.Send(s, s.Now) })
				return nil
			})
		}
		forgotten := make(chan error)
		go func() {
			_, err := park(24 * time.Hour)
			forgotten <- err
		}()
		synctest.Wait()
		due := time.Now().Add(time.Minute)
		if at, err := park(time.Minute); err != nil || !at.Equal(due) {
			r.t.Fatalf("answered at %v (%v), want %v", at, err, due)
		}
		r.Close()
		r.want(<-forgotten, kerr.NotCoordinator)
	})
}

func TestExpiryRunsRegularlyAndWhenTheClockSteps(t *testing.T) {
	withJournal(t, func(r *rig) {
		for _, pass := range []func(time.Duration){time.Sleep, r.node.Clock.Advance} {
			r.want(r.set("expired", "no"), nil)
			pass(time.Hour)
			synctest.Wait()
			r.wantValue("expired", "yes")
		}
	})
}

func TestKeysGoToThePartitionsThatKafkaChooses(t *testing.T) {
	// As Kafka 4.4 computes them. The last hashes to the least 32-bit number.
	for key, want := range map[string]int32{"": 0, "billing": 9, "gruppe-ä😀": 19, "console-consumer": 40, "polygenelubricants": 0} {
		if got := journal.PartitionFor(key, 50); got != want {
			t.Errorf("%q goes to %d, want %d", key, got, want)
		}
	}
}

func TestAPartitionWithDamageIsNotLoadedUntilThatIsDropped(t *testing.T) {
	withJournal(t, func(r *rig) {
		for _, key := range []string{"first", "rotten", "last"} {
			r.want(r.set(key, "v"), nil)
		}
		disk := r.node.Disk.Kill()
		segment := disk.Find([]byte("rotten"))[0]
		r.want(vfs.WriteFileSync(disk, segment, bytes.Replace(disk.Contents()[segment], []byte("rotten"), []byte("ROTTEN"), 1)), nil)
		r.stop()
		r.start(disk)

		time.Sleep(time.Minute)
		_, err := r.get("first")
		if r.want(err, kerr.CoordinatorNotAvailable); !strings.Contains(err.Error(), "offsets 1 to 1 of __consumer_offsets-0 are damaged") {
			r.t.Errorf("the cause is missing from: %v", err)
		}
		p, err := r.node.Replicas.Leader(meta.TopicPartition{Topic: meta.OffsetsTopic})
		r.want(err, nil)
		r.want(p.DropDamage(r.t.Context(), func(storage.Damage) bool { return true }), nil)
		time.Sleep(time.Minute)
		r.wantValue("last", "v")
	})
}
