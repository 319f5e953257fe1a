package console

import (
	"fmt"
	"strings"

	"github.com/winnow/winnow/internal/config"
)

// The chart's own coordinates; the page stretches them to fit.
const (
	chartWidth  = 600
	chartHeight = 100
	// leastChartMs keeps a young topic's chart from spanning milliseconds.
	leastChartMs = 60_000
)

// chart is a step line that ends now.
type chart struct {
	Title string
	// Line and Area are SVG paths, empty while there is no sample.
	Line, Area string
	// Latest is the present value, Top that of the upper edge, Span the time across.
	Latest, Top, Span string
}

func sizeChart(samples []sample, nowMs int64) chart {
	top := int64(1 << 10)
	for _, s := range samples {
		for top < s.bytes {
			top *= 2
		}
	}
	return drawChart("Size", samples, nowMs, float64(top),
		func(s sample) float64 { return float64(s.bytes) },
		func(bytes float64) string { return config.FormatBytes(int64(bytes)) })
}

func dirtyChart(samples []sample, nowMs int64) chart {
	return drawChart("Dirty ratio", samples, nowMs, 1, func(s sample) float64 { return s.dirtyRatio }, percent)
}

func drawChart(title string, samples []sample, nowMs int64, top float64, value func(sample) float64, label func(float64) string) chart {
	c := chart{Title: title, Top: label(top)}
	if len(samples) == 0 {
		return c
	}
	spanMs := max(nowMs-samples[0].atMs, leastChartMs)
	x := func(s sample) float64 { return chartWidth * (1 - float64(nowMs-s.atMs)/float64(spanMs)) }
	y := func(s sample) float64 { return chartHeight * (1 - value(s)/top) }

	var line strings.Builder
	fmt.Fprintf(&line, "M%.1f %.1f", x(samples[0]), y(samples[0]))
	for _, s := range samples[1:] {
		fmt.Fprintf(&line, "H%.1fV%.1f", x(s), y(s))
	}
	fmt.Fprintf(&line, "H%d", chartWidth)
	c.Line = line.String()
	c.Area = fmt.Sprintf("%sV%dH%.1fZ", c.Line, chartHeight, x(samples[0]))
	c.Latest = label(value(samples[len(samples)-1]))
	c.Span = config.FormatDurationMs(spanMs / 1000 * 1000)
	return c
}
