// Command bench measures Winnow beside Apache Kafka, in turn and with the same
// client, and prints a Markdown table. It reads /proc, so it runs on Linux.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"maps"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/winnow/winnow/internal/config"
	"github.com/winnow/winnow/test/harness"
)

// Row is one kind of work. Each file registers its own from an init function.
type Row struct {
	// Name selects the row on the command line; Title heads its figures.
	Name, Title string
	// Order is its place in the table.
	Order int
	// WinnowOnly rows have nothing to compare. Extra rows run only when named.
	WinnowOnly, Extra bool
	// Measure is called once for each broker. It warms the broker up, does the
	// work b.Repeats times, checks the outcome and reports each figure each time.
	Measure func(b *Bench)
}

var rows = map[string]Row{}

func register(row Row) { rows[row.Name] = row }

func main() {
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func run() error {
	known := strings.Join(slices.Sorted(maps.Keys(rows)), ", ")
	names := flag.String("rows", "default", "rows to run, with commas between: default, all, or any of "+known)
	size := flag.String("size", "1GiB", "how much data a row works on")
	repeats := flag.Int("repeats", 3, "how many runs each median is taken of")
	alone := flag.Bool("no-kafka", false, "measure Winnow alone")
	flag.Parse()
	chosen, err := choose(*names)
	if err != nil {
		return fmt.Errorf("%w; there are %s", err, known)
	}
	bytes, err := config.ParseBytes(*size)
	if err != nil || bytes < 16<<20 || *repeats < 1 || flag.NArg() > 0 {
		return errors.New("-size must be 16MiB or more and -repeats 1 or more, and there are no other arguments")
	}

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	printHead(os.Stdout, bytes, *repeats)
	var failures error
	for _, row := range chosen {
		var figures table
		for _, kind := range []harness.Kind{harness.Winnow, harness.Kafka} {
			if kind == harness.Kafka && (row.WinnowOnly || *alone) || ctx.Err() != nil {
				continue
			}
			began := time.Now()
			if err := harness.Run(ctx, func(t harness.T) {
				row.Measure(&Bench{T: t, Kind: kind, Bytes: bytes, Repeats: *repeats, figures: &figures})
			}); err != nil {
				failures = errors.Join(failures, fmt.Errorf("%s on %s: %w", row.Name, kind, err))
			}
			fmt.Fprintf(os.Stderr, "%s on %s took %v\n", row.Name, kind, time.Since(began).Round(time.Second))
		}
		figures.print(os.Stdout, row.Title)
	}
	return failures
}

func choose(names string) ([]Row, error) {
	chosen := map[string]Row{}
	for name := range strings.SplitSeq(names, ",") {
		name = strings.TrimSpace(name)
		if _, ok := rows[name]; !ok && name != "all" && name != "default" {
			return nil, fmt.Errorf("there is no row %q", name)
		}
		for _, row := range rows {
			if row.Name == name || name == "all" || name == "default" && !row.Extra {
				chosen[row.Name] = row
			}
		}
	}
	return slices.SortedFunc(maps.Values(chosen), func(a, b Row) int { return a.Order - b.Order }), nil
}
