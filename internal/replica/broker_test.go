package replica_test

import (
	"errors"
	"log/slog"
	"strings"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/winnow/winnow/internal/batch"
	"github.com/winnow/winnow/internal/cleaner"
	"github.com/winnow/winnow/internal/clock"
	"github.com/winnow/winnow/internal/config"
	"github.com/winnow/winnow/internal/controller"
	"github.com/winnow/winnow/internal/controller/controllertest"
	"github.com/winnow/winnow/internal/errcode"
	"github.com/winnow/winnow/internal/meta"
	"github.com/winnow/winnow/internal/replica"
	"github.com/winnow/winnow/internal/storage"
	"github.com/winnow/winnow/internal/vfs/memfs"
)

// broker is one node in a synctest bubble. Tests of several are in package sim.
type broker struct {
	*replica.Manager
	t          *testing.T
	controller *controller.Controller
	clock      clock.Clock
	disk       *memfs.FS
	dirs       []string
	output     output
	stop       func()
}

func withBroker(t *testing.T, static config.Values, test func(*testing.T, *broker)) {
	withBrokerOn(t, []string{"/data"}, static, test)
}

func withBrokerOn(t *testing.T, dirs []string, static config.Values, test func(*testing.T, *broker)) {
	synctest.Test(t, func(t *testing.T) {
		b := &broker{t: t, dirs: dirs, controller: controllertest.Start(t, static)}
		b.start(memfs.New())
		defer func() { b.stop() }()
		test(t, b)
	})
}

func (b *broker) start(disk *memfs.FS) {
	b.startAt(disk, b.controller.Image())
	m, stop := b.Manager, b.stop
	unsubscribe := b.controller.Watcher().Subscribe(func(_, next *meta.Image) { m.Apply(next) })
	b.stop = func() {
		disk.Intercept(nil)
		unsubscribe()
		stop()
	}
}

// startAt starts a broker that gets no later image.
func (b *broker) startAt(disk *memfs.FS, image *meta.Image) {
	logger := slog.New(slog.NewTextHandler(&b.output, nil))
	store, err := storage.Open(storage.Options{Dirs: b.dirs, NodeID: 1, FS: disk, Clock: &b.clock, Logger: logger})
	must(b.t, err)
	must(b.t, store.BindCluster(b.controller.Image().ClusterID()))
	cleaning := cleaner.New(cleaner.Options{Logger: logger, Clock: &b.clock, Config: b.controller.Layers})
	m := replica.NewManager(replica.Options{
		NodeID: 1, Store: store, Controller: b.controller, Cleaner: cleaning,
		Settings: b.controller.Layers, Logger: logger, Clock: &b.clock,
		OwesErasure: func(image *meta.Image, _ meta.TopicID, _, _ int32) bool { return len(image.Records("owed")) > 0 },
	})
	m.Recover(image)
	m.Apply(image)
	b.Manager, b.disk = m, disk
	b.stop = func() {
		must(b.t, m.Close())
		cleaning.Close()
		must(b.t, store.Close(1))
	}
}

func (b *broker) losePower() {
	disk := b.disk.Crash(nil)
	b.stop()
	b.start(disk)
}

func (b *broker) createTopic(name string, partitions int32, settings config.Values) *replica.Partition {
	b.t.Helper()
	_, err := b.controller.CreateTopic(b.t.Context(), controller.TopicSpec{Name: name, Partitions: partitions, ReplicationFactor: 1, Settings: settings})
	must(b.t, err)
	return b.leader(name, 0)
}

func (b *broker) leader(topic string, partition int32) *replica.Partition {
	b.t.Helper()
	p, err := b.Leader(meta.TopicPartition{Topic: topic, Partition: partition})
	must(b.t, err)
	return p
}

func (b *broker) batchOf(values ...string) batch.Batch {
	var builder batch.Builder
	for _, value := range values {
		builder.Add(b.clock.NowMs(), []byte("key"), []byte(value))
	}
	return builder.Build()
}

// produce writes one batch with acks=all.
func (b *broker) produce(p *replica.Partition, values ...string) {
	b.t.Helper()
	must(b.t, b.write(p, replica.Write{Batch: b.batchOf(values...)}))
}

func (b *broker) write(p *replica.Partition, w replica.Write) error {
	w.Acks = -1
	appended, err := p.Append(b.t.Context(), w)
	if err != nil {
		return err
	}
	return appended.Wait(b.t.Context())
}

// values returns a partition's committed values, joined by spaces.
func (b *broker) values(p *replica.Partition) string {
	b.t.Helper()
	var values []string
	_, err := p.ScanRecords(b.t.Context(), 0, replica.ReadCommitted, func(r batch.Record) error {
		values = append(values, string(r.Value))
		return nil
	})
	must(b.t, err)
	return strings.Join(values, " ")
}

// onLogSync intercepts the fsyncs of segments.
func (b *broker) onLogSync(hook func() error) {
	b.disk.Intercept(func(call memfs.Call) error {
		if call.Op == memfs.OpSync && strings.Contains(call.Name, ".log") {
			return hook()
		}
		return nil
	})
}

type output struct {
	mu   sync.Mutex
	text strings.Builder
}

func (o *output) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.Write(p)
}

func (o *output) count(text string) int {
	o.mu.Lock()
	defer o.mu.Unlock()
	return strings.Count(o.text.String(), text)
}

var errDisk = errors.New("input/output error")

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func refused(t *testing.T, err error, want *kerr.Error) {
	t.Helper()
	if errcode.Kind(err) != want {
		t.Errorf("got %v (%v), want %s", errcode.Kind(err), err, want.Message)
	}
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %+v, want %+v", what, got, want)
	}
}
