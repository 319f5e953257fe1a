package erase

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/winnow/winnow/internal/journal"
)

// The topic has two kinds of record, and each value begins with a 16-bit version:
//
//	order/ID     the order, as JSON
//	keys/ID/N    the secret, and the Nth piece of the digests
const (
	recordVersion = 0
	pieceBytes    = 1 << 15 * digestBytes
)

func versioned(parts ...[]byte) []byte {
	return append(binary.BigEndian.AppendUint16(nil, recordVersion), slices.Concat(parts...)...)
}

func encodeJSON(value any) []byte {
	data, err := json.Marshal(value)
	if err != nil {
		panic(err) // only a time could fail, and moment keeps those in range
	}
	return data
}

func (o *order) store(s *journal.Step) { s.Put([]byte("order/"+o.ID), versioned(encodeJSON(o))) }

func pieceKey(id string, number int) []byte { return fmt.Appendf(nil, "keys/%s/%d", id, number) }

func (m *machine) storeKeys(s *journal.Step, id string, keys keySet) {
	m.keys[id] = map[int]keySet{}
	for piece := range slices.Chunk(keys.Digests, pieceBytes) {
		number := len(m.keys[id])
		m.keys[id][number] = keySet{Secret: keys.Secret, Digests: piece}
		s.Put(pieceKey(id, number), versioned(keys.Secret, piece))
	}
}

func (m *machine) deleteKeys(s *journal.Step, id string) {
	for _, number := range slices.Sorted(maps.Keys(m.keys[id])) {
		s.Delete(pieceKey(id, number))
	}
	delete(m.keys, id)
}

func (m *machine) keySet(id string) (whole keySet) {
	for _, number := range slices.Sorted(maps.Keys(m.keys[id])) {
		piece := m.keys[id][number]
		whole.Secret, whole.Digests = piece.Secret, append(whole.Digests, piece.Digests...)
	}
	return whole
}

// Replay implements journal.Machine.
func (m *machine) Replay(e journal.Entry) error {
	if e.Value != nil {
		if err := journal.CheckVersion(e.Value, recordVersion); err != nil {
			return err
		}
		e.Value = e.Value[2:]
	}
	switch kind, name, _ := strings.Cut(string(e.Key), "/"); kind {
	case "order":
		o := new(order)
		if err := json.Unmarshal(e.Value, o); err != nil {
			return err
		}
		m.add(o)
		return nil
	case "keys":
		return m.replayPiece(name, e.Value)
	}
	return fmt.Errorf("an unknown kind of record: %w", journal.ErrNewerFormat)
}

func (m *machine) replayPiece(name string, value []byte) error {
	id, digits, _ := strings.Cut(name, "/")
	number, err := strconv.Atoi(digits)
	switch {
	case err != nil:
		return err
	case value == nil:
		delete(m.keys[id], number)
		return nil
	case len(value) < secretBytes:
		return errors.New("a piece of a key set is cut short")
	case m.keys[id] == nil:
		m.keys[id] = map[int]keySet{}
	}
	m.keys[id][number] = keySet{Secret: value[:secretBytes], Digests: value[secretBytes:]}
	return nil
}
