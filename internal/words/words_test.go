package words

import (
	"strings"
	"testing"
)

func TestSpelling(t *testing.T) {
	for _, test := range [][2]string{
		{Number(999), "999"},
		{Number(-100000), "-100,000"},
		{Count(1, "record"), "1 record"},
		{Count(1234567, "record"), "1,234,567 records"},
		{List(nil), ""},
		{Numbered("broker", []int32{3}), "broker 3"},
		{Numbered("broker", []int32{1, 2, 3}), "brokers 1, 2 and 3"},
		{Numbered("partition", []int32{0, 1, 2, 3, 4, 5, 6}), "partitions 0, 1, 2, 3, 4 and 2 more"},
		{Moment(7_500_400, 0), "1970-01-01 02:05:00 UTC (in 2h 5m)"},
		{Moment(0, 2500), "1970-01-01 00:00:00 UTC (2s ago)"},
		{AtMost(30*86_400_000 + 60_000), "30d 1h"},
		{AtMost(86_400_000 - 1), "1d"},
		{AtMost(3_600_000), "1h"},
		{AtMost(2500), "2s 500ms"},
		{Moment(0, 999), "1970-01-01 00:00:00 UTC (now)"},
	} {
		if test[0] != test[1] {
			t.Errorf("got %q, want %q", test[0], test[1])
		}
	}
}

func TestLinesAreNamedInRuns(t *testing.T) {
	var odd []int
	for i := range 1200 {
		odd = append(odd, 2*i+1)
	}
	for want, numbers := range map[string][]int{
		"line 7":                    {7},
		"lines 2 to 4":              {2, 3, 4},
		"lines 2, 3, 5 to 7 and 12": {2, 3, 5, 6, 7, 12},
		"197, 199 and 1,100 more":   odd,
	} {
		if got := Lines(numbers); !strings.HasSuffix(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
