package sweep

import (
	"fmt"
	"log/slog"
	"math"
	"slices"
	"testing"

	"github.com/winnow/winnow/internal/batch"
	"github.com/winnow/winnow/internal/clock"
	"github.com/winnow/winnow/internal/meta"
	"github.com/winnow/winnow/internal/policy"
	"github.com/winnow/winnow/internal/storage"
	"github.com/winnow/winnow/internal/vfs"
)

// On a system that cannot tell what is cached, or cannot evict, all segments look alike.
func TestASweepThatRemovesNothingLeavesThePageCacheAsItWas(t *testing.T) {
	store, err := storage.Open(storage.Options{
		Dirs: []string{t.TempDir()}, FS: vfs.OS, Clock: &clock.Clock{}, Logger: slog.New(slog.DiscardHandler),
	})
	must(t, err)
	t.Cleanup(func() { must(t, store.Close(0)) })
	settings := compacted
	settings.SegmentBytes = 2 * aheadBytes
	log, err := store.OpenLog(meta.TopicPartition{Topic: "t"}, meta.TopicID{1}, storage.SettingsFor(settings))
	must(t, err)
	const closed = 4
	for n := 0; len(log.Summaries()) <= closed; n++ {
		var w batch.Builder
		w.Add(writtenMs, fmt.Append(nil, n), make([]byte, 100<<10))
		_, err := log.Append(w.Build(), batch.Stats{Records: 1}, 0, storage.FromCoordinator)
		must(t, err)
	}
	must(t, log.Sync(math.MaxInt64))
	log.SetHighWatermark(math.MaxInt64)

	segments := log.Segments()[:closed]
	cached := func() (mostly []bool) {
		for _, seg := range segments {
			n, _ := seg.CachedBytes()
			mostly = append(mostly, n > seg.Summary().Bytes/2)
		}
		return mostly
	}
	segments[1].Evict()
	segments[3].Evict()
	before := cached()
	result, err := Run(t.Context(), log, Job{
		Settings: policy.Settings{Topic: settings}, NowMs: writtenMs + 1, Compact: true, KeyMemoryBytes: 1 << 20,
	})
	must(t, err)
	if result.BytesRead < result.BytesBefore || result.SegmentsRewritten > 0 {
		t.Fatalf("it should have read all and rewritten nothing: %+v", result)
	}
	if after := cached(); !slices.Equal(before, after) {
		t.Fatalf("the segments cached were %v, and are %v", before, after)
	}
}
