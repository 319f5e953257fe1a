package sweep

import (
	"encoding/binary"
	"encoding/hex"
	"math/rand/v2"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/winnow/winnow/internal/vfs"
	"github.com/winnow/winnow/internal/vfs/memfs"
)

// The digests are OpenSSL's, for the bytes 0, 1, 2 and so on as secret and as message.
func TestHasherIsSipHash13(t *testing.T) {
	counting := make([]byte, 64)
	for i := range counting {
		counting[i] = byte(i)
	}
	h := sipKey{binary.LittleEndian.Uint64(counting), binary.LittleEndian.Uint64(counting[8:])}
	for size, want := range map[int]string{
		0:  "e77ebcb22788a5befd62db6add303001",
		7:  "1084b923f2aae0c3a62f2ec80848ab77",
		8:  "aa12fee1d5e3dab4724f16ab35f9c799",
		16: "d0a8d95715518eebb513b0f83d9e1793",
		23: "1d127b84405ceab99fd8775a9be6c559",
		63: "4c5800e34efe426f079f6b0aa75260ad",
	} {
		d := h.sum(counting[:size])
		if got := hex.EncodeToString(binary.LittleEndian.AppendUint64(binary.LittleEndian.AppendUint64(nil, d.lo), d.hi)); got != want {
			t.Errorf("%d bytes hash to %s, want %s", size, got, want)
		}
	}
	if first, second := newHasher(), newHasher(); *first == *second {
		t.Error("two sweeps share a secret")
	}
}

func TestEveryBitAndTheLengthOfAKeyCount(t *testing.T) {
	h, seen := newHasher(), map[digest][]byte{}
	for size := range 2 * digestBytes {
		for bit := -1; bit < 8*size; bit++ {
			key := make([]byte, size)
			if bit >= 0 {
				key[bit/8] = 1 << (bit % 8)
			}
			if other, ok := seen[h.digest(key)]; ok {
				t.Fatalf("%x and %x have one digest", key, other)
			}
			seen[h.digest(key)] = key
		}
	}
}

func TestCountingKeysSpreadEvenly(t *testing.T) {
	const parts, each = 64, 2000
	for _, size := range []int{4, 8, 16} {
		h, key := newHasher(), make([]byte, size)
		var groups, buckets, tags [parts]int
		for n := range uint32(parts * each) {
			binary.BigEndian.PutUint32(key[size-4:], n)
			d := h.digest(key)
			groups[share(d.hi, parts)]++
			buckets[share(d.lo, parts)]++
			tags[d.tag()%parts]++
		}
		// That is eleven standard deviations.
		if most := slices.Max(slices.Concat(groups[:], buckets[:], tags[:])); most > each*5/4 {
			t.Errorf("keys of %d bytes crowd one part with %d, for %d", size, most, each)
		}
	}
}

func TestKeysAgreeWithAMapHoweverLittleTheMemory(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		log := rapid.SliceOfN(rapid.Uint16Max(600), 1, 2000).Draw(t, "keys")
		firstDirty := ordinal(rapid.IntRange(0, len(log)).Draw(t, "first dirty"))
		size := ordinal(len(log))
		disk, dead, h := memfs.New(), &bitmap{}, newHasher()
		dead.cover(-size)
		k := newKeys(dead, size-firstDirty, size, rapid.Int64Range(0, 20_000).Draw(t, "memory"),
			func() (vfs.File, error) { return disk.Create("/spill") })
		defer k.close()
		k.firstDirty = firstDirty - size

		var entries []entry
		newer, want := map[uint16]bool{}, make([]bool, len(log))
		for i := ordinal(len(log)) - 1; i >= 0; i-- {
			want[i] = newer[log[i]]
			newer[log[i]] = newer[log[i]] || i >= firstDirty
			entries = append(entries, entry{h.digest(binary.BigEndian.AppendUint16(nil, log[i])), i - size})
		}
		// Each offering is sifted before the one ahead of it is offered, as on two cores.
		var offerings []offering
		for run := range slices.Chunk(entries, rapid.IntRange(1, len(entries)).Draw(t, "run")) {
			offerings = append(offerings, offering{entries: run})
		}
		for i := range offerings {
			if i+1 < len(offerings) {
				k.sift(&offerings[i+1])
			}
			if _, err := k.offer(&offerings[i]); err != nil {
				t.Fatal(err)
			}
		}
		cores := rapid.IntRange(1, maxWorkers).Draw(t, "cores")
		if err := k.finish(t.Context(), func() int { return cores }); err != nil {
			t.Fatal(err)
		}
		var count ordinal
		for i := range want {
			if at := ordinal(i) - size; dead.has(at) != want[i] || dead.count(-size, at) != count {
				t.Fatalf("record %d: dead is %v, after %d others", i, !want[i], dead.count(-size, at))
			}
			if want[i] {
				count++
			}
		}
	})
}

// This many entries make enough small buckets for every core.
func TestBucketsJudgedSideBySideAgreeWithAMap(t *testing.T) {
	const size, distinct = maxWorkers * workerJobs * bucketEntries, 3_000_000
	disk, dead, h := memfs.New(), &bitmap{}, newHasher()
	dead.cover(-size)
	k := newKeys(dead, size, size, 16<<20, func() (vfs.File, error) { return disk.Create("/spill") })
	defer k.close()

	random, seen, want := rand.New(rand.NewPCG(1, 2)), make([]bool, distinct), &bitmap{}
	want.cover(-size)
	var entries []entry
	var key [8]byte
	for at := ordinal(-1); at >= -size; at-- {
		n := random.IntN(distinct)
		if seen[n] {
			want.set(at)
		}
		seen[n] = true
		binary.BigEndian.PutUint64(key[:], uint64(n))
		entries = append(entries, entry{h.digest(key[:]), at})
	}
	judged, err := k.offer(&offering{entries: entries})
	must(t, err)
	must(t, k.spill.seal())
	if buckets := len(k.spill.ready); judged || buckets < maxWorkers*workerJobs {
		t.Fatalf("only %d buckets were spilled", buckets)
	}
	must(t, k.finish(t.Context(), allCores))
	if !slices.Equal(dead.words, want.words) {
		t.Fatalf("the marks differ: %d are dead, and %d should be", dead.count(-size, 0), want.count(-size, 0))
	}
}
