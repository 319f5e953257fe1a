package meta_test

import (
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	"pgregory.net/rapid"

	"github.com/winnow/winnow/internal/config"
	"github.com/winnow/winnow/internal/meta"
	"github.com/winnow/winnow/internal/meta/memstore"
)

type failer interface {
	Helper()
	Fatal(...any)
}

func check(t failer, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// describe prints all that an image shows, but for revisions.
func describe(m *meta.Image) string {
	var out strings.Builder
	fmt.Fprintln(&out, m.Cluster(), m.PartitionCount(), m.ClusterSettings(), m.BrokerSettings(1), m.Records("a"), m.Records("b"))
	for _, b := range m.Brokers() {
		fmt.Fprintln(&out, b.ID, b.Epoch, b.State, b.Rack)
	}
	for _, t := range m.Topics() {
		fmt.Fprintln(&out, t.Name, t.ID, t.Settings, m.TopicByID(t.ID) == t)
		for _, p := range t.Partitions {
			fmt.Fprint(&out, p.PartitionEpoch, ":", p.Leader, " ")
		}
	}
	return out.String()
}

func editAtRandom(t *rapid.T, d *meta.Draft, serial int) {
	// The first three sort around the keys of a's partitions.
	name := rapid.SampledFrom([]string{"a", "a-b", "a0", "b"}).Draw(t, "topic")
	values := config.Values{"n": fmt.Sprint(serial)}
	topic := d.Topic(name)
	switch kind := rapid.IntRange(0, 9).Draw(t, "kind"); {
	case kind == 0:
		d.PutBroker(meta.Broker{ID: int32(serial % 3), Epoch: int64(serial), State: []meta.BrokerState{meta.Down, meta.Active}[serial%2]})
	case kind == 1:
		d.DeleteBroker(int32(serial % 3))
	case kind == 2:
		d.SetSettings([]int32{meta.NoNode, 1}[serial%2], []config.Values{values, values, nil}[serial%3])
	case kind == 3:
		d.PutRecord(name[:1], name+"/key", []byte(values["n"])[1:])
	case kind == 4:
		d.DeleteRecord(name[:1], name+"/key")
	case topic == nil:
		d.CreateTopic(name, meta.TopicID{byte(serial), byte(serial >> 8), 1}, nil)
		d.AddPartition(name, meta.Partition{Replicas: []int32{1}})
	case kind == 5:
		d.DeleteTopic(name)
	case kind == 6:
		d.SetTopicSettings(name, values)
	case kind == 7:
		for range rapid.IntRange(1, 120).Draw(t, "more") {
			d.AddPartition(name, meta.Partition{Replicas: []int32{1}})
		}
	default:
		tp := meta.TopicPartition{Topic: name, Partition: int32(rapid.IntRange(0, len(topic.Partitions)-1).Draw(t, "partition"))}
		d.SetPartition(tp, meta.Partition{Replicas: []int32{1}, Leader: int32(serial)})
	}
}

func TestDraftFollowerAndFreshLoadAgree(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		store := memstore.New()
		image, serial := new(meta.Image), 0
		for range rapid.IntRange(1, 10).Draw(t, "transactions") {
			before, draft := describe(image), meta.NewDraft(image, 100)
			for range rapid.IntRange(1, 6).Draw(t, "edits") {
				serial++
				editAtRandom(t, draft, serial)
			}
			txn, err := draft.Txn()
			check(t, err)
			revision, err := store.Commit(t.Context(), txn)
			check(t, err)
			for i := range txn.Writes {
				txn.Writes[i].Revision = revision
			}
			followed, err := image.Apply(meta.Update{Revision: revision, Entries: txn.Writes})
			check(t, err)
			content, err := meta.ReadAll(t.Context(), store)
			check(t, err)
			loaded, err := new(meta.Image).Apply(content)
			check(t, err)

			if want := describe(&draft.Image); describe(followed) != want || describe(loaded) != want {
				t.Fatalf("the draft shows\n%s\na follower\n%s\nand a fresh load\n%s", want, describe(followed), describe(loaded))
			}
			if describe(image) != before {
				t.Fatal("the older image has changed")
			}
			checkDiff(t, image, followed)
			image = followed
		}
	})
}

func checkDiff(t *rapid.T, prev, next *meta.Image) {
	topics := map[string]*meta.Topic{}
	for _, topic := range prev.Topics() {
		topics[topic.Name] = topic
	}
	for old, now := range next.ChangedTopics(prev) {
		if old != nil {
			delete(topics, old.Name)
		}
		if now != nil {
			if topics[now.Name] != nil || old != nil && old.ID != now.ID {
				t.Fatalf("topic %s came before its namesake went", now.Name)
			}
			topics[now.Name] = now
			for n, p := range now.Partitions {
				if was := old.Partition(int32(n)); was != nil && was != p && was.PartitionEpoch == p.PartitionEpoch {
					t.Fatalf("partition %d of %s did not change, yet has a new pointer", n, now.Name)
				}
			}
		}
	}
	got := slices.SortedFunc(maps.Values(topics), func(a, b *meta.Topic) int { return strings.Compare(a.Name, b.Name) })
	if !slices.Equal(got, next.Topics()) {
		t.Fatalf("replaying the changes gives %v, want %v", got, next.Topics())
	}
	if !next.SettingsChanged(prev) && !maps.Equal(prev.ClusterSettings(), next.ClusterSettings()) {
		t.Fatal("a change of settings went unreported")
	}
	if next.RecordsRevision("a") == prev.RecordsRevision("a") && fmt.Sprint(next.Records("a")) != fmt.Sprint(prev.Records("a")) {
		t.Fatal("a change of records went unreported")
	}
}

// These bytes are in users' stores, so they must be read for ever.
func TestFirstFormatIsRead(t *testing.T) {
	var content meta.Update
	for _, line := range []string{
		`broker/7 1:{"epoch":3,"listeners":[{"name":"A","host":"h","port":1,"protocol":"SSL"}],"rack":"r","directory_id":"d","incarnation":"i"}`,
		`cluster 1:{"id":"c","last_broker_epoch":3,"next_producer_id":2000}`,
		`record/acls/x/y 1:raw`,
		`session/7 1:{"state":"active","lease":5}`,
		`settings/-1 1:{"log.cleanup.policy":"compact"}`,
		`topic/t 1:{"id":"AQAAAAAAAAAAAAAAAAAAAA","settings":{"retention.ms":"1"}}`,
		`topic/t/000 1:[{"replicas":[7,8,9],"leader":7,"leader_epoch":2,"epoch":4,"isr":[7],"eligible":[8],"unverified":[9],"purged":6,"start":5}]`,
	} {
		key, value, _ := strings.Cut(line, " ")
		content.Entries = append(content.Entries, meta.Entry{Key: key, Value: []byte(value)})
	}
	m, err := new(meta.Image).Apply(content)
	check(t, err)
	got := fmt.Sprint(m.Cluster(), m.ControllerID(), m.Broker(7).Listeners, m.ClusterSettings(), m.Records("acls"),
		m.TopicByID(meta.TopicID{1}).Settings, *m.Topic("t").Partitions[0])
	const want = "{c 3 2000} 7 [{A h 1 SSL}] map[log.cleanup.policy:compact] [{x/y [114 97 119]}] map[retention.ms:1] " +
		"{[7 8 9] [] [] [] [] 7 2 4 [7] [8] [9] [] 6 5 0 [] 0}"
	if got != want {
		t.Fatalf("got  %s\nwant %s", got, want)
	}
}

func watchNewStore(t *testing.T) (meta.Store, *meta.Watcher) {
	store := memstore.New()
	w, err := meta.Watch(t.Context(), store, slog.New(slog.DiscardHandler))
	check(t, err)
	t.Cleanup(w.Close)
	return store, w
}

func TestWatcherStopsOnMetadataThatItCannotRead(t *testing.T) {
	for key, value := range map[string]string{
		"cluster": `2:{}`, "broker/x": `1:{}`, "topic/t": `1:{"id":`, "topic/absent/000": `1:[{"replicas":[1]}]`,
	} {
		synctest.Test(t, func(t *testing.T) {
			store, w := watchNewStore(t)
			_, err := store.Commit(t.Context(), meta.Txn{Writes: []meta.Entry{{Key: key, Value: []byte(value)}}})
			check(t, err)
			if <-w.Done(); !errors.Is(w.Err(), meta.ErrUnreadable) || !strings.Contains(w.Err().Error(), key) {
				t.Fatalf("%s=%s gave %v", key, value, w.Err())
			}
		})
	}
}

func TestWatcherStopsOnOlderContentUnderANewerRevision(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store, w := watchNewStore(t)
		var txns []meta.Txn
		for range 2 {
			d := meta.NewDraft(w.Image(), 0)
			d.SetCluster(meta.Cluster{ID: "abc"})
			txn, err := d.Txn()
			check(t, err)
			_, err = store.Commit(t.Context(), txn)
			check(t, err)
			txns = append(txns, txn)
			synctest.Wait()
		}
		_, err := store.Commit(t.Context(), meta.Txn{Writes: txns[0].Writes})
		check(t, err)
		if <-w.Done(); !errors.Is(w.Err(), meta.ErrRewound) || w.Image().Changes() != 2 {
			t.Fatalf("after %d changes it ended with %v", w.Image().Changes(), w.Err())
		}
	})
}

func TestSlowSubscriberGetsMergedImagesAndHoldsSettleBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store, w := watchNewStore(t)
		var seen []meta.Revision
		proceed := make(chan struct{})
		defer w.Subscribe(func(_, next *meta.Image) { <-proceed; seen = append(seen, next.Revision()) })()
		for range 3 {
			synctest.Wait()
			_, err := store.Commit(t.Context(), meta.Txn{Writes: []meta.Entry{{Key: "record/a/b", Value: []byte("1:")}}})
			check(t, err)
		}
		synctest.Wait()
		settled := make(chan error, 1)
		go func() { settled <- w.Settle(t.Context()) }()
		if synctest.Wait(); len(settled) > 0 {
			t.Fatal("Settle did not wait")
		}
		close(proceed)
		check(t, <-settled)
		if !slices.Equal(seen, []meta.Revision{0, 3}) {
			t.Fatalf("the subscriber saw revisions %v, want 0 and 3", seen)
		}
	})
}

func TestTransplantReplacesAnUnfinishedCopyAndSparesAFoundedCluster(t *testing.T) {
	found := func(id string, records int) meta.Store {
		store := memstore.Restore(meta.Update{}, meta.Limits{Keys: 1000, Bytes: 1 << 20}, nil)
		d := meta.NewDraft(new(meta.Image), 0)
		d.SetCluster(meta.Cluster{ID: id})
		for i := range records {
			d.PutRecord("a", fmt.Sprint(i), nil)
		}
		txn, err := d.Txn()
		check(t, err)
		_, err = store.Commit(t.Context(), txn)
		check(t, err)
		return store
	}
	load := func(store meta.Store) string {
		content, err := meta.ReadAll(t.Context(), store)
		check(t, err)
		image, err := new(meta.Image).Apply(content)
		check(t, err)
		return describe(image)
	}
	single, shared := found("mine", 300), memstore.New()
	write := func(entries ...meta.Entry) {
		_, err := shared.Commit(t.Context(), meta.Txn{Writes: entries})
		check(t, err)
	}
	expectRefusal := func(what string) {
		before := load(shared)
		if err := meta.Transplant(t.Context(), single, shared); err == nil || load(shared) != before {
			t.Fatalf("%s gave %v, and the store went from\n%s\nto\n%s", what, err, before, load(shared))
		}
	}
	write(meta.Entry{Key: "record/a/stale", Value: []byte("1:")})
	expectRefusal("no claim")
	write(meta.Claim("other"))
	expectRefusal("another's claim")
	write(meta.Claim("mine"), meta.Entry{Key: "prod/cluster", Value: []byte("1:{}")})
	expectRefusal("another's key")
	write(meta.Entry{Key: "prod/cluster"})

	check(t, meta.Transplant(t.Context(), single, shared))
	check(t, meta.Transplant(t.Context(), found("mine", 1), shared))
	if err := meta.Transplant(t.Context(), found("other", 1), shared); !errors.Is(err, meta.ErrForeignFolder) {
		t.Fatalf("another cluster's metadata gave %v", err)
	}
	if load(shared) != load(single) {
		t.Fatalf("the copy shows\n%s\nwant\n%s", load(shared), load(single))
	}
}
