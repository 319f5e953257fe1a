package main

import (
	"fmt"
	"io"
	"math"
	"os"
	"regexp"
	"runtime"
	"slices"
	"strconv"

	"github.com/winnow/winnow/internal/config"
	"github.com/winnow/winnow/test/harness"
)

// table is one row's figures, in the order in which they were first reported.
type table []figure

type figure struct {
	label, unit string
	values      map[harness.Kind][]float64
}

func (t *table) add(kind harness.Kind, label, unit string, value float64) {
	i := slices.IndexFunc(*t, func(f figure) bool { return f.label == label })
	if i < 0 {
		i, *t = len(*t), append(*t, figure{label, unit, map[harness.Kind][]float64{}})
	}
	(*t)[i].values[kind] = append((*t)[i].values[kind], value)
}

func printHead(w io.Writer, bytes int64, repeats int) {
	memoryKiB, _ := strconv.ParseFloat(systemFact("meminfo", `MemTotal: *(\d+)`), 64) // 0 if unknown
	fmt.Fprintf(w, "%d cores of %s, %.0f GiB of memory, Linux %s, %s. %s of data; medians of %d.\n\n",
		runtime.NumCPU(), systemFact("cpuinfo", `model name\s*: (.*)`), memoryKiB/(1<<20),
		systemFact("sys/kernel/osrelease", `([\d.]+)`), runtime.Version(), config.FormatBytes(bytes), repeats)
	fmt.Fprintln(w, "| Work | Figure | Winnow | Kafka | Kafka / Winnow |\n|---|---|--:|--:|--:|")
}

// systemFact returns what the pattern's group matches in a file of /proc.
func systemFact(file, pattern string) string {
	text, _ := os.ReadFile("/proc/" + file) // without it the fact stays unknown
	if match := regexp.MustCompile(pattern).FindSubmatch(text); match != nil {
		return string(match[1])
	}
	return "(unknown)"
}

func (t table) print(w io.Writer, title string) {
	for _, f := range t {
		winnow, kafka := median(f.values[harness.Winnow]), median(f.values[harness.Kafka])
		ratio := ""
		if winnow > 0 {
			ratio = show(kafka/winnow, "x")
		}
		fmt.Fprintf(w, "| %s | %s | %s | %s | %s |\n", title, f.label, show(winnow, " "+f.unit), show(kafka, " "+f.unit), ratio)
		title = ""
	}
}

// median is NaN for no values.
func median(values []float64) float64 {
	if len(values) == 0 {
		return math.NaN()
	}
	slices.Sort(values)
	return (values[(len(values)-1)/2] + values[len(values)/2]) / 2
}

func show(value float64, unit string) string {
	switch size := math.Abs(value); {
	case math.IsNaN(value):
		return ""
	case size >= 100 || size == 0:
		return fmt.Sprintf("%.0f%s", value, unit)
	case size >= 5:
		return fmt.Sprintf("%.1f%s", value, unit)
	}
	return fmt.Sprintf("%.2f%s", value, unit)
}
