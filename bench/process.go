package main

import (
	"fmt"
	"os"
	"strconv"
	"strings"

	"github.com/winnow/winnow/test/harness"
)

// clockTicks is the unit of the times in /proc, on every architecture that Go supports.
const clockTicks = 100

func (b *Bench) proc(node *harness.Node, file string) string {
	text, err := os.ReadFile(fmt.Sprintf("/proc/%d/%s", node.PID(), file))
	harness.Check(b, err)
	return string(text)
}

func (b *Bench) number(text string) float64 {
	value, err := strconv.ParseFloat(text, 64)
	harness.Check(b, err)
	return value
}

func (b *Bench) procField(node *harness.Node, file, name string) float64 {
	_, rest, ok := strings.Cut(b.proc(node, file), name+":")
	if !ok {
		b.Fatalf("/proc has no %s for the broker", name)
	}
	return b.number(strings.Fields(rest)[0])
}

// CPUSeconds is the user and system time that the brokers have used so far.
func (b *Bench) CPUSeconds(nodes ...*harness.Node) float64 {
	var ticks float64
	for _, node := range nodes {
		stat := b.proc(node, "stat")
		fields := strings.Fields(stat[strings.LastIndexByte(stat, ')')+1:])
		ticks += b.number(fields[11]) + b.number(fields[12])
	}
	return ticks / clockTicks
}

// ResidentMiB is the broker's memory now.
func (b *Bench) ResidentMiB(node *harness.Node) float64 {
	return b.procField(node, "status", "VmRSS") / 1024
}

// PeakMiB is the most memory that the broker has had.
func (b *Bench) PeakMiB(node *harness.Node) float64 {
	return b.procField(node, "status", "VmHWM") / 1024
}

// WrittenMiB is what the broker has written so far, to files and sockets.
func (b *Bench) WrittenMiB(node *harness.Node) float64 {
	return b.procField(node, "io", "wchar") / (1 << 20)
}
