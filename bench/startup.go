package main

import (
	"net"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/winnow/winnow/test/harness"
)

func init() {
	register(Row{Name: "start", Order: 40, Title: "Start with no data, and stand idle", Measure: startUp})
}

// idleAfter lets a broker finish what it does in the background after starting.
const idleAfter = 2 * time.Second

func startUp(b *Bench) {
	if b.Kind == harness.Winnow {
		harness.Binary(b) // so that building it is not timed
	}
	for range b.Repeats {
		node := b.NewNode()
		node.Format()
		began := time.Now()
		node.Launch()
		b.awaitFirstAnswer(node)
		b.Report("time to first answer", time.Since(began).Seconds()*1000, "ms")
		time.Sleep(idleAfter)
		b.Report("idle memory", b.ResidentMiB(node), "MiB")
		node.Kill()
	}
}

// awaitFirstAnswer polls far more often than the harness does.
func (b *Bench) awaitFirstAnswer(node *harness.Node) {
	for deadline := time.Now().Add(harness.Patience); time.Now().Before(deadline); time.Sleep(time.Millisecond) {
		if probe, err := net.Dial("tcp", node.Addr); err == nil {
			harness.Check(b, probe.Close())
			harness.Dial(b, node.Addr).Call(&kmsg.MetadataRequest{Version: 12})
			return
		}
	}
	b.Fatalf("the broker did not open its port:\n%s", node.Log())
}
