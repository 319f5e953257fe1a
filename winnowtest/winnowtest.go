// Package winnowtest runs a real Winnow broker inside a Go test.
//
//	broker := winnowtest.Start(t)
//	client, err := kgo.NewClient(kgo.SeedBrokers(broker.Addr()))
//	...
//	broker.Advance(8 * 24 * time.Hour) // a week's retention has now been applied
//
// The broker is the one that "winnow serve" runs, as a single node on free
// loopback ports, with its data in a temporary folder. Any Kafka
// client can use it.
package winnowtest

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"testing"
	"time"

	"github.com/winnow/winnow/internal/clock"
	"github.com/winnow/winnow/internal/config"
	"github.com/winnow/winnow/internal/server"
)

// patience bounds a start, and the cleaning that follows a step of the clock.
const patience = time.Minute

// Broker is a running broker. It stops when its test ends. Call Advance
// from the test's own goroutine, as it may fail the test.
type Broker struct {
	t        testing.TB
	settings config.Values
	clock    clock.Clock
	server   *server.Server
}

// Start starts a broker and returns once it answers. Each setting is a line of
// a properties file, such as "log.cleanup.policy=compact" or "log.retention.ms=3d".
//
// So that tests are quick, groups form without an initial delay and the
// internal topics have one partition each, unless the settings say otherwise.
// The broker's warnings and errors go to the test's log.
func Start(t testing.TB, settings ...string) *Broker {
	t.Helper()
	values, err := loadSettings(dataFolder(t), settings)
	if err != nil {
		t.Fatalf("winnowtest: %v", err)
	}
	b := &Broker{t: t, settings: values}
	b.start()
	t.Cleanup(b.stop)
	return b
}

// dataFolder is not t.TempDir, whose path keeps the commas of a test's name:
// log.dirs would take it for several folders.
func dataFolder(t testing.TB) string {
	dir, err := os.MkdirTemp("", "winnowtest")
	if err != nil {
		t.Fatalf("winnowtest: %v", err)
	}
	t.Cleanup(func() {
		if err := os.RemoveAll(dir); err != nil {
			t.Errorf("winnowtest: %v", err)
		}
	})
	return dir
}

func loadSettings(dir string, settings []string) (config.Values, error) {
	startup, err := config.Load("", nil, append([]string{
		"log.dirs=" + dir,
		"listeners=PLAINTEXT://127.0.0.1:0",
		"http.listener=127.0.0.1:0",
		"group.initial.rebalance.delay.ms=0",
		"offsets.topic.num.partitions=1",
		"transaction.state.log.num.partitions=1",
	}, settings...))
	if err == nil && len(startup.Ignored) > 0 {
		err = fmt.Errorf("there is no broker setting %s", startup.Ignored[0])
	}
	return startup.Values, err
}

func (b *Broker) start() {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	logger := slog.New(slog.NewTextHandler(b.t.Output(), &slog.HandlerOptions{Level: slog.LevelWarn}))
	started, err := server.Start(ctx, server.Options{Static: b.settings, Logger: logger, Clock: &b.clock, Version: "winnowtest"})
	if err != nil {
		b.t.Fatalf("winnowtest: %v", err)
	}
	b.server = started
}

func (b *Broker) stop() {
	if err := b.server.Close(); err != nil {
		b.t.Errorf("winnowtest: stopping: %v", err)
	}
}

// Addr returns the host:port to bootstrap Kafka clients from.
func (b *Broker) Addr() string { return b.server.Addr() }

// URL returns the base URL of the HTTP API and the console.
func (b *Broker) URL() string { return b.server.HTTPURL() }

// Dir returns the data folder, for tests that check what is on the disk.
func (b *Broker) Dir() string { return config.LogDirs.In(config.Layers{Static: b.settings})[0] }

// Now returns the broker's time. After Advance, date new records with it: a
// client's own clock has stayed behind, so its records may arrive already expired.
func (b *Broker) Now() time.Time { return b.clock.Now() }

// Advance lets d pass at once, and returns when the cleaning that fell due in
// that time is done: segments are closed and expired, topics are compacted, and
// tombstones that a cleaning kept on the way are gone after their horizon.
//
// Only the age of data moves. Sessions and request timeouts keep real time, so
// connected clients carry on.
func (b *Broker) Advance(d time.Duration) {
	b.t.Helper()
	if d < 0 {
		b.t.Fatalf("winnowtest: cannot advance by %v", d)
	}
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	// One duty sets the time of the next, so the clock stops at each.
	for end := b.Now().Add(d); ; {
		now := b.Now()
		nextMs, err := b.server.SettleCleaning(ctx)
		if err != nil {
			b.t.Fatalf("winnowtest: waiting for the cleaner: %v", err)
		}
		if !now.Before(end) {
			return
		}
		b.clock.Advance(max(0, time.UnixMilli(min(nextMs, end.UnixMilli()+1)).Sub(b.Now())))
	}
}
