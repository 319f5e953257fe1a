// Package words spells numbers and times for sentences that people read.
package words

import (
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/winnow/winnow/internal/config"
)

// Integer is any number that can be counted.
type Integer interface {
	~int | ~int16 | ~int32 | ~int64
}

// Number groups the digits, as in "1,000,000".
func Number[N Integer](n N) string {
	digits := strconv.FormatInt(int64(n), 10)
	for at := len(digits) - 3; at > 0 && digits[at-1] != '-'; at -= 3 {
		digits = digits[:at] + "," + digits[at:]
	}
	return digits
}

// Count gives "1 record" or "2 records", for nouns whose plural adds an s.
func Count[N Integer](n N, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return Number(n) + " " + noun
}

// List gives "a", "a and b" or "a, b and c", and counts those past the fifth.
func List(items []string) string {
	const named = 5
	switch last := len(items) - 1; {
	case last <= 0:
		return strings.Join(items, "")
	case last > named:
		return strings.Join(items[:named], ", ") + " and " + Number(len(items)-named) + " more"
	default:
		return strings.Join(items[:last], ", ") + " and " + items[last]
	}
}

// Numbered names things by number, as in "partition 3" or "brokers 1 and 2".
func Numbered(noun string, numbers []int32) string {
	items := make([]string, len(numbers))
	for i, number := range numbers {
		items[i] = strconv.Itoa(int(number))
	}
	if len(numbers) != 1 {
		noun += "s"
	}
	return noun + " " + List(items)
}

// Lines names ascending line numbers, as in "lines 2, 5 to 9 and 12", and counts
// those past the hundredth run.
func Lines(numbers []int) string {
	const namedRuns = 100
	noun := "lines "
	if len(numbers) == 1 {
		noun = "line "
	}
	var runs []string
	for len(numbers) > 0 && len(runs) < namedRuns {
		length := 1
		for length < len(numbers) && numbers[length] == numbers[0]+length {
			length++
		}
		if length < 3 {
			runs = append(runs, strconv.Itoa(numbers[0]))
			length = 1
		} else {
			runs = append(runs, strconv.Itoa(numbers[0])+" to "+strconv.Itoa(numbers[length-1]))
		}
		numbers = numbers[length:]
	}
	if len(numbers) > 0 {
		runs = append(runs, Number(len(numbers))+" more")
	}
	if last := len(runs) - 1; last > 0 {
		return noun + strings.Join(runs[:last], ", ") + " and " + runs[last]
	}
	return noun + strings.Join(runs, "")
}

// Span is a length of time that was measured rather than set: from one second
// up, it leaves out the milliseconds.
func Span(ms int64) string {
	if ms >= 1000 {
		ms -= ms % 1000
	}
	return config.FormatDurationMs(ms)
}

// AtMost is an upper bound on a length of time. It has two units, so it rounds
// up: 30 days and a minute must not read as 30d.
func AtMost(ms int64) string {
	units := []time.Duration{24 * time.Hour, time.Hour, time.Minute, time.Second}
	for i, unit := range units[:len(units)-1] {
		if step := units[i+1].Milliseconds(); ms >= unit.Milliseconds() && ms < math.MaxInt64-step {
			return config.FormatDurationMs((ms + step - 1) / step * step)
		}
	}
	return config.FormatDurationMs(ms)
}

// Moment gives a time with its distance from now, as in
// "2026-01-31 09:00:00 UTC (in 2h 5m)".
func Moment(ms, nowMs int64) string {
	text := time.UnixMilli(ms).UTC().Format("2006-01-02 15:04:05 UTC")
	switch distance := ms - nowMs; {
	case distance >= 1000:
		return text + " (in " + Span(distance) + ")"
	case distance <= -1000:
		return text + " (" + Span(-distance) + " ago)"
	}
	return text + " (now)"
}
