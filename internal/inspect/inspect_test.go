package inspect_test

import (
	"bytes"
	"fmt"
	"path"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/winnow/winnow/internal/batch"
	"github.com/winnow/winnow/internal/inspect"
	"github.com/winnow/winnow/internal/vfs"
	"github.com/winnow/winnow/internal/vfs/memfs"
)

const (
	first  = "/kafka/users-0/00000000000000000000"
	second = "/kafka/users-0/00000000000000000003"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// build makes a batch of "key=value" records; a bare key is a tombstone.
func build(base batch.Offset, codec batch.Codec, records ...string) []byte {
	builder := batch.Builder{Codec: codec}
	for _, record := range records {
		key, value, _ := bytes.Cut([]byte(record), []byte("="))
		builder.Add(1000, key, value)
	}
	b := builder.Build()
	b.SetBaseOffset(base)
	return b
}

// kafkaFolder has what a stopped Kafka leaves: padded files, and files on their way out.
func kafkaFolder(t *testing.T, changes map[string][]byte) *memfs.FS {
	disk := memfs.New()
	for _, files := range []map[string][]byte{{
		"/kafka/meta.properties":             []byte("version=1\r\ncluster.id=abc\r\nnode.id=7\r\n"),
		"/kafka/log-start-offset-checkpoint": []byte("0\n1\nusers 0 1\n"),
		first + ".log":                       slices.Concat(build(0, batch.Zstd, "alice=1", "bob=1"), build(2, batch.None, "carol=alice")),
		first + ".log.deleted":               build(0, batch.Gzip, "alice=old"),
		second + ".log":                      slices.Concat(build(3, batch.None, "alice"), make([]byte, 1000)),
		second + ".index":                    make([]byte, 80),
		"/kafka/users-0.0123-delete/00000000000000000009.log": build(9, batch.LZ4, "alice=older"),
	}, changes} {
		for name, data := range files {
			must(t, vfs.MkdirAll(disk, path.Dir(name)))
			must(t, vfs.WriteFile(disk, name, data))
		}
	}
	return disk
}

func TestEveryKindOfPathIsRecognised(t *testing.T) {
	options := inspect.Options{FS: kafkaFolder(t, nil)}
	for name, want := range map[string]string{
		"/kafka":               "data_folder: users-0 1-4 has 4 with 1 tombstones; users-0.0123-delete 9-10 has 1 with 0 tombstones;",
		"/kafka/users-0/":      "partition: users-0 1-4 has 4 with 1 tombstones;",
		first + ".log.deleted": "segment: users-0 0-1 has 1 with 0 tombstones;",
		second + ".index":      "table:",
	} {
		report, err := inspect.Path(t.Context(), name, options)
		must(t, err)
		got := string(report.Kind) + ":"
		for _, p := range report.Partitions {
			got += fmt.Sprintf(" %s %d-%d has %d with %d tombstones;", p.Name, p.StartOffset, p.EndOffset, p.Records, p.Tombstones)
		}
		if got != want || !report.OK {
			t.Errorf("%s: got %q, OK %v; want %q", name, got, report.OK, want)
		}
	}
	must(t, options.FS.Mkdir("/empty"))
	for name, want := range map[string]string{"/empty": "neither", "/absent": "no such file", "/kafka/meta.properties": "not a segment"} {
		if _, err := inspect.Path(t.Context(), name, options); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", name, err, want)
		}
	}
}

func TestDamageAndWrongIndexesAreLocated(t *testing.T) {
	damaged := bytes.Replace(build(4, batch.None, "alice=2"), []byte("2"), []byte("3"), 1)
	good := build(3, batch.None, "bob=2")
	report, err := inspect.Path(t.Context(), second+".log", inspect.Options{FS: kafkaFolder(t, map[string][]byte{
		second + ".log":   slices.Concat(good, damaged, build(5, batch.None, "bob=3"), good[:30]),
		second + ".index": {0, 0, 0, 9, 0, 0, 0, 1},
	})})
	must(t, err)
	s := report.Partitions[0].Segments[0]
	want := []inspect.Damage{
		{Position: int64(len(good)), Bytes: int64(len(damaged)), FirstOffset: 4, NextOffset: 5},
		{Position: s.Bytes - 30, Bytes: 30, FirstOffset: 6, NextOffset: -1},
	}
	if report.OK || !slices.Equal(s.Damage, want) || len(s.Batches) != 2 || s.Index != "wrong" {
		t.Errorf("got %+v", s)
	}
}

func TestKeyIsFoundWhereverItLies(t *testing.T) {
	disk := kafkaFolder(t, map[string][]byte{
		"/kafka/notes.txt":   slices.Concat(make([]byte, 1<<20-2), []byte("alice")),
		"/kafka/server.log":  []byte("a text log is no damaged segment"),
		"/kafka/copy.bak":    build(7, batch.Snappy, "alice=copied"),
		second + ".log.swap": build(3, batch.None, "alice=torn")[:batch.HeaderSize+12],
	})
	search, err := inspect.Key(t.Context(), disk, "/kafka", []byte("alice"))
	must(t, err)
	var got []string
	for _, m := range search.Matches {
		got = append(got, fmt.Sprint(strings.TrimLeft(path.Base(m.File), "0"), " ", m.Type, " ", m.Offset))
	}
	want := []string{"copy.bak value 7", "notes.txt bytes -1", ".log value 0", ".log.deleted value 0", "3.log tombstone 3", "3.log.swap bytes -1", "9.log value 9"}
	if !slices.Equal(got, want) || search.DamagedBytes != batch.HeaderSize+12 {
		t.Errorf("got %q with %d damaged bytes, want %q", got, search.DamagedBytes, want)
	}
	if search, err := inspect.Key(t.Context(), disk, "/kafka", []byte("7")); search.Found || err != nil {
		t.Errorf("a one-byte key gave %+v, %v", search, err)
	}
}

func TestSearchGoesOnPastWhatItMayNotRead(t *testing.T) {
	disk := kafkaFolder(t, map[string][]byte{"/kafka/lost+found/1": nil})
	disk.Intercept(func(call memfs.Call) error {
		if call.Op == memfs.OpList && path.Base(call.Name) == "lost+found" {
			return syscall.EACCES
		}
		return nil
	})
	search, err := inspect.Key(t.Context(), disk, "/kafka", []byte("bob"))
	if err != nil || !search.Found || !slices.Equal(search.Unreadable, []string{"/kafka/lost+found"}) {
		t.Errorf("got %+v, %v", search, err)
	}
}

func TestDamagedLogStartIsReportedWithTheRest(t *testing.T) {
	report, err := inspect.Path(t.Context(), "/kafka", inspect.Options{FS: kafkaFolder(t, map[string][]byte{"/kafka/users-0/winnow.state": []byte("WSTA")})})
	must(t, err)
	if report.OK || len(report.Faults) != 1 || !strings.Contains(report.Faults[0], "users-0/winnow.state") || len(report.Partitions) != 2 {
		t.Errorf("got %+v", report)
	}
}

func TestListsAreBounded(t *testing.T) {
	one := batch.Batch(build(0, batch.None, "k=v"))
	var log []byte
	for offset := range batch.Offset(inspect.MaxListed + 2) {
		one.SetBaseOffset(offset)
		log = append(log, one...)
	}
	disk := kafkaFolder(t, map[string][]byte{first + ".log": log})
	report, err := inspect.Path(t.Context(), first+".log", inspect.Options{FS: disk})
	must(t, err)
	if s := report.Partitions[0].Segments[0]; len(s.Batches) != inspect.MaxListed || report.UnlistedBatches != 2 || s.Records != inspect.MaxListed+2 {
		t.Errorf("listed %d batches of %d, and left out %d", len(s.Batches), s.Records, report.UnlistedBatches)
	}
	search, err := inspect.Key(t.Context(), disk, first+".log", []byte("k"))
	if err != nil || len(search.Matches) != inspect.MaxListed || search.UnlistedMatches != 2 {
		t.Errorf("listed %d matches, and left out %d: %v", len(search.Matches), search.UnlistedMatches, err)
	}
}
