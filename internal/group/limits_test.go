package group

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/winnow/winnow/internal/journal"
)

func classicJoin(w *world, change func(*kmsg.JoinGroupRequest)) (err error) {
	req := &kmsg.JoinGroupRequest{
		Version: 3, Group: testGroup, SessionTimeoutMillis: 10_000, RebalanceTimeoutMillis: 60_000,
		ProtocolType: consumerProtocolType, Protocols: protocols{{Name: "range", Metadata: subscribe([]string{"a"}, nil)}},
	}
	change(req)
	w.join("ann", req, func(resp kmsg.JoinGroupResponse) { err = kerr.ErrorForCode(resp.ErrorCode) })
	return err
}

func joiningBeat(name string, topics ...string) *heartbeatRequest {
	return &heartbeatRequest{
		Version: 1, Group: testGroup, MemberID: name, RebalanceTimeoutMillis: 60_000,
		SubscribedTopicNames: topics, Topics: []kmsg.ConsumerGroupHeartbeatRequestTopic{},
	}
}

func TestFixedLimitsAdmitTheirValueAndRefuseMore(t *testing.T) {
	for name, limit := range map[string]struct {
		value   int
		refusal error
		try     func(w *world, n int) error
	}{
		"groups": {maxGroupsPerPartition, kerr.PolicyViolation, func(w *world, n int) (err error) {
			for i := range n {
				err = w.try(func(m *machine, s *journal.Step) error {
					_, err := m.commit(s, &Commit{Group: fmt.Sprint(i), Generation: -1})
					return err
				})
			}
			return err
		}},
		"member ids handed out": {maxMembers, kerr.GroupMaxSizeReached, func(w *world, n int) (err error) {
			for range n {
				err = classicJoin(w, func(req *kmsg.JoinGroupRequest) { req.Version = joinVersionIDRequired })
			}
			if errors.Is(err, kerr.MemberIDRequired) {
				return nil
			}
			return err
		}},
		"assignors": {maxProtocols, kerr.InconsistentGroupProtocol, func(w *world, n int) error {
			return classicJoin(w, func(req *kmsg.JoinGroupRequest) { req.Protocols = slices.Repeat(req.Protocols, n) })
		}},
		"name": {maxNameBytes, kerr.InvalidRequest, func(w *world, n int) error {
			return classicJoin(w, func(req *kmsg.JoinGroupRequest) { req.ProtocolType = strings.Repeat("x", n) })
		}},
		"classic subscriptions": {maxGroupBytes, kerr.GroupMaxSizeReached, func(w *world, n int) error {
			return classicJoin(w, func(req *kmsg.JoinGroupRequest) { req.Protocols = protocols{{Metadata: make([]byte, n)}} })
		}},
		"classic assignments": {maxGroupBytes, kerr.GroupMaxSizeReached, func(w *world, n int) error {
			err := classicJoin(w, func(*kmsg.JoinGroupRequest) {})
			w.sync(&kmsg.SyncGroupRequest{
				Group: testGroup, MemberID: "ann-1", Generation: 1,
				GroupAssignment: []kmsg.SyncGroupRequestGroupAssignment{{MemberID: "ann-1", MemberAssignment: make([]byte, n)}},
			}, func(resp kmsg.SyncGroupResponse) { err = errors.Join(err, kerr.ErrorForCode(resp.ErrorCode)) })
			return err
		}},
		"consumer subscription": {maxSubscriptionBytes, kerr.InvalidRequest, func(w *world, n int) error {
			_, _, err := w.beat("ann", joiningBeat("ann", strings.Repeat("x", n-1)))
			return err
		}},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			if err := limit.try(w, limit.value); err != nil {
				t.Fatalf("at the limit: %v", err)
			}
			w.Failover()
			if err := limit.try(newWorld(t), limit.value+1); !errors.Is(err, limit.refusal) {
				t.Fatalf("past the limit: got %v, want %v", err, limit.refusal)
			}
		})
	}
}

// A member whose id the coordinator made up must be able to send it back.
func TestTheLongestClientIDMakesAUsableMemberID(t *testing.T) {
	if err := checkNames(newWorld(t).Machine.memberID(strings.Repeat("x", maxNameBytes))); err != nil {
		t.Fatal(err)
	}
}

func TestMatchingRunsOutsideTheMachineAndEndsWithItsRequest(t *testing.T) {
	w := newWorld(t)
	w.setTopic("a1", 1)
	w.setTopic("a2", 1)
	req := joiningBeat("ann")
	req.SubscribedTopicRegex = new("a.*")
	ctx, hangUp := context.WithCancel(t.Context())
	defer hangUp()
	stepping := false
	client := Client{MayDescribe: func(string) bool {
		if hangUp(); stepping {
			t.Error("the machine did the matching")
		}
		return true
	}}
	_, err := withMatching(ctx, w.topics, client, func(fresh *pattern) (resp heartbeatResponse, err error) {
		stepping = true
		w.Step(func(s *journal.Step) { resp, err = w.Machine.consumerHeartbeat(s, client, req, fresh) })
		stepping = false
		return resp, err
	})
	if !errors.Is(err, context.Canceled) || len(w.Machine.groups) != 0 {
		t.Fatalf("got %v, and %d groups", err, len(w.Machine.groups))
	}
}

// BenchmarkLargeGroupStarts has members join at 50 a second.
func BenchmarkLargeGroupStarts(b *testing.B) {
	for name, shape := range map[string]struct{ members, topics, partitions, subscribed int }{
		"one topic":   {1000, 1, 5000, 1},
		"many topics": {300, 1000, 10, 1000},
		"overlapping": {300, 1000, 10, 100},
	} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				w := newWorld(b)
				var names []string
				for i := range shape.topics {
					names = append(names, fmt.Sprint("t", i))
					w.setTopic(names[i], int32(shape.partitions))
				}
				names = slices.Repeat(names, 2)
				for i := range shape.members {
					first := 7 * i % shape.topics
					if _, _, err := w.beat("", joiningBeat(fmt.Sprint(i), names[first:first+shape.subscribed]...)); err != nil {
						b.Fatal(err)
					}
					w.Wait(20 * time.Millisecond)
				}
			}
		})
	}
}
