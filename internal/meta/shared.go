package meta

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"

	"github.com/winnow/winnow/internal/config"
)

// Opener connects a node to its cluster's store, and waits for a quorum.
// Package quorum has the one that exists; it is passed around as a function so
// that programs which run only single nodes do not link etcd.
type Opener func(context.Context, Applicant) (SharedStore, error)

// Applicant is a node that asks for its cluster's store.
type Applicant struct {
	Static config.Values
	// Folder is the first data folder, locked by the caller.
	Folder string
	// ClusterID is the folder's, or empty if it is new.
	ClusterID string
	// Own is the store that the folder had as a single node, or nil. Its
	// content becomes the cluster's.
	Own    Store
	Logger *slog.Logger
}

// SharedStore is a Store that several nodes use.
type SharedStore interface {
	Store
	// Failed delivers a fault that the node must stop for.
	Failed() <-chan error
	// OutOfSpace reports whether writes get ErrNoSpace, as far as the store has said.
	OutOfSpace() (full, known bool)
	// Quorum describes the voters. It has none if the store is an outside etcd.
	Quorum(ctx context.Context) Quorum
}

// Quorum is the state of the nodes that keep a SharedStore.
type Quorum struct {
	// Leader is the voter that orders the writes, or NoNode.
	Leader int32
	Term   int64
	Voters []Voter
}

// Voter is one member of a Quorum.
type Voter struct {
	ID       int32
	Listener Listener
	// Index is how far the voter has applied the store's log, or -1 if it did
	// not answer.
	Index int64
}

// Mark returns an entry that says nothing but that a lease is alive. Images
// ignore it, if its key is of no kind that they know.
func Mark(key string, lease LeaseID) Entry {
	return Entry{Key: key, Value: []byte(versionPrefix), Lease: lease}
}

// StoredClusterID reads the cluster's id from a store's content. It is empty if
// the cluster has not been founded.
func StoredClusterID(entries []Entry) (string, error) {
	i := slices.IndexFunc(entries, func(e Entry) bool { return e.Key == ClusterKey })
	if i < 0 {
		return "", nil
	}
	image, err := new(Image).Apply(Update{Entries: entries[i : i+1]})
	if err != nil {
		return "", err
	}
	return image.ClusterID(), nil
}

// ErrForeignFolder marks a data folder that another cluster wrote.
var ErrForeignFolder = errors.New("the data folder belongs to another cluster")

// ForeignFolder returns an ErrForeignFolder that names both clusters.
func ForeignFolder(folderID, clusterID string) error {
	return fmt.Errorf("%w: its cluster.id is %s, and this cluster's is %s", ErrForeignFolder, folderID, clusterID)
}
