package auth

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"unicode/utf8"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/winnow/winnow/internal/errcode"
	"github.com/winnow/winnow/internal/meta"
)

const (
	// rowVersion is the format of the rows that this package stores.
	rowVersion = 1
	// maxRows bounds the ACLs, the SCRAM users and the quotas, each.
	maxRows = 50_000
)

// The namespaces of the metadata that hold the tables.
const (
	aclNamespace   = "acls"
	userNamespace  = "users"
	quotaNamespace = "quotas"
)

// Metadata is where ACLs, SCRAM users and quotas are kept.
type Metadata interface {
	Image() *meta.Image
	Sync(ctx context.Context) error
	Update(ctx context.Context, change func(*meta.Draft) error) error
}

// table is a namespace of metadata records, and a view of them for fast
// look-ups that is rebuilt when they change.
type table[Row, View any] struct {
	namespace string
	metadata  Metadata
	log       *slog.Logger
	// build gets the rows that could be read, and whether those are all.
	build func(rows []Row, complete bool) View

	building sync.Mutex
	built    atomic.Pointer[builtView[View]]
}

type builtView[View any] struct {
	revision meta.Revision
	view     View
}

type storedRow[Row any] struct {
	Version int `json:"version"`
	Row     Row `json:"row"`
}

func (t *table[Row, View]) view() View {
	if built := t.built.Load(); built != nil && built.revision == t.metadata.Image().RecordsRevision(t.namespace) {
		return built.view
	}
	t.building.Lock()
	defer t.building.Unlock()
	image := t.metadata.Image()
	built := t.built.Load()
	if revision := image.RecordsRevision(t.namespace); built == nil || built.revision != revision {
		built = &builtView[View]{revision, t.build(t.rows(image))}
		t.built.Store(built)
	}
	return built.view
}

func (t *table[Row, View]) rows(image *meta.Image) (rows []Row, complete bool) {
	var firstErr error
	for _, record := range image.Records(t.namespace) {
		row, err := t.decode(record.Value)
		if firstErr = cmp.Or(firstErr, err); err == nil {
			rows = append(rows, row)
		}
	}
	if firstErr != nil {
		t.log.Error("cannot read the security metadata", "cause", firstErr)
	}
	return rows, firstErr == nil
}

func (t *table[Row, View]) decode(value []byte) (Row, error) {
	var stored storedRow[Row]
	err := json.Unmarshal(value, &stored)
	if stored.Version > rowVersion {
		err = fmt.Errorf("format %d is newer than this version of Winnow", stored.Version)
	}
	if err != nil {
		return stored.Row, fmt.Errorf("a record in %s: %w", t.namespace, err)
	}
	return stored.Row, nil
}

// keyOf makes a record's key, of fixed length and alphabet, from a row's identity.
func keyOf(identity any) string {
	return fmt.Sprintf("%x", sha256.Sum256(mustMarshal(identity)))
}

func mustMarshal(value any) []byte {
	encoded, err := json.Marshal(value)
	if err != nil {
		panic(err) // rows hold only strings and finite numbers
	}
	return encoded
}

// get returns the zero Row if there is none.
func (t *table[Row, View]) get(draft *meta.Draft, key string) (row Row, err error) {
	if value, ok := draft.Record(t.namespace, key); ok {
		return t.decode(value)
	}
	return row, nil
}

// checkRoom refuses to add the keys to a table that they would overfill.
func (t *table[Row, View]) checkRoom(draft *meta.Draft, keys ...string) error {
	added := 0
	for _, key := range keys {
		if _, exists := draft.Record(t.namespace, key); !exists {
			added++
		}
	}
	if added > 0 && len(draft.Records(t.namespace))+added > maxRows {
		return errcode.New(kerr.PolicyViolation, "a cluster holds at most %d %s", maxRows, t.namespace)
	}
	return nil
}

func (t *table[Row, View]) put(draft *meta.Draft, key string, row Row) {
	putRow(draft, t.namespace, key, row)
}

func putRow[Row any](draft *meta.Draft, namespace, key string, row Row) {
	draft.PutRecord(namespace, key, mustMarshal(storedRow[Row]{rowVersion, row}))
}

// validName reports whether a name survives being stored as JSON, and is of bounded size.
func validName(name string) bool { return len(name) <= maxNameBytes && utf8.ValidString(name) }
