package sweep

import (
	"slices"

	"github.com/winnow/winnow/internal/batch"
)

// maxDecodedBytes is how much a decoder decompresses, its last batch aside, before
// those batches are judged.
const maxDecodedBytes = 2 << 20

// decoder does the part of marking that needs no order: it reads a run of spans,
// checks it, and finds and digests its keys. Until its turn, it changes nothing
// outside itself.
type decoder struct {
	*marker
	reader batch.Reader
	buffer []byte
	split  []batch.Batch
	bodies []byte
	places []batch.KeyPlace

	// The run's batches and entries, newest first.
	batches []decoded
	entries []entry
	offered offering
	// verdicts is a copy of their marks, for use after the turn.
	verdicts excerpt
	filtered []byte
}

// decoded is a batch of the run.
type decoded struct {
	batch.Batch
	span  *span
	first ordinal
	// dropped is set if all of it is dead whatever it holds. It is then not decoded.
	dropped bool
	stats   batch.Stats
	body    []byte // its records, decompressed, or nil if they are too large to keep
	// stashed is set if its survivors are for the stash, where they get horizonMs.
	stashed   bool
	horizonMs int64
}

func (b *decoded) next() ordinal { return b.first + ordinal(b.Count()) }

// load reads and verifies spans that lie side by side.
func (d *decoder) load(seg *segment, spans []span) (err error) {
	if d.buffer, err = seg.readSpans(d.buffer, spans); err != nil {
		return err
	}
	d.batches = d.batches[:0]
	for i := range slices.Backward(spans) {
		sp := &spans[i]
		if d.split, err = split(d.split[:0], seg, sp, sp.within(d.buffer, spans)); err != nil {
			return err
		}
		first := sp.next
		for _, b := range slices.Backward(d.split) {
			first -= ordinal(b.Count())
			d.batches = append(d.batches, decoded{Batch: b, span: sp, first: first})
		}
	}
	return nil
}

// decode decodes the first of batches, and as many more as fit, and returns how many.
func (d *decoder) decode(seg *segment, batches []decoded) (count int, err error) {
	d.entries, d.bodies = d.entries[:0], d.bodies[:0]
	for i := range batches {
		b := &batches[i]
		aborted := d.aborted.holds(b.Batch)
		// An erasure reads on, to count what it matches.
		if b.dropped = (b.NextOffset() <= d.start || aborted) && (d.Erase == nil || b.Control()); b.dropped {
			continue
		}
		digested := d.keys != nil && !b.Control() && !aborted && b.NextOffset() <= d.after.CleanOffset
		if err := d.read(b, digested); err != nil {
			return 0, &badBatch{seg, b.span.position, err}
		}
		if d.reader.Streamed() {
			return i + 1, nil // It may have millions of entries.
		}
		if b.body = d.reader.Body(); b.Codec() != batch.None {
			if len(d.bodies)+len(b.body) > maxDecodedBytes {
				return i + 1, nil // the reader keeps the last one
			}
			d.bodies = append(d.bodies, b.body...)
			b.body = d.bodies[len(d.bodies)-len(b.body):]
		}
	}
	return len(batches), nil
}

// read counts a batch's records, and adds their entries if they are to be digested.
func (d *decoder) read(b *decoded, digested bool) (err error) {
	d.reader.KeysOnly = true
	d.reader.Reset(b.Batch)
	if d.reader.Streamed() {
		return d.readStreamed(b, digested)
	}
	d.places, b.stats, err = d.reader.Keys(d.places[:0])
	if err == nil && digested {
		d.digestKeys(b)
	}
	return err
}

// readStreamed is read for a batch whose keys come one at a time, oldest first.
func (d *decoder) readStreamed(b *decoded, digested bool) error {
	earlier := len(d.entries)
	for at := b.first; d.reader.Next(); at++ {
		b.stats.Count(b.Batch, &d.reader.Record)
		key := d.reader.Record.Key
		if !digested || key == nil {
			continue
		}
		if e := (entry{d.hasher.digest(key), at}); d.parts == 1 || share(e.lo, d.parts) == d.part {
			d.entries = append(d.entries, e)
		}
	}
	slices.Reverse(d.entries[earlier:])
	return d.reader.Err()
}

// digestKeys adds the entries of the batch just read. A record that dies for
// another reason is among them, since it still overwrites older ones. One without a
// key is not: nothing overwrites it, so compaction leaves it.
func (d *decoder) digestKeys(b *decoded) {
	entries, places := d.entries, d.places
	for i := len(places) - 1; i >= 0; i-- {
		key := d.reader.Key(places[i])
		if key == nil {
			continue
		}
		if e := (entry{d.hasher.digest(key), b.first + ordinal(i)}); d.parts == 1 || share(e.lo, d.parts) == d.part {
			entries = append(entries, e)
		}
	}
	d.entries = entries
}
