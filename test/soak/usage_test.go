//go:build soak

package soak

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/winnow/winnow/test/harness"
)

// gauges are the metrics that must stay flat, each with the growth that noise explains.
var gauges = []struct {
	name      string
	tolerance float64
}{
	{"process_resident_memory_bytes", 0.10},
	{"go_goroutines", 0.05},
	{"process_open_fds", 0.05},
}

// usage holds a value for each of gauges.
type usage []float64

func (u usage) String() string {
	return fmt.Sprintf("%.0f MiB, %.0f goroutines, %.0f open files", u[0]/(1<<20), u[1], u[2])
}

// peakUntil returns the most that it sees of each gauge. A single look would
// depend on its timing, as a fetch that has waited a while takes a goroutine more.
func peakUntil(t *testing.T, node *harness.Node, end time.Time) usage {
	const fewestLooks = 3
	peak := make(usage, len(gauges))
	for looks := 0; looks < fewestLooks || time.Now().Before(end); looks++ {
		time.Sleep(1500 * time.Millisecond)
		metrics := scrape(node)
		for i, gauge := range gauges {
			peak[i] = max(peak[i], metric(t, metrics, gauge.name))
		}
	}
	return peak
}

func scrape(node *harness.Node) string {
	_, metrics := node.Get("/metrics")
	return metrics
}

func metric(t *testing.T, metrics, name string) float64 {
	_, rest, _ := strings.Cut(metrics, "\n"+name+" ")
	text, _, _ := strings.Cut(rest, "\n")
	value, err := strconv.ParseFloat(text, 64)
	if err != nil {
		t.Fatalf("%s: %v", name, err)
	}
	return value
}

// checkFlat compares the last quarter of the run with the second, leaving the
// first for caches and pools to fill.
func checkFlat(t *testing.T, samples []usage) {
	quarter := len(samples) / 4
	if quarter == 0 {
		t.Fatalf("%d rounds are too few to show a trend", len(samples))
	}
	for i, gauge := range gauges {
		early, late := median(samples[quarter:2*quarter], i), median(samples[len(samples)-quarter:], i)
		t.Logf("%s went from %.0f to %.0f", gauge.name, early, late)
		if late > early*(1+gauge.tolerance) {
			t.Errorf("%s is not flat", gauge.name)
		}
	}
}

func median(samples []usage, gauge int) float64 {
	var values []float64
	for _, u := range samples {
		values = append(values, u[gauge])
	}
	slices.Sort(values)
	return values[len(values)/2]
}
