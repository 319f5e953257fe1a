package main

import (
	"context"
	"log/slog"
	"math"
	"runtime"
	"runtime/pprof"
	"syscall"
	"testing"
	"time"

	"github.com/winnow/winnow/internal/batch"
	"github.com/winnow/winnow/internal/clock"
	"github.com/winnow/winnow/internal/config"
	"github.com/winnow/winnow/internal/meta"
	"github.com/winnow/winnow/internal/policy"
	"github.com/winnow/winnow/internal/storage"
	"github.com/winnow/winnow/internal/sweep"
	"github.com/winnow/winnow/internal/vfs"
	"github.com/winnow/winnow/test/harness"
)

// These are the cleaning rows without a broker around them, for profiling:
//
//	go test -bench Sweep/zstd -benchtime 1x -cpuprofile cpu.out
//	go tool pprof -tagfocus work=sweep cpu.out
func BenchmarkSweep(b *testing.B) {
	const count = 1 << 30 / recordBytes
	for name, d := range map[string]dataset{
		"plain":  {count: count, keyOf: randomKeys(count, recordsPerKey)},
		"lz4":    {count: count, keyOf: randomKeys(count, recordsPerKey), codec: batch.LZ4},
		"zstd":   {count: count, keyOf: randomKeys(count, recordsPerKey), codec: batch.Zstd},
		"unique": {count: count, keyOf: uniqueKeys},
		"large":  {count: 10 * count, keyOf: uniqueKeys},
	} {
		b.Run(name, func(b *testing.B) {
			l := newBareLog(b, "67108864")
			l.write(d)
			l.measure("")
		})
	}
	b.Run("overwrite", func(b *testing.B) {
		l, keys := newBareLog(b, "33554432"), overwrittenLogKeys(1<<30)
		l.write(dataset{count: keys, keyOf: uniqueKeys})
		l.measure("load-")
		for _, round := range []string{"first-", "later-"} {
			first := int64(l.log.Offsets().End)
			l.write(dataset{first: first, count: keys / 100, keyOf: newestKeys(keys, 0)})
			l.measure(round)
		}
	})
}

type bareLog struct {
	*testing.B
	log      *storage.Log
	settings policy.Settings
}

func newBareLog(b *testing.B, segmentBytes string) bareLog {
	topic := config.Layers{Topic: config.Values{"cleanup.policy": "compact", "segment.bytes": segmentBytes}}.TopicSettings()
	store, err := storage.Open(storage.Options{Dirs: []string{b.TempDir()}, FS: vfs.OS, Clock: &clock.Clock{}, Logger: slog.Default()})
	harness.Check(b, err)
	b.Cleanup(func() { harness.Check(b, store.Close(0)) })
	log, err := store.OpenLog(meta.TopicPartition{Topic: "t"}, meta.TopicID{1}, storage.SettingsFor(topic))
	harness.Check(b, err)
	return bareLog{b, log, policy.Settings{Topic: topic}}
}

func (l bareLog) write(d dataset) {
	d.timestampMs = time.Now().UnixMilli()
	for b := range d.batches() {
		_, err := l.log.Append(b, batch.Stats{Records: int64(b.Count())}, 0, storage.FromCoordinator)
		harness.Check(l, err)
	}
	harness.Check(l, l.log.Roll())
	harness.Check(l, l.log.Sync(math.MaxInt64))
	l.log.SetHighWatermark(math.MaxInt64)
}

func (l bareLog) cpuSeconds() float64 {
	var usage syscall.Rusage
	harness.Check(l, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano()).Seconds()
}

func (l bareLog) measure(prefix string) {
	pprof.Do(l.Context(), pprof.Labels("work", prefix+"sweep"), func(ctx context.Context) {
		cpuSeconds, began := l.cpuSeconds(), time.Now()
		// The key memory is a large sweep's share of the default.
		_, err := sweep.Run(ctx, l.log, sweep.Job{
			Settings: l.settings, NowMs: began.UnixMilli(), Compact: true, KeyMemoryBytes: 56 << 20,
			Cores: func() int { return runtime.GOMAXPROCS(0) },
		})
		harness.Check(l, err)
		l.ReportMetric(l.cpuSeconds()-cpuSeconds, prefix+"cpu-s")
		l.ReportMetric(time.Since(began).Seconds(), prefix+"s")
	})
	l.ReportMetric(0, "ns/op") // it would include the loading
}
