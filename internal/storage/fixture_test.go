package storage_test

import (
	"errors"
	"fmt"
	"io"
	"math"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/winnow/winnow/internal/batch"
	"github.com/winnow/winnow/internal/meta"
	"github.com/winnow/winnow/internal/storage"
	"github.com/winnow/winnow/internal/vfs"
	"github.com/winnow/winnow/internal/vfs/memfs"
)

const (
	dataDir = "/data"
	logDir  = dataDir + "/orders-0"
	noLimit = math.MaxInt32
)

var (
	orders   = meta.TopicPartition{Topic: "orders"}
	ordersID = meta.TopicID{1}
	roomy    = storage.Settings{SegmentBytes: 1 << 30, RollMs: math.MaxInt64, IndexBytes: 10 << 20, IndexIntervalBytes: 200}
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantCode(t testing.TB, err error, code *kerr.Error) {
	t.Helper()
	if !errors.Is(err, code) {
		t.Fatalf("got %v, want %s", err, code.Message)
	}
}

// fixture is one log on a simulated disk, inside a synctest bubble.
type fixture struct {
	*testing.T
	*storage.Log
	disk     *memfs.FS
	store    *storage.Store
	settings storage.Settings
	epoch    batch.Epoch
}

func withLog(t *testing.T, test func(f *fixture)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		f := &fixture{T: t, settings: roomy}
		f.open(memfs.New())
		defer func() { f.abandon() }()
		test(f)
	})
}

func (f *fixture) open(disk *memfs.FS) {
	f.Helper()
	var err error
	f.disk = disk
	f.store, err = storage.Open(storage.Options{Dirs: []string{dataDir}, FS: disk, MaxOpenFiles: 3})
	must(f.T, err)
	f.Log, err = f.store.OpenLog(orders, ordersID, f.settings)
	must(f.T, err)
}

// abandon stops the store, whose disk is no longer of interest.
func (f *fixture) abandon() {
	f.disk.Intercept(nil)
	if err := f.store.Close(0); err != nil {
		f.Logf("closing: %v", err)
	}
}

func (f *fixture) restart() {
	f.Helper()
	must(f.T, f.store.Close(0))
	f.open(f.disk)
}

// restartOn goes on with an image of the disk, as taken by Kill or Crash.
func (f *fixture) restartOn(image *memfs.FS) {
	f.Helper()
	f.abandon()
	f.open(image)
}

// killed waits for background work and returns the disk as kill -9 leaves it.
func (f *fixture) killed() *memfs.FS {
	synctest.Wait()
	return f.disk.Kill()
}

func (f *fixture) configure(change func(*storage.Settings)) {
	change(&f.settings)
	f.SetSettings(f.settings)
}

// build makes a batch of "key=value" records; a bare key is a tombstone.
func build(producer *batch.Producer, timestampMs int64, records ...string) batch.Batch {
	builder := batch.Builder{Producer: producer}
	for _, record := range records {
		if key, value, ok := strings.Cut(record, "="); ok {
			builder.Add(timestampMs, []byte(key), []byte(value))
		} else {
			builder.Add(timestampMs, []byte(key), nil)
		}
	}
	return builder.Build()
}

func statsOf(t testing.TB, b batch.Batch) batch.Stats {
	t.Helper()
	stats, err := batch.Scan(b)
	must(t, err)
	return stats
}

func (f *fixture) try(b batch.Batch) (storage.Appended, error) {
	return f.Append(b, statsOf(f.T, b), f.epoch, storage.FromClient)
}

func (f *fixture) add(b batch.Batch) storage.Appended {
	f.Helper()
	appended, err := f.try(b)
	must(f.T, err)
	return appended
}

func (f *fixture) put(records ...string) { f.Helper(); f.add(build(nil, 1000, records...)) }

func (f *fixture) mark(producerID int64, commit bool) {
	f.Helper()
	f.add(batch.NewMarker(producerID, 0, batch.Marker{Commit: commit}, 1000))
}

func (f *fixture) roll() { f.Helper(); must(f.T, f.Roll()) }
func (f *fixture) sync() { f.Helper(); must(f.T, f.Sync(f.Offsets().End)) }

// fill writes segments of batches of one record, numbered from the log's end.
func (f *fixture) fill(segments, batches int) {
	f.Helper()
	for range segments {
		for range batches {
			f.put(fmt.Sprintf("key-%04d=value-%04[1]d", f.Offsets().End))
		}
		f.roll()
	}
}

// filter rewrites segments with the records that keep wants, and leaves an
// empty header where a batch loses them all.
func filter(l *storage.Log, keep func(batch.Offset) bool, keepHeader func(batch.Batch) bool, inputs ...*storage.Segment) error {
	w, err := l.Rewrite(inputs...)
	if err != nil {
		return err
	}
	defer w.Abort()
	for _, s := range inputs {
		err := s.Scan(func(_ int64, b batch.Batch) error {
			out, stats, err := filtered(b, keep)
			if err != nil || (out.Count() == 0 && !keepHeader(b)) {
				return err
			}
			return w.Append(out, stats)
		})
		if err != nil {
			return err
		}
	}
	return w.Commit()
}

func filtered(b batch.Batch, keep func(batch.Offset) bool) (batch.Batch, batch.Stats, error) {
	var kept []bool
	var any bool
	for record, err := range b.Records() {
		if err != nil {
			return nil, batch.Stats{}, err
		}
		kept = append(kept, keep(record.Offset))
		any = any || keep(record.Offset)
	}
	if !any {
		return batch.AppendEmpty(nil, b), batch.Stats{}, nil
	}
	var r batch.Reader
	r.Reset(b)
	return r.Filter(nil, 0, func(i int) bool { return kept[i] })
}

func always(batch.Batch) bool { return true }
func never(batch.Batch) bool  { return false }

func except(offsets ...batch.Offset) func(batch.Offset) bool {
	return func(offset batch.Offset) bool {
		for _, o := range offsets {
			if o == offset {
				return false
			}
		}
		return true
	}
}

func batchesOf(t testing.TB, records *storage.Records) []batch.Batch {
	t.Helper()
	data, err := io.ReadAll(io.NewSectionReader(records, 0, int64(records.Len())))
	must(t, errors.Join(err, records.Close()))
	var batches []batch.Batch
	for len(data) > 0 {
		b, err := batch.Parse(data)
		must(t, err)
		must(t, b.Verify())
		batches, data = append(batches, b), data[len(b):]
	}
	return batches
}

// describe gives "first-last" for each batch, with "e" after an empty one.
func describe(batches []batch.Batch) string {
	var parts []string
	for _, b := range batches {
		part := fmt.Sprintf("%d-%d", b.BaseOffset(), b.LastOffset())
		if b.Count() == 0 {
			part += "e"
		}
		parts = append(parts, part)
	}
	return strings.Join(parts, " ")
}

func (f *fixture) wantRead(req storage.ReadRequest, want string) {
	f.Helper()
	records, err := f.Read(req)
	must(f.T, err)
	if got := describe(batchesOf(f.T, records)); got != want {
		f.Errorf("%+v gave %q, want %q", req, got, want)
	}
}

// consume reads the whole log as a consumer does, and returns the records' offsets.
func (f *fixture) consume() []batch.Offset {
	f.Helper()
	var offsets []batch.Offset
	for at, end := f.Offsets().Start, f.Offsets().End; at < end; {
		records, err := f.Read(storage.ReadRequest{Offset: at, UpTo: end, MaxBytes: 1000, AtLeastOne: true})
		must(f.T, err)
		for _, b := range batchesOf(f.T, records) {
			for record, err := range b.Records() {
				if must(f.T, err); record.Offset >= at {
					offsets = append(offsets, record.Offset)
				}
			}
		}
		if records.Next <= at {
			f.Fatalf("a consumer is stuck at offset %d", at)
		}
		at = records.Next
	}
	return offsets
}

func (f *fixture) wantRange(start, end batch.Offset) {
	f.Helper()
	if got := f.Offsets(); got.Start != start || got.End != end {
		f.Fatalf("the log runs from %d to %d, want %d to %d", got.Start, got.End, start, end)
	}
}

func (f *fixture) wantGone(text string) {
	f.Helper()
	if files := f.disk.Find([]byte(text)); files != nil {
		f.Errorf("%q is still in %q", text, files)
	}
}

func segmentFile(base int, ext string) string { return fmt.Sprintf("%s/%020d%s", logDir, base, ext) }

func edit(t testing.TB, disk vfs.FS, path string, change func([]byte) []byte) {
	t.Helper()
	data, err := vfs.ReadFile(disk, path)
	must(t, err)
	must(t, vfs.WriteFileSync(disk, path, change(data)))
}

func flip(pos int, bits byte) func([]byte) []byte {
	return func(data []byte) []byte {
		data[pos] ^= bits
		return data
	}
}
