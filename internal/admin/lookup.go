package admin

import (
	"encoding/json"
	"slices"

	"github.com/winnow/winnow/internal/scan"
)

// Lookup is a key's latest committed record. In JSON the record's fields stand
// beside the others, so that "value" is where it is in any other record.
type Lookup struct {
	// Found says that the key has a value. Record may also be a tombstone, or nil.
	Found  bool         `json:"found"`
	Record *scan.Record `json:"-"`
	// Partitions are those that hold a record of the key.
	Partitions []int32 `json:"partitions"`
}

// bareLookup is a Lookup without its methods, and so without its record.
type bareLookup Lookup

// MarshalJSON implements json.Marshaler.
func (l Lookup) MarshalJSON() ([]byte, error) {
	own, err := json.Marshal(bareLookup(l))
	if err != nil || l.Record == nil {
		return own, err
	}
	record, err := l.Record.MarshalJSON()
	if err != nil {
		return nil, err
	}
	return slices.Concat(own[:len(own)-len("}")], []byte(","), record[len("{"):]), nil
}

// UnmarshalJSON implements json.Unmarshaler.
func (l *Lookup) UnmarshalJSON(data []byte) error {
	if err := json.Unmarshal(data, (*bareLookup)(l)); err != nil || len(l.Partitions) == 0 {
		return err
	}
	record, err := scan.RecordAmong(data)
	l.Record = &record
	return err
}
