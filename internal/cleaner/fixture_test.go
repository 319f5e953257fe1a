package cleaner_test

import (
	"bytes"
	"fmt"
	"log/slog"
	"maps"
	"math"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/winnow/winnow/internal/batch"
	"github.com/winnow/winnow/internal/cleaner"
	"github.com/winnow/winnow/internal/clock"
	"github.com/winnow/winnow/internal/config"
	"github.com/winnow/winnow/internal/meta"
	"github.com/winnow/winnow/internal/policy"
	"github.com/winnow/winnow/internal/storage"
	"github.com/winnow/winnow/internal/vfs/memfs"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func values(pairs ...string) config.Values {
	v := config.Values{}
	for _, pair := range pairs {
		name, value, _ := strings.Cut(pair, "=")
		v[name] = value
	}
	return v
}

var quick = []string{"cleanup.policy=compact", "max.compaction.lag.ms=2000", "delete.retention.ms=2000"}

// broker is real storage and a real cleaner on a simulated disk and clock.
type broker struct {
	*testing.T
	clock      clock.Clock
	settings   config.Values
	disk       *memfs.FS
	store      *storage.Store
	cleaner    *cleaner.Cleaner
	partitions []*partition
	output     output
}

type output struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (o *output) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.Write(p)
}

func (o *output) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.String()
}

func withBroker(t *testing.T, test func(b *broker), settings ...string) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		b := &broker{T: t, settings: values(append([]string{"log.retention.check.interval.ms=500"}, settings...)...)}
		b.start(memfs.New())
		defer b.stop()
		test(b)
	})
}

func (b *broker) start(disk *memfs.FS) {
	b.Helper()
	logger := slog.New(slog.NewTextHandler(&b.output, nil))
	var err error
	b.disk = disk
	b.store, err = storage.Open(storage.Options{Dirs: []string{"/data"}, FS: disk, Clock: &b.clock, Logger: logger})
	must(b.T, err)
	b.cleaner = cleaner.New(cleaner.Options{
		Logger: logger, Clock: &b.clock, Config: func() config.Layers { return config.Layers{Static: b.settings} },
	})
	for _, p := range b.partitions {
		p.open()
	}
}

func (b *broker) stop() {
	b.cleaner.Close()
	b.disk.Intercept(nil)
	if err := b.store.Close(0); err != nil {
		b.Logf("closing: %v", err)
	}
}

func (b *broker) sleep(ms int64) {
	time.Sleep(time.Duration(ms) * time.Millisecond)
	synctest.Wait()
}

func (b *broker) holds(text string) bool { return len(b.disk.Find([]byte(text))) > 0 }

// partition is a replica with no peers, unless a test plays them.
type partition struct {
	*broker
	*cleaner.Handle
	tp     meta.TopicPartition
	log    *storage.Log
	values config.Values
	topic  atomic.Pointer[config.Topic]
	// lagging keeps the high watermark where it is.
	lagging bool
	// paused keeps the cleaner away after a restart.
	paused bool
	// purged is the replicas' leave to purge; dropped counts the sweeps that used it.
	purged, dropped atomic.Int64
}

func (b *broker) add(settings ...string) *partition {
	p := &partition{broker: b, tp: meta.TopicPartition{Topic: "t", Partition: int32(len(b.partitions))}, values: values("retention.ms=-1")}
	p.purged.Store(math.MaxInt64)
	p.remember(settings)
	p.open()
	b.partitions = append(b.partitions, p)
	return p
}

func (p *partition) open() {
	p.Helper()
	var err error
	p.log, err = p.store.OpenLog(p.tp, meta.TopicID{1}, p.logSettings())
	must(p.T, err)
	p.log.SetHighWatermark(math.MaxInt64)
	if !p.paused {
		p.Handle = p.cleaner.Add(p.tp, p)
	}
}

func (p *partition) logSettings() storage.Settings {
	settings := storage.SettingsFor(p.Settings())
	intervalMs := config.RetentionCheckIntervalMs.In(config.Layers{Static: p.settings})
	settings.Retention = policy.Settings{Topic: p.Settings(), CheckIntervalMs: intervalMs}
	return settings
}

func (p *partition) remember(settings []string) {
	maps.Copy(p.values, values(settings...))
	p.topic.Store(new(config.Layers{Topic: p.values}.TopicSettings()))
}

func (p *partition) set(settings ...string) {
	p.remember(settings)
	p.log.SetSettings(p.logSettings())
	p.Touch()
}

func (p *partition) Log() *storage.Log                      { return p.log }
func (p *partition) Settings() config.Topic                 { return *p.topic.Load() }
func (p *partition) AdvanceStart(offset batch.Offset) error { return p.log.AdvanceStart(offset) }

func (p *partition) BeginPurge(want batch.Offset, _ int64) (batch.Offset, func(bool)) {
	return min(want, batch.Offset(p.purged.Load())), func(dropped bool) {
		if dropped {
			p.dropped.Add(1)
		}
	}
}

func (p *partition) append(b batch.Batch) batch.Offset {
	p.Helper()
	stats, err := batch.Scan(b)
	must(p.T, err)
	appended, err := p.log.Append(b, stats, 0, storage.FromCoordinator)
	must(p.T, err)
	p.replicate()
	return appended.First
}

func (p *partition) replicate() {
	if !p.lagging {
		p.log.SetHighWatermark(math.MaxInt64)
	}
	p.Touch()
}

func (p *partition) roll() {
	p.Helper()
	must(p.T, p.log.Roll())
	p.Touch()
}

// build makes a batch of "key=value" records; a bare key is a tombstone.
func build(w batch.Builder, timestampMs int64, records ...string) batch.Batch {
	for _, record := range records {
		if key, value, ok := strings.Cut(record, "="); ok {
			w.Add(timestampMs, []byte(key), []byte(value))
		} else {
			w.Add(timestampMs, []byte(key), nil)
		}
	}
	return w.Build()
}

func (p *partition) put(records ...string) {
	p.Helper()
	p.append(build(batch.Builder{}, p.clock.NowMs(), records...))
}

func (p *partition) putInTransaction(producer int64, records ...string) {
	p.Helper()
	p.append(build(batch.Builder{Producer: &batch.Producer{ID: producer, Transactional: true}}, p.clock.NowMs(), records...))
}

func (p *partition) end(producer int64, commit bool) batch.Offset {
	p.Helper()
	return p.append(batch.NewMarker(producer, 0, batch.Marker{Commit: commit}, p.clock.NowMs()))
}

func (p *partition) compact() cleaner.Cleaning {
	p.Helper()
	cleaning, err := p.Compact(p.Context())
	must(p.T, err)
	return cleaning
}

func (p *partition) describe() string {
	status := p.Status()
	return fmt.Sprintf("%v\n%+v\n%+v\n%+v", p.values, status.State, status.Duties, status.History[:min(len(status.History), 2)])
}

// eachRecord visits what can be read, markers and aborted records too.
func (p *partition) eachRecord(visit func(b batch.Batch, r *batch.Record)) {
	p.Helper()
	offsets := p.log.Offsets()
	must(p.T, p.log.Scan(offsets.Start, offsets.End, func(b batch.Batch) error {
		for r, err := range b.Records() {
			if err != nil {
				return err
			}
			if r.Offset >= offsets.Start {
				visit(b, r)
			}
		}
		return nil
	}))
}

// want compares the log with records such as "3:k=v", "4:k" and "5:marker".
func (p *partition) want(records string) {
	p.Helper()
	var got []string
	p.eachRecord(func(b batch.Batch, r *batch.Record) {
		switch {
		case b.Control():
			got = append(got, fmt.Sprintf("%d:marker", r.Offset))
		case r.Tombstone():
			got = append(got, fmt.Sprintf("%d:%s", r.Offset, r.Key))
		default:
			got = append(got, fmt.Sprintf("%d:%s=%s", r.Offset, r.Key, r.Value))
		}
	})
	if strings.Join(got, " ") != records {
		p.Fatalf("the log holds %q, want %q\n%+v", strings.Join(got, " "), records, p.describe())
	}
}
