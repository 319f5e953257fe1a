package config

import (
	"fmt"
	"math/big"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

const (
	secondMs = 1000
	minuteMs = 60 * secondMs
	hourMs   = 60 * minuteMs
	dayMs    = 24 * hourMs
)

// unit is a size of time or data; the first of its names is the one printed.
type unit struct {
	size  int64
	names []string
}

// Largest first.
var (
	printedDurations = []unit{
		{dayMs, []string{"d", "day", "days"}},
		{hourMs, []string{"h", "hr", "hrs", "hour", "hours"}},
		{minuteMs, []string{"m", "min", "mins", "minute", "minutes"}},
		{secondMs, []string{"s", "sec", "secs", "second", "seconds"}},
		{1, []string{"ms"}},
	}
	durationUnits = append([]unit{
		{365 * dayMs, []string{"y", "year", "years"}},
		{7 * dayMs, []string{"w", "week", "weeks"}},
	}, printedDurations...)

	printedSizes = []unit{
		{1 << 40, []string{"TiB"}},
		{1 << 30, []string{"GiB"}},
		{1 << 20, []string{"MiB"}},
		{1 << 10, []string{"KiB"}},
		{1, []string{"B", "byte", "bytes"}},
	}
	sizeUnits = append([]unit{
		{1e12, []string{"TB"}}, {1e9, []string{"GB"}}, {1e6, []string{"MB"}}, {1e3, []string{"kB"}},
	}, printedSizes...)
)

// ParseDurationMs reads a plain number of milliseconds, or terms such as "7d",
// "1.5 hours" and "1h30m". A year is 365 days; months are refused as ambiguous.
func ParseDurationMs(text string) (int64, error) {
	ms, ok := parseQuantity(text, durationUnits)
	if !ok {
		return 0, fmt.Errorf("%.200q is not a duration: give whole milliseconds, or a number with ms, s, m, h, d, w or y, such as 7d", text)
	}
	return ms, nil
}

// ParseBytes reads a plain number of bytes, or one such as "1GiB" or "500 MB".
// A bare K, M or G is refused as ambiguous.
func ParseBytes(text string) (int64, error) {
	bytes, ok := parseQuantity(text, sizeUnits)
	if !ok {
		return 0, fmt.Errorf("%.200q is not a size: give whole bytes, or a number with KiB, MiB, GiB, TiB, kB, MB, GB or TB, such as 1GiB", text)
	}
	return bytes, nil
}

var quantityTerm = regexp.MustCompile(`^(\d{1,19}(?:\.\d{1,19})?)\s*([A-Za-z]+)\s*`)

// parseQuantity sums exactly, and fails rather than round or overflow.
func parseQuantity(text string, units []unit) (int64, bool) {
	text = strings.TrimSpace(text)
	if plain, err := parseInt64(text); err == nil || text == "" {
		return plain, err == nil
	}
	sum := new(big.Rat)
	for text != "" {
		term := quantityTerm.FindStringSubmatch(text)
		if term == nil {
			return 0, false
		}
		at := slices.IndexFunc(units, func(u unit) bool {
			return slices.ContainsFunc(u.names, func(name string) bool { return strings.EqualFold(name, term[2]) })
		})
		// "6M" may mean months, and reading it as minutes would delete data early.
		if at < 0 || term[2] == "M" {
			return 0, false
		}
		amount, _ := new(big.Rat).SetString(term[1])
		sum.Add(sum, amount.Mul(amount, big.NewRat(units[at].size, 1)))
		text = text[len(term[0]):]
	}
	return sum.Num().Int64(), sum.IsInt() && sum.Num().IsInt64()
}

// FormatDurationMs prints a duration to its two largest units, as "7d" or "1h 30m".
func FormatDurationMs(ms int64) string {
	if ms <= 0 {
		return strconv.FormatInt(ms, 10) + "ms"
	}
	at := slices.IndexFunc(printedDurations, func(u unit) bool { return ms >= u.size })
	first := printedDurations[at]
	text := strconv.FormatInt(ms/first.size, 10) + first.names[0]
	if rest := ms % first.size; rest > 0 && rest >= printedDurations[at+1].size {
		second := printedDurations[at+1]
		text += " " + strconv.FormatInt(rest/second.size, 10) + second.names[0]
	}
	return text
}

// FormatBytes prints a size to at most one decimal, as "1 GiB" or "1.5 MiB".
func FormatBytes(bytes int64) string {
	for _, u := range printedSizes {
		if bytes >= u.size {
			amount := strconv.FormatFloat(float64(bytes)/float64(u.size), 'f', 1, 64)
			return strings.TrimSuffix(amount, ".0") + " " + u.names[0]
		}
	}
	return strconv.FormatInt(bytes, 10) + " B"
}
