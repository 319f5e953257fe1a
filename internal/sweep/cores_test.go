package sweep

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"log/slog"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/winnow/winnow/internal/batch"
	"github.com/winnow/winnow/internal/clock"
	"github.com/winnow/winnow/internal/config"
	"github.com/winnow/winnow/internal/meta"
	"github.com/winnow/winnow/internal/policy"
	"github.com/winnow/winnow/internal/storage"
	"github.com/winnow/winnow/internal/vfs/memfs"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

const writtenMs = 1_700_000_000_000

var compacted = config.Layers{Topic: config.Values{"cleanup.policy": "compact", "segment.bytes": "4000000"}}.TopicSettings()

// mixedLog has segments that are worth several cores, in every codec, with tombstones,
// records without keys, and batches too large to decode beside another. It returns
// what was written at each offset.
func mixedLog(t *testing.T, keys int) (*storage.Log, []batch.Record) {
	store, err := storage.Open(storage.Options{
		Dirs: []string{"/data"}, FS: memfs.New(), Clock: &clock.Clock{}, Logger: slog.New(slog.DiscardHandler),
	})
	must(t, err)
	t.Cleanup(func() { must(t, store.Close(0)) })
	log, err := store.OpenLog(meta.TopicPartition{Topic: "t"}, meta.TopicID{1}, storage.SettingsFor(compacted))
	must(t, err)

	var written []batch.Record
	random := rand.New(rand.NewPCG(uint64(keys), 1))
	for n := range 700 {
		w := batch.Builder{Codec: batch.Codec(max(random.IntN(10)-5, 0))}
		for i := range 1 + random.IntN(300) {
			r := batch.Record{Key: fmt.Append(nil, random.IntN(keys))}
			switch kind := random.IntN(50); {
			case n%50 == 0 && i == 0:
				w.Codec, r.Value = batch.Zstd, bytes.Repeat([]byte{byte(n)}, random.IntN(3*maxDecodedBytes/2))
			case kind == 0:
				r.Key = nil
			case kind > 1:
				for range 12 {
					r.Value = binary.BigEndian.AppendUint64(r.Value, random.Uint64())
				}
			}
			w.Add(writtenMs, r.Key, r.Value)
			written = append(written, r)
		}
		b := w.Build()
		stats, err := batch.Scan(b)
		must(t, err)
		_, err = log.Append(b, stats, 0, storage.FromCoordinator)
		must(t, err)
	}
	must(t, log.Roll())
	must(t, log.Sync(math.MaxInt64))
	log.SetHighWatermark(math.MaxInt64)
	return log, written
}

func isErased(key []byte) bool { return bytes.HasSuffix(key, []byte("77")) }

// checkSurvivors returns the bytes of the log, which must hold each key's last record, those
// without a key, and no other.
func checkSurvivors(t *testing.T, log *storage.Log, written []batch.Record, erasing bool) (content []byte) {
	nameOf := func(key []byte, offset batch.Offset) string {
		if key == nil {
			return fmt.Sprint("no key at ", offset)
		}
		return string(key)
	}
	last := map[string]batch.Offset{}
	for offset, r := range written {
		if !erasing || !isErased(r.Key) {
			last[nameOf(r.Key, batch.Offset(offset))] = batch.Offset(offset)
		}
	}
	must(t, log.Scan(0, log.Offsets().End, func(b batch.Batch) error {
		for r, err := range b.Records() {
			must(t, err)
			_, stamped := b.DeleteHorizonMs()
			if offset, ok := last[nameOf(r.Key, r.Offset)]; !ok || offset != r.Offset || !bytes.Equal(r.Value, written[offset].Value) {
				t.Fatalf("offset %d is left of key %s", r.Offset, r.Key)
			} else if r.Tombstone() && !stamped {
				t.Fatalf("the tombstone at offset %d has no horizon", offset)
			}
			delete(last, nameOf(r.Key, r.Offset))
		}
		content = append(content, b...)
		return nil
	}))
	if len(last) > 0 {
		t.Fatalf("%d keys are lost", len(last))
	}
	return content
}

func TestAnyNumberOfCoresLeavesTheSameLog(t *testing.T) {
	for name, c := range map[string]struct {
		keys    int
		erasing bool
	}{"few keys": {keys: 5000}, "more keys than memory": {keys: 80_000}, "an erasure": {keys: 5000, erasing: true}} {
		t.Run(name, func(t *testing.T) {
			var contents [][]byte
			var results []Result
			for _, cores := range []func() int{nil, allCores} {
				log, written := mixedLog(t, c.keys)
				job := Job{
					Settings: policy.Settings{Topic: compacted}, NowMs: writtenMs + 1,
					Compact: true, KeyMemoryBytes: 256 << 10, Cores: cores,
				}
				if c.erasing {
					job.Erase = &Erasure{Fence: log.Offsets().End, Match: isErased}
				}
				result, err := Run(t.Context(), log, job)
				must(t, err)
				if helped := result.Helpers > 0; helped != (cores != nil) {
					t.Fatalf("it had %d helpers", result.Helpers)
				}
				result.Helpers, result.BytesRead = 0, 0 // what is read twice depends on the sweep's secret
				contents, results = append(contents, checkSurvivors(t, log, written, c.erasing)), append(results, result)
			}
			if !slices.Equal(contents[0], contents[1]) || results[0] != results[1] {
				t.Fatalf("one core did %+v, several did %+v", results[0], results[1])
			}
		})
	}
}

func TestASweepThatIsSparedNoCoreUsesOne(t *testing.T) {
	log, written := mixedLog(t, 80_000)
	_, err := Run(t.Context(), log, Job{
		Settings: policy.Settings{Topic: compacted}, NowMs: writtenMs + 1,
		Compact: true, KeyMemoryBytes: 256 << 10, Cores: func() int { return 0 },
	})
	must(t, err)
	checkSurvivors(t, log, written, false)
}
