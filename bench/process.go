package main

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/winnow/winnow/test/harness"
)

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
	var used time.Duration
	for _, node := range nodes {
		// The process's CPU clock, numbered as by clock_getcpuclockid. The times
		// in /proc come in steps of 10 ms, which is too coarse for a small sweep.
		var now unix.Timespec
		harness.Check(b, unix.ClockGettime(int32(^node.PID()<<3|2), &now))
		used += time.Duration(now.Nano())
	}
	return used.Seconds()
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

// FetchedMiB is what the broker has read so far that was not in the page cache.
func (b *Bench) FetchedMiB(node *harness.Node) float64 {
	return b.procField(node, "io", "read_bytes") / (1 << 20)
}
