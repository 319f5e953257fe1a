// Package boltstore is the metadata store of a single node: a bbolt file,
// served from memory.
package boltstore

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"math"
	"os"
	"path/filepath"
	"runtime/debug"
	"time"

	"go.etcd.io/bbolt"

	"github.com/winnow/winnow/internal/meta"
	"github.com/winnow/winnow/internal/meta/memstore"
)

// FileName is the store's name in a data folder.
const FileName = "metadata.db"

// The file has one bucket, whose name carries the format's version and whose
// sequence is the store's revision. Each value is
//
//	CRC32C of the key and the rest (4) | revision (8) | the entry's value
//
// bbolt does not checksum its data pages, and one wrong digit in a retention
// time deletes data. Keys under a lease are not written: they end with the process.
var bucketName = []byte("entries.v1")

const headerBytes = 4 + 8

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// Store implements meta.Store.
type Store struct {
	*memstore.Store
	db *bbolt.DB
}

// Open loads the file at path, creating it if need be.
func Open(path string) (*Store, error) {
	s := new(Store)
	content, err := s.open(path)
	if err != nil {
		if s.db != nil {
			err = errors.Join(err, s.db.Close())
		}
		return nil, fmt.Errorf("opening the metadata in %s: %w", path, err)
	}
	s.Store = memstore.Restore(content, meta.Limits{Keys: math.MaxInt32, Bytes: math.MaxInt32}, s.persist)
	return s, nil
}

func (s *Store) open(path string) (content meta.Update, err error) {
	// bbolt panics on a page that is not what it should be, and faults on one
	// past the end of the file.
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("the file is damaged: %v", cause)
		}
	}()
	_, statErr := os.Stat(path)
	if s.db, err = bbolt.Open(path, 0o600, &bbolt.Options{Timeout: time.Second}); err != nil {
		return content, err
	}
	if statErr != nil {
		return content, syncFolder(filepath.Dir(path))
	}
	return load(s.db)
}

func syncFolder(path string) error {
	folder, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(folder.Sync(), folder.Close())
}

func load(db *bbolt.DB) (content meta.Update, err error) {
	err = db.View(func(tx *bbolt.Tx) error {
		return tx.ForEach(func(name []byte, bucket *bbolt.Bucket) error {
			if !bytes.Equal(name, bucketName) {
				return errors.New("the file is damaged, or was written by a newer version of Winnow")
			}
			content.Revision = meta.Revision(bucket.Sequence())
			return bucket.ForEach(func(key, stored []byte) error {
				if len(stored) < headerBytes || binary.BigEndian.Uint32(stored) != checksum(key, stored[4:]) {
					return fmt.Errorf("the file is damaged at key %q", key)
				}
				content.Entries = append(content.Entries, meta.Entry{
					Key:      string(key),
					Value:    bytes.Clone(stored[headerBytes:]),
					Revision: meta.Revision(binary.BigEndian.Uint64(stored[4:])),
				})
				return nil
			})
		})
	})
	return content, err
}

func checksum(key, rest []byte) uint32 {
	return crc32.Update(crc32.Checksum(key, castagnoli), castagnoli, rest)
}

func (s *Store) persist(u meta.Update) error {
	if len(u.Entries) == 1 && u.Entries[0].Lease != 0 && u.Entries[0].Value == nil {
		return nil // The end of a session, which was never written.
	}
	return s.db.Update(func(tx *bbolt.Tx) error {
		bucket, err := tx.CreateBucketIfNotExists(bucketName)
		if err != nil {
			return err
		}
		for _, entry := range u.Entries {
			if err := write(bucket, entry); err != nil {
				return err
			}
		}
		return bucket.SetSequence(uint64(u.Revision))
	})
}

func write(bucket *bbolt.Bucket, entry meta.Entry) error {
	key := []byte(entry.Key)
	if entry.Value == nil || entry.Lease != 0 {
		return bucket.Delete(key)
	}
	stored := make([]byte, 4, headerBytes+len(entry.Value))
	stored = binary.BigEndian.AppendUint64(stored, uint64(entry.Revision))
	stored = append(stored, entry.Value...)
	binary.BigEndian.PutUint32(stored, checksum(key, stored[4:]))
	return bucket.Put(key, stored)
}

func (s *Store) Close() error { return errors.Join(s.Store.Close(), s.db.Close()) }
