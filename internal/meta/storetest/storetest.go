// Package storetest holds the tests that every meta.Store passes.
package storetest

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/winnow/winnow/internal/meta"
)

// patience bounds waits that end at once, or with a lease, on a healthy machine.
const patience = time.Minute

// Run tests the empty stores that open returns. open closes them with the test.
func Run(t *testing.T, open func(*testing.T) meta.Store) {
	for name, test := range map[string]func(subject){
		"writes and deletions are read back":      testReadBack,
		"a guard that fails stops every write":    testGuards,
		"racing increments are all counted":       testRace,
		"followers see whole transactions":        testFollow,
		"a transaction at the limits is accepted": testLimits,
		"revoking a lease deletes its keys":       testRevoke,
		"a lease lasts from its last renewal":     testExpiry,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			ctx, cancel := context.WithTimeout(t.Context(), patience)
			defer cancel()
			test(subject{t, ctx, open(t)})
		})
	}
}

type subject struct {
	*testing.T
	ctx   context.Context
	store meta.Store
}

func put(key, value string) meta.Entry { return meta.Entry{Key: key, Value: []byte(value)} }

func (s subject) check(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func (s subject) write(writes ...meta.Entry) meta.Revision {
	s.Helper()
	revision, err := s.store.Commit(s.ctx, meta.Txn{Writes: writes})
	s.check(err)
	return revision
}

func (s subject) read() meta.Update {
	s.Helper()
	content, err := meta.ReadAll(s.ctx, s.store)
	s.check(err)
	return content
}

func (s subject) expect(want map[string]string) {
	s.Helper()
	got := map[string]string{}
	for _, entry := range s.read().Entries {
		got[entry.Key] = string(entry.Value)
	}
	if !maps.Equal(got, want) {
		s.Fatalf("the store holds %q, want %q", got, want)
	}
}

// follow returns the changes from now on.
func (s subject) follow() <-chan meta.Update {
	updates := make(chan meta.Update, 1000)
	var following sync.WaitGroup
	following.Go(func() {
		defer close(updates)
		_ = s.store.Follow(s.ctx, func(u meta.Update) error { updates <- u; return nil }) // Shows as a closed channel.
	})
	s.Cleanup(following.Wait)
	s.next(updates)
	return updates
}

func (s subject) next(updates <-chan meta.Update) meta.Update {
	s.Helper()
	u, ok := <-updates
	if !ok {
		s.Fatal("Follow has ended")
	}
	return u
}

func testReadBack(s subject) {
	first := s.write(put("b", "2"), put("a", "1"), put("c", ""), put("d\x00\xff", "\x00"))
	second := s.write(put("a", "3"), meta.Entry{Key: "b"}, meta.Entry{Key: "absent"})
	s.expect(map[string]string{"a": "3", "c": "", "d\x00\xff": "\x00"})
	content := s.read()
	a, c := content.Entries[0], content.Entries[1]
	if second <= first || content.Revision < second || a.Revision != second || c.Revision != first || c.Value == nil {
		s.Fatalf("after writes at %d and %d the store holds %+v", first, second, content)
	}
}

func testGuards(s subject) {
	old := s.write(put("a", "1"))
	now := s.write(put("a", "2"))
	holds := []meta.Guard{{Key: "a", Revision: now}, {Key: "absent"}}
	for _, fails := range []meta.Guard{{Key: "a", Revision: old}, {Key: "a"}, {Key: "absent", Revision: now}} {
		for _, writes := range [][]meta.Entry{nil, {put("b", "1"), {Key: "a"}}} {
			_, err := s.store.Commit(s.ctx, meta.Txn{Guards: append(holds[:2:2], fails), Writes: writes})
			if !errors.Is(err, meta.ErrConflict) {
				s.Fatalf("guard %+v gave %v, want a conflict", fails, err)
			}
		}
	}
	s.expect(map[string]string{"a": "2"})
	_, err := s.store.Commit(s.ctx, meta.Txn{Guards: holds, Writes: []meta.Entry{put("b", "1")}})
	s.check(err)
	s.expect(map[string]string{"a": "2", "b": "1"})
}

func testRace(s subject) {
	const racers, increments = 4, 5
	s.write(put("count", ""))
	var racing sync.WaitGroup
	for range racers {
		racing.Go(func() {
			for done := 0; done < increments; {
				content, err := meta.ReadAll(s.ctx, s.store)
				if err == nil {
					count := content.Entries[0]
					_, err = s.store.Commit(s.ctx, meta.Txn{
						Guards: []meta.Guard{{Key: "count", Revision: count.Revision}},
						Writes: []meta.Entry{put("count", string(count.Value)+"|")},
					})
				}
				if err == nil {
					done++
				} else if !errors.Is(err, meta.ErrConflict) {
					s.Error(err)
					return
				}
			}
		})
	}
	racing.Wait()
	s.expect(map[string]string{"count": strings.Repeat("|", racers*increments)})
}

func testFollow(s subject) {
	const rounds = 20
	updates := s.follow()
	var last meta.Revision
	for i := range rounds {
		last = s.write(put("a", strconv.Itoa(i)), put("b", strconv.Itoa(i)))
	}
	var got []meta.Entry
	for u := (meta.Update{}); u.Revision < last; {
		u = s.next(updates)
		if got = append(got, u.Entries...); len(got)%2 != 0 {
			s.Fatalf("a transaction was split: %+v", u)
		}
	}
	for i, entry := range got {
		if want := strconv.Itoa(i / 2); string(entry.Value) != want || len(got) != 2*rounds {
			s.Fatalf("write %d of %d is %q, want %q", i, len(got), entry.Value, want)
		}
	}
	s.write(meta.Entry{Key: "a"})
	if u := s.next(updates); len(u.Entries) != 1 || u.Entries[0].Key != "a" || u.Entries[0].Value != nil {
		s.Fatalf("a deletion arrived as %+v", u)
	}
}

func testLimits(s subject) {
	limits := meta.ClusterLimits
	var writes []meta.Entry
	for i := range limits.Keys {
		key := fmt.Sprintf("%03d", i)
		writes = append(writes, meta.Entry{Key: key, Value: make([]byte, limits.Bytes/limits.Keys-len(key))})
	}
	if !s.store.Limits().Allow(meta.Txn{Writes: writes}) {
		s.Fatalf("the limits are %+v, want at least %+v", s.store.Limits(), limits)
	}
	s.write(writes...)
	if got := len(s.read().Entries); got != limits.Keys {
		s.Fatalf("the store holds %d keys, want %d", got, limits.Keys)
	}
}

func testRevoke(s subject) {
	lease, _, err := s.store.Grant(s.ctx, patience)
	s.check(err)
	leased := meta.Entry{Key: "leased", Value: []byte("1"), Lease: lease}
	s.write(leased, meta.Entry{Key: "taken", Value: []byte("1"), Lease: lease})
	s.write(put("taken", "2"))
	s.check(s.store.Renew(s.ctx, lease))
	s.check(s.store.Revoke(s.ctx, lease))
	s.check(s.store.Revoke(s.ctx, lease))
	_, commitErr := s.store.Commit(s.ctx, meta.Txn{Writes: []meta.Entry{put("other", "1"), leased}})
	renewErr := s.store.Renew(s.ctx, lease)
	if !errors.Is(commitErr, meta.ErrLeaseEnded) || !errors.Is(renewErr, meta.ErrLeaseEnded) {
		s.Fatalf("an ended lease gave %v to a write and %v to a renewal", commitErr, renewErr)
	}
	s.expect(map[string]string{"taken": "2"})
}

func testExpiry(s subject) {
	const asked = 2500 * time.Millisecond
	updates := s.follow()
	lease, ttl, err := s.store.Grant(s.ctx, asked)
	s.check(err)
	s.write(meta.Entry{Key: "leased", Value: []byte("1"), Lease: lease})
	s.next(updates)
	time.Sleep(ttl / 4)
	renewed := time.Now()
	s.check(s.store.Renew(s.ctx, lease))
	if ttl == 0 {
		s.expect(map[string]string{"leased": "1"})
		return
	}
	u := s.next(updates)
	if lasted := time.Since(renewed); ttl < asked || lasted < ttl || u.Entries[0].Value != nil {
		s.Fatalf("a lease of %v gave %+v %v after its renewal", ttl, u, lasted)
	}
}
