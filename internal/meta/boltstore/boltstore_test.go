package boltstore_test

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"go.etcd.io/bbolt"

	"github.com/winnow/winnow/internal/meta"
	"github.com/winnow/winnow/internal/meta/boltstore"
	"github.com/winnow/winnow/internal/meta/storetest"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func open(t *testing.T, path string) *boltstore.Store {
	t.Helper()
	store, err := boltstore.Open(path)
	check(t, err)
	t.Cleanup(func() { check(t, store.Close()) })
	return store
}

func TestStore(t *testing.T) {
	storetest.Run(t, func(t *testing.T) meta.Store { return open(t, filepath.Join(t.TempDir(), boltstore.FileName)) })
}

// written returns a closed file with one key, and one that was under a lease.
func written(t *testing.T) (string, meta.Revision) {
	path := filepath.Join(t.TempDir(), boltstore.FileName)
	store := open(t, path)
	lease, _, err := store.Grant(t.Context(), time.Second)
	check(t, err)
	revision, err := store.Commit(t.Context(), meta.Txn{Writes: []meta.Entry{
		{Key: "kept", Value: []byte("retention=604800000")},
		{Key: "session", Value: []byte("1"), Lease: lease},
	}})
	check(t, err)
	check(t, store.Close())
	return path, revision
}

func TestRestartKeepsRevisionsAndEndsLeases(t *testing.T) {
	path, revision := written(t)
	content, err := meta.ReadAll(t.Context(), open(t, path))
	check(t, err)
	if content.Revision != revision || len(content.Entries) != 1 || content.Entries[0].Revision != revision {
		t.Fatalf("after a restart the store holds %+v, want one key at revision %d", content, revision)
	}
}

func TestUnreadableFilesAreRefused(t *testing.T) {
	rewrite := func(edit func([]byte) []byte) func(*testing.T, string) {
		return func(t *testing.T, path string) {
			content, err := os.ReadFile(path)
			check(t, err)
			check(t, os.WriteFile(path, edit(content), 0o600))
		}
	}
	for name, test := range map[string]struct {
		spoil func(*testing.T, string)
		want  string
	}{
		"one digit changed": {
			rewrite(func(b []byte) []byte { return bytes.ReplaceAll(b, []byte("=604"), []byte("=004")) }), `damaged at key "kept"`,
		},
		"data pages zeroed": {rewrite(func(b []byte) []byte { clear(b[2*os.Getpagesize():]); return b }), "damaged"},
		"cut short":         {rewrite(func(b []byte) []byte { return b[:2*os.Getpagesize()] }), "damaged"},
		"not a database":    {rewrite(func(b []byte) []byte { return bytes.Repeat([]byte("text"), len(b)) }), "invalid"},
		"a newer format": {func(t *testing.T, path string) {
			db, err := bbolt.Open(path, 0o600, nil)
			check(t, err)
			check(t, db.Update(func(tx *bbolt.Tx) error { _, err := tx.CreateBucket([]byte("entries.v2")); return err }))
			check(t, db.Close())
		}, "newer version"},
	} {
		t.Run(name, func(t *testing.T) {
			path, _ := written(t)
			test.spoil(t, path)
			if _, err := boltstore.Open(path); err == nil || !strings.Contains(err.Error(), test.want) {
				t.Fatalf("got %v, want an error with %q", err, test.want)
			}
		})
	}
}
