package memfs

import (
	"maps"
	"math/rand/v2"
	"path"
	"slices"
)

// sectorBytes is the unit that a disk writes whole or not at all.
const sectorBytes = 512

// node is a file or a folder, both as programs see it and as the disk has it.
type node struct {
	data    []byte
	synced  []byte
	intact  int    // how much of synced no truncation has touched
	dirty   []span // written since the last sync
	handles int
	removed bool
	locked  bool

	entries       map[string]*node // nil for a file
	syncedEntries map[string]*node
	pending       []entryChange
}

type span struct{ from, to int }

// entryChange is one atomic change to a folder; a nil node removes the name.
type entryChange map[string]*node

func (c entryChange) apply(entries map[string]*node) {
	for name, n := range c {
		if n == nil {
			delete(entries, name)
		} else {
			entries[name] = n
		}
	}
}

func newDir() *node {
	return &node{entries: map[string]*node{}, syncedEntries: map[string]*node{}}
}

func (n *node) isDir() bool { return n.entries != nil }

func (n *node) change(c entryChange) {
	c.apply(n.entries)
	n.pending = append(n.pending, c)
}

func resize(data []byte, size int) []byte {
	if size <= len(data) {
		return data[:size]
	}
	return append(data, make([]byte, size-len(data))...)
}

func (n *node) write(p []byte, pos int) {
	if len(p) == 0 {
		return
	}
	end := pos + len(p)
	n.data = resize(n.data, max(end, len(n.data)))
	copy(n.data[pos:], p)
	if last := len(n.dirty) - 1; last >= 0 && n.dirty[last].to == pos {
		n.dirty[last].to = end
	} else {
		n.dirty = append(n.dirty, span{pos, end})
	}
}

func (n *node) truncate(size int) {
	n.data = resize(n.data, size)
	n.intact = min(n.intact, size)
}

func (n *node) sync() {
	for _, c := range n.pending {
		c.apply(n.syncedEntries)
	}
	n.synced = resize(n.synced[:n.intact], len(n.data))
	for _, s := range n.dirty {
		if to := min(s.to, len(n.data)); s.from < to {
			copy(n.synced[s.from:to], n.data[s.from:to])
		}
	}
	n.intact, n.dirty, n.pending = len(n.synced), nil, nil
}

func (n *node) walk(name string, visit func(string, *node)) {
	visit(name, n)
	for child, c := range n.entries {
		c.walk(path.Join(name, child), visit)
	}
}

// afterPowerLoss returns what the disk holds of n. A nil rng keeps nothing unsynced.
func (n *node) afterPowerLoss(rng *rand.Rand) *node {
	if !n.isDir() {
		data := n.survivingData(rng)
		return &node{data: data, synced: slices.Clone(data), intact: len(data)}
	}
	entries := maps.Clone(n.syncedEntries)
	for _, c := range n.pending {
		if rng != nil && rng.IntN(2) == 0 {
			c.apply(entries)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(entries)) {
		entries[name] = entries[name].afterPowerLoss(rng)
	}
	return &node{entries: entries, syncedEntries: maps.Clone(entries)}
}

func (n *node) survivingData(rng *rand.Rand) []byte {
	data := slices.Clone(n.synced)
	if rng == nil || rng.IntN(4) == 0 {
		return data
	}
	size := len(n.data)
	if rng.IntN(2) == 0 {
		size = n.intact + rng.IntN(size-n.intact+1)
	}
	data = resize(data[:n.intact], size)
	lossInEight := rng.IntN(3)
	lost := make([]bool, size/sectorBytes+1)
	for sector := range lost {
		lost[sector] = rng.IntN(8) < lossInEight
	}
	for _, s := range n.dirty {
		for from := s.from; from < min(s.to, size); {
			to := min(from-from%sectorBytes+sectorBytes, s.to, size)
			if !lost[from/sectorBytes] {
				copy(data[from:to], n.data[from:to])
			}
			from = to
		}
	}
	return data
}

// clone copies n with all that is unsynced, and without handles or locks.
func (n *node) clone(copies map[*node]*node) *node {
	if n == nil {
		return nil
	}
	if c, ok := copies[n]; ok {
		return c
	}
	cloneEntries := func(entries map[string]*node) map[string]*node {
		entries = maps.Clone(entries)
		for name, child := range entries {
			entries[name] = child.clone(copies)
		}
		return entries
	}
	c := &node{
		data: slices.Clone(n.data), synced: slices.Clone(n.synced), intact: n.intact, dirty: slices.Clone(n.dirty),
		entries: cloneEntries(n.entries), syncedEntries: cloneEntries(n.syncedEntries),
	}
	for _, change := range n.pending {
		c.pending = append(c.pending, cloneEntries(change))
	}
	copies[n] = c
	return c
}
