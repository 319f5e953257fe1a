package sim

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/winnow/winnow/internal/batch"
	"github.com/winnow/winnow/internal/config"
	"github.com/winnow/winnow/internal/controller"
	"github.com/winnow/winnow/internal/errcode"
	"github.com/winnow/winnow/internal/meta"
	"github.com/winnow/winnow/internal/replica"
)

// scenario is a scripted run on four brokers, with one partition that starts on
// the first three and is led by broker 1.
type scenario struct {
	*cluster
	t  *testing.T
	tp meta.TopicPartition
}

var quick = config.Values{"cleanup.policy": "compact", "max.compaction.lag.ms": "2000", "delete.retention.ms": "2000"}

func with(base config.Values, name, value string) config.Values {
	values := maps.Clone(base)
	values[name] = value
	return values
}

func script(t *testing.T, topic config.Values, steps func(s *scenario)) {
	synctest.Test(t, func(t *testing.T) {
		c := startCluster(1, 4, nothing, config.Values{"replica.lag.time.max.ms": "5000"})
		defer func() {
			c.close()
			if c.failed() || t.Failed() {
				t.Error(c.story())
			}
		}()
		steps(&scenario{cluster: c, t: t, tp: c.createTopic("t", []int32{1, 2, 3}, topic)})
	})
}

func (s *scenario) await(what string, holds func() bool) {
	s.t.Helper()
	if !s.eventually(what, holds) {
		s.t.FailNow()
	}
}

func (s *scenario) awaitInSync(ids ...int32) {
	s.t.Helper()
	s.await(fmt.Sprint(ids, " are in sync"), func() bool {
		return slices.Equal(slices.Sorted(slices.Values(s.state(s.tp).ISR)), ids) && s.leader(s.tp) != nil
	})
	synctest.Wait()
}

func (s *scenario) expect(what string, got, want any) {
	s.t.Helper()
	if fmt.Sprint(got) != fmt.Sprint(want) {
		s.t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

// batchOf makes a batch from "key=value" pairs and bare keys, which are tombstones.
func batchOf(producer *batch.Producer, records ...string) batch.Batch {
	builder := batch.Builder{Producer: producer}
	for _, r := range records {
		if key, value, ok := strings.Cut(r, "="); ok {
			builder.Add(time.Now().UnixMilli(), []byte(key), []byte(value))
		} else {
			builder.Add(time.Now().UnixMilli(), []byte(key), nil)
		}
	}
	return builder.Build()
}

func tryWrite(to *copyOf, w replica.Write) error {
	ctx, cancel := context.WithTimeout(context.Background(), 20*time.Second)
	defer cancel()
	appended, err := to.Append(ctx, w)
	if err != nil {
		return err
	}
	return appended.Wait(ctx)
}

func (s *scenario) write(records ...string) {
	s.check(tryWrite(s.leader(s.tp), replica.Write{Batch: batchOf(nil, records...), Acks: -1}))
}

func (s *scenario) writeInTransaction(records ...string) {
	b := batchOf(&batch.Producer{ID: 1, BaseSequence: -1, Transactional: true}, records...)
	s.check(tryWrite(s.leader(s.tp), replica.Write{Batch: b, Origin: replica.FromCoordinator, Acks: -1}))
}

func (s *scenario) endTransaction(commit bool) {
	b := batch.NewMarker(1, 0, batch.Marker{Commit: commit}, time.Now().UnixMilli())
	s.check(tryWrite(s.leader(s.tp), replica.Write{Batch: b, Origin: replica.FromMarker, Acks: -1}))
}

// contents returns what a read_committed consumer would get from a broker's copy.
func (s *scenario) contents(id int32) []string {
	r := s.replica(id, s.tp)
	var records []string
	o := r.Offsets()
	s.check(r.Log().ScanCommitted(o.Start, o.LastStable, func(b batch.Batch) error {
		for rec, err := range b.Records() {
			switch {
			case err != nil:
				return err
			case rec.Offset < o.Start:
			case rec.Tombstone():
				records = append(records, string(rec.Key))
			default:
				records = append(records, string(rec.Key)+"="+string(rec.Value))
			}
		}
		return nil
	}))
	return records
}

func (s *scenario) onDisk(id int32, text string) bool {
	return len(s.node(id).running().disk.Find([]byte(text))) > 0
}

func (s *scenario) operator() *controller.Controller { return s.node(4).serving().controller }

func (s *scenario) reassign(replicas ...int32) {
	s.check(s.operator().Reassign(s.t.Context(), []controller.Move{{TopicPartition: s.tp, Replicas: replicas}})[0])
}

// elect makes a broker the leader, once it is in sync.
func (s *scenario) elect(id int32) {
	s.t.Helper()
	s.await("the broker is in sync", func() bool {
		synctest.Wait() // for a change of this very instant to be seen
		return s.state(s.tp).InSync(id)
	})
	others := slices.DeleteFunc(slices.Clone(s.state(s.tp).Replicas), func(other int32) bool { return other == id })
	s.reassign(append([]int32{id}, others...)...)
	if s.state(s.tp).Leader != id {
		// The controller may get there first by itself.
		err := s.operator().ElectLeaders(s.t.Context(), controller.Preferred, []meta.TopicPartition{s.tp})[0]
		if errcode.Kind(err) != kerr.ElectionNotNeeded {
			s.check(err)
		}
	}
	s.await("the broker leads", func() bool {
		leader := s.leader(s.tp)
		return leader != nil && leader.process.node.id == id && leader.Offsets().HighWatermark == leader.Offsets().End
	})
}

func (s *scenario) refused(err error, want *kerr.Error) {
	s.t.Helper()
	s.expect("refusal", errcode.Kind(err), want)
}
