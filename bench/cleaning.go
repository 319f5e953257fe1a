package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/winnow/winnow/internal/batch"
	"github.com/winnow/winnow/test/harness"
)

func init() {
	register(Row{Name: "compact", Order: 10, Title: "Compact, 8.5 records a key", Measure: compaction(batch.None, recordsPerKey)})
	register(Row{Name: "compact-lz4", Order: 11, Title: "The same in lz4", Measure: compaction(batch.LZ4, recordsPerKey)})
	register(Row{Name: "compact-zstd", Order: 12, Title: "The same in zstd", Measure: compaction(batch.Zstd, recordsPerKey)})
	register(Row{Name: "compact-unique", Order: 13, Title: "Compact, all keys different", Measure: compaction(batch.None, 1)})
	register(Row{Name: "overwrite", Order: 14, Title: "Overwrite the newest 1% of a clean log", Measure: overwrite})
	register(Row{
		Name: "compact-large", Order: 15, Title: "Compact ten times as much, all keys different",
		WinnowOnly: true, Extra: true, Measure: largeCompaction,
	})
}

// A record dated one step later than the last closes the active segment.
const (
	rollStep = 2 * time.Hour
	// closerKey is above every other key. Each record that closes a segment has its own.
	closerKey = 1 << 28
)

// subject is a topic of one partition, and what has been written to it.
type subject struct {
	*Bench
	node     *harness.Node
	topic    string
	datasets []dataset
	next     dataset // where, and at what time, the next records go
}

func (b *Bench) startCleaner() *harness.Node {
	if b.Kind == harness.Kafka {
		return b.Start("log.cleaner.backoff.ms=20")
	}
	return b.Start()
}

// newSubject makes a topic that keeps everything until it is told to compact.
func (b *Bench) newSubject(node *harness.Node, topic string, segmentBytes int) *subject {
	node.CreateTopic(topic, 1, 1, "retention.ms=-1", "min.cleanable.dirty.ratio=0.0001", "file.delete.delay.ms=0",
		fmt.Sprint("segment.bytes=", segmentBytes), fmt.Sprint("segment.ms=", (rollStep/2).Milliseconds()))
	began := time.Now().Truncate(24 * time.Hour).Add(-time.Duration(b.Repeats+3) * rollStep)
	return &subject{Bench: b, node: node, topic: topic, next: dataset{timestampMs: began.UnixMilli()}}
}

// compressed keeps the compressed datasets, which take longer to make than to load.
var compressed = map[compressedName][]batch.Batch{}

type compressedName struct {
	codec batch.Codec
	count int64
}

func (s *subject) write(count int64, codec batch.Codec, keyOf func(offset int64) int64) {
	d := s.next
	d.count, d.codec, d.keyOf = count, codec, keyOf
	batches := d.batches()
	if codec != batch.None {
		name := compressedName{codec, count}
		if compressed[name] == nil {
			for b := range batches {
				compressed[name] = append(compressed[name], slices.Clone(b)) // without its spare room
			}
		}
		batches = slices.Values(compressed[name])
	}
	s.load(s.node, s.topic, batches)
	s.datasets, s.next.first = append(s.datasets, d), d.first+count
}

// roll closes the active segment, with a record that stays out of the cleaning.
func (s *subject) roll() {
	s.next.timestampMs += rollStep.Milliseconds()
	key := closerKey + int64(len(s.datasets))
	s.write(1, batch.None, func(int64) int64 { return key })
}

func (s *subject) compact() { s.node.AlterTopic(s.topic, "cleanup.policy=compact") }

// cost is what a cleaning took of a broker.
type cost struct{ cpuSeconds, seconds, writtenMiB, fetchedMiB float64 }

// clean times from trigger until the broker has compacted all closed segments.
func (s *subject) clean(trigger func()) cost {
	syscall.Sync()
	before := s.checkpoint()
	cpuSeconds, writtenMiB, fetchedMiB, began := s.CPUSeconds(s.node), s.WrittenMiB(s.node), s.FetchedMiB(s.node), time.Now()
	trigger()
	for !s.cleaned(before) {
		if s.Context().Err() != nil || time.Since(began) > 10*time.Minute {
			s.Fatalf("%s was not compacted in %v", s.topic, time.Since(began))
		}
		time.Sleep(5 * time.Millisecond)
	}
	return cost{
		cpuSeconds: s.CPUSeconds(s.node) - cpuSeconds, seconds: time.Since(began).Seconds(),
		writtenMiB: s.WrittenMiB(s.node) - writtenMiB, fetchedMiB: s.FetchedMiB(s.node) - fetchedMiB,
	}
}

// checkpoint reads the file in which the broker notes how far it has compacted,
// which is its last step. So waiting costs the brokers nothing.
func (s *subject) checkpoint() string {
	path := filepath.Join(s.node.DataDir, "cleaner-offset-checkpoint")
	if s.Kind == harness.Winnow {
		path = filepath.Join(s.node.PartitionDir(s.topic, 0), "winnow.cleaning")
	}
	content, _ := os.ReadFile(path) // absent at first
	return string(content)
}

// cleaned relies on Winnow's compacting all that is closed in one sweep. Kafka may need several.
func (s *subject) cleaned(checkpointBefore string) bool {
	checkpoint := s.checkpoint()
	if s.Kind == harness.Winnow {
		return checkpoint != checkpointBefore
	}
	return strings.Contains(checkpoint, fmt.Sprintf("\n%s 0 %d\n", s.topic, s.next.first-1))
}

func (s *subject) finish() {
	s.verify(s.node, s.topic, s.datasets)
	_, err := s.node.Admin().DeleteTopic(s.Context(), s.topic)
	harness.Check(s, err)
}

func (b *Bench) reportCost(c cost) {
	b.Report("broker CPU", c.cpuSeconds, "s")
	b.Report("time", c.seconds, "s")
	b.Report("written", c.writtenMiB, "MiB")
}

// loaded makes a topic whose records are all in closed segments, and synced.
func (b *Bench) loaded(node *harness.Node, topic string, bytes int64, codec batch.Codec, perKey float64) *subject {
	s, count := b.newSubject(node, topic, 64<<20), bytes/recordBytes
	keyOf := uniqueKeys
	if perKey > 1 {
		keyOf = randomKeys(count, perKey)
	}
	s.write(count, codec, keyOf)
	s.roll()
	syscall.Sync()
	return s
}

// loadAndCompact returns the broker's CPU time for loading, and the cleaning's cost.
func (b *Bench) loadAndCompact(node *harness.Node, topic string, bytes int64, codec batch.Codec, perKey float64) (float64, cost) {
	before := b.CPUSeconds(node)
	s := b.loaded(node, topic, bytes, codec, perKey)
	loading := b.CPUSeconds(node) - before
	cleaning := s.clean(s.compact)
	s.finish()
	return loading, cleaning
}

// warmUpBytes is enough for the JVM to have compiled its cleaner fully.
const warmUpBytes = 128 << 20

func compaction(codec batch.Codec, perKey float64) func(*Bench) {
	return func(b *Bench) {
		node := b.startCleaner()
		b.loadAndCompact(node, "warm-up", min(warmUpBytes, b.Bytes), codec, perKey)
		for run := range b.Repeats {
			loading, cleaning := b.loadAndCompact(node, fmt.Sprint("run-", run), b.Bytes, codec, perKey)
			b.reportCost(cleaning)
			b.Report("broker CPU to load and compact", loading+cleaning.cpuSeconds, "s")
		}
	}
}

// largeCompaction has far more keys than fit the key memory. A system may keep the
// small log in its page cache and not the large one, so the small one is timed both ways.
func largeCompaction(b *Bench) {
	node := b.startCleaner()
	for run := range b.Repeats {
		_, cached := b.loadAndCompact(node, fmt.Sprint("cached-", run), b.Bytes, batch.None, 1)
		s := b.loaded(node, fmt.Sprint("uncached-", run), b.Bytes, batch.None, 1)
		s.evict()
		uncached := s.clean(s.compact)
		s.finish()
		_, large := b.loadAndCompact(node, fmt.Sprint("large-", run), 10*b.Bytes, batch.None, 1)
		b.reportCost(large)
		b.Report("read from the disk", large.fetchedMiB, "MiB")
		b.Report("time, against a tenth in the page cache", large.seconds/cached.seconds, "times")
		b.Report("time, against a tenth on the disk", large.seconds/uncached.seconds, "times")
	}
	b.Report("peak memory of the process", b.PeakMiB(node), "MiB")
}

// evict drops the partition's segments, which are synced, from the page cache.
func (s *subject) evict() {
	paths, err := filepath.Glob(filepath.Join(s.node.PartitionDir(s.topic, 0), "*.log"))
	harness.Check(s, err)
	for _, path := range paths {
		file, err := os.Open(path)
		harness.Check(s, err)
		harness.Check(s, errors.Join(unix.Fadvise(int(file.Fd()), 0, 0, unix.FADV_DONTNEED), file.Close()))
	}
}

// overwrite uses the first cleaning, of the whole log, as its warm-up. The first
// overwrite stands apart, since it is then that Winnow writes its key indexes.
func overwrite(b *Bench) {
	s := b.newSubject(b.startCleaner(), "table", 32<<20)
	keys := overwrittenLogKeys(b.Bytes)
	s.write(keys, batch.None, uniqueKeys)
	s.roll()
	s.clean(s.compact)
	for run := range 1 + b.Repeats {
		s.write(keys/100, batch.None, newestKeys(keys, int64(run+1))) // each roll has added a record
		time.Sleep(200 * time.Millisecond)                            // the cleaner's rest between two sweeps is not its cost
		if c := s.clean(s.roll); run > 0 {
			b.reportCost(c)
		} else {
			b.Report("broker CPU, the first time", c.cpuSeconds, "s")
			b.Report("written, the first time", c.writtenMiB, "MiB")
		}
	}
	s.finish()
}
