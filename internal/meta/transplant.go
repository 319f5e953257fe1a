package meta

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
)

// Claim is the first entry that a shared store gets, while it is still empty.
// It shows that the entries which follow are Winnow's. copyOf is the id of the
// cluster that is about to be copied there, or empty for a new cluster.
func Claim(copyOf string) Entry {
	text, _ := json.Marshal(map[string]string{"copy_of": copyOf}) // Strings always encode.
	return Entry{Key: ClaimKey, Value: append([]byte(versionPrefix), text...)}
}

// Transplant makes the content of from that of to, which must hold the Claim
// for it. The cluster's id goes last, so that a copy which was cut short is
// unused, and can be made again. A finished one is left as it is.
func Transplant(ctx context.Context, from, to Store) error {
	source, err := ReadAll(ctx, from)
	if err != nil {
		return err
	}
	target, err := ReadAll(ctx, to)
	if err != nil {
		return err
	}
	sourceID, sourceErr := StoredClusterID(source.Entries)
	targetID, targetErr := StoredClusterID(target.Entries)
	switch err := errors.Join(sourceErr, targetErr); {
	case err != nil || sourceID == "" || sourceID == targetID:
		return err
	case targetID != "":
		return ForeignFolder(sourceID, targetID)
	}

	deletions, err := undoUnfinishedCopy(target.Entries, Claim(sourceID))
	if err != nil {
		return err
	}
	var body, last []Entry
	for _, entry := range source.Entries {
		if entry.Key == ClusterKey {
			last = append(last, entry)
		} else {
			body = append(body, entry)
		}
	}
	for _, writes := range [][]Entry{deletions, body, last} {
		if err := writeUnfounded(ctx, to, writes); err != nil {
			return err
		}
	}
	return nil
}

// undoUnfinishedCopy returns the deletions that leave only the claim. It refuses
// if any entry could be another's.
func undoUnfinishedCopy(entries []Entry, claim Entry) (deletions []Entry, err error) {
	isClaim := func(e Entry) bool { return e.Key == claim.Key && bytes.Equal(e.Value, claim.Value) }
	if !slices.ContainsFunc(entries, isClaim) {
		return nil, errors.New("the metadata store was not claimed for this node's metadata")
	}
	for _, entry := range entries {
		switch {
		case isClaim(entry):
		case knownKind(entry.Key) && Versioned(entry.Value):
			deletions = append(deletions, Entry{Key: entry.Key})
		default:
			return nil, fmt.Errorf("the metadata store holds a key that is not this cluster's: %.200q", entry.Key)
		}
	}
	return deletions, nil
}

func writeUnfounded(ctx context.Context, store Store, writes []Entry) error {
	for len(writes) > 0 {
		n := 1
		for n < len(writes) && store.Limits().Allow(Txn{Writes: writes[:n+1]}) {
			n++
		}
		if _, err := store.Commit(ctx, Txn{Guards: []Guard{{Key: ClusterKey}}, Writes: writes[:n]}); err != nil {
			return fmt.Errorf("copying this node's metadata to the cluster: %w", err)
		}
		writes = writes[n:]
	}
	return nil
}
