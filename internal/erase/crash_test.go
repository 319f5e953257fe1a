package erase

import (
	"errors"
	"math/rand/v2"
	"regexp"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/winnow/winnow/internal/replica"
	"github.com/winnow/winnow/internal/vfs/memfs"
)

// A fault strikes at one file-system call, and returns the disk on which the
// broker starts again. The nil fault only makes that call fail.
type fault func(disk *memfs.FS, step int) *memfs.FS

var faults = map[string]fault{
	"kill":            func(disk *memfs.FS, _ int) *memfs.FS { return disk.Kill() },
	"power loss":      func(disk *memfs.FS, _ int) *memfs.FS { return disk.Crash(nil) },
	"torn power loss": func(disk *memfs.FS, step int) *memfs.FS { return disk.Crash(rand.New(rand.NewPCG(uint64(step), 0))) },
	"failed call":     nil,
}

func TestAFaultAtAnyStepGivesNoFalseReceiptAndCostsNoOtherKey(t *testing.T) {
	for name, strike := range faults {
		t.Run(name, func(t *testing.T) {
			step := 1
			for struck := true; struck && !t.Failed(); step++ {
				withBroker(t, func(b *broker) { struck = eraseWithFault(b, step, strike) })
			}
			if t.Failed() || step < 50 {
				t.Fatalf("stopped at call %d", step-1)
			}
			t.Logf("an erasure made %d calls", step-2)
		})
	}
}

// eraseWithFault reports whether the erasure made as many as step calls.
func eraseWithFault(b *broker, step int, strike fault) (struck bool) {
	req := request(b.createTopic("events", 1, nil), "ann")
	req.Topics = append(req.Topics, b.createTopic("users", 1, compacted))
	for _, name := range []string{"events", "users"} {
		p := b.partition(name, 0)
		b.write(p, nil, "bob=1 ann=secret cy=2")
		b.must(p.Log().Roll())
		b.write(p, nil, "ann=secret")
		b.write(p, nil, "dee=3")
	}
	synctest.Wait()

	var mu sync.Mutex
	var aftermath *memfs.FS
	calls := 0
	b.disk.Intercept(func(memfs.Call) (err error) {
		mu.Lock()
		defer mu.Unlock()
		if calls++; calls == step {
			if strike == nil {
				return errors.New("input/output error")
			}
			// The metadata dies first, so that it is never ahead of the disk.
			err = b.node.Link.Close()
			aftermath = strike(b.disk, step)
		}
		return err
	})
	_, err := b.Submit(b.t.Context(), req)
	mu.Lock()
	acknowledged := err == nil && aftermath == nil
	mu.Unlock()
	time.Sleep(500 * time.Millisecond)
	mu.Lock()
	struck, step = calls >= step, 0
	mu.Unlock()
	if aftermath == nil {
		aftermath = b.disk.Kill()
	}
	checkAftermath(b, aftermath, req, acknowledged)
	return struck
}

func checkAftermath(b *broker, disk *memfs.FS, req Request, acknowledged bool) {
	traces := disk.Find([]byte("secret"))
	claimed := len(disk.Find([]byte(`"state":"complete"`))) > 0
	if claimed && len(traces) > 0 {
		b.t.Fatalf("the receipt is complete, and a value is in %v", traces)
	}

	b.restartOn(disk)
	receipts, err := b.Receipts(b.t.Context(), Query{})
	b.must(err)
	var id string
	switch {
	case len(receipts) > 0:
		id = receipts[0].ID
	case acknowledged:
		b.t.Fatal("an order that was acknowledged is lost")
	default:
		b.wantRecords(b.partition("events", 0), "0:bob=1 1:ann=secret 2:cy=2 3:ann=secret 4:dee=3")
		id = b.submit(req)
	}
	if receipt := b.wantComplete(id); receipt.Partitions[0].Records != 2 || receipt.TombstonesExpireAt == nil {
		b.t.Fatalf("the receipt is %+v", receipt)
	}
	if traces := b.disk.Crash(nil).Find([]byte("secret")); len(traces) > 0 {
		b.t.Fatalf("a value is still in %v", traces)
	}
	b.wantRecords(b.partition("events", 0), "0:bob=1 2:cy=2 4:dee=3")
	got, err := b.read(b.partition("users", 0), replica.ReadCommitted)
	if !regexp.MustCompile(`^0:bob=1 2:cy=2 4:dee=3 \d+:ann$`).MatchString(got) {
		b.t.Fatalf("the compacted topic holds %q (%v)", got, err)
	}
}
