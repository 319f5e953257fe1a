package cleaner_test

import (
	"fmt"
	"hash/crc32"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"

	"github.com/winnow/winnow/internal/batch"
	"github.com/winnow/winnow/internal/vfs"
	"github.com/winnow/winnow/internal/vfs/memfs"
)

const tableKeys = 4000

// addTable adds a compacted partition with tableKeys keys in twenty segments.
func (b *broker) addTable() *partition {
	p := b.add(append(onRequest, "internal.segment.bytes=25000")...)
	p.fill(tableKeys, tableKeys)
	p.compact()
	return p
}

func (b *broker) keyIndexes() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(b.disk.Contents())), func(name string) bool {
		return !strings.HasSuffix(name, ".keyindex")
	})
}

func TestSmallChangeDoesNotReadTheCleanLog(t *testing.T) {
	withBroker(t, func(b *broker) {
		p := b.addTable()
		if indexes := b.keyIndexes(); len(indexes) > 0 {
			b.Fatalf("indexed with no sign that it would pay: %v", indexes)
		}
		p.put("2000=new")
		p.compact()
		b.stop()
		b.start(b.disk)
		p.put("2001=new", "unheard of=1")
		if c := p.compact(); c.RecordsRemoved != 1 || c.SegmentsRewritten != 1 || c.BytesRead > c.BytesBefore/3 {
			b.Fatalf("%+v", c)
		}
	})
}

// collidingKeys have one CRC-32C, which is the key index's hash.
func collidingKeys() (first, second string) {
	seen, random := map[uint32]string{}, rand.New(rand.NewPCG(1, 1))
	for {
		key := fmt.Sprint(random.Uint64())
		hash := crc32.Checksum([]byte(key), crc32.MakeTable(crc32.Castagnoli))
		if other, ok := seen[hash]; ok {
			return other, key
		}
		seen[hash] = key
	}
}

func TestKeysWithOneHashInTheKeyIndexStayApart(t *testing.T) {
	first, second := collidingKeys()
	withBroker(t, func(b *broker) {
		p := b.add(append(onRequest, "internal.segment.bytes=25000")...)
		p.put(first + "=secret")
		p.fill(tableKeys, tableKeys)
		for _, record := range []string{"a=1", "b=1", second + "=1"} {
			p.put(record)
			if c := p.compact(); c.RecordsRemoved != 0 {
				b.Fatalf("%+v", c)
			}
		}
		p.put(first + "=2")
		if c := p.compact(); c.RecordsRemoved != 1 || b.holds("secret") {
			b.Fatalf("%+v", c)
		}
	})
}

func TestMarkerInASparedSegmentGoesAfterItsData(t *testing.T) {
	withBroker(t, func(b *broker) {
		p := b.add(append(onRequest, "internal.segment.bytes=25000")...)
		p.put("0=first of its epoch")
		p.putInTransaction(7, "a=1")
		p.fill(tableKeys/2, tableKeys/2)
		p.end(7, true)
		p.fill(100, 100)
		p.log.ExpireProducers(math.MaxInt64)
		p.compact()
		p.put("a=2")
		p.compact()
		b.sleep(2000)
		if total := p.Status().State.Totals(); total.Markers != 0 || total.Records != tableKeys/2+1 {
			b.Fatal(p.describe())
		}
	})
}

// Whatever becomes of the key indexes, a compaction leaves each key's last record alone.
func TestSparingSegmentsAgreesWithAMap(t *testing.T) {
	forSeeds(t, 4, func(t *testing.T, seed uint64) {
		withBroker(t, func(b *broker) {
			p, random := b.addTable(), rand.New(rand.NewPCG(seed, 2))
			last := map[string]batch.Offset{}
			p.eachRecord(func(_ batch.Batch, r *batch.Record) { last[string(r.Key)] = r.Offset })
			for range 25 {
				for range 1 + random.IntN(4) {
					key := fmt.Sprint(random.IntN(tableKeys + 500))
					last[key] = p.log.Offsets().End
					p.put(key + []string{"", "=new"}[random.IntN(2)])
				}
				p.disturbIndexes(random)
				p.compact()
				b.disk.Intercept(nil)
				left := maps.Clone(last)
				p.eachRecord(func(_ batch.Batch, r *batch.Record) {
					if offset, ok := left[string(r.Key)]; !ok || offset != r.Offset {
						b.Fatalf("offset %d is left of key %s", r.Offset, r.Key)
					}
					delete(left, string(r.Key))
				})
				if len(left) > 0 {
					b.Fatalf("lost: %v", left)
				}
			}
		})
	})
}

func (p *partition) disturbIndexes(random *rand.Rand) {
	synctest.Wait()
	indexes := p.keyIndexes()
	switch random.IntN(8) {
	case 0:
		must(p.T, p.log.Sync(math.MaxInt64))
		image := p.disk.Crash(random)
		p.stop()
		p.start(image)
	case 1:
		_, _, err := p.log.Latest(p.Context(), []byte("7"), p.log.Offsets().End)
		must(p.T, err)
	case 2:
		op := []memfs.Op{memfs.OpRead, memfs.OpWrite}[random.IntN(2)]
		p.disk.Intercept(func(call memfs.Call) error {
			if call.Op == op && strings.HasSuffix(call.Name, ".keyindex") {
				return syscall.EIO
			}
			return nil
		})
	case 3:
		for _, name := range indexes {
			overwritePart(p.T, p.disk, name, random)
		}
	}
}

func overwritePart(t *testing.T, disk vfs.FS, name string, random *rand.Rand) {
	file, err := disk.OpenReadWrite(name)
	must(t, err)
	_, err = file.WriteAt(make([]byte, 800), random.Int64N(800))
	must(t, err)
	must(t, file.Close())
}
